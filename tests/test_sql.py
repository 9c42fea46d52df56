import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from exported_models import AWKWARD, CASES, LEVELS, TRAIN, assert_agrees, case

import lineal

POSTGRES = os.environ.get("LINEAL_TEST_POSTGRES")  # .ci/run starts a server, and sets this.
TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def connect(dialect):
    if dialect == "postgres":
        return psycopg.connect(POSTGRES, cursor_factory=psycopg.RawCursor)
    return sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.cursor()


def run(query, rows, dialect, table="t"):
    rows = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x")
    columns = ", ".join(f"{quoted(name)} {TYPES[rows[name].dtype.kind]}" for name in rows)
    texts = rows.astype({name: str for name in rows if rows[name].dtype.kind == "M"})
    values = texts.astype(object).where(rows.notna(), None).to_numpy().tolist()
    with closing(connect(dialect)) as database:
        if dialect == "duckdb":
            database.register("given", rows)
            database.execute(f"CREATE TEMPORARY TABLE {quoted(table)} AS FROM given")
        else:
            marks = ", ".join("?" if dialect == "sqlite" else f"${j + 1}" for j in range(rows.shape[1]))
            database.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({columns})")
            database.cursor().executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", values)
        cursor = database.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def check(model, new, dialect):
    result = run(model.to_sql("t", dialect), new, dialect)
    assert_agrees(model, new, result.filter(regex="^prediction"), result.filter(regex="^probability_"), 1e-9)


def names_and_levels_stay_text(dialect):
    names = ['a"; DROP TABLE t; --', "two\nlines", "select", "100% ? $1 :x /*", "v1"]
    levels = ["", "two\n  lines", "\\'", "*/ %s", "NULL", "null"]
    rows = pd.DataFrame({name: np.roll(levels * 5, j) for j, name in enumerate(names)}).assign(key=range(30))
    model = lineal.LogisticRegression().fit(rows[names], np.resize(["\\", "it's\n", '"'], 30))
    for table in ['we"ird; --', "step1"]:
        result = run(model.to_sql(table, dialect, keep=["key", "v1"]), rows, dialect, table)
        assert list(result) == ["key", "v1", "prediction", *(f"probability_{c}" for c in model.classes_)]
        assert result[["key", "v1"]].equals(rows[["key", "v1"]])
        assert_agrees(model, rows[names], result["prediction"], result.iloc[:, 3:], 1e-9)


def rows_that_predict_refuses_are_null(dialect):
    rows = pd.DataFrame({"size": [2.0, 0, -1, 2, 2, 2], "x": [1.0, 1, 1, 0, 1, 1]})
    rows["region"] = ["east"] * 4 + ["abroad", None]
    formula = "y ~ log(size) + sqrt(size) + I(size**0.5 / x) + I(x**-1) + region"
    model = lineal.fit(formula, TRAIN.assign(x=TRAIN["age"]), unseen="error", missing="error")
    found = run(model.to_sql("t", dialect), rows, dialect)["prediction"]
    assert found[0] == pytest.approx(model.predict(rows[:1])[0], abs=1e-9)
    assert found[1:].isna().all()


def extreme_rows_do_not_stop_the_query(dialect):
    for name in ("logit", "probit", "cloglog", "multinomial", "ovo", "prior", "costs", "loss"):
        model, new = case(name)
        check(model, new[40:48].assign(x=[-1e6, -1300, -700, -60, 60, 700, 1300, 1e6]), dialect)


def original_units(dialect):
    for response in ("log(cost)", "log1p(2 * cost)", "sqrt(cost + 1)", "I(100 - cost)"):
        model = lineal.fit(f"{response} ~ x + region", TRAIN)
        found = run(model.to_sql("t", dialect, original=True), TRAIN[:9], dialect)["prediction"]
        np.testing.assert_allclose(found, model.predict_original(TRAIN[:9]), 1e-12)


def large_models(dialect):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(120, 300)), np.arange(120) % 10
    check(lineal.Ridge().fit(X, y), X[:3], dialect)
    check(lineal.LogisticRegression(multi_class="ovo").fit(X[:, :2], y), X[:20, :2], dialect)


def every_kind_of_model(dialect):
    for name in CASES:
        try:
            check(*case(name), dialect)
        except Exception as error:
            error.add_note(f"in the case {name!r}")
            raise


TRIALS = [
    every_kind_of_model,
    names_and_levels_stay_text,
    rows_that_predict_refuses_are_null,
    extreme_rows_do_not_stop_the_query,
    original_units,
    large_models,
]


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize("trial", TRIALS)
def test_embedded_databases(trial, dialect):
    trial(dialect)


@pytest.mark.skipif(not POSTGRES, reason="needs the PostgreSQL server that .ci/run starts")
def test_postgresql():
    for trial in TRIALS:
        trial("postgres")


@pytest.mark.parametrize(
    ("dialect", "gap"), [("sqlite", "''"), ("sqlite", "'NA'"), ("duckdb", "'NaN'::DOUBLE")]
)
def test_what_is_not_a_number_is_missing(dialect, gap):
    query = lineal.LinearRegression().fit([[0], [1]], [1, 3]).to_sql("t", dialect)
    with closing(connect(dialect)) as database:
        database.execute(f"CREATE TEMPORARY TABLE t AS SELECT {gap} AS x0 UNION ALL SELECT '2.5'")
        assert database.execute(query).fetchall() == [(None,), (pytest.approx(6),)]


def test_sqlite_notices_an_absent_column():
    with pytest.raises(sqlite3.OperationalError, match="region"):
        run(case("logit")[0].to_sql("t", "sqlite"), TRAIN[["x"]], "sqlite")


@pytest.mark.parametrize(
    "dialect", ["mysql", "bigquery", "snowflake", "spark", "trino", "tsql", "PostgreSQL"]
)
def test_other_dialects_parse_back_to_the_same_names_and_levels(dialect):
    query = case("factors")[0].to_sql(("my.db", "sales", "t"), dialect)
    (tree,) = sqlglot.parse(query, dialect.lower().removesuffix("ql") if "SQL" in dialect else dialect)
    assert {each.name for each in tree.find_all(sqlglot.exp.Literal)} >= set(LEVELS)
    assert {each.name for each in tree.find_all(sqlglot.exp.Column)} >= {AWKWARD, "region"}
    assert tree.named_selects == ["prediction"]


@pytest.mark.parametrize(
    ("export", "message"),
    [
        (lambda: case("logit")[0].to_sql("t", "postgress"), "postgress"),
        (lambda: case("logit")[0].to_sql(""), "table must be a name"),
        (lambda: case("logit")[0].to_sql("t", keep="prediction"), "keep names 'prediction'"),
        (lambda: case("logit")[0].to_sql("t", original=True), "original=True is for"),
        (lambda: case("dates")[0].to_sql("t", "mysql"), "column 'day' holds dates"),
        (lambda: lineal.fit("y ~ I(x % 0.1)", TRAIN).to_sql("t"), "uses %"),
        (
            lambda: lineal.GLM().fit([[0], [1]], [1, 2], offset=[0, 3]).to_sql("t"),
            "offset was given as an array",
        ),
        (lambda: lineal.Ridge().fit(np.eye(2, 1700), [0, 1]).to_sql("t"), "1,700 columns"),
        (lambda: lineal.fit("y ~ b", TRAIN.assign(b=pd.cut(TRAIN["x"], 2))).to_sql("t"), "column 'b'"),
        (lambda: lineal.Ridge().to_sql("t"), "not fitted"),
    ],
)
def test_refusals_name_the_cause(export, message):
    with pytest.raises(ValueError, match=message):
        export()
