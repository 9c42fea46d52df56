import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import lineal
from lineal.cli.main import app
from lineal.estimators.tuning import held_out
from lineal.losses.families import GAUSSIAN
from lineal.tables.screening import unsuitable

N = 240


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x, z, years = random.normal(size=N), random.normal(size=N), random.uniform(0.5, 2, N)
    region = random.choice(["east", "north", "west"], N)
    signal = x + (region == "north")
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "region": region,
            "years": years,
            "firm": np.arange(N) // 8,
            "price": 10 + 2 * signal + random.normal(size=N),
            "claims": random.poisson(years * np.exp(signal / 2)),
            "fraud": np.where(2 * signal + random.logistic(size=N) > 3, "yes", "no"),
            "grade": np.array(list("abcd"))[np.digitize(signal + random.normal(size=N), [-1, 0, 1])],
        }
    )


@pytest.fixture(scope="module")
def file(table, tmp_path_factory):
    table.write_csv(path := tmp_path_factory.mktemp("cli") / "table.csv")
    return path


def run(*arguments, input=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def as_json(*arguments, input=None):
    result = run(*arguments, "--json", input=input)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_a_saved_spreadsheet_gives_the_least_squares_fit(table):
    data = table.select("x", "z", "price").with_columns(
        pl.when(pl.int_range(N) >= 3).then("z"),
        row=pl.int_range(1, N + 1),
        year=2024,
        code=pl.format("C{}", pl.int_range(N)),
    )
    text = "Prices\n\n" + data.write_csv(separator=";", decimal_comma=True, null_value="?")
    result = run("fit", "-", "--target", "Price", "--json", input=text.encode("utf-16"))
    found, complete = json.loads(result.stdout), table[3:]
    design = np.column_stack([np.ones(N - 3), complete["x"], complete["z"]])
    expected = np.linalg.lstsq(design, complete["price"].to_numpy())[0]
    assert found["coefficients"] == pytest.approx(dict(zip(["(Intercept)", "x", "z"], expected, strict=True)))
    assert (found["rows_read"], found["rows_used"]) == (N, N - 3)
    assert found["columns_left_out"] == {"row": "row number", "year": "constant", "code": "identifier"}
    assert result.stderr.count("Warning") == 2


def test_leaving_out_each_row_gives_the_textbook_error(table):
    data = table.select("x", "price")[:20]
    design = np.column_stack([np.ones(20), data["x"]])
    hat, y = design @ np.linalg.pinv(design), data["price"].to_numpy()
    errors = (y - hat @ y) / (1 - hat.diagonal())
    quality = as_json("fit", "-", "--target", "price", "--folds", 20, input=data.write_csv())["held_out"]
    assert quality["model"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert quality["baseline"]["rmse"] == pytest.approx(y.std())


def test_noise_does_not_beat_the_baseline_even_when_clusters_would_leak():
    random = np.random.default_rng(1)
    firms = pl.DataFrame(random.normal(size=(30, 16))).rename({"column_0": "y"}).with_row_index("firm")
    text = pl.concat([firms] * 4).write_csv()
    leaky = as_json("fit", "-", "--target", "y", "--drop", "firm", input=text)["held_out"]
    grouped = as_json("fit", "-", "--target", "y", "--cluster", "firm", input=text)
    assert grouped["held_out"]["model"]["r_squared"] < 0 < leaky["model"]["r_squared"]
    assert "firm" not in grouped["coefficients"]


def test_measures_agree_with_scikit_learn():
    random = np.random.default_rng(2)
    y, p, w = (
        (random.random(300) < 0.8).astype(int),
        random.uniform(0.1, 0.9, 300).round(1),
        random.uniform(1, 3, 300),
    )
    decided = (p > 0.5).astype(int)
    truth = held_out.Truth(np.arange(300), y, w, np.array(["rare", "usual"]), None)
    found = held_out.measure(truth, held_out.Predictions(decided, np.column_stack([1 - p, p])), GAUSSIAN)
    rare = {"sample_weight": w, "pos_label": 0}
    assert found == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p, sample_weight=w),
            "roc_auc": metrics.roc_auc_score(y, p, sample_weight=w),
            "average_precision": metrics.average_precision_score(y, 1 - p, **rare),
            "accuracy": metrics.accuracy_score(y, decided, sample_weight=w),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, decided, sample_weight=w),
            "precision": metrics.precision_score(y, decided, **rare),
            "recall": metrics.recall_score(y, decided, **rare),
            "f1": metrics.f1_score(y, decided, **rare),
        }
    )


@pytest.mark.parametrize(
    ("response", "flags", "options"),
    [
        ("claims", "--family poisson --exposure years", {"family": "poisson", "exposure": "years"}),
        ("claims", "--family tweedie --var-power 1.2", {"family": "tweedie", "var_power": 1.2}),
        ("claims", "--family negative_binomial --theta 3", {"family": "negative_binomial", "theta": 3}),
        (
            "price",
            "--family gamma --link 0.5 --weights years",
            {"family": "gamma", "link": 0.5, "weights": "years"},
        ),
        ("price", "--penalty lasso", {"alpha": "cv", "l1_ratio": 1}),
        ("price", "--penalty elasticnet --alpha 0.1", {"alpha": 0.1, "l1_ratio": 0.5}),
        ("price", "--penalty group-lasso --alpha 0.1", {"alpha": 0.1, "group_lasso": True}),
        ("price", "--solver gd", {}),
        ("fraud", "--link probit --balanced", {"link": "probit", "class_weight": "balanced"}),
        ("fraud", "--firth", {"firth": True}),
        ("fraud", "--threshold f1", {}),
        ("grade", "--model lda --shrinkage auto", {"estimator": "lda", "shrinkage": "auto"}),
        ("grade", "--model ovr --alpha 0.01", {"multi_class": "ovr", "alpha": 0.01}),
        ("grade", "--model ovo --decoding vote --alpha 0.01", {"multi_class": "ovo", "alpha": 0.01}),
        ("grade", "--model ecoc --code exhaustive", {"multi_class": "ecoc", "code": "exhaustive"}),
        ("grade", "--model ridge-classifier", {"estimator": lineal.RidgeClassifier(standardize=True)}),
    ],
)
def test_options_reach_the_model_of_the_library(table, file, response, flags, options):
    formula = f"{response} ~ x + z + region"
    found = as_json("fit", file, "--formula", formula, "--folds", 2, *flags.split())
    expected = lineal.fit(formula, table, **options).summary().coefficients["estimate"]
    assert list(found["coefficients"].values()) == pytest.approx(expected.tolist(), rel=1e-3, abs=1e-4)
    loss = next(iter(found["held_out"]["model"]))
    gain = found["held_out"]["baseline"][loss] - found["held_out"]["model"][loss]
    assert gain < 0 if loss == "accuracy" else gain > 0 or "--balanced" in flags


def test_costs_move_the_decisions_and_the_baseline(table, file):
    plain = as_json("fit", file, "--formula", "fraud ~ x + region")["held_out"]
    moved = as_json("fit", file, "--formula", "fraud ~ x + region", "--costs", "0,1;20,0")["held_out"]
    assert moved["model"]["recall"] > plain["model"]["recall"]
    assert moved["model"]["log_loss"] == pytest.approx(plain["model"]["log_loss"])
    assert (
        moved["model"]["cost"] < moved["baseline"]["cost"] == pytest.approx((table["fraud"] == "no").mean())
    )


def test_drop_keep_and_categorical():
    text = "id,size,a,b,y\n" + "".join(
        f"{n},{[2, 10][n % 2]},{n % 3},{n % 5},{n * n % 7}\n" for n in range(30)
    )
    found = as_json(
        "fit", "-", "--target", "y", "--drop", "a,b", "--keep", "id", "--categorical", "size", input=text
    )
    assert list(found["coefficients"]) == ["(Intercept)", "id", "size[10]"]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("编号", range(1, 18), "identifier"),
        ("IDpol", [5, 9, 9, 40, 41], "identifier"),
        ("customerId", [907, 15, 33, 2, 61], "identifier"),
        ("Row No", [3, 9, 11, 40, 41], "identifier"),
        ("n", range(20), "row number"),
        ("name", list("abcdefghijkl"), "identifier"),
        ("remark", [f"the order number {n % 150} came a day late" for n in range(900)], "free text"),
        ("cabin", ["a", "b", None, None, None], "mostly empty"),
        ("gone", [float("nan")] * 5, "empty"),
        ("year", range(1900, 2020), None),
        ("dose", range(10, 100, 10), None),
        ("Price Index", [100, 104, 109, 111, 118], None),
        ("humid", [3, 9, 11, 40, 41], None),
        ("has_id", [0, 1, 1, 0, 1], None),
        ("town", [f"town {n % 300}" for n in range(3000)], None),
    ],
)
def test_unsuitable_columns(name, values, reason):
    assert unsuitable(pl.Series(name, list(values))) == reason


def test_a_counter_is_kept_when_it_is_all_there_is():
    text = "t,y\n" + "".join(f"{t},{3 * t + t % 2}\n" for t in range(1, 11))
    assert as_json("fit", "-", "--target", "y", input=text)["coefficients"]["t"] == pytest.approx(3, abs=0.1)


def test_a_target_of_two_numbers_is_two_classes(table):
    text = table.select("x", y=pl.col("fraud").replace_strict({"no": -1, "yes": 1})).write_csv()
    assert as_json("fit", "-", "--target", "y", input=text)["model"].startswith("Logistic")
    assert as_json("fit", "-", "--target", "y", "--family", "gaussian", input=text)["model"].startswith(
        "Linear"
    )


def test_names_stay_text_in_the_terminal():
    rows = [f"{['a', '[red]b', 'c' + chr(27) + '[2J'][n % 3]},{n % 4},{n % 7}\n" for n in range(30)]
    result = CliRunner().invoke(
        app, ["fit", "-", "--target", "y"], input="[bold]k,`q\\,y\n" + "".join(rows), color=True
    )
    assert "[bold]k[c\\x1b[2J]" in result.stdout
    assert "`q\\" in result.stdout
    assert "\x1b" not in result.stdout
    assert "baseline" in result.stdout


def test_compare_ranks_on_the_folds_that_fit_uses(file):
    common = file, "--formula", "claims ~ x + region", "--exposure", "years", "--folds", 2
    models = as_json("compare", *common)["models"]
    losses = [model["measures"]["deviance"] for model in models]
    assert losses == sorted(losses)
    assert models[-1]["model"] == "baseline"
    lasso = next(model for model in models if model["model"] == "Poisson, lasso")
    assert as_json("fit", *common, *lasso["options"].split())["held_out"]["model"] == pytest.approx(
        lasso["measures"]
    )


def test_compare_offers_the_models_that_suit_classes(file):
    result = run("compare", file, "--formula", "grade ~ x", "--folds", 2, "--rank-by", "f1")
    for name in ("multinomial, lasso", "LDA", "one against one", "output codes", "baseline", "F1"):
        assert name in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--target COLUMN or --formula"),
        ("--target prize", "Did you mean 'price'?"),
        ("--target price --drop price", "which the model needs"),
        ("--formula price~nothing", "nothing"),
        ("--formula price~__import__('os')", "__import__"),
        ("--target price --family poison", "family must be one of"),
        ("--target x --family poisson", "outside the range"),
        ("--target price --shrinkage 0.5", "--shrinkage needs --model lda"),
        ("--target price --alpha much", "alpha must be"),
        ("--target price --threshold 0.5", "labels"),
        ("--target price --firth", "firth"),
        ("--target price --model lda", "class"),
        ("--target fraud --costs 1,a", "--costs must be"),
        ("--formula fraud~x --costs 0,1;2", "costs"),
        ("--target fraud --model lda --solver gd", "solver"),
        ("--target price --folds 1", "--folds"),
        ("--target price --seed -1", "--seed"),
        ("--target price --encoding none", "no text encoding"),
    ],
)
def test_a_mistake_is_one_message(file, arguments, message):
    result = run("fit", file, *arguments.split())
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_missing_file_is_named(tmp_path):
    assert "absent.csv" in run("fit", tmp_path / "absent.csv", "--target", "y").stderr


def test_a_large_file_keeps_its_warnings_and_is_judged_on_one_fold(tmp_path):
    random = np.random.default_rng(3)
    x = random.normal(size=150_000)
    text = pl.DataFrame({"x": x, "y": 2 * x + random.normal(size=len(x))}).write_csv()
    (path := tmp_path / "large.csv").write_text("A title\n" + text)
    result = run("fit", path, "--target", "y", "--json")
    quality = json.loads(result.stdout)["held_out"]
    assert (quality["rows"], quality["model"]["rmse"]) == (30_000, pytest.approx(1, abs=0.02))
    assert "'A title'" in result.stderr


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from lineal.cli.main import app; app(['fit', '--help'], standalone_mode=False); "
        "sys.exit(any(name in sys.modules for name in ('numpy', 'polars', 'sklearn')))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert done.returncode == 0
    assert b"Examples" in done.stdout
