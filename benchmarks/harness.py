"""What a benchmark case is, and how one contender is timed on it."""

import importlib
import pkgutil
import resource
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

TOLERANCES = [10 ** (-half / 2) for half in range(25)]


class Setting(NamedTuple):
    random: np.random.Generator
    size: float
    data: Path | None

    def rows(self, count: int) -> int:
        return max(1, int(count * self.size))

    def table(self, name: str) -> Any:
        """A public table as a pandas frame, from the folder given as --data."""
        import pandas

        if self.data is None:
            raise FileNotFoundError(f"needs --data, a folder with {name}.parquet")
        return pandas.read_parquet(self.data / f"{name}.parquet")


class Timed(NamedTuple):
    """The answer of a contender that times itself, because it runs in another program."""

    answer: Any
    seconds: float


@dataclass
class Case:
    """`error` maps an answer to numbers that are smaller for a better one, such as the objective.

    `ours` runs at its defaults. A peer is given the loosest tolerance at which its error is within
    `accuracy`, relatively, of ours; on both sides if `two_sided`. Contenders import their own libraries.
    """

    error: Callable[[Any], Any]
    ours: Callable[[], Any]
    peers: dict[str, Callable[[float], Any]]
    accuracy: float = 1e-6
    two_sided: bool = False


def all_cases() -> dict[str, Callable[[Setting], Case]]:
    """The functions in the `CASES` of each module of `benchmarks.cases`."""
    folder = Path(__file__).parent / "cases"
    modules = [
        importlib.import_module(f"benchmarks.cases.{m.name}") for m in pkgutil.iter_modules([str(folder)])
    ]
    return {case.__name__: case for module in modules for case in module.CASES}


def measure(case: Case, peer: str | None, target: list[float] | None) -> dict[str, Any]:
    """The median time after a first run, and the process's peak memory, data included."""
    warnings.simplefilter("ignore")
    for tolerance in TOLERANCES:
        answer, seconds = _run(case, peer, tolerance)
        error = np.atleast_1d(np.asarray(case.error(answer), float))
        excess = 0.0 if target is None else (error - target) / np.maximum(np.abs(target), 1e-300)
        if np.max(np.abs(excess) if case.two_sided else excess) <= case.accuracy:
            break
    else:
        return {"failed": "never as accurate"}
    repeats = 5 if seconds < 2 or peer is None else 1 if seconds < 20 else 0
    times = [_run(case, peer, tolerance)[1] for _ in range(repeats)] or [seconds]
    return {
        "seconds": statistics.median(times),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "error": error.tolist(),
        "tolerance": tolerance,
        "peers": list(case.peers),
    }


def _run(case: Case, peer: str | None, tolerance: float) -> Timed:
    start = time.perf_counter()
    answer = case.ours() if peer is None else case.peers[peer](tolerance)
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)
