"""The `lineal` command. Each command imports what it needs when it runs, so that help is instant."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import lineal
from lineal.cli.compare import compare
from lineal.cli.export import export
from lineal.cli.fit import fit
from lineal.cli.options import command
from lineal.cli.predict import predict
from lineal.cli.summary import summary

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_EXAMPLES: dict[Callable[..., None], list[str]] = {
    fit: [
        "houses.csv --target price --save model.json --report model.html",
        "claims.xlsx --formula 'claims ~ bs(age, df=5) + region' --family poisson --exposure years",
        "fraud.parquet --target fraud --penalty lasso --costs '0,1;50,0'",
    ],
    predict: ["model.json new.csv -o scored.csv", "model.json - < new.csv"],
    compare: ["houses.csv --target price", "fraud.parquet --target fraud --rank-by average_precision"],
    summary: ["model.json"],
    export: ["model.json --to sql --dialect postgres --table houses", "model.json --to onnx -o model.onnx"],
}
for function, examples in _EXAMPLES.items():
    lines = [f"lineal {function.__name__} {example}" for example in examples]
    app.command(epilog="\n\n".join(["Examples:", *lines]))(command(function))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"lineal {lineal.__version__}")
        raise typer.Exit


@app.callback(epilog="Start with: lineal fit FILE --target COLUMN")
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Linear models for tables in files: fit, compare, predict and export."""
    # Most objects come from imports and never die. Searching them for cycles takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def run() -> None:
    """A command that is told to stop still removes its temporary files."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app()
