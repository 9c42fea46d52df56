import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import lineal
from lineal.estimators.tuning.held_out import Predictions, Truth

random = np.random.default_rng(1)
N = 600
MARKUP = '<img src=x onerror="document.title=1">'
DATA = pd.DataFrame(
    {
        "密度": random.normal(size=N),
        "色泽": random.choice(["青绿", "$a$", "</svg><script>"], N),
        "noise": random.normal(size=N),
    }
)
DATA["price"] = 3 * DATA["密度"] + random.normal(size=N)
DATA["好瓜"] = np.where(DATA["price"] + DATA["noise"] > 4, "是", "否")
TRAINING, HOLDOUT = DATA[:400], DATA[400:]


def written(model, folder, *rows, **options):
    model.report(folder / "model.html", *rows, **options)
    return (folder / "model.html").read_text("utf-8")


def titles(page):
    return [html.unescape(title) for title in re.findall(r'<svg role="img" aria-label="([^"]*)"', page)]


def tiles(page):
    return dict(re.findall(r"<span>([^<]*)</span><b>([^<]*)</b>", page))


@pytest.fixture(scope="module")
def imbalanced(tmp_path_factory):
    model = lineal.fit("好瓜 ~ 密度 + 色泽", TRAINING, threshold="prior")
    return model, written(model, tmp_path_factory.mktemp("report"), HOLDOUT, title=MARKUP)


def test_a_classifier_is_judged_on_the_rows_given(imbalanced):
    model, page = imbalanced
    is_good = HOLDOUT["好瓜"] == "是"
    assert (
        tiles(page)["ROC AUC"] == f"{metrics.roc_auc_score(is_good, model.predict_proba(HOLDOUT)[:, 1]):.3f}"
    )
    assert tiles(page)["Recall"] == f"{metrics.recall_score(is_good, model.predict(HOLDOUT) == '是'):.3f}"
    assert titles(page)[:4] == [
        "Confusion matrix",
        "ROC curve: 是",
        "Precision and recall: 是",
        "Calibration: 是",
    ]
    assert "worse than" not in page
    assert page.count(f"threshold {model.threshold_:.3g}<") == 3


def test_the_page_needs_nothing_else_and_names_stay_text(imbalanced):
    page = imbalanced[1]
    assert "<script" not in page
    assert "<img" not in page
    assert ">$a$</text>" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href="|url\()([^")]*)', page))
    assert len(page) < 400_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser(imbalanced, tmp_path):
    # The page forbids scripts, so the one that measures it runs in a parent page.
    probe = """<script>onload = () => {
        const page = frames[0].document, box = node => node.getBoundingClientRect();
        const all = selector => [...page.querySelectorAll(selector)];
        const isCut = text => {
            const inner = box(text), outer = box(text.closest("svg"));
            return inner.left < outer.left - 1 || inner.right > outer.right + 1;
        };
        document.body.textContent = JSON.stringify({
            title: page.title,
            widths: all("figure svg").map(svg => box(svg).width),
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            texts: all("svg text").filter(text => box(text).width > 0).map(text => text.textContent),
            cut: all("svg text").filter(isCut).map(text => text.textContent),
            requests: frames[0].performance.getEntriesByType("resource").length,
        });
    }</script>"""
    frame = f'<iframe width="1200" height="900" srcdoc="{html.escape(imbalanced[1])}"></iframe>'
    (parent := tmp_path / "parent.html").write_text(f'<meta charset="utf-8">{probe}{frame}', "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", parent.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(dom.rpartition("<body>")[2].partition("</body>")[0]))
    assert seen["title"] == MARKUP
    assert len(seen["widths"]) == 7
    assert min(seen["widths"]) > 300
    assert {"密度", "青绿", "$a$", "</svg><script>"} <= set(seen["texts"])
    assert (seen["overflow"], seen["cut"], seen["requests"]) == (0, [], 0)


def test_a_regression_judged_on_predictions_from_elsewhere(tmp_path):
    model = lineal.fit("price ~ 密度", DATA, alpha="cv")
    truth = Truth(np.arange(N), DATA["price"].to_numpy(), np.ones(N), None, None)
    errors = np.resize([5.0, -5.0], N)
    page = written(model, tmp_path, DATA, held_out=(truth, Predictions(truth.y + errors), "five folds"))
    assert tiles(page)["RMSE"] == "5.000"
    assert "RMSE is worse than the baseline" in page
    assert "From five folds." in page
    assert {"Residuals", "Normal quantiles", "密度", "Cross-validation"} <= set(titles(page))


def test_many_classes_stay_small(tmp_path):
    y = np.arange(7700) % 77
    X = random.normal(size=(77, 2))[y] * 9 + random.normal(size=(len(y), 2))
    page = written(lineal.LinearDiscriminantAnalysis().fit(X, y), tmp_path, X, y)
    assert titles(page)[0] == "Confusion matrix: the 20 most confused of 77 classes"
    assert {"Discriminant projection", "Decision regions"} <= set(titles(page))
    assert len(page) < 1_500_000


def test_without_rows_it_shows_the_model_and_is_the_same_every_time(tmp_path):
    model = lineal.OneVsOneClassifier(lineal.LogisticRegression(solver="gd")).fit(
        DATA[["密度"]], DATA["色泽"]
    )
    page = written(model, tmp_path)
    assert titles(page) == ["Coefficients", "Gradient descent", "Code matrix"]
    assert written(model, tmp_path) == page


def test_a_loaded_model_has_the_same_page(imbalanced, tmp_path):
    imbalanced[0].save(tmp_path / "model.json")
    assert written(lineal.load(tmp_path / "model.json"), tmp_path, HOLDOUT, title=MARKUP) == imbalanced[1]


def test_what_these_rows_cannot_show_is_left_out(tmp_path):
    data = DATA.assign(above=DATA["密度"] + random.uniform(0.1, 1, N))
    model = lineal.fit("好瓜 ~ log(above - 密度) + noise", data)
    page = written(model, tmp_path, data[data["好瓜"] == "否"])
    assert titles(page) == ["Confusion matrix", "noise", "Coefficients"]


def test_a_failure_leaves_the_old_page(tmp_path):
    (tmp_path / "model.html").write_text("old")
    model = lineal.fit("price ~ 密度", DATA)
    with pytest.raises(ValueError, match="lacks columns"):
        written(model, tmp_path, DATA[["密度"]])
    with pytest.raises(ValueError, match="path first"):
        model.report(DATA)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
