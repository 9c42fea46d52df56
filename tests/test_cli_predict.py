import csv
import io
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import lineal
from lineal.cli.main import app

N = 120


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, agent = random.normal(size=N), random.choice(["007", "12", "x9"], N)
    signal = x + (agent == "007")
    return pl.DataFrame(
        {
            "x": x,
            "agent": agent,
            "day": pl.Series(random.integers(19000, 19400, N)).cast(pl.Date),
            "years": random.uniform(0.5, 2, N),
            "price": np.exp(signal + random.normal(size=N)),
            "claims": random.poisson(np.exp(signal / 2)),
            "fraud": (signal + random.logistic(size=N) > 1).astype(int),
            "grade": np.array(["=1+1", "b", "c"])[np.digitize(signal + random.normal(size=N), [0, 1])],
        }
    )


@pytest.fixture(autouse=True)
def folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.write_csv("train.csv")


def run(*arguments, input=None, status=0):
    result = CliRunner().invoke(app, list(arguments), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def train(formula, *flags):
    run("fit", "train.csv", "--formula", formula, "--folds", "0", "--save", "model.json", *flags)
    return lineal.load("model.json")


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize(
    ("formula", "flags"),
    [
        ("price ~ bs(x, df=4) + agent + day", ""),
        ("price ~ 1", ""),
        ("claims ~ x + C(fraud)", "--family poisson --exposure years"),
        ("price ~ x + claims", "--categorical claims --missing impute"),
        ("fraud ~ x * agent", "--threshold prior"),
        ("grade ~ x + agent", "--model ovo --alpha 0.1"),
        ("grade ~ x + agent", "--model ridge-classifier"),
    ],
)
def test_predictions_are_the_models(table, formula, flags):
    model = train(formula, *flags.split())
    run("predict", "model.json", "train.csv", "-o", "out.parquet")
    scored = pl.read_parquet("out.parquet")
    X = table.with_columns(pl.col("claims").cast(pl.String)) if "--categorical" in flags else table
    expected = model.predict(X).tolist()
    assert scored["prediction"].to_list() == (
        expected if hasattr(model, "classes_") else pytest.approx(expected)
    )
    if hasattr(model, "predict_proba"):
        names = [f"probability_{label}" for label in model.classes_]
        np.testing.assert_allclose(scored[names].to_numpy(), model.predict_proba(X), rtol=1e-12)


def test_every_row_comes_back_with_its_cells_unchanged():
    model = train("fraud ~ x + agent")
    text = "note;Agent;X;prediction\n 1,50 ;007;0,5;a\n0042;12;n/a;b\n;;;\nNA;7;-1,25;c\n"
    result = run("predict", "model.json", "-", input=text)
    scored = rows(result)
    assert [list(row.values())[:4] for row in scored] == [line.split(";") for line in text.splitlines()[1:]]
    assert [row["prediction"] in ("0", "1") for row in scored] == [True, False, False, True]
    expected = model.predict_proba(pl.DataFrame({"x": [0.5], "agent": ["007"]}))[0, 1]
    assert float(scored[0]["probability_1"]) == pytest.approx(expected, rel=1e-12)
    for warning in ("unseen in training: column 'agent' has '7'", "No prediction for 2 rows", "_input"):
        assert warning in result.stderr


def test_a_logarithmic_response_also_comes_in_its_own_units(table):
    model = train("log(price) ~ x")
    scored = rows(run("predict", "model.json", "train.csv"))
    assert [float(row["prediction_price"]) for row in scored] == pytest.approx(model.predict_original(table))


def test_a_model_of_an_array_takes_columns_by_position():
    lineal.LinearRegression().fit([[0, 0], [1, 0], [0, 1]], [1, 3, 11]).save("model.json")
    assert float(
        rows(run("predict", "model.json", "-", input="a,b\n1,1\n"))[0]["prediction"]
    ) == pytest.approx(13)
    assert "exactly" in run("predict", "model.json", "-", input="a\n1\n", status=1).stderr


def test_columns_that_pandas_numbered_are_found_by_name():
    lineal.LinearRegression().fit(pd.DataFrame([[0, 0], [1, 0], [0, 1]]), [1, 3, 11]).save("model.json")
    (row,) = rows(run("predict", "model.json", "-", input="1,0\n1,2\n"))
    assert float(row["prediction"]) == pytest.approx(15)


def test_text_stays_text_in_a_spreadsheet():
    train("grade ~ x")
    text = "x,=note,code\n-9,@SUM(A1),007\n-9,-Andy,012\n"
    first, second = rows(run("predict", "model.json", "-", input=text))
    assert (first["'=note"], first["prediction"], first["x"], second["'=note"]) == (
        "'@SUM(A1)",
        "'=1+1",
        "-9",
        "-Andy",
    )
    assert rows(run("predict", "model.json", "-", "--verbatim", input=text))[0]["prediction"] == "=1+1"
    run("predict", "model.json", "-", "-o", "out.xlsx", input=text)
    sheet = lineal.read_table("out.xlsx", categorical="code")
    assert sheet.row(0)[:4] == (-9, "@SUM(A1)", "007", "=1+1")


@pytest.mark.parametrize(
    ("arguments", "input", "message"),
    [
        ("predict model.json -", "y\n1\n", "no column 'x'"),
        ("predict model.json -", "x,y\n1,1\nten,2\n", "line 3 has 'ten'"),
        ("predict train.csv train.csv", None, "not a model file"),
        ("predict model.json train.csv -o train.csv", None, "overwritten"),
        ("predict model.json train.csv -o absent/out.csv", None, "no folder"),
        ("fit train.csv --target price --save ./train.csv", None, "overwritten"),
        ("summary absent.json", None, "absent.json"),
    ],
)
def test_a_mistake_is_told_and_loses_nothing(table, arguments, input, message):
    train("price ~ x")
    assert message in run(*arguments.split(), input=input, status=1).stderr
    assert pl.read_csv("train.csv").shape == table.shape


def test_the_summary_of_a_saved_model_is_that_of_the_fit():
    fitted = run("fit", "train.csv", "--target", "fraud", "--save", "model.json")
    assert run("summary", "model.json").stdout in fitted.stdout
    found = json.loads(run("summary", "model.json", "--json").stdout)
    assert found["coefficients"]["x"] == lineal.load("model.json").coef_[0, 0]


def test_the_report_shows_the_held_out_quality():
    result = run(
        "fit", "train.csv", "--formula", "fraud ~ x", "--report", "fit.html", "--save", "model.json", "--json"
    )
    quality, page = json.loads(result.stdout)["held_out"], Path("fit.html").read_text(encoding="utf-8")
    assert quality["method"] in page
    assert f"{quality['model']['roc_auc']:.3f}"[:-1] in page
    run("summary", "model.json", "--report", "saved.html")
    assert "fraud ~ x" in Path("saved.html").read_text(encoding="utf-8")


def test_exported_sql_predicts_what_the_model_does(table):
    model = train("price ~ x * agent")
    query = run(
        "export", "model.json", "--to", "sql", "--dialect", "sqlite", "--table", "new", "--keep", "x"
    ).stdout
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE new (x REAL, agent TEXT)")
        database.executemany("INSERT INTO new VALUES (?, ?)", table.select("x", "agent").rows())
        found = database.execute(query).fetchall()
    np.testing.assert_allclose(found, np.column_stack([table["x"], model.predict(table)]), rtol=1e-9)
    assert "dialect" in run("export", "model.json", "--to", "sql", "--dialect", "klingon", status=1).stderr


def test_exported_onnx_is_the_models():
    pytest.importorskip("onnx")
    expected = train("fraud ~ x + agent").to_onnx().SerializeToString()
    run("export", "model.json", "--to", "onnx", "-o", "model.onnx")
    assert (
        Path("model.onnx").read_bytes()
        == run("export", "model.json", "--to", "onnx").stdout_bytes
        == expected
    )


def test_predict_imports_neither_scikit_learn_nor_numba():
    train("fraud ~ bs(x, df=4) + agent + day", "--alpha", "0.1")
    program = (
        "import sys; from lineal.cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "print([name for name in ('sklearn', 'numba', 'pandas', 'formulaic') if name in sys.modules])"
    )
    command = [sys.executable, "-c", program, "predict", "model.json", "train.csv", "-o", "out.csv"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
