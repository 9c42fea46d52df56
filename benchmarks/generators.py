"""Synthetic data with the awkward features of real data: correlation, unequal scales, skewed frequencies."""

import numpy as np
from scipy import sparse


def numbers(random: np.random.Generator, n_rows: int, width: int, decades: float = 0.0) -> np.ndarray:
    """Columns in correlated runs of ten, on scales spread over `decades`."""
    X = random.standard_normal((n_rows, width))
    shared = random.standard_normal((n_rows, -(-width // 10)))
    for first in range(10):
        X[:, first::10] += shared[:, : len(range(first, width, 10))]
    X *= 10 ** (decades * random.uniform(-0.5, 0.5, width)) / np.sqrt(2)
    return X


def signal(random: np.random.Generator, X: np.ndarray, used: int, spread: float) -> np.ndarray:
    """A combination of `used` columns, with mean zero and this standard deviation."""
    chosen = X[:, random.choice(X.shape[1], used, replace=False)]
    eta = chosen @ (random.standard_normal(used) / (1.0 if sparse.issparse(X) else chosen[:1000].std(axis=0)))
    return spread * (eta - eta.mean()) / eta.std()


def texts(random: np.random.Generator, n_rows: int, vocabulary: int, words: int) -> sparse.csr_array:
    """Rows of unit length whose words follow Zipf's law, weighted by rarity."""
    frequency = 1 / np.arange(3, vocabulary + 3)
    columns = random.choice(vocabulary, n_rows * words, p=frequency / frequency.sum()).astype(np.int32)
    starts = np.arange(0, len(columns) + 1, words, dtype=np.int32)
    X = sparse.csr_array((np.log(columns + 3.0), columns, starts), (n_rows, vocabulary))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
    return X


def policies(random: np.random.Generator, n_rows: int, levels: tuple[int, ...]) -> tuple[object, np.ndarray]:
    """A frame of six numbers and skewed factors, and a predictor in which half the levels matter."""
    import pandas

    X = numbers(random, n_rows, 6)
    frame, eta = pandas.DataFrame(X).add_prefix("x"), signal(random, X, 3, 0.3)
    for count in levels:
        codes = random.choice(count, n_rows, p=random.dirichlet(np.full(count, 2.0)))
        frame[f"factor{count}"] = pandas.Categorical(codes).rename_categories("{:05}".format)
        eta += (random.normal(0, 0.3, count) * (random.random(count) < 0.5))[codes]
    return frame, eta


def coin(random: np.random.Generator, eta: np.ndarray) -> np.ndarray:
    return (eta > random.logistic(size=len(eta))).astype(int)
