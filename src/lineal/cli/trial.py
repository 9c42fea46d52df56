"""The folds of a study, and the quality of models on them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineal.cli import terminal
from lineal.cli.models import Recipe
from lineal.cli.study import Study
from lineal.estimators.tuning import held_out
from lineal.estimators.tuning.held_out import Predictions, Truth
from lineal.losses.families import GAUSSIAN
from lineal.runtime.errors import counted, warn
from lineal.runtime.progress import Bar, progress

_MANY_ROWS = 100_000  # One fold of these measures quality well enough, in a fifth of the time.


class Trial:
    """Without `n_folds`, many rows get one fold of five. `truth` is that of the rows which are."""

    def __init__(self, study: Study, usable: Truth, n_folds: int | None, seed: int) -> None:
        self._study, self._usable, groups = study, usable, None
        if study.cluster is not None:
            groups = study.data[study.cluster].rank("dense").fill_null(0).to_numpy()[usable.places]
        folds = held_out.assign_folds(usable, n_folds or 5, seed, groups)
        once = n_folds is None and (study.sample is not None or len(usable.y) > _MANY_ROWS)
        if once:  # A sample is so small a share of its table that all of it can be spared.
            folds = (
                np.minimum(folds, 0) if study.sample and groups is None else np.where(folds > 0, -1, folds)
            )
        self._folds = folds
        self.n_fits = int(np.count_nonzero(np.bincount(self._folds[self._folds >= 0])))
        self.truth = usable.take(np.flatnonzero(self._folds >= 0))
        if len(self.truth.y) < 2 or (self.n_fits < 2 and not once):
            raise ValueError("There are too few rows, or clusters, to hold some out.")

    @property
    def description(self) -> str:
        rows = counted(len(self.truth.y), "row")
        whole = "" if self._study.cluster is None else f", each {self._study.cluster!r} in one fold"
        if self._study.sample is not None:
            fits = "a second fit" if self.n_fits == 1 else f"one of {self.n_fits} more fits"
            return f"a random sample of {rows}, held out of {fits}{whole}"
        if self.n_fits == 1:
            return f"{rows} held out of a second fit{whole}"
        return f"{self.n_fits}-fold cross-validation of {rows}{whole}"

    def predict(self, fit: Callable[[Any], Any], bar: Bar) -> Predictions:
        """All of `fit`, tuning included, is done without the rows that it then predicts."""
        study, usable = self._study, self._usable
        return held_out.predict_held_out(
            lambda places: fit(study.without(places, usable.places)), study.data, usable, self._folds, bar
        )


class Verdict(NamedTuple):
    """One model's held-out predictions, and their measures beside the baseline's."""

    truth: Truth
    predicted: Predictions
    method: str
    model: dict[str, float]
    baseline: dict[str, float]

    def as_json(self) -> dict[str, Any]:
        facts = {"method": self.method, "rows": len(self.truth.y), "notes": held_out.notes(self.truth)}
        return facts | {"model": self.model, "baseline": self.baseline}

    def as_text(self) -> str:
        rows = [[held_out.LABELS[name], value, self.baseline[name]] for name, value in self.model.items()]
        title = f"Held-out quality: {self.method}"
        return terminal.table(title, [["", "model", "baseline"], *rows], held_out.notes(self.truth))


def usable_rows(study: Study, model: Any) -> Truth:
    truth = Truth.of(study.data, study.formula, study.options, hasattr(model, "classes_"))
    if truth.classes is None or study.sample is None:
        return truth
    numbers = {label: number for number, label in enumerate(model.classes_.tolist())}  # It may lack some.
    y = np.array([numbers[label] for label in truth.classes.tolist()])[truth.y]
    return truth._replace(y=y, classes=model.classes_)


def judge(recipe: Recipe, model: Any, n_folds: int | None, seed: int) -> Verdict | None:
    """A model that cannot be judged is still a model, so that is a warning."""
    family, costs = getattr(model, "family_", GAUSSIAN), model.costs_ if "costs" in recipe.options else None
    # Without its few other values, a fold's response could look like labels.
    fixed = {} if hasattr(model, "classes_") or recipe.options["family"] != "auto" else {"family": "gaussian"}
    try:
        usable = usable_rows(recipe.study, model)
        trial = Trial(recipe.study, usable, n_folds, seed)
        with progress("Judging", terminal.is_watched()) as bar:
            bar.expect(trial.n_fits)
            predicted = trial.predict(lambda rows: recipe.fit(rows, **fixed), bar)
        trivial = held_out.baseline(trial.truth, family, getattr(model, "link_", None), costs)
    except ValueError as error:
        warn(f"The held-out quality could not be measured: {error}")
        return None
    measures = (held_out.measure(trial.truth, each, family, costs) for each in (predicted, trivial))
    return Verdict(trial.truth, predicted, trial.description, *measures)
