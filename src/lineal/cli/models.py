"""From the options that describe a model to the arguments of `lineal.fit`."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

import lineal
from lineal.cli import terminal
from lineal.cli.options import Choice
from lineal.cli.study import Study
from lineal.runtime.progress import showing_passes

_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elasticnet": 0.5, "group-lasso": 1.0}
_AS_GIVEN = (
    "var_power",
    "theta",
    "solver",
    "learning_rate",
    "batch_size",
    "max_iter",
    "code",
    "decoding",
    "device",
)
# An option, the option that it depends on, and the values which that must have.
_NEEDS: list[tuple[str, str, list[str | None]]] = [
    ("var_power", "family", ["tweedie"]),
    ("theta", "family", ["negative_binomial"]),
    ("l1_ratio", "penalty", ["elasticnet", "group-lasso", None]),
    ("shrinkage", "model", ["lda"]),
    ("code", "model", ["ecoc"]),
    ("decoding", "model", ["ovo", "ecoc"]),
    ("firth", "model", ["logistic", "ovr", "ovo", "ecoc", None]),
    ("balanced", "model", ["logistic", "ovr", "ovo", "ecoc", "ridge-classifier", None]),
    *((rule, "model", ["logistic", "lda", "ovr", "ovo", "ecoc", None]) for rule in ("threshold", "costs")),
    ("learning_rate", "solver", ["gd", "sgd"]),
    ("batch_size", "solver", ["sgd"]),
    ("model", "family", ["auto", "binomial", "multinomial"]),
]


class Recipe:
    """Fits one model to any rows of a study."""

    def __init__(self, study: Study, choice: Choice, seed: int) -> None:
        self.study = study
        if choice.family == "auto" and choice.model is None:
            choice = replace(choice, family=study.family)
        self.options = study.options | _arguments(choice, seed)
        threshold = self.options.get("threshold")
        has_rule = threshold is not None or choice.costs is not None
        tunes_threshold = isinstance(threshold, str) and threshold != "prior"
        if study.cluster and (not has_rule if self.is_tuned else tunes_threshold):
            self.options["groups"] = study.cluster

    @property
    def is_tuned(self) -> bool:
        return self.options.get("alpha") == "cv"

    def fit(self, data: Any, **options: Any) -> Any:
        return lineal.fit(self.study.formula, data, **self.options | options)

    def fit_all(self) -> Any:
        """With progress: tuning has steps to count, a large table has passes, and other fits have neither."""
        steps = {"verbose": 1} if self.is_tuned and terminal.is_watched() else {}
        if not steps and self.study.sample is None:
            with terminal.working("Fitting"):
                return self.fit(self.study.whole)
        with showing_passes(terminal.is_watched()):
            return self.fit(self.study.whole, **steps)


def as_flags(choice: Choice) -> str:
    given = {name: value for name, value in asdict(choice).items() if value != getattr(Choice, name)}
    return " ".join(_flag(name) + ("" if value is True else f" {value}") for name, value in given.items())


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _arguments(choice: Choice, seed: int) -> dict[str, Any]:
    for name, other, values in _NEEDS:
        if getattr(choice, name) != getattr(Choice, name) and getattr(choice, other) not in values:
            raise ValueError(f"{_flag(name)} needs {_flag(other)} {' or '.join(filter(None, values))}.")
    options = {name: getattr(choice, name) for name in _AS_GIVEN} | {
        "link": _number_or_text(choice.link),
        "shrinkage": _number_or_text(choice.shrinkage),
        "threshold": _number_or_text(choice.threshold),
        "costs": None if choice.costs is None else _matrix(choice.costs),
        "firth": choice.firth or None,
        "class_weight": "balanced" if choice.balanced else None,
        "random_state": None if choice.model == "lda" else seed,
    }
    options = {name: value for name, value in options.items() if value is not None} | _penalty(choice)
    if choice.model == "lda":
        return options | {"estimator": "lda"} | _standardised(choice.shrinkage)
    if choice.model == "ridge-classifier":
        return options | {"estimator": _ridge_classifier(choice, options)}
    if choice.model in ("ovr", "ovo", "ecoc"):
        options |= {"multi_class": choice.model}
    return options | {"family": "multinomial" if choice.model and choice.family == "auto" else choice.family}


def _penalty(choice: Choice) -> dict[str, Any]:
    if choice.penalty is None and choice.alpha is None and choice.l1_ratio is None:
        return {}
    if choice.model == "lda":
        raise ValueError("LDA takes no penalty. Use --shrinkage auto.")
    ratio = _L1_RATIOS[choice.penalty or "ridge"] if choice.l1_ratio is None else choice.l1_ratio
    options = {"alpha": _number_or_text(choice.alpha or "cv"), "l1_ratio": ratio}
    return options | ({"group_lasso": True} if choice.penalty == "group-lasso" else {})


def _standardised(shrinkage: str | None) -> dict[str, Any]:
    return {} if shrinkage in (None, "auto") else {"standardize": True}


def _ridge_classifier(choice: Choice, options: dict[str, Any]) -> Any:
    alpha = options.pop("alpha", 1.0)
    if options.pop("l1_ratio", 0) or isinstance(alpha, str):
        raise ValueError("--model ridge-classifier takes a ridge penalty, with a number as --alpha.")
    return lineal.RidgeClassifier(alpha, standardize=True)


def _number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _matrix(text: str) -> list[list[float]]:
    rows = text.replace(" ", "").replace("],[", ";").strip("[]").split(";")
    try:
        return np.array([row.split(",") for row in rows], np.float64).tolist()
    except ValueError:
        raise ValueError(f"--costs must be a matrix of numbers, as in '0,1;50,0'; got {text!r}.") from None
