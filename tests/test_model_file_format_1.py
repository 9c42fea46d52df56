"""Files that lineal 0.1.0 wrote, and what it answered. If this fails, mend the reader and never the files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported_models import assert_agrees

import lineal

FIXTURES = Path(__file__).parent / "fixtures"
ANSWERS = json.loads((FIXTURES / "format-1-answers.json").read_bytes())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_of_format_1_gives_the_answers_that_it_first_gave(name):
    model, then = lineal.load(FIXTURES / "format-1" / f"{name}.json"), ANSWERS[name]
    new = pd.DataFrame(then["rows"], columns=then["columns"]) if then["columns"] else np.array(then["rows"])
    assert type(model).__name__ == then["class"]
    assert_agrees(model, new, then["predict"], then.get("predict_proba", []), 1e-11)
    if "summary" in then:
        summary = model.summary()
        table = summary.coefficients[["estimate", "std_error"]]
        np.testing.assert_allclose(table, np.array(then["summary"], float), 1e-11)
        np.testing.assert_allclose(summary.aic, np.array(then["aic"], float), 1e-11)
