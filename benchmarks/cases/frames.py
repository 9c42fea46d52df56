"""From a frame to predictions: formulas with splines and interactions, and one row at a time."""

import functools
from typing import Any

import numpy as np

from benchmarks.harness import Case, Setting


def _table(setting: Setting, n_rows: int) -> Any:
    import pandas

    random = setting.random
    table = pandas.DataFrame(random.normal(size=(n_rows, 8))).add_prefix("x")
    table["region"] = random.choice([f"r{index}" for index in range(20)], n_rows)
    table["fuel"] = random.choice(["diesel", "petrol"], n_rows)
    return table.assign(y=np.sin(table.x0) + table.x1 * (table.region == "r3") + random.normal(size=n_rows))


def formula_fit(setting: Setting) -> Case:
    table = _table(setting, setting.rows(500_000))
    formula = "y ~ bs(x0, df=5) + region * x1 + region * fuel + x2"

    def ours() -> Any:
        import lineal

        return lineal.fit(formula, table).predict(table)

    def formulaic(tolerance: float) -> Any:
        from formulaic import model_matrix
        from sklearn.linear_model import LinearRegression

        y, X = model_matrix(formula, table, output="numpy")
        model = LinearRegression(fit_intercept=False).fit(X, y[:, 0])
        return model.predict(X.model_spec.get_model_matrix(table))

    return Case(lambda predicted: np.mean((table.y - predicted) ** 2), ours, {"formulaic": formulaic})


def one_row_predictions(setting: Setting) -> Case:
    """A hundred of them, from a model that was fitted in the untimed first run."""
    X = _table(setting, 1000)
    y, rows = X.pop("y").to_numpy(), [X[index : index + 1] for index in range(100)]

    @functools.cache
    def ours() -> Any:
        import lineal

        return lineal.Ridge().fit(X, y)

    @functools.cache
    def pipeline() -> Any:
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder

        labels = OneHotEncoder(sparse_output=False), ["region", "fuel"]
        return make_pipeline(make_column_transformer(labels, remainder="passthrough"), Ridge()).fit(X, y)

    return Case(
        lambda predicted: np.mean((y[:100] - np.ravel(predicted)) ** 2),
        lambda: [ours().predict(row) for row in rows],
        {"sklearn": lambda tolerance: [pipeline().predict(row) for row in rows]},
        two_sided=True,
    )


CASES = [formula_fit, one_row_predictions]
