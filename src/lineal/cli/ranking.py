"""Which models suit a target, and their order on the same folds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineal.cli.models import Recipe, as_flags
from lineal.cli.options import Choice
from lineal.cli.study import Study
from lineal.cli.terminal import is_watched
from lineal.cli.trial import Trial, usable_rows
from lineal.estimators.inference.methods import only_for_prediction
from lineal.estimators.tuning.held_out import LOWER_IS_BETTER, Predictions, Truth, baseline, row_losses
from lineal.estimators.tuning.held_out import measure as measures_of
from lineal.losses.families import GAUSSIAN, Family, as_family
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing, warn
from lineal.runtime.progress import progress

_PENALTIES = {"ridge": "ridge", "lasso": "lasso", "elastic net": "elasticnet"}


class Entry(NamedTuple):
    """`options` are those of `lineal fit`; the baseline has none."""

    model: str
    options: str | None
    measures: dict[str, float]
    ties_with_best: bool = False


class Ranking(NamedTuple):
    entries: list[Entry]
    measure: str
    method: str
    n_used: int


def rank(study: Study, family: str, measure: str | None, n_folds: int | None, seed: int) -> Ranking:
    is_rate = family == "auto" and "exposure" in study.options
    family = "poisson" if is_rate else family
    # A first fit checks the options, tells which rows are left out, and settles whether there are classes.
    with only_for_prediction():
        first = Recipe(study, Choice(family, alpha="1"), seed).fit(study.whole)
    usable = usable_rows(study, first)
    candidates = dict(_candidates(usable, family)) | dict(_for_positive(usable.y) if is_rate else ())
    yardstick = _yardstick(usable, family)
    trial = Trial(study, usable, n_folds, seed)
    predictions = {"baseline": baseline(trial.truth, yardstick, "auto")}
    known = list(measures_of(trial.truth, predictions["baseline"], yardstick))
    if (measure := measure or known[0]) not in known:
        raise ValueError(f"--rank-by must be one of {listing(known, 12)} for this target; got {measure!r}.")

    failures = {}
    with progress("Comparing", is_watched()) as bar:
        bar.expect(len(candidates) * trial.n_fits)
        for name, choice in candidates.items():
            try:
                predictions[name] = trial.predict(Recipe(study, choice, seed).fit, bar)
            except ValueError as error:
                failures[name] = error
    if len(failures) == len(candidates):
        raise next(iter(failures.values()))
    for name, failure in failures.items():
        warn(f"Left out {name}: {failure}")

    scores = {name: measures_of(trial.truth, predicted, yardstick) for name, predicted in predictions.items()}
    sign = 1 if measure in LOWER_IS_BETTER else -1
    # Among models that differ only by rounding, the simpler one was tried first and stays first.
    order = sorted(
        scores, key=lambda name: np.nan_to_num(sign * float(f"{scores[name][measure]:.7g}"), nan=np.inf)
    )
    losses = {name: _mean_loss(trial.truth, predicted, yardstick) for name, predicted in predictions.items()}
    entries = []
    for name in order:
        ties = name != order[0] and measure == known[0] and losses[name][0] <= sum(losses[order[0]])
        entries.append(
            Entry(name, as_flags(candidates[name]) if name in candidates else None, scores[name], ties)
        )
    return Ranking(entries, measure, trial.description, len(usable.y))


def _yardstick(usable: Truth, family: str) -> Family:
    """One loss for all. A negative binomial's would change with each fit's theta."""
    if usable.classes is not None or family == "auto":
        return GAUSSIAN
    return as_family("poisson" if family == "negative_binomial" else family)


def _candidates(usable: Truth, family: str) -> Iterator[tuple[str, Choice]]:
    if usable.classes is not None:
        yield from _for_classes(usable, Choice(family))
        return
    name = (
        "least squares"
        if family in ("auto", "gaussian")
        else family.replace("_", " ").replace("poisson", "Poisson")
    )
    choice = Choice("gaussian" if family == "auto" else family)
    yield name, choice
    yield from _penalised(name, choice).items()
    if family == "auto" and usable.known is None and usable.y.min() >= 0:
        yield from _for_positive(usable.y)


def _penalised(name: str, choice: Choice) -> dict[str, Choice]:
    return {f"{name}, {label}": replace(choice, penalty=penalty) for label, penalty in _PENALTIES.items()}  # type: ignore[arg-type]


def _for_positive(y: Array) -> Iterator[tuple[str, Choice]]:
    if (y == np.rint(y)).all():
        yield "Poisson", Choice("poisson")
        yield "negative binomial", Choice("negative_binomial")
    yield ("gamma", Choice("gamma")) if y.min() > 0 else ("Tweedie", Choice("tweedie"))


def _for_classes(usable: Truth, choice: Choice) -> Iterator[tuple[str, Choice]]:
    is_binary = len(usable.shares) == 2
    name = "logistic" if is_binary else "multinomial"
    yield name, choice
    yield from _penalised(name, choice).items()
    if is_binary:
        yield "probit", replace(choice, link="probit")
    if usable.known is None:
        yield "LDA", Choice(model="lda")
        yield "LDA, shrunk", Choice(model="lda", shrinkage="auto")
    if not is_binary:
        # Two classes are often separable, so these get a light penalty: about scikit-learn's default.
        alpha = f"{1 / usable.weights.sum():.1g}"
        yield "one against the rest", Choice(model="ovr", alpha=alpha)
        yield "one against one", Choice(model="ovo", alpha=alpha)
        if len(usable.shares) > 3:
            yield "output codes", Choice(model="ecoc", alpha=alpha)


def _mean_loss(truth: Truth, predicted: Predictions, family: Family) -> tuple[float, float]:
    """And its standard error."""
    shares, losses = truth.weights / truth.weights.sum(), row_losses(truth, predicted, family)
    mean = float(shares @ losses)
    return mean, float(np.linalg.norm(shares * (losses - mean)))
