"""`lineal fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from lineal.cli import terminal
from lineal.cli.options import AllTerms, Choice, Columns, File, Json, Reading, Seed, output
from lineal.cli.paths import check_outputs
from lineal.cli.summary import summary_as_json, summary_as_text

if TYPE_CHECKING:
    from lineal.cli.models import Recipe
    from lineal.cli.study import Study

_MANY_ROWS = 100_000  # One fold of these measures quality well enough, in a fifth of the time.


def fit(
    file: File,
    columns: Columns,
    choice: Choice,
    reading: Reading,
    save: Annotated[Path | None, output("Write the model to this JSON file.", "MODEL")] = None,
    as_json: Json = False,
    all_terms: AllTerms = False,
    cov: Annotated[
        Literal["classical", "HC0", "HC1", "HC2", "HC3"] | None,
        output("Standard errors: classical, or robust ones from HC0 to HC3.", "KIND"),
    ] = None,
    folds: Annotated[int | None, output("Of the held-out quality: 5 by default, 0 for none.", "N")] = None,
    seed: Seed = 0,
) -> None:
    """Fit a model, and judge it on held-out rows."""
    from lineal.cli.study import load_study

    if folds is not None and folds != 0 and folds < 2:
        raise ValueError(f"--folds must be 2 or more, or 0 for none; got {folds}.")
    check_outputs([save], [file])
    study = load_study(file, reading, columns)
    from lineal.cli.models import Recipe

    recipe = Recipe(study, choice, seed)
    if recipe.is_tuned and terminal.is_watched():
        model = recipe.fit(study.data, verbose=1)
    else:
        with terminal.working("Fitting"):
            model = recipe.fit(study.data)
    is_robust = cov is not None or study.cluster is not None
    summary = model.summary(study.data, cov=cov, cluster=study.cluster) if is_robust else model.summary()
    if save is not None:
        model.save(save)
    quality, n_used = _held_out(study, recipe, model, folds, seed)

    if as_json:
        terminal.show_json(study.facts(n_used) | summary_as_json(summary) | {"held_out": quality})
    else:
        parts = [
            study.describe(n_used),
            summary_as_text(summary, all_terms),
            *([_described(quality)] if quality else []),
        ]
        terminal.show("\n\n".join(parts))


def _held_out(study: "Study", recipe: "Recipe", model: Any, folds: int | None, seed: int) -> tuple[Any, int]:
    """The quality, if it can be measured, and the number of rows that the model used."""
    from lineal.cli.trial import Trial
    from lineal.estimators.held_out import Truth, notes
    from lineal.losses.families import GAUSSIAN
    from lineal.runtime.errors import warn
    from lineal.runtime.progress import progress

    has_classes = hasattr(model, "classes_")
    usable = Truth.of(study.data, study.formula, study.options, has_classes)
    n_used = len(usable.y)
    if folds == 0:
        return None, n_used
    family, costs = getattr(model, "family_", GAUSSIAN), model.costs_ if "costs" in recipe.options else None
    # Without its few other values, a fold's response could look like labels.
    fixed = {"family": "gaussian"} if not has_classes and recipe.options["family"] == "auto" else {}
    try:
        trial = Trial(study, usable, folds or 5, seed, once=folds is None and n_used > _MANY_ROWS)
        with progress("Judging", terminal.is_watched()) as bar:
            bar.expect(trial.n_fits)
            predicted = trial.predict(lambda rows: recipe.fit(rows, **fixed), bar)
        trivial = trial.baseline(family, getattr(model, "link_", None), costs)
    except ValueError as error:
        warn(f"The held-out quality could not be measured: {error}")
        return None, n_used
    return {
        "method": trial.description,
        "rows": len(trial.truth.y),
        "model": trial.measure(predicted, family, costs),
        "baseline": trial.measure(trivial, family, costs),
        "notes": notes(trial.truth),
    }, n_used


def _described(quality: dict[str, Any]) -> str:
    from lineal.estimators.held_out import LABELS

    rows = [[LABELS[name], value, quality["baseline"][name]] for name, value in quality["model"].items()]
    return terminal.table(
        f"Held-out quality: {quality['method']}", [["", "model", "baseline"], *rows], quality["notes"]
    )
