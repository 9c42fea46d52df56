"""The options that commands share, in groups. Nothing heavy is imported: `--help` loads this file."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lineal.cli.terminal import plain_messages


def _panel(title: str) -> Callable[..., Any]:
    def option(help: str, metavar: str | None = None, *flags: str) -> Any:
        return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel=title, show_default=False)

    return option


_reading, _columns, _model = _panel("Reading the file"), _panel("Columns"), _panel("Model")
_classes, _solver, output = _panel("Classes"), _panel("Solver"), _panel("Output")

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="CSV, TSV, Parquet or Excel files, globs or folders; or - for standard input."
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `lineal fit --save`.")]
Json = Annotated[bool, output("Print one JSON object.", " ", "--json")]
Report = Annotated[Path | None, output("Write a page with tables and plots.", "OUT.html")]
AllTerms = Annotated[bool, output("Print every coefficient of a large model.", " ", "--all-terms")]
Scheduler = Annotated[str | None, _solver("Of a running Dask cluster, to fit a large table on.", "ADDRESS")]
Seed = Annotated[int, output("Of the folds and all else that is random; 0 by default.", "N")]


@dataclass
class Reading:
    encoding: Annotated[str | None, _reading("Such as utf-8, gbk or latin-1.", "NAME")] = None
    separator: Annotated[str | None, _reading("One character, tab or space.", "CHAR")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: a point or a comma.", "MARK")] = None
    dates: Annotated[str | None, _reading("day-first or month-first, for 01/02/2024.", "ORDER")] = None
    header: Annotated[bool | None, _reading("Whether the first row holds names.", " ")] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook; by default the largest.", "NAME")] = None
    na: Annotated[list[str] | None, _reading("Another value that means missing. Repeatable.", "VALUE")] = None


@dataclass
class Columns:
    target: Annotated[str | None, _columns("The column to predict from all suitable others.", "COLUMN")] = (
        None
    )
    formula: Annotated[str | None, _columns("In place of --target: 'y ~ log(x) + a*b'.", "F")] = None
    drop: Annotated[list[str] | None, _columns("Leave these out: a,b or repeated.", "COLUMNS")] = None
    keep: Annotated[list[str] | None, _columns("Use these even if they look unsuitable.", "COLUMNS")] = None
    categorical: Annotated[list[str] | None, _columns("Read these as labels.", "COLUMNS")] = None
    numeric: Annotated[list[str] | None, _columns("Read these as numbers, even 007.", "COLUMNS")] = None
    weights: Annotated[str | None, _columns("Row weights, or the trials of a proportion.", "COLUMN")] = None
    offset: Annotated[str | None, _columns("Added to the linear predictor.", "COLUMN")] = None
    exposure: Annotated[str | None, _columns("Multiplies a rate, such as years insured.", "COLUMN")] = None
    cluster: Annotated[
        str | None, _columns("Groups of related rows, for standard errors and folds.", "COLUMN")
    ] = None
    missing: Annotated[
        Literal["drop", "impute", "error"], _columns("drop (default), impute or error.", "RULE")
    ] = "drop"


Family = Annotated[
    str,
    _model(
        "auto (default), gaussian, binomial, multinomial, poisson, gamma, inverse_gaussian, tweedie or "
        "negative_binomial.",
        "NAME",
    ),
]


@dataclass
class Choice:
    """A model. What is None, or at its default, is left to `lineal.fit`."""

    family: Family = "auto"
    link: Annotated[str | None, _model("Such as log, probit, cloglog, sqrt, or a power.", "NAME")] = None
    var_power: Annotated[float | None, _model("The Tweedie family's; 1.5 by default.", "P")] = None
    theta: Annotated[float | None, _model("The negative binomial's; estimated by default.", "T")] = None
    penalty: Annotated[
        Literal["ridge", "lasso", "elasticnet", "group-lasso"] | None,
        _model("ridge, lasso, elasticnet or group-lasso; none by default.", "NAME"),
    ] = None
    alpha: Annotated[str | None, _model("The penalty's strength, or cv (default) to tune it.", "A")] = None
    l1_ratio: Annotated[float | None, _model("The elastic net's share of lasso; 0.5 by default.", "R")] = None
    model: Annotated[
        Literal["logistic", "lda", "ovr", "ovo", "ecoc", "ridge-classifier"] | None,
        _classes("logistic (default), lda, ovr, ovo, ecoc or ridge-classifier.", "NAME"),
    ] = None
    firth: Annotated[bool, _classes("Finite estimates under separation.", " ", "--firth")] = False
    shrinkage: Annotated[str | None, _classes("LDA's: a share from 0 to 1, or auto.", "S")] = None
    code: Annotated[str | None, _classes("ECOC's: sparse, dense or exhaustive.", "NAME")] = None
    decoding: Annotated[
        str | None, _classes("For ovo and ecoc: probability, hamming, euclidean or loss.", "NAME")
    ] = None
    balanced: Annotated[bool, _classes("Give every class the same weight.", " ", "--balanced")] = False
    threshold: Annotated[
        str | None, _classes("A probability, prior, or a measure to tune: f1, balanced_accuracy.", "T")
    ] = None
    costs: Annotated[
        str | None, _classes("Rows are truth, columns decisions, in sorted order: '0,1;50,0'.", "MATRIX")
    ] = None
    solver: Annotated[str | None, _solver("auto (default), gd, sgd, normal or qr.", "NAME")] = None
    learning_rate: Annotated[float | None, _solver("For gd and sgd.", "RATE")] = None
    batch_size: Annotated[int | None, _solver("For sgd.", "ROWS")] = None
    max_iter: Annotated[int | None, _solver("The most iterations, or passes of sgd.", "N")] = None
    device: Annotated[str | None, _solver("cuda, to fit on a GPU.", "NAME")] = None


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give Typer the fields of each group as options, and give the user messages instead of tracebacks."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(function)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in members[name]})
        with plain_messages():
            function(**given)

    flat = [field for name, each in own.items() for field in members.get(name, {name: each}).values()]
    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
