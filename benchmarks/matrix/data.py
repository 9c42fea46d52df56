"""The shapes and public tables of the matrix, and the forms in which a user may hold them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.generators import coin, numbers, policies, signal, texts
from benchmarks.harness import Setting
from benchmarks.peers import load, one_hot


@dataclass
class Data:
    """`responses` has y for the kinds of model that suit X: "number", "label", "count" or "amount"."""

    X: Any
    responses: dict[str, np.ndarray]
    weights: np.ndarray | None = None

    @cached_property
    def matrix(self) -> Any:
        """X as float64, with a column for every level. It scores answers, and is not timed."""
        return expanded(self.X).astype(np.float64, copy=False)

    @property
    def weighing(self) -> dict[str, np.ndarray]:
        return {} if self.weights is None else {"sample_weight": self.weights}

    def total(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=0) if self.weights is None else self.weights @ values

    def through(self, interface: str) -> "Data":
        return replace(self, X=INTERFACES[interface](self.X))


def factors(X: Any) -> list[str]:
    if not hasattr(X, "columns"):
        return []
    schema = load("narwhals").from_native(X).schema
    return [name for name, dtype in schema.items() if not dtype.is_numeric()]


def expanded(X: Any) -> Any:
    """What a peer without frames gets: dense if a fifth of it is filled, and else CSR."""
    if not factors(X):
        return X if sparse.issparse(X) else np.asarray(X)
    matrix = one_hot(X.to_pandas() if hasattr(X, "to_pandas") else X)
    return matrix.toarray() if 5 * len(X.columns) > matrix.shape[1] else matrix.tocsr()


def _pandas(X: Any) -> Any:
    return X if hasattr(X, "columns") else load("pandas").DataFrame(X).add_prefix("x")


def _dense(X: Any, order: str, dtype: type = np.float64) -> np.ndarray:
    X = expanded(X)
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype, order)


INTERFACES: dict[str, Callable[[Any], Any]] = {
    "C": partial(_dense, order="C"),
    "Fortran": partial(_dense, order="F"),
    "float32": partial(_dense, order="C", dtype=np.float32),
    "CSR": lambda X: sparse.csr_matrix(expanded(X)),
    "CSC": lambda X: sparse.csc_matrix(expanded(X)),
    "pandas": _pandas,
    "Polars": lambda X: load("polars").from_pandas(_pandas(X)),
    "formula": _pandas,
}


def _simulated(random: np.random.Generator, X: Any, eta: np.ndarray) -> Data:
    mean = np.exp(eta / eta.std() / 2)
    responses = {"number": eta + random.standard_normal(len(eta)), "label": coin(random, eta)}
    return Data(X, responses | {"count": random.poisson(mean).astype(float)})


def _numbers(n_rows: int, width: int, setting: Setting) -> Data:
    shape = (max(100, setting.rows(n_rows)), width) if n_rows > width else (n_rows, setting.rows(width))
    X = numbers(setting.random, *shape, decades=1)
    return _simulated(setting.random, X, signal(setting.random, X, min(X.shape[1], 40), 2))


def _weighted(setting: Setting) -> Data:
    data = _numbers(300_000, 50, setting)
    return replace(data, weights=setting.random.lognormal(size=len(data.X)))


def _levels(levels: tuple[int, ...], setting: Setting) -> Data:
    frame, eta = policies(setting.random, setting.rows(500_000), tuple(map(setting.rows, levels)))
    frame = frame.apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
    return _simulated(setting.random, frame, eta)


def _classes(count: int, n_rows: int, width: int, setting: Setting) -> Data:
    random = setting.random
    y = random.permutation(max(setting.rows(n_rows), 2 * count)) % count
    return Data(numbers(random, len(y), width) + random.normal(0, 0.6, (count, width))[y], {"label": y})


def _texts(n_rows: int, vocabulary: int, setting: Setting) -> Data:
    X = texts(setting.random, setting.rows(n_rows), vocabulary, 40)
    return _simulated(setting.random, X, signal(setting.random, X, vocabulary // 4, 3))


def _table(name: str, target: str, kind: str, setting: Setting, without: str = "") -> Data:
    table = setting.table(name).drop(columns=without.split()).dropna().reset_index(drop=True)
    y = table.pop(target).to_numpy()
    y = np.unique(y, return_inverse=True)[1] if kind == "label" else y.astype(float)
    return Data(table.rename(columns=lambda name: name.replace("-", "_").replace(".", "_")), {kind: y})


def _claim_amounts(setting: Setting) -> Data:
    table = setting.table("freMTPL2sev").merge(setting.table("freMTPL2freq"), on="IDpol")
    amounts = table.pop("ClaimAmount").to_numpy(float)
    return Data(table.drop(columns=["IDpol", "ClaimNb", "Exposure"]), {"amount": amounts})


def _intents(setting: Setting) -> Data:
    data = _table("banking77", "label", "label", setting)
    vectorizer = load("sklearn.feature_extraction.text").TfidfVectorizer()
    return replace(data, X=vectorizer.fit_transform(data.X["text"]))


_NOT_KNOWN_AT_DEPARTURE = "year day dep_time sched_dep_time arr_time sched_arr_time flight air_time time_hour"

DATA: dict[str, Callable[[Setting], Data]] = {
    "100 x 10": partial(_numbers, 100, 10),
    "10M x 5": partial(_numbers, 10_000_000, 5),
    "20k x 2,000": partial(_numbers, 20_000, 2000),
    "200 x 100k": partial(_numbers, 200, 100_000),
    "100k levels": partial(_levels, (100_000,)),
    "2 x 10k levels": partial(_levels, (10_000, 10_100)),
    "150 x 4, 3 classes": partial(_classes, 3, 150, 4),
    "500 classes": partial(_classes, 500, 20_000, 30),
    "weights": _weighted,
    "500 texts": partial(_texts, 500, 3000),
    "50k texts": partial(_texts, 50_000, 30_000),
    "adult": partial(_table, "adult", "income", "label", without="education-num"),
    "banking77": _intents,
    "california_housing": partial(_table, "california_housing", "median_house_value", "number"),
    "diamonds": partial(_table, "diamonds", "price", "number"),
    "flights": partial(_table, "flights", "arr_delay", "number", without=_NOT_KNOWN_AT_DEPARTURE),
    "freMTPL2freq": partial(_table, "freMTPL2freq", "ClaimNb", "count", without="IDpol"),
    "freMTPL2sev": _claim_amounts,
    "khan": partial(_table, "khan", "tumor", "label"),
    "letter": partial(_table, "letter", "lettr", "label"),
    "mammography": partial(_table, "mammography", "class", "label"),
    "nci60": partial(_table, "nci60", "label", "label"),
    "shuttle": partial(_table, "shuttle", "Class", "label"),
    "spam": partial(_table, "spam", "type", "label"),
    "ticdata": partial(_table, "ticdata", "CARAVAN", "label"),
}
