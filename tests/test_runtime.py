"""Threads, forks, interrupts, memory and the cache of compiled code."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from reference import STORAGES, draw
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import lineal
from lineal.runtime.threads import own_threads, parallel_map, thread_count

random = np.random.default_rng(0)
X = random.normal(size=(60_000, 20))
Y = draw(random, "binomial", X[:, 0])


def run(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("storage", ["c", "csr", "factor", "wide"])
@pytest.mark.parametrize("model", [lineal.Ridge(), lineal.Lasso(0.02), lineal.LogisticRegression()], ids=repr)
def test_the_same_bits_on_any_number_of_threads(model, storage):
    if storage == "factor":
        given = pd.DataFrame({"x": X[:, 0], "label": pd.Categorical(np.arange(len(X)) % 300)})
    else:
        given = X.reshape(600, -1) if storage == "wide" else STORAGES[storage](X)
    one, several = (clone(model).set_params(n_jobs=n).fit(given, Y[: given.shape[0]]).coef_ for n in (1, 5))
    assert (one == several).all()


def test_concurrent_fits_agree_and_give_blas_its_threads_back():
    before, alone = threadpool_info(), lineal.LogisticRegression().fit(X, Y).coef_
    with ThreadPoolExecutor(3) as pool:
        assert all(
            (model.coef_ == alone).all()
            for model in pool.map(lambda _: lineal.LogisticRegression().fit(X, Y), range(6))
        )
    assert threadpool_info()[: len(before)] == before


def test_a_fit_on_any_thread_holds_blas_to_one():
    def counts():
        with own_threads():
            return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as pool:
        assert counts() == pool.submit(counts).result() == {1}


def test_a_callers_limit_on_threads_is_respected():
    with threadpool_limits(1), own_threads():
        assert thread_count() == 1


def test_an_error_in_one_piece_reaches_the_caller():
    with own_threads(3), pytest.raises(ZeroDivisionError):
        parallel_map(lambda value: 1 / value, range(-20, 20))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
def test_fork_and_interrupt():
    run("""
        import os, signal, threading, warnings, numpy as np, lineal
        from sklearn.base import clone
        X = np.random.default_rng(0).normal(size=(60_000, 20))
        fit = lambda: lineal.Ridge().fit(X, X[:, 0] ** 3).coef_
        alone = fit()
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(int((fit() != alone).any()))
        assert os.wait()[1] == 0

        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = dict(solver="gd", learning_rate=1e-12, max_iter=10**9)
        for model, rows in (lineal.Ridge(**endless), 60_000), (lineal.RidgeCV(cv=4, **endless), 20_000):
            # Compile first, so that the signal reaches the fit and not the compiler.
            with warnings.catch_warnings(action="ignore"):
                clone(model).set_params(max_iter=2).fit(X[:rows], X[:rows, 0])
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                model.fit(X[:rows], X[:rows, 0])
                raise SystemExit("The fit ended by itself.")
            except KeyboardInterrupt:
                assert (fit() == alone).all()
    """)


def test_a_second_process_compiles_nothing():
    program = """
        import sys, lineal
        assert not {"numpy", "sklearn", "numba"} & set(sys.modules)
        import numpy as np
        X = np.random.default_rng(0).normal(size=(50, 2))
        for l1_ratio in 0, 1:
            lineal.LogisticRegression(l1_ratio=l1_ratio).fit(X, X[:, 0] ** 2 > 1)
    """
    run(program)
    log = run(program, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


@pytest.mark.parametrize("layout", ["C", "F", "float32", "memmap", "some weights zero"])
@pytest.mark.parametrize(
    "model", [lineal.LinearRegression(), lineal.Lasso(0.01), lineal.LogisticRegression()], ids=repr
)
def test_a_tall_fit_does_not_copy_x(model, layout, tmp_path):
    tall = np.tile(np.hstack([X, X[::-1] + 100, X**2]), (4, 1))
    y, weights = np.tile(Y, 4), np.arange(len(tall)) % 10 * 1.0 if layout == "some weights zero" else None
    tall = np.asarray(tall, np.float32 if layout == "float32" else float, "F" if layout == "F" else "C")
    if layout == "memmap":
        np.save(tmp_path / "X.npy", tall)
        tall = np.load(tmp_path / "X.npy", mmap_mode="r")
    model.set_params(n_jobs=2).fit(tall, y, weights)  # Compiles.
    tracemalloc.start()
    model.fit(tall, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * tall.nbytes
