"""Run scikit-learn's installed tests against lineal's classes, and sort the failures by their known cause.

    python tools/drop_in.py [--cases N] [--failures FILE] [MODULE ...] [-k EXPRESSION]

A test that expects other words in an error or a warning goes on, so that its later checks run too.
`drop_in.toml` gives the cause of every other failure. The exit status is 1 if one is not listed there.
"""

import argparse
import importlib
import inspect
import json
import os
import re
import sys
import tempfile
import tomllib
import zlib
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest
from sklearn import linear_model

import lineal
from lineal.estimators.glm import FixedStrength

PACKAGES = ["sklearn.linear_model", "sklearn.discriminant_analysis", "sklearn.multiclass"]
MODULES = {
    **{
        name: f"sklearn.linear_model.tests.test_{name}"
        for name in (
            "base",
            "common",
            "coordinate_descent",
            "huber",
            "least_angle",
            "logistic",
            "ransac",
            "ridge",
            "sag",
            "sgd",
            "sparse_coordinate_descent",
            "theil_sen",
        )
    },
    "glm": "sklearn.linear_model._glm.tests.test_glm",
    "discriminant_analysis": "sklearn.tests.test_discriminant_analysis",
    "multiclass": "sklearn.tests.test_multiclass",
}


class Swap:
    """A pytest plugin. The test modules see lineal's classes; scikit-learn's own code keeps its own."""

    def __init__(self, cases):
        self.cases, self.outcomes, self.is_reworded = cases, {}, False
        for package in PACKAGES:
            importlib.import_module(package)
        self.places = [
            (module, name)
            for path, module in list(sys.modules.items())
            if path.startswith(tuple(PACKAGES))
            for name in lineal.__all__
            if name in vars(module)
        ]
        self.names = {name for _, name in self.places}
        self.mention = re.compile(rf"\b({'|'.join(self.names)})\b")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        with ExitStack() as stack:
            for module, name in self.places:
                stack.enter_context(mock.patch.object(module, name, getattr(lineal, name)))
            report = yield
        for name, value in list(vars(getattr(collector, "_obj", object)).items()):
            if inspect.ismodule(value) and value.__name__ in PACKAGES:  # For `linear_model.Lasso`.
                ours = {each: getattr(lineal, each) for each in self.names}
                setattr(collector.obj, name, argparse.Namespace(**vars(value) | ours))
        return report

    def pytest_collection_modifyitems(self, items):
        by_function = defaultdict(list)
        for item in items:
            parameters = repr(getattr(getattr(item, "callspec", None), "params", ""))
            if self.mention.search(parameters) or self._uses_ours(item.function, set()):
                by_function[item.function].append(item)
        chosen = set()
        for cases in by_function.values():
            cases = [case for case in cases if "array_api" not in case.name]  # They need a GPU, or a switch.
            chosen.update(sorted(cases, key=lambda case: zlib.crc32(case.name.encode()))[: self.cases])
        items[:] = [item for item in items if item in chosen]

    def _uses_ours(self, function, seen):
        """By itself, or through a helper in its module."""
        function = inspect.unwrap(function)
        seen.add(function)
        helpers = [function.__globals__.get(name) for name in function.__code__.co_names]
        return not self.names.isdisjoint(function.__code__.co_names) or any(
            self._uses_ours(each, seen)
            for each in helpers
            if inspect.isfunction(each) and each.__module__ == function.__module__ and each not in seen
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self):
        self.is_reworded = False
        with (
            mock.patch("pytest.raises", self._in_any_words(pytest.raises, lambda seen: [seen.value])),
            mock.patch(
                "pytest.warns", self._in_any_words(pytest.warns, lambda seen: [w.message for w in seen])
            ),
            # The tests of GLMs ask the estimator for its loss, in order to work out the right answer.
            mock.patch.object(FixedStrength, "_get_loss", _their_loss, create=True),
        ):
            return (yield)

    def _in_any_words(self, expect, messages):
        @contextmanager
        def expect_kind(*kind, match=""):
            with expect(*kind) as seen:
                yield seen
            self.is_reworded |= not any(re.search(match or "", str(each)) for each in messages(seen))

        return expect_kind

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            outcome = "wording" if report.passed and self.is_reworded else report.outcome
            self.outcomes[report.location[0] + report.nodeid] = outcome, report.longreprtext


def _their_loss(model):
    twin = getattr(linear_model, type(model).__name__)()
    return twin.set_params(**{name: getattr(model, name) for name in twin.get_params()})._get_loss()


def known_causes():
    """From the name of a test to its kind of failure."""
    kinds = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return {test: kind for kind, causes in kinds.items() for tests in causes.values() for test in tests}


def function_name(node):
    return node.partition("[")[0].rpartition("::")[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "modules", nargs="*", help=f"any import path, or (by default, all) {', '.join(MODULES)}"
    )
    parser.add_argument("--cases", type=int, help="at most this many parameter sets of each test")
    parser.add_argument("--failures", type=Path, help="write each failure's traceback to this JSON file")
    parser.add_argument("-k", default="", help="as in pytest")
    options = parser.parse_args()
    causes, swap = known_causes(), Swap(options.cases)
    modules = [MODULES.get(name, name) for name in options.modules or MODULES]
    flags = ["-qq", "--tb=short", "--no-summary", "--noconftest", "-p", "sklearn.conftest", "-W", "ignore"]
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as scratch:
        own = ["-c", os.devnull, "--rootdir", scratch, "-k", options.k]
        status = pytest.main([*flags, *own, "--pyargs", *modules], [swap])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        return status
    failures = {name: text for name, (outcome, text) in swap.outcomes.items() if outcome == "failed"}
    if options.failures:
        options.failures.write_text(json.dumps(failures, indent=1))
    kinds = {
        name: causes.get(function_name(name), "UNEXPLAINED") if name in failures else outcome
        for name, (outcome, _) in swap.outcomes.items()
    }
    unexplained = sorted({function_name(name) for name, kind in kinds.items() if kind == "UNEXPLAINED"})
    print(*unexplained, dict(Counter(kinds.values()).most_common()), sep="\n")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())
