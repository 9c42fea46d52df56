"""Time lineal and its peers, each in a process of its own, and print a Markdown table."""

import argparse
import json
import subprocess
import sys
from typing import Any

import numpy as np

from benchmarks.harness import Setting, all_cases, common_options, measure


def parse() -> argparse.Namespace:
    parser = common_options("python -m benchmarks", __doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(all_cases())}")
    return parser.parse_args()


def in_process(
    options: argparse.Namespace, case: str, peer: str | None = None, target: Any = None
) -> dict[str, Any]:
    python = dict(pair.split("=", 1) for pair in options.python).get(peer, sys.executable)
    command = [python, "-m", "benchmarks", *sys.argv[1:], "--job", json.dumps([case, peer, target])]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=options.limit, check=False)
    except subprocess.TimeoutExpired:
        return {"failed": f"not as accurate within {options.limit:g} s"}
    if done.returncode:
        return {"failed": (done.stderr.strip().splitlines() or ["crashed"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def print_row(case: str, name: str, result: dict[str, Any], ours: dict[str, Any]) -> None:
    if "failed" in result:
        cells = f"{result['failed']} | | |"
    else:
        lead = "" if result is ours else f"{result['seconds'] / ours['seconds']:.1f}x"
        tolerance = "default" if result is ours else f"{result['tolerance']:.0e}"
        cells = f"{result['seconds']:.3g} | {result['megabytes']:.0f} | {tolerance} | {lead}"
    print(f"| {case} | {name} | {cells} |", flush=True)


def main() -> None:
    options = parse()
    if options.job:
        case, peer, target = json.loads(options.job)
        setting = Setting(np.random.default_rng(options.seed), options.size, options.data)
        print(json.dumps(measure(all_cases()[case](setting), peer, target)))
        return
    print("| Case | Library | Seconds | Peak MB | Tolerance | Our lead |\n|---|---|---|---|---|---|")
    for case in options.cases or all_cases():
        ours = in_process(options, case)
        print_row(case, "lineal", ours, ours)
        for peer in ours.get("peers", []):
            if options.peers is None or peer in options.peers.split(","):
                print_row(case, peer, in_process(options, case, peer, ours["error"]), ours)


if __name__ == "__main__":
    main()
