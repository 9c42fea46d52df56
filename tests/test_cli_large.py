"""The commands on tables that count as too large to load."""

import io
import json
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import lineal
from lineal.cli import cluster
from lineal.cli.main import app
from lineal.cli.models import Recipe
from lineal.tables import parts

N = 1500


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, row = random.normal(size=N), np.arange(N)
    region = np.array(["east", "north", "west"])[row * 3 // N]
    return pl.DataFrame(
        {
            "row": row + 1,
            "x": x,
            "region": region,
            "rare": np.isin(row, [700, 701]).astype(int),
            "same": 7,
            "firm": row // 50,
            "y": x + (region == "north") + random.normal(size=N),
        }
    ).with_columns(pl.when(pl.col("row") > 5).then("x"))


@pytest.fixture
def folder(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "PIECE_BYTES", 30_000)
    monkeypatch.setattr(parts, "SMALL_BYTES", 1000)
    for number, rows in enumerate([slice(0, 600), slice(0, 0), slice(600, N)]):
        table[rows].write_parquet(f"{number}.parquet")
        table[rows].write_csv(f"{number}.csv")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def as_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.filterwarnings("ignore:.*missing")
@pytest.mark.parametrize("files", [["*.parquet"], ["0.csv", "1.csv", "2.csv"]])
def test_the_fit_and_the_screening_are_those_of_all_rows(folder, table, files):
    found = as_json("fit", *files, "--target", "y", "--cluster", "firm", "--folds", 0)
    expected = lineal.fit("y ~ x + region + rare", table).summary(table, cluster="firm").coefficients
    assert (found["rows_read"], found["rows_used"]) == (N, N - 5)
    assert found["columns_left_out"] == {"row": "row number", "same": "constant"}
    for name in ("estimate", "std_error"):
        assert [term[name] for term in found["terms"].values()] == pytest.approx(list(expected[name]), 1e-9)


@pytest.mark.parametrize("options", [[], ["--cluster", "firm"]])
def test_held_out_rows_are_not_fitted_on(folder, monkeypatch, options):
    fitted, fit = [], Recipe.fit
    monkeypatch.setattr(
        Recipe, "fit", lambda self, data, **rest: fitted.append(data) or fit(self, data, **rest)
    )
    found = as_json("fit", "*.parquet", "--formula", "y ~ x + region", *options)["held_out"]
    whole, rest = (each.collect().drop_nulls() for each in fitted)
    assert "random sample" in found["method"]
    assert 0.35 < found["model"]["r_squared"] < 0.7
    if options:
        assert rest.equals(whole.filter(pl.col("firm").is_in(rest["firm"].implode())))
        assert rest["firm"].n_unique() == 24
    else:
        assert rest.height == whole.height - found["rows"]


def test_a_class_may_be_missing_from_the_sample(folder, table):
    kind = pl.when(pl.col("row") == 9).then(pl.lit("a")).otherwise("region")
    table.select("y", kind=kind).write_parquet("kinds.pq")
    found = as_json("fit", "kinds.pq", "--target", "kind", "--model", "lda")
    assert found["rows_used"] == N
    assert found["held_out"]["model"]["log_loss"] < found["held_out"]["baseline"]["log_loss"]


def test_compare_says_that_it_used_a_sample(folder):
    result = run("compare", "*.parquet", "--formula", "y ~ x", "--folds", 2)
    assert result.stdout.startswith("Read 1,500 rows and used a random sample of ")


def test_predictions_stream_and_warn_once(folder, table):
    model = lineal.fit("y ~ x + region", table.filter(pl.col("region") != "north").drop_nulls())
    model.save("model.json")
    with pytest.warns(UserWarning, match="unseen"):
        expected = model.predict(table)
    result = run("predict", "model.json", "*.csv")
    assert result.stderr.count("Warning") == 2
    assert "has 'north' in 500 rows" in result.stderr
    assert "No prediction for 5 rows" in result.stderr
    assert run("predict", "model.json", "*.parquet", "-o", "out.pq.parquet").stderr == result.stderr
    for scored in pl.read_csv(io.StringIO(result.stdout)), pl.read_parquet("out.pq.parquet"):
        assert scored.drop("prediction").equals(table)
        np.testing.assert_allclose(scored["prediction"].to_numpy(), expected, 1e-12)


def test_a_late_fault_leaves_the_output_as_it_was(folder, table, tmp_path):
    lineal.fit("y ~ region", table[:1000], unseen="error").save("model.json")
    (out := tmp_path / "out.tsv").write_text("before")
    assert "'west'" in run("predict", "model.json", "*.parquet", "-o", out).stderr
    assert out.read_text() == "before"
    assert "overwritten" in run("predict", "model.json", "*.csv", "-o", "2.csv").stderr


def test_a_cluster_does_the_passes(folder, table):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", **loopback) as local:
        arguments = ["--formula", "y ~ region", "--folds", 0, "--scheduler", local.scheduler_address]
        found = as_json("fit", "*.parquet", *arguments)
        assert local.workers[0].state.executed_count > 0
    assert list(found["coefficients"].values())[1:] == pytest.approx(lineal.fit("y ~ region", table).coef_)


def test_a_missing_cluster_is_a_clear_error(folder, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "TIMEOUT", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        arguments = ["fit", "0.csv", "--target", "y", "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}"]
        assert "No Dask scheduler answered" in run(*arguments).stderr
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "lineal[dask]" in run(*arguments).stderr


def test_what_startup_defers_is_there_when_needed():
    program = (
        "import sys; from lineal.cli.startup import _import_libraries as load; load();"
        "from sklearn.metrics import auc; assert 'scipy.stats' not in sys.modules;"
        "import lineal, polars; lineal.fit('y ~ x', polars.DataFrame({'x': [0, 1, 2], 'y': [0, 2, 3]}));"
        "assert 'pandas' not in sys.modules; from formulaic import Formula;"
        "print(auc([0, 1], [0, 1]), Formula('x'))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0.5 1 + x\n"


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_a_misspelt_column_gets_a_suggestion(folder, command):
    assert "'region'" in run(command, "0.parquet", "--formula", "y ~ regon").stderr


@pytest.mark.parametrize("small_bytes", [0, parts.SMALL_BYTES])
def test_names_that_polars_takes_for_patterns(table, small_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SMALL_BYTES", small_bytes)
    named = pl.DataFrame({"y": table["y"], "*": table["firm"], "^a$": table["region"]})
    named.write_parquet(tmp_path / "rows.parquet")
    result = CliRunner().invoke(app, ["fit", str(tmp_path / "rows.parquet"), "--target", "y", "--json"])
    assert list(json.loads(result.stdout)["coefficients"]) == ["(Intercept)", "*", "^a$[north]", "^a$[west]"]
