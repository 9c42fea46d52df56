"""R's coefficients, where a folder of them lies beside the checkout."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lineal

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "reference"
CASES = json.loads((FOLDER / "r_reference.json").read_text())["cases"] if FOLDER.exists() else []


def of_kind(*kinds):
    return pytest.mark.parametrize(
        "case", [c for c in CASES if c["kind"] in kinds], ids=lambda case: case["id"]
    )


def assert_matches(names, values, expected):
    def plain(name):
        return ":".join(sorted(name.replace("[", "").replace("]", "").split(":")))

    ours = dict(zip(map(plain, ["(Intercept)", *names]), values, strict=True))
    assert_allclose([ours[plain(name)] for name in expected], list(expected.values()), rtol=1e-6, atol=1e-10)


@of_kind("glm", "glm.nb", "multinom")
def test_glm(case):
    options = {
        key: case[key] for key in ("family", "link", "weights", "offset", "var_power") if case.get(key)
    }
    model = lineal.GLM(formula=case["formula"], **options).fit(
        pd.read_csv(FOLDER / case["data"], keep_default_na=False)
    )
    coef = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    if case["kind"] == "multinom":
        for label, row in zip(model.classes_[1:], coef[1:] - coef[0], strict=True):
            assert_matches(model.coef_names_, row, case["coef"][label])
    else:
        assert_matches(model.coef_names_, coef[0], case["coef"])


@of_kind("glmnet")
def test_glmnet(case):
    X = pd.read_csv(FOLDER / case["data"])
    y, alphas = X.pop(case["formula"].split()[0]), [point["lambda"] for point in case["path"]]
    path = lineal.glm_path(X, y, case["family"], l1_ratio=case["alpha"], alphas=alphas)
    for index, point in enumerate(sorted(case["path"], key=lambda point: -point["lambda"])):
        single = lineal.GLM(case["family"], alpha=point["lambda"], l1_ratio=case["alpha"]).fit(X, y)
        assert_matches(path.names, [single.intercept_, *single.coef_], point["coef_tight"])
        assert_matches(path.names, [path.intercepts[index], *path.coefs[:, index]], point["coef_tight"])
