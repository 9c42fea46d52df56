"""Files as each format was first written, and their answers. Mend the reader, and never the files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported_models import assert_agrees

import lineal

FIXTURES = Path(__file__).parent / "fixtures"
ANSWERS = {
    f"{folder}/{name}": answers
    for folder in ("format-1", "format-2")
    for name, answers in json.loads((FIXTURES / f"{folder}-answers.json").read_bytes()).items()
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_gives_the_answers_that_it_first_gave(name):
    model, then = lineal.load(FIXTURES / f"{name}.json"), ANSWERS[name]
    new = pd.DataFrame(then["rows"], columns=then["columns"]) if then["columns"] else np.array(then["rows"])
    assert type(model).__name__ == then["class"]
    assert_agrees(model, new, then["predict"], then.get("predict_proba", []), 1e-11)
    if "summary" in then:
        summary = model.summary()
        table = summary.coefficients[["estimate", "std_error"]]
        np.testing.assert_allclose(table, np.array(then["summary"], float), 1e-11)
        np.testing.assert_allclose(summary.aic, np.array(then["aic"], float), 1e-11)
