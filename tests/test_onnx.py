import numpy as np
import onnx
import pandas as pd
import pytest
from exported_models import CASES, TRAIN, assert_agrees, case

import lineal

onnxruntime = pytest.importorskip("onnxruntime")


def run(exported, new):
    def column(name):
        values = new[name]
        if values.dtype.kind == "M":
            return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        return values.fillna("").to_numpy(object) if values.dtype.kind == "O" else values.to_numpy(float)

    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    names = [each.name for each in session.get_inputs()]
    feed = {"X": new} if isinstance(new, np.ndarray) else {name: column(name) for name in names}
    prediction, *probabilities = session.run(None, feed)
    if prediction.dtype == object:
        prediction[prediction == ""] = None
    return prediction, probabilities[0] if probabilities else []


@pytest.mark.parametrize("name", [n for n in CASES if n != "intercept only"])
def test_the_runtime_equals_predict(name):
    model, new = case(name)
    assert_agrees(model, new, *run(model.to_onnx(), new), 1e-9)


def test_a_file_is_written_with_the_documented_inputs_and_outputs(tmp_path):
    case("multinomial")[0].to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    text, numbers = "tensor(string)", "tensor(double)"
    assert {each.name: (each.type, each.shape) for each in session.get_inputs() + session.get_outputs()} == {
        "x": (numbers, ["rows"]),
        "age": (numbers, ["rows"]),
        "region": (text, ["rows"]),
        "prediction": (text, ["rows"]),
        "probabilities": (numbers, ["rows", 4]),
    }


def test_a_matrix_is_one_product_however_wide():
    X, y = np.random.default_rng(0).normal(size=(60, 2000)), np.arange(60) % 3
    model = lineal.RidgeClassifier().fit(X, y)
    exported = model.to_onnx()
    assert len(exported.graph.node) < 30
    assert_agrees(model, X, *run(exported, X), 1e-9)


def test_original_units():
    model = case("log response")[0]
    np.testing.assert_allclose(run(model.to_onnx(original=True), TRAIN)[0], model.predict_original(TRAIN))


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ 1", TRAIN, "reads no column"),
        ("y ~ prediction", TRAIN.assign(prediction=TRAIN["x"]), "name 'prediction'"),
        ("y ~ fuel", TRAIN.replace({"petrol": ""}), "empty text"),
    ],
)
def test_refusals_name_the_cause(formula, data, message):
    with pytest.raises(ValueError, match=f"cannot be written as ONNX.*{message}"):
        lineal.fit(formula, data).to_onnx()
