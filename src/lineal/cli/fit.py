"""`lineal fit`."""

from pathlib import Path
from typing import Annotated, Literal

from lineal.cli import terminal
from lineal.cli.cluster import connected
from lineal.cli.options import (
    AllTerms,
    Choice,
    Columns,
    Files,
    Json,
    Reading,
    Report,
    Scheduler,
    Seed,
    output,
)
from lineal.cli.paths import check_outputs, find_inputs
from lineal.cli.summary import summary_as_json, summary_as_text
from lineal.runtime.progress import showing_passes


def fit(
    files: Files,
    columns: Columns,
    choice: Choice,
    reading: Reading,
    save: Annotated[Path | None, output("Write the model to this JSON file.", "MODEL")] = None,
    report: Report = None,
    as_json: Json = False,
    all_terms: AllTerms = False,
    cov: Annotated[
        Literal["classical", "HC0", "HC1", "HC2", "HC3"] | None,
        output("Standard errors: classical, or robust ones from HC0 to HC3.", "KIND"),
    ] = None,
    folds: Annotated[int | None, output("Of the held-out quality: 5 by default, 0 for none.", "N")] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
) -> None:
    """Fit a model, and judge it on held-out rows."""
    from lineal.cli.study import load_study

    if folds is not None and folds != 0 and folds < 2:
        raise ValueError(f"--folds must be 2 or more, or 0 for none; got {folds}.")
    check_outputs([save, report], files := find_inputs(files))
    with connected(scheduler):
        study = load_study(files, reading, columns, seed)
        if scheduler is not None and study.sample is None:
            terminal.tell("The table is small, so it is fitted here and not on the cluster.")
        from lineal.cli.models import Recipe
        from lineal.cli.trial import judge

        recipe = Recipe(study, choice, seed)
        model = recipe.fit_all()
        # Other models have no standard errors, and clusters only shape their folds.
        is_robust = cov is not None or (study.cluster is not None and choice.model in (None, "logistic"))
        with showing_passes(is_robust and study.sample and terminal.is_watched()):
            summary = (
                model.summary(study.whole, cov=cov, cluster=study.cluster) if is_robust else model.summary()
            )
        if save is not None:
            model.save(save)
        verdict = None if folds == 0 else judge(recipe, model, folds, seed)

    n_used = study.count_used(model)
    if as_json:
        quality = {"held_out": None if verdict is None else verdict.as_json()}
        terminal.show_json(study.facts(n_used) | summary_as_json(summary) | quality)
    else:
        parts = [study.describe(n_used), summary_as_text(summary, all_terms)]
        terminal.show("\n\n".join(parts if verdict is None else [*parts, verdict.as_text()]))
    if report is not None:
        held_out = None if verdict is None else (verdict.truth, verdict.predicted, verdict.method)
        if study.sample is not None:
            terminal.tell(f"The report's plots are of a random sample of {study.data.height:,} rows.")
        with terminal.working("Drawing"):
            model.report(report, study.data, summary=summary, held_out=held_out)
