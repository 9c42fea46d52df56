"""Calls to other libraries, in our terms. A path is its slopes by column and strength, and its intercepts."""

import importlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from benchmarks.harness import Timed

MANY = 100_000

_GLMNET = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); lambda <- read("alphas")
X <- if (file.exists("X.mtx")) as(Matrix::readMM("X.mtx"), "CsparseMatrix") else matrix(read("X"), length(y))
glmnet.control(fdev = 0, devmax = 1)
options <- list(X, y, family = "{family}", lambda = lambda, standardize = FALSE,
                thresh = {thresh}, maxit = 1e8)
if (file.exists("folds")) {{
  seconds <- system.time(fit <- do.call(cv.glmnet, c(options, list(foldid = read("folds")))))[["elapsed"]]
  answer <- fit$cvm
}} else {{
  seconds <- system.time(fit <- do.call(glmnet, options))[["elapsed"]]
  answer <- as.vector(as.matrix(rbind(fit$beta, fit$a0)))
}}
writeBin(c(seconds, answer), "answer")
"""


def load(module: str) -> Any:
    return importlib.import_module(module)


def glmnet(X: Any, y: Any, family: str, alphas: Any, tol: float, folds: Any = None) -> Timed:
    """A path, or with `folds` the mean held-out deviance. R times its own call."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if sparse.issparse(X):
            io.mmwrite(folder / "X.mtx", X)
        arrays = {"X": None if sparse.issparse(X) else X.T, "y": y, "alphas": alphas, "folds": folds}
        for file, values in arrays.items():
            if values is not None:
                np.ascontiguousarray(values, float).tofile(folder / file)
        (folder / "fit.R").write_text(_GLMNET.format(family=family, thresh=1e-6 * tol**2))
        subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True, capture_output=True)
        seconds, *answer = np.fromfile(folder / "answer")
    if folds is not None:
        return Timed(np.array(answer), seconds)
    path = np.reshape(answer, (len(alphas), -1)).T
    return Timed((path[:-1], path[-1]), seconds)


def adelie(X: Any, y: Any, family: str, alphas: Any, tol: float, **options: Any) -> tuple[Any, Any]:
    library = load("adelie")
    matrix = library.matrix.sparse(sparse.csc_matrix(X)) if sparse.issparse(X) else np.asfortranarray(X)
    state = library.grpnet(
        matrix,
        getattr(library.glm, family)(np.asarray(y, float)),
        lmda_path=np.asarray(alphas),
        tol=1e-6 * tol**2,
        irls_tol=1e-6 * tol**2,
        early_exit=False,
        n_threads=os.cpu_count(),
        progress_bar=False,
        **options,
    )
    return state.betas.toarray().T, np.asarray(state.intercepts)


def glum(X: Any, y: Any, family: Any, alphas: Any, tol: float) -> tuple[Any, Any]:
    model = load("glum").GeneralizedLinearRegressor(
        family=family,
        alpha=list(alphas),
        alpha_search=True,
        l1_ratio=1,
        gradient_tol=tol / 100,
        max_iter=MANY,
    )
    return model.fit(X, y).coef_path_.T, model.intercept_path_


def warm_path(model: Any, X: Any, y: Any, alphas: Any) -> tuple[Any, Any]:
    """For an estimator with `alpha` and `warm_start`."""
    X, fits = np.asfortranarray(X), []
    for alpha in alphas:
        model.set_params(alpha=alpha, warm_start=True).fit(X, y)
        fits.append(np.append(model.coef_, model.intercept_))
    return np.transpose(fits)[:-1], np.transpose(fits)[-1]


def one_hot(frame: Any) -> Any:
    """A sparse matrix with the frame's columns in order, and a column for every level."""
    parts = []
    for name in frame:
        if frame[name].dtype.kind in "fiu":
            parts.append(sparse.csc_matrix(frame[[name]].to_numpy(float)))
        else:
            codes = frame[name].astype("category").cat.codes.to_numpy()
            parts.append(sparse.csc_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes))))
    return sparse.hstack(parts, format="csc")
