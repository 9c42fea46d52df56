"""Linear models that are right at default settings, and fast.

Names are imported on first use, so that `import lineal` itself is instant.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "estimators.least_squares": ["LinearRegression", "Ridge"],
    "estimators.lasso": ["Lasso", "ElasticNet"],
    "estimators.classifiers": ["LogisticRegression", "RidgeClassifier"],
    "estimators.glm": ["GLM", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"],
    "estimators.tuned_least_squares": ["RidgeCV", "LassoCV", "ElasticNetCV"],
    "estimators.tuned_glm": ["LogisticRegressionCV", "GLMCV"],
    "estimators.paths": ["lasso_path", "enet_path", "glm_path"],
    "estimators.discriminant": ["LinearDiscriminantAnalysis"],
    "estimators.reductions": ["OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"],
    "estimators.thresholds": ["ThresholdMovingClassifier"],
    "estimators.from_formula": ["fit"],
    "estimators.loading": ["load"],
    "estimators.plot_methods": ["plot_path"],
    "tables.read": ["read_table"],
    "losses.families": ["Family"],
    "losses.links": ["Link"],
    "runtime.errors": ["LinealWarning", "CollinearityWarning", "SeparationWarning", "UnseenLevelWarning"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lineal' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"lineal.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
