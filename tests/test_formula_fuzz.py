"""Seeded random formulas, checked against NumPy and against indicator columns."""

import itertools
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.schema.formula.expressions import Evaluator
from lineal.schema.formula.parser import parse
from lineal.schema.frames import Frame

_values = np.random.default_rng(0)
DATA = pd.DataFrame(
    {name: _values.uniform(0.5, 2, 300) for name in "yxz"}
    | {name: _values.choice(list(levels), 300) for name, levels in (("a", "pqr"), ("b", "uv"), ("c", "mn"))}
)


def arithmetic(draw, depth):
    """With few brackets, so that precedence matters. Python reads the same text, given ** for ^."""
    if not depth:
        return draw.choice(["x", "z", "x", "2.5", "3e-1"])
    shape = draw.choice(
        ["{} + {}", "{}-{}", "{} * {}", "{}/{}", "({})", "-{}", "abs({})^-z", "log({})", "minimum({}, {})"]
    )
    return shape.format(arithmetic(draw, depth - 1), arithmetic(draw, draw.randrange(depth)))


def test_arithmetic_agrees_with_python():
    draw, frame = random.Random(0), Frame(DATA)
    names = {"x": DATA.x.to_numpy(), "z": DATA.z.to_numpy(), "log": np.log, "minimum": np.minimum}
    for _ in range(300):
        text = "x * " + arithmetic(draw, 4)
        with np.errstate(all="ignore"):
            expected = eval(text.replace("^", "**"), names)
        ((variable,),) = parse(f"y ~ I({text})", frame).terms
        assert_allclose(Evaluator(frame).values(variable.expression), expected, rtol=1e-12, err_msg=text)


def algebra(draw, depth):
    """Text, and the set of terms that it stands for."""
    if not depth:
        return (name := draw.choice("xzabc")), {frozenset(name)}
    (text, left), (other, right) = algebra(draw, depth - 1), algebra(draw, draw.randrange(depth))
    crossed = {one | two for one in left for two in right}
    nested = {two.union(*left) for two in right}
    meanings = {
        "+": left | right,
        "-": left - right,
        ":": crossed,
        "*": left | right | crossed,
        "/": left | nested,
    }
    operator = draw.choice("++-:*/")
    return f"({text} {operator} {other})", meanings[operator]


def test_a_fit_spans_the_indicator_columns_of_its_terms():
    draw = random.Random(1)
    columns = {name: [DATA[name]] for name in "xz"} | {
        name: pd.get_dummies(DATA[name]).T.to_numpy() for name in "abc"
    }
    for _ in range(120):
        (text, terms), intercept = algebra(draw, 3), draw.random() < 0.7
        contrast = draw.choice(["a", "C(a, sum)", "C(a, poly)", "C(a, ref='r')"])
        formula = f"y ~ {int(intercept or not terms)} + {text.replace('a', contrast)}"
        products = [
            np.prod(parts, axis=0) for term in terms for parts in itertools.product(*map(columns.get, term))
        ]
        X = np.column_stack(products + [np.ones(300)] * (intercept or not terms)).astype(float)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lineal.CollinearityWarning)
            model = lineal.fit(formula, DATA)
        assert len(model.schema_.terms) == len(terms), formula
        assert_allclose(
            model.predict(DATA), X @ np.linalg.lstsq(X, DATA.y, rcond=1e-10)[0], rtol=1e-6, err_msg=formula
        )


PIECES = [
    *"+-*/:^~()[],=.`'\\|&!<%01x a",
    *[
        "**",
        "==",
        "2",
        "1e999",
        "-3",
        "'q'",
        "`x`",
        "y",
        "z",
        "b",
        "()",
        "[]",
        "True",
        "Inf",
        "密",
        "\0",
        "²",
        "\n",
    ],
    *[
        "log(",
        "I(",
        "C(",
        "bs(",
        "ns(",
        "poly(",
        "cut(",
        "lump(",
        "scale(",
        "offset(",
        "c(",
        "df=",
        "ref=",
        "knots=",
    ],
]
SEEDS = [
    ["log(", "y", ")", "~", "bs(", "x", ",", "df=", "4", ")", "*", "a", "-", "1"],
    ["y", "~", "(", ".", ")", "^", "2", "+", "offset(", "z", ")"],
    ["y", "~", "C(", "a", ",", "sum", ",", "ref=", "'q'", ")", "/", "poly(", "x", ",", "2", ")"],
    ["y", "~", "cut(", "x", ",", "[", "1", ",", "2", "]", ")", "+", "lump(", "b", ",", "3", ")"],
    [
        "y",
        "~",
        "ns(",
        "scale(",
        "z",
        ")",
        ",",
        "knots=",
        "c(",
        "0",
        ")",
        ")",
        ":",
        "I(",
        "a",
        "==",
        "'q'",
        ")",
    ],
]


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_damaged_formula_fits_or_is_explained():
    draw, n_fitted, unexplained = random.Random(2), 0, []
    for _ in range(2000):
        pieces = list(draw.choice(SEEDS))
        for _ in range(draw.randint(1, 2)):
            place = draw.randrange(len(pieces))
            pieces[place : place + draw.randint(0, 1)] = draw.sample(PIECES, draw.randint(0, 1))
        try:
            model = lineal.fit(formula := "".join(pieces), DATA)
        except ValueError as error:
            if not str(error).startswith(("In the formula", "Column ", "Unknown label type")):
                unexplained.append((formula, error))
        else:
            assert np.isfinite(model.model_.linear_predictor(DATA)).all(), formula
            n_fitted += 1
    assert not unexplained
    assert n_fitted > 200
