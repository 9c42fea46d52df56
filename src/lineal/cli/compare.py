"""`lineal compare`."""

from typing import Annotated

from lineal.cli import terminal
from lineal.cli.options import Columns, Family, Files, Json, Reading, Seed, output
from lineal.cli.paths import find_inputs


def compare(
    files: Files,
    columns: Columns,
    reading: Reading,
    family: Family = "auto",
    as_json: Json = False,
    rank_by: Annotated[
        str | None, output("A measure such as mae, roc_auc or f1; by default the loss.", "NAME")
    ] = None,
    folds: Annotated[int | None, output("5 by default.", "N")] = None,
    seed: Seed = 0,
) -> None:
    """Rank the models that suit the target, on the same folds."""
    from lineal.cli.study import load_study

    if folds is not None and folds < 2:
        raise ValueError(f"--folds must be 2 or more; got {folds}.")
    study = load_study(find_inputs(files), reading, columns, seed)
    from lineal.cli.ranking import rank
    from lineal.estimators.tuning.held_out import LABELS

    # Some fifty tuned fits of a table that does not fit in memory would take hours.
    ranking = rank(study.in_memory(), family, rank_by, folds, seed)
    if as_json:
        models = [entry._asdict() for entry in ranking.entries]
        facts = {"method": ranking.method, "ranked_by": ranking.measure, "models": models}
        terminal.show_json(study.facts(ranking.n_used) | facts)
        return
    hidden = ("precision", "recall", "f1", ranking.measure)
    shown = [ranking.measure, *(name for name in ranking.entries[0].measures if name not in hidden)]
    rows = [
        [entry.model + " *" * entry.ties_with_best, *(entry.measures[name] for name in shown)]
        for entry in ranking.entries
    ]
    best = next(entry for entry in ranking.entries if entry.options is not None)
    notes = [f"To fit {best.model}, use lineal fit with {best.options or 'no further options'}."]
    if any(entry.ties_with_best for entry in ranking.entries):
        notes.insert(0, "* About as good as the first: its loss is within one standard error.")
    ranked = terminal.table(
        f"Ranked by {ranking.method}", [["", *(LABELS[name] for name in shown)], *rows], notes
    )
    terminal.show(f"{study.describe(ranking.n_used, is_sample=study.sample is not None)}\n\n{ranked}")
