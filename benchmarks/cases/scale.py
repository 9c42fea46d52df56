"""Rows in files, and on a Dask cluster."""

import atexit
import functools
import logging
import multiprocessing
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.generators import coin, numbers, signal
from benchmarks.harness import Case, Setting
from benchmarks.peers import load

_PART_ROWS = 500_000


def write_policies(folder: Path, n_rows: int, seed: int) -> None:
    """40 numbers and a factor of 200 levels, 300 bytes a row on disk."""
    random = np.random.default_rng(seed)
    slopes, effects = random.normal(0, 0.05, 40), random.normal(0, 0.2, 200)
    regions = load("polars").Series([f"region {index}" for index in range(200)])
    for start in range(0, n_rows, _PART_ROWS):
        X = random.standard_normal((40, min(_PART_ROWS, n_rows - start)))
        X[1:] += 0.5 * X[:-1]
        region = random.integers(200, size=X.shape[1])
        columns = {f"x{index}": values for index, values in enumerate(X)}
        columns |= {
            "region": regions[region],
            "claims": random.poisson(np.exp(slopes @ X + effects[region] - 1)),
        }
        load("polars").DataFrame(columns).write_parquet(folder / f"{start:012}.parquet")


def parquet_poisson(setting: Setting) -> Case:
    """10M rows in 3 GB of Parquet, to the printed summary. Another process writes them."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    arguments = folder, setting.rows(10_000_000), int(setting.random.integers(2**31))
    writer = multiprocessing.get_context("spawn").Process(target=write_policies, args=arguments)
    writer.start()
    writer.join()

    def ours() -> Any:
        summary = load("lineal").fit("claims ~ .", folder / "*.parquet", family="poisson").summary()
        str(summary)
        return summary

    return Case(lambda summary: summary.deviance, ours, {})


def dask_logistic(setting: Setting) -> Case:
    """4M x 50 without a penalty, in 16 chunks that two worker processes already hold."""
    X = numbers(setting.random, setting.rows(4_000_000), 50, decades=0)
    y = coin(setting.random, signal(setting.random, X, 50, 1.5))

    @functools.cache
    def held() -> list[Any]:
        options: Any = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
        options["silence_logs"] = logging.CRITICAL
        client = load("distributed").Client(n_workers=2, threads_per_worker=1, **options)
        atexit.register(client.shutdown)
        dask = load("dask.array")
        arrays = [
            dask.concatenate(
                [
                    dask.from_delayed(client.scatter(chunk, workers=worker), chunk.shape, chunk.dtype)
                    for chunk, worker in zip(
                        np.array_split(each, 16), sorted(client.nthreads()) * 8, strict=True
                    )
                ]
            )
            .map_blocks(np.copy)
            .persist()
            for each in (X, y)
        ]
        load("distributed").wait(arrays)
        return arrays

    def error(model: Any) -> float:
        eta = X @ np.ravel(model.coef_) + model.intercept_
        return np.sum(np.logaddexp(0, eta) - y * eta)

    def by_dask_ml(solver: str) -> Any:
        def fit(tol: float) -> Any:
            options = {"abstol": tol / 100, "reltol": tol} if solver == "admm" else None
            make = load("dask_ml.linear_model").LogisticRegression
            return make(C=1e12, solver=solver, tol=tol, max_iter=1000, solver_kwargs=options).fit(*held())

        return fit

    return Case(
        error,
        lambda: load("lineal").LogisticRegression(C=np.inf).fit(*held()),
        {f"dask-ml-{solver}": by_dask_ml(solver) for solver in ("lbfgs", "newton", "admm")},
    )


CASES = [parquet_poisson, dask_logistic]
