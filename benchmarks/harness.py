"""What a benchmark case is, and how one contender is timed on it."""

import argparse
import importlib
import pkgutil
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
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


def attempts(case: Case, peer: str | None, target: list[float] | None) -> Iterator[dict[str, Any]]:
    """Run at ever tighter tolerances, up to the first that is accurate enough."""
    warnings.simplefilter("ignore")
    step = 0
    while step < len(TOLERANCES):
        answer, seconds = run(case, peer, TOLERANCES[step])
        error = np.atleast_1d(np.asarray(case.error(answer), float))
        excess = 0.0 if target is None else (error - target) / np.maximum(np.abs(target), 1e-300)
        miss = np.max(np.abs(excess) if case.two_sided else excess) / case.accuracy
        yield {
            "seconds": seconds,
            "error": error.tolist(),
            "tolerance": TOLERANCES[step],
            "is_accurate": bool(miss <= 1),
        }
        if miss <= 1:
            return
        step += 2 if miss > 1e4 else 1


def measure(case: Case, peer: str | None, target: list[float] | None) -> dict[str, Any]:
    """The median time after a first run, and the process's peak memory, data included."""
    *_, first = attempts(case, peer, target)
    if not first["is_accurate"]:
        return {"failed": "never as accurate"}
    repeats = 5 if first["seconds"] < 2 or peer is None else 1 if first["seconds"] < 20 else 0
    times = [run(case, peer, first["tolerance"]).seconds for _ in range(repeats)] or [first["seconds"]]
    return first | {
        "seconds": statistics.median(times),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "peers": list(case.peers),
    }


def run(case: Case, peer: str | None, tolerance: float) -> Timed:
    start = time.perf_counter()
    answer = case.ours() if peer is None else case.peers[peer](tolerance)
    return answer if isinstance(answer, Timed) else Timed(answer, time.perf_counter() - start)


def common_options(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the long side of generated data")
    parser.add_argument("--data", type=Path, help="a folder of public tables, for the cases on real data")
    parser.add_argument("--peers", help="only these, separated by commas; 'none' for none")
    parser.add_argument(
        "--python", action="append", default=[], metavar="PEER=PATH", help="another interpreter for a peer"
    )
    parser.add_argument("--limit", type=float, default=300, help="seconds allowed to each contender")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    return parser
