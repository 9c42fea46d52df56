"""Timing one contender in a process of its own, which is stopped once it cannot be the fastest."""

import gc
import json
import os
import select
import signal
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.harness import Case, attempts, run

Result = dict[str, Any]
_ENOUGH = 0.3  # Seconds of repeats.
_SEARCH = 5
_START_UP = 0.5  # Seconds that a first run may spend on loading code.


def compete(case: Case, peer: str | None, target: list[float] | None, pipe: int) -> None:
    """Write a line before each run, and one with its result. The last holds the median time."""

    def say(message: Result) -> None:
        os.write(pipe, json.dumps(message).encode() + b"\n")

    say({"peers": list(case.peers)})
    for result in attempts(case, peer, target):
        say(result)
    if result["is_accurate"]:
        times: list[float] = []
        while sum(times) < _ENOUGH and len(times) < 50:
            times.append(run(case, peer, result["tolerance"]).seconds)
        say(result | {"seconds": statistics.median(times), "is_final": True})


@contextmanager
def _forked(job: Callable[[int], Any]) -> Iterator[Any]:
    """A fork starts with the data and the imports in place. Yields what the job writes to its pipe."""
    reading, writing = os.pipe()
    gc.freeze()  # Or the child would copy every page that its collector visits.
    if not (child := os.fork()):
        try:
            os.setpgid(0, 0)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            job(writing)
        except BaseException as error:
            failure = traceback.format_exception_only(error)[-1].strip()[:200]
            os.write(writing, json.dumps({"failed": failure}).encode() + b"\n")
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb", buffering=0) as lines:
            yield lines
    finally:
        os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def watch(job: Callable[[int], Any], cap: float, limit: float, is_patient: bool = False) -> Result:
    """The job's result; or "at_least", the seconds after which one of its runs was still not accurate.

    A job is given up when a run takes `cap`, or its search several times that. One that `is_patient` does
    untimed work in its runs, so they are not cut short.
    """
    result: Result = {}
    with _forked(job) as lines:
        wait, spent, longest = limit, 0.0, 0.0
        while select.select([lines], [], [], wait)[0]:
            if not (line := lines.readline()):  # It was never as accurate, or it crashed.
                return {"at_least": result["seconds"]} if "seconds" in result else {"failed": "crashed"}
            result |= json.loads(line)
            if "failed" in result or result.get("is_final"):
                return result
            if "seconds" in result and result["tolerance"] < 1:  # The first run is no measure.
                spent, longest = spent + result["seconds"], max(longest, result["seconds"])
                if result["is_accurate"] and result["seconds"] > cap:
                    return result
                if not result["is_accurate"] and (result["seconds"] > cap or spent > _SEARCH * cap + 1):
                    return {"at_least": longest}
            wait = limit if is_patient or result.get("is_accurate") else min(limit, 1.2 * cap + _START_UP)
    return {"at_least": cap} if wait < limit else {"failed": f"no answer in {limit:g} s"}
