"""`lineal.fit`: choose the estimator that suits a formula's response, and fit it."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

import lineal
from lineal.estimators.input.responses import holds_labels
from lineal.estimators.parameters import as_grid, check_value
from lineal.estimators.parts.census import Census
from lineal.fitting.opening import is_outside, opened
from lineal.fitting.partitioning import first_of, in_step, loaded, take_rows
from lineal.fitting.rows import Given, read_training_rows, unless_no_rows
from lineal.losses.families import Binomial, Multinomial, as_family
from lineal.runtime.arrays import Array
from lineal.runtime.errors import listing
from lineal.schema.arrays import check_shape
from lineal.schema.columns import Kind
from lineal.schema.factors import sorted_labels
from lineal.schema.formula.calls import suggestion
from lineal.schema.formula.lexer import names_in, term_error
from lineal.schema.formula.parser import parse
from lineal.schema.formula.response import Response
from lineal.schema.frames import Frame, is_frame
from lineal.sources.partitioned import Partitioned

_COLUMN_OPTIONS = ("weights", "frequency_weights", "offset", "exposure", "groups")
_RULE_OPTIONS = ("beta", "min_precision", "pos_label")
_CODE_OPTIONS = ("code", "code_size", "decoding")
_SHOWN_ROWS = 1024


def fit(
    formula: str,
    data: Any,
    family: Any = "auto",
    *,
    alpha: Any = 0,
    missing: str = "drop",
    estimator: Any = None,
    threshold: Any = None,
    costs: Any = None,
    groups: str | None = None,
    **options: Any,
) -> Any:
    """Fit a model that is described by a formula. See `docs/formulas.md`.

    Parameters
    ----------
    formula : str
        Such as `"claims ~ bs(age, df=5) + region + fuel*power"`. It never runs code.
    data : data frame, dict of columns, path, glob, list of paths, Polars lazy frame or Dask frame
        Large files and Dask frames are never loaded at once: see `docs/scale.md`.
    family : str or Family, default="auto"
        "auto" is Gaussian for numbers, binomial for two labels (0/1 included), and multinomial for more.
    alpha : float, "cv" or list of float, default=0
        The strength of a penalty on the standardised columns, added to half the mean deviance.
        "cv" tunes it, and a list gives the values to try.
    missing : {"drop", "impute", "error"}, default="drop"
    estimator : "lda" or an estimator, optional
        Fit linear discriminant analysis, or a copy of this estimator, in place of a GLM.
    threshold, costs : optional
        Wrap the classifier in a `ThresholdMovingClassifier` with these.
    groups : str, optional
        A column whose rows stay together in cross-validation. Without it, folds are shuffled.
    **options
        Any parameter of the estimator, such as `link`, `l1_ratio`, `multi_class` or `solver`.
        `weights`, `frequency_weights`, `offset` and `exposure` name columns.

    Returns
    -------
    A fitted `LogisticRegression` for labels and a `GLM` for numbers, or their cross-validated forms.

    Examples
    --------
    >>> data = {"y": [1.0, 3.0, 4.0, 8.0], "x": [0, 1, 0, 1], "group": ["a", "a", "b", "b"]}
    >>> model = fit("y ~ x * group", data)
    >>> dict(zip(model.coef_names_, model.coef_.round(6).tolist()))
    {'x': 2.0, 'group[b]': 3.0, 'x:group[b]': 2.0}
    """
    check_value("missing", missing)
    named = _column_options(options | {"groups": groups})
    table = _as_table(data, formula, set(named.values()))
    frame = Frame(_first_rows(table))
    for role, name in named.items():
        if name not in frame.names:
            raise ValueError(f"{role} names no column: {name!r}. {suggestion(name, map(str, frame.names))}")
    parsed = parse(formula, frame, named.values())
    if parsed.response is None:
        raise term_error(formula, "the response is missing, left of '~'.")

    options = {name: value for name, value in options.items() if name in named or name not in _COLUMN_OPTIONS}
    options |= {"formula": formula, "missing": missing}
    rule = _taken(options, _RULE_OPTIONS) | _taken(
        {"threshold": threshold, "costs": costs}, ("threshold", "costs")
    )
    if estimator is not None:
        model = _given_estimator(estimator, family, alpha, options)
    elif _wants_classifier(parsed.response, table, frame, family, bool(rule) or "multi_class" in options):
        model = _classifier(table, family, alpha, options)
    elif rule:
        raise ValueError("threshold and costs need a response of labels, with family='auto' or 'binomial'.")
    else:
        model = _generalised(family, alpha, options)

    if groups is not None and hasattr(model, "cv") == bool(rule):
        raise ValueError(
            "groups is for one cross-validation, so it needs alpha='cv' or else a tuned threshold."
        )
    if estimator is None and groups is None and hasattr(inner := getattr(model, "estimator", model), "cv"):
        inner.cv = _shuffled(inner)
    if rule:
        model = lineal.ThresholdMovingClassifier(model, **rule)
        model.cv = model.cv if groups is not None else _shuffled(model)
    if table is frame.native and estimator is None and not hasattr(model, "cv"):
        return model.fit(frame, None)  # It already knows its columns.
    return model.fit(table, None, **({} if groups is None else {"groups": _group_numbers(table, groups)}))


def _group_numbers(table: Any, name: str) -> Array:
    """In the order of their labels, so that folds do not depend on the kind of table."""
    holder = loaded(table.map(lambda part: part[[name]])) if isinstance(table, Partitioned) else table
    codes, labels, _ = Frame(holder).labelled(name)
    return np.append(np.argsort(sorted_labels(labels, range(len(labels)))), -1)[codes]


def _column_options(options: dict[str, Any]) -> dict[str, str]:
    named = _taken(options, _COLUMN_OPTIONS)
    for role, name in named.items():
        if not isinstance(name, str):
            raise ValueError(f"{role} must be the name of a column; got a {type(name).__name__}.")
    return named


def _taken(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Remove these options, and return those that were given."""
    return {name: value for name in names if (value := options.pop(name, None)) is not None}


def _shuffled(model: Any) -> Any:
    """Tables are often sorted, and consecutive folds of them would each hold out other kinds of rows."""
    if not isinstance(model.cv, Integral | None):
        return model.cv
    seed = getattr(model, "random_state", None) or 0
    splitter = StratifiedKFold if is_classifier(model) else KFold
    return splitter(5 if model.cv is None else model.cv, shuffle=True, random_state=seed)


def _as_table(data: Any, formula: str, named: set[str]) -> Any:
    if is_outside(data):
        words = names_in(formula)
        return opened(data, {}, None if words is None else words | named, names_all=words is not None)["X"]
    if isinstance(data, Mapping):
        import pandas

        return pandas.DataFrame(data)
    return data


def _first_rows(table: Any) -> Any:
    """They show the columns."""
    if isinstance(table, Partitioned):
        table = first_of(table, lambda part: take_rows(part, slice(_SHOWN_ROWS)) if part.shape[0] else None)
        check_shape((table is not None, 1))
    if not is_frame(table):
        raise ValueError(
            f"data must be a data frame, a dict of columns or a path; got a {type(table).__name__}."
        )
    return table


def _wants_classifier(response: Response, table: Any, frame: Frame, family: Any, is_asked: bool) -> bool:
    is_text = not response.is_transformed and frame.kind(response.expression.args[0]) is Kind.LABEL
    is_auto = isinstance(family, str) and family == "auto"
    if not is_auto and not isinstance(as_family(family), Binomial | Multinomial):
        if is_text or response.is_labels:
            raise term_error(
                response.name, f"the response holds labels, but the {family} family needs numbers."
            )
        return False
    if is_text or response.is_labels or (is_asked if is_auto else isinstance(as_family(family), Multinomial)):
        return True

    def census(part: Any) -> list[Census | None]:
        values = response.numbers(Frame(part))
        return [Census.of_numbers(known) if len(known := values[~np.isnan(values)]) else None]

    def are_labels(found: Census | None) -> bool:
        return found is None or set(found.y) <= {0, 1} or (not is_auto and holds_labels(found.y))

    if table is frame.native:
        return are_labels(*census(table))
    # The first rows usually settle it, unless they hold one value that could be either.
    return (not is_auto or are_labels(*census(frame.native))) and are_labels(*table.sum(census))


def _strengths(alpha: Any) -> tuple[bool, Any]:
    """Whether to tune, and the strength or the list of them (None for an automatic one)."""
    if isinstance(alpha, str):
        if alpha != "cv":
            raise ValueError(f"alpha must be a number, a list of numbers or 'cv'; got {alpha!r}.")
        return True, None
    check_value("alpha", alpha)
    return np.ndim(alpha) > 0, as_grid(alpha, "alpha", positive=True) if np.ndim(alpha) else alpha


def _generalised(family: Any, alpha: Any, options: dict[str, Any]) -> Any:
    is_tuned, strength = _strengths(alpha)
    defaults = {"family": "gaussian" if isinstance(family, str) and family == "auto" else family}
    if is_tuned or strength:
        defaults["standardize"] = True
    if strength is not None:
        defaults["alphas" if is_tuned else "alpha"] = strength
    return _built(lineal.GLMCV if is_tuned else lineal.GLM, defaults | options)


def _classifier(table: Any, family: Any, alpha: Any, options: dict[str, Any]) -> Any:
    is_binary = (isinstance(family, Binomial) or family == "binomial") and "multi_class" not in options
    if is_binary and len(classes := np.sort(_labels(table, options).y)) > 2:
        raise ValueError(
            f"The binomial family takes two classes, and the response has {listing(classes.tolist())}."
        )
    if "exposure" in options:
        raise ValueError(
            "With labels, put the exposure in the formula as offset(log(...)), with link='cloglog'."
        )
    if not (code := _taken(options, _CODE_OPTIONS)):
        return _logistic(table, alpha, options)
    if (scheme := options.pop("multi_class", "ecoc")) not in ("ecoc", "ovo"):
        raise ValueError(f"{listing(list(code))}: only multi_class='ecoc' and 'ovo' take this.")
    code["estimator"] = _logistic(table, alpha, options)
    if scheme == "ovo":
        return _built(lineal.OneVsOneClassifier, code)
    return _built(lineal.OutputCodeClassifier, code | {"random_state": options.get("random_state")})


def _logistic(table: Any, alpha: Any, options: dict[str, Any]) -> Any:
    if "alphas" in options:  # The estimator's are weighed against the summed loss, and ours against the mean.
        raise ValueError("With labels, give the strengths to try as alpha=[...], or their number as Cs.")
    is_tuned, strength = _strengths(alpha)
    defaults: dict[str, Any] = {} if is_tuned else {"C": np.inf}
    if is_tuned or strength or options.get("C", np.inf) != np.inf:
        defaults["standardize"] = True
    if strength is not None and np.any(strength):
        if "C" in options or "Cs" in options:
            raise ValueError("Give alpha or C, not both.")
        defaults["Cs" if is_tuned else "C"] = 1 / (strength * _labels(table, options).total_weight)
    if is_tuned and options.get("l1_ratio") is not None:
        defaults["l1_ratios"] = np.atleast_1d(options.pop("l1_ratio")).tolist()
    if isinstance(options.get("link"), str) and options["link"] == "auto":
        del options["link"]
    return _built(lineal.LogisticRegressionCV if is_tuned else lineal.LogisticRegression, defaults | options)


def _labels(table: Any, options: dict[str, Any]) -> Census:
    """Of the rows that will be fitted."""
    weights = options.get("weights", options.get("frequency_weights"))

    def census(part: Any) -> list[Census]:
        given = Given(part, None, weights, options.get("offset"), options.get("exposure"))
        return [Census.of(read_training_rows(given, options["formula"], options["missing"])[0], True)]

    if not isinstance(table, Partitioned):
        return census(table)[0]
    return (in_step(table, ()).sum(unless_no_rows(lambda part: census(*part))) or census(_first_rows(table)))[
        0
    ]


def _given_estimator(estimator: Any, family: Any, alpha: Any, options: dict[str, Any]) -> Any:
    if not (isinstance(family, str) and family == "auto") or np.any(alpha):
        raise ValueError("With estimator=, set its own parameters in place of family and alpha.")
    if isinstance(estimator, str) and estimator == "lda":
        return _built(lineal.LinearDiscriminantAnalysis, options)
    model = innermost = clone(estimator, safe=False)
    while hasattr(innermost, "estimator"):
        innermost = innermost.estimator
    if not hasattr(innermost, "formula"):
        raise ValueError(f"estimator must be 'lda' or one of lineal's estimators; got {estimator!r}.")
    if options["missing"] == "drop" and innermost.missing == "impute":
        del options["missing"]  # Our default does not overrule its choice.
    innermost.set_params(**options)
    return model


def _built(kind: type, options: dict[str, Any]) -> Any:
    known = kind._get_param_names()  # type: ignore[attr-defined]
    for name in options.keys() - known:
        raise ValueError(
            f"This fit is a {kind.__name__}, which has no option {name!r}. {suggestion(name, known)}"
        )
    return kind(**options)
