"""Which feature is timed on which data, and through which interface.

The whole cross product has thousands of cells. These put each feature, interface, shape and table into
the combinations that take different routes through the library.
"""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.cases import command_line
from benchmarks.harness import Case, Setting
from benchmarks.matrix import fits, fitted, inference
from benchmarks.matrix.data import DATA, Data

_FITS = {
    "least squares": fits.least_squares,
    "ridge": fits.ridge,
    "lasso": fits.lasso,
    "logistic": fits.logistic,
    "L1 logistic": fits.l1_logistic,
    "Poisson": fits.poisson,
    "gamma": fits.gamma,
    "LDA": fits.lda,
    "one-vs-rest": fits.one_vs_rest,
    "one-vs-one": fits.one_vs_one,
    "lasso path": fits.lasso_path,
    "logistic path": fits.logistic_path,
    "lasso CV": fits.lasso_cv,
    "ridge CV": fits.ridge_cv,
    "logistic CV": fits.logistic_cv,
    "summary": inference.linear_summary,
    "robust summary": inference.robust_summary,
    "logistic summary": inference.logistic_summary,
    "Poisson summary": inference.poisson_summary,
    "anova": inference.anova,
}
_USES = {
    "predict": fitted.predict,
    "classify": fitted.classify,
    "classify, one-vs-one": fitted.classify_one_vs_one,
    "classify, output codes": fitted.classify_output_codes,
    "probabilities": fitted.probabilities,
    "save": fitted.save,
    "load": fitted.load_saved,
    "ONNX export": fitted.to_onnx,
    "SQL export": fitted.to_sql,
    "report": fitted.report,
}

_CELLS = {
    "100 x 10": "least squares: C; ridge: pandas; lasso: Fortran; logistic: Polars; Poisson: float32; "
    "LDA: C; logistic path: C; lasso CV: C; ridge CV: C; logistic CV: C; summary: formula; anova: formula; "
    "predict: C; probabilities: pandas; save: C; load: C",
    "150 x 4, 3 classes": "logistic: C",
    "10M x 5": "least squares: C; lasso: Fortran; logistic: float32; Poisson: Polars; predict: C; "
    "probabilities: Fortran",
    "20k x 2,000": "least squares: C; ridge: float32; lasso: Fortran; logistic: C; predict: float32",
    "200 x 100k": "ridge: C; lasso: Fortran; logistic: float32; lasso path: C; ridge CV: Fortran; save: C; "
    "load: C",
    "100k levels": "least squares: pandas; logistic: Polars; summary: formula; predict: pandas; "
    "save: pandas; load: pandas",
    "2 x 10k levels": "least squares: pandas; ridge: CSR; Poisson: pandas; summary: formula",
    "500 classes": "logistic: C; LDA: float32; one-vs-rest: C; probabilities: C",
    "weights": "least squares: Fortran; lasso: C; logistic: pandas; Poisson: C",
    "500 texts": "logistic: CSR; L1 logistic: CSC; ridge: CSR",
    "50k texts": "ridge: CSC; lasso: CSC; logistic: CSR; L1 logistic: CSR; probabilities: CSR; predict: CSC",
    "adult": "logistic: pandas; logistic summary: formula; probabilities: Polars; ONNX export: pandas; "
    "SQL export: pandas; report: pandas",
    "banking77": "logistic: CSR; one-vs-rest: CSR; classify: CSR",
    "california_housing": "least squares: Polars; ridge CV: pandas; robust summary: formula",
    "diamonds": "lasso CV: pandas; lasso path: CSC; anova: formula",
    "flights": "ridge: Polars; summary: formula; predict: pandas",
    "freMTPL2freq": "Poisson: pandas; Poisson summary: formula",
    "freMTPL2sev": "gamma: pandas",
    "khan": "logistic: pandas; LDA: C",
    "letter": "logistic: C; one-vs-one: pandas; classify, one-vs-one: C; classify, output codes: C",
    "mammography": "logistic: Fortran; logistic CV: C",
    "nci60": "logistic: C; LDA: Polars",
    "shuttle": "logistic: pandas; LDA: Fortran",
    "spam": "logistic: CSR; L1 logistic: C; logistic path: Fortran",
    "ticdata": "logistic: Polars; logistic CV: pandas",
}


class Cell(NamedTuple):
    """`read` gives what `pose` needs. Cells with the same `data` share one call of it."""

    feature: str
    data: str
    interface: str
    read: Callable[[Setting], object]
    pose: Callable[[object], Case]
    first_run_fits: bool = False

    @property
    def name(self) -> str:
        return f"{self.feature} | {self.data} | {self.interface}"


def _cell(feature: str, name: str, interface: str) -> Cell:
    def pose(data: Data) -> Case:
        return (_FITS | _USES)[feature](data.through(interface))

    return Cell(feature, name, interface, DATA[name], pose, feature in _USES)


def _command(feature: str, name: str, case: Callable[[Setting], Case], size: float) -> Cell:
    def read(setting: Setting) -> Case:
        return case(setting._replace(size=size * setting.size))

    return Cell(feature, name, "command line", read, lambda case: case, first_run_fits=True)


CELLS = [
    *(
        _cell(feature, name, interface)
        for name, cells in _CELLS.items()
        for feature, interface in (cell.split(": ") for cell in cells.split("; "))
    ),
    _command("least squares", "CSV, 1,000 rows", command_line.command_fit_linear, 0.001),
    _command("logistic", "CSV, 200k rows", command_line.command_fit_logistic, 0.2),
    _command("probabilities", "CSV, 1,000 new rows", command_line.command_predict, 1),
]
