"""`lineal export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from lineal.cli import terminal
from lineal.cli.options import ModelFile
from lineal.cli.paths import check_outputs
from lineal.runtime.files import write_atomically


def export(
    model: ModelFile,
    to: Annotated[Literal["sql", "onnx"], typer.Option(metavar="FORMAT", help="sql or onnx.")],
    dialect: Annotated[
        str, typer.Option(metavar="D", help="Such as sqlite, postgres, mysql, bigquery or snowflake.")
    ] = "duckdb",
    table: Annotated[str, typer.Option(metavar="T", help="The table that the query reads.")] = "data",
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column that the query also returns. Repeatable."),
    ] = None,
    original: Annotated[
        bool,
        typer.Option("--original", metavar=" ", help="Predict y itself from a model of log(y) or sqrt(y)."),
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="By default, standard output.")
    ] = None,
) -> None:
    """Turn a saved model into a SQL query or an ONNX file."""
    from lineal.export.model_file import read_model

    check_outputs([out], [model])
    predictor = read_model(model).predictor
    if to == "sql":
        from lineal.export.sql import to_sql

        query = to_sql(predictor, table, dialect=dialect, keep=keep or (), original=original)
        if out is None:
            terminal.show_data(f"{query}\n".encode(errors="backslashreplace"))
        else:
            write_atomically(out, f"{query}\n")
    else:
        from lineal.export.onnx_model import to_onnx

        if out is None and terminal.is_screen():
            raise ValueError("ONNX is not text. Name a file with -o, or redirect the output.")
        content = to_onnx(predictor, original=original).SerializeToString()
        if out is None:
            typer.echo(content, nl=False)
        else:
            write_atomically(out, content)
