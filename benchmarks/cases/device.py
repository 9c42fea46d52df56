"""Fits on PyTorch tensors, against scikit-learn's array-API fit on the same ones."""

import os
from typing import Any

from benchmarks.harness import Case, Setting
from benchmarks.peers import MANY, load


def _logistic(setting: Setting, device: str, n_rows: int) -> Case:
    torch = load("torch")
    if device == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("needs an NVIDIA GPU")
    torch.manual_seed(int(setting.random.integers(2**31)))
    there = {"dtype": torch.float64, "device": device}
    # Correlated runs of ten columns, as in `generators.numbers`, but made in place on the device.
    X = torch.randn(n_rows, 100, **there)
    X.view(n_rows, 10, 10).add_(torch.randn(n_rows, 10, 1, **there)).mul_(0.5**0.5)
    eta = X @ torch.randn(100, **there)
    y = (torch.rand(n_rows, **there) < torch.sigmoid(2 * eta / eta.std())).long()

    def objective(model: Any) -> float:
        coef, intercept = (torch.as_tensor(each, **there).ravel() for each in (model.coef_, model.intercept_))
        margins = (2 * y - 1) * (X @ coef + intercept)
        return float(coef @ coef / 2 - torch.nn.functional.logsigmoid(margins).sum())

    def by_sklearn(tol: float) -> Any:
        os.environ["SCIPY_ARRAY_API"] = "1"
        with load("sklearn").config_context(array_api_dispatch=True):
            model = load("sklearn.linear_model").LogisticRegression(tol=tol, max_iter=MANY).fit(X, y)
        model.coef_.cpu()  # Waits for the device.
        return model

    return Case(objective, lambda: load("lineal").LogisticRegression().fit(X, y), {"sklearn": by_sklearn})


def gpu_logistic(setting: Setting) -> Case:
    """10M x 100 float64 on a GPU, of whose memory it takes 10 GB."""
    return _logistic(setting, "cuda", setting.rows(10_000_000))


def tensor_logistic(setting: Setting) -> Case:
    """The same with 1M rows on the CPU."""
    return _logistic(setting, "cpu", setting.rows(1_000_000))


CASES = [gpu_logistic, tensor_logistic]
