"""Time every feature through every interface beside its fastest peer, and print the worst ratio first."""

import argparse
import contextlib
import itertools
import json
import math
import os
import re
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Setting, common_options
from benchmarks.matrix.cells import CELLS, Cell
from benchmarks.matrix.timing import Result, compete, watch
from benchmarks.peers import load

_LIBRARIES = "sklearn.linear_model sklearn.multiclass sklearn.compose glum pyfixest statsmodels.api skops.io"


def parse() -> argparse.Namespace:
    parser = common_options("python -m benchmarks.matrix", __doc__)
    parser.add_argument(
        "patterns", nargs="*", help="only cells whose 'feature | data | interface' matches one"
    )
    parser.add_argument("--list", action="store_true", help="print the cells' names")
    parser.add_argument("--keep", type=Path, help="a file in which the peers' times are kept for later runs")
    parser.set_defaults(limit=60)
    return parser.parse_args()


def warm_up(with_peers: bool) -> None:
    """Import and compile once, for all the processes that are forked from this one."""
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).normal(size=(50, 3))
    load("lineal").LogisticRegression().fit(X, X[:, 0] > 0)
    for name in _LIBRARIES.split() if with_peers else ():
        with contextlib.suppress(ImportError):
            load(name)


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._interpreters = options, dict(pair.split("=", 1) for pair in options.python)
        has_kept = options.keep and options.keep.exists()
        self._kept: dict[str, Result] = json.loads(options.keep.read_text()) if has_kept else {}

    def row(self, cell: Cell, data: Any) -> tuple[float, str]:
        """Our lead, and the cell's line of the table."""
        options = self._options
        ours = watch(lambda pipe: compete(cell.pose(data), None, None, pipe), math.inf, options.limit)
        if not np.isfinite(ours.get("error", 0)).all():
            ours["failed"] = "an incomplete answer"
        if "failed" in ours:
            return 0.0, f"| {cell.name} | {ours['failed']} | | | |"
        seconds, results = ours["seconds"], {}
        cap = min(max(10 * seconds, 0.2), max(2.5 * seconds, 1))
        for peer in ours["peers"]:
            if options.peers is None or peer.split()[0] in options.peers.split(","):
                results[peer] = result = self._peer(cell, data, peer, ours["error"], cap)
                print(f"    {peer}: {_shown(result)}", file=sys.stderr)
                cap = min(cap, 1.3 * _time(result) + 0.005)  # One run may be slow by chance.
        timed = [peer for peer in results if "failed" not in results[peer]]
        if not timed:
            return (
                math.inf,
                f"| {cell.name} | {_milliseconds(seconds)} | {'not run' if results else 'none'} | | |",
            )
        best = min(timed, key=lambda peer: (_time(results[peer]), "at_least" in results[peer]))
        lead, sign = _time(results[best]) / seconds, ">" * ("at_least" in results[best])
        cells = [cell.name, _milliseconds(seconds), "all" if sign and len(timed) > 1 else best]
        return lead, f"| {' | '.join(cells)} | {_shown(results[best])} | {sign}{lead:.1f}x |"

    def _peer(self, cell: Cell, data: Any, peer: str, target: list[float], cap: float) -> Result:
        options = self._options

        def job(pipe: int) -> None:
            if python := self._interpreters.get(peer):
                os.set_inheritable(pipe, True)
                request = json.dumps([cell.name, peer, target, pipe])
                os.execv(python, [python, "-m", "benchmarks.matrix", *sys.argv[1:], "--job", request])
            compete(cell.pose(data), peer, target, pipe)

        key = f"{cell.name} | {peer} | {options.seed} | {options.size}"
        if key not in self._kept or "failed" in self._kept[key]:
            is_patient = cell.first_run_fits or peer.split()[0] in ("glmnet", "skglm", "pyfixest", "adelie")
            self._kept[key] = watch(job, cap, options.limit, is_patient)
            if options.keep:
                options.keep.write_text(json.dumps(self._kept))
        return self._kept[key]


def _time(result: Result) -> float:
    return math.inf if "failed" in result else result.get("at_least") or result["seconds"]


def _milliseconds(seconds: float) -> str:
    return f"{float(f'{1000 * seconds:.3g}'):,g}"


def _shown(result: Result) -> str:
    return result.get("failed") or ">" * ("at_least" in result) + _milliseconds(_time(result))


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a running contender is stopped too.

    def read(cell: Cell) -> Any:
        return cell.read(Setting(np.random.default_rng(options.seed), options.size, options.data))

    if options.job:
        name, peer, target, pipe = json.loads(options.job)
        (cell,) = (cell for cell in CELLS if cell.name == name)
        return compete(cell.pose(read(cell)), peer, target, pipe)
    cells = [cell for cell in CELLS if any(re.search(each, cell.name) for each in options.patterns or [""])]
    if options.list:
        return print(*(cell.name for cell in cells), sep="\n")
    warm_up(options.peers != "none")
    contest, rows = Contest(options), []
    for name, group in itertools.groupby(cells, lambda cell: cell.data):
        alike = list(group)
        try:
            data = read(alike[0])
        except FileNotFoundError as error:
            print(f"Skipping {name}: {error}", file=sys.stderr)
            continue
        for cell in alike:
            rows.append(contest.row(cell, data))
            print(rows[-1][1], file=sys.stderr, flush=True)
    print("| Feature | Data | Interface | lineal, ms | Fastest peer | Peer, ms | Lead |\n" + "|---" * 7 + "|")
    print(*(line for _, line in sorted(rows)), sep="\n")


if __name__ == "__main__":
    main()
