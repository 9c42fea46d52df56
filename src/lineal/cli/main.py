"""The `lineal` command."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def main() -> None:
    """Linear models for tables in files."""


@app.command()
def fit(file: Path, target: Annotated[str, typer.Option(help="The column to predict.")]) -> None:
    """Fit a model of one column on all the others."""
    import lineal
    from lineal.tables.read import read_table

    try:
        table = read_table(file)
        if target not in table.columns:
            raise ValueError(f"There is no column {target!r}. The columns are {table.columns}.")
        rows = table.fill_nan(None).drop_nulls()
        X, y = rows.drop(target), rows[target]
        is_regression = y.dtype.is_numeric() and y.n_unique() > 2
        model = (lineal.LinearRegression() if is_regression else lineal.LogisticRegression(None)).fit(X, y)
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(f"{len(rows):,} rows used; {len(table) - len(rows):,} incomplete rows left out.")
    fitted = model.model_
    names = ["(Intercept)", *model.coef_names_]
    for name, estimate in zip(names, [fitted.intercept, *fitted.coef], strict=True):
        typer.echo(f"{name:<{max(map(len, names))}}  {estimate.round(6)}")
    typer.echo(f"{'R squared' if is_regression else 'Accuracy'} in training: {model.score(X, y):.4f}")
