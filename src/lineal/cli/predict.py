"""`lineal predict`. It loads neither scikit-learn nor a solver."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from lineal.cli import terminal
from lineal.cli.options import File, ModelFile, Reading, output
from lineal.cli.paths import check_outputs, source_of


def predict(
    model: ModelFile,
    file: File,
    reading: Reading,
    out: Annotated[
        Path | None,
        output("A .csv, .tsv, .parquet or .xlsx file; by default, standard output.", "OUT", "--output", "-o"),
    ] = None,
    verbatim: Annotated[
        bool, output("In CSV, put no apostrophe before cells such as =A1.", " ", "--verbatim")
    ] = False,
) -> None:
    """Add a saved model's predictions to each row of a file."""
    from lineal.cli.scoring import input_types, with_predictions
    from lineal.export.model_file import read_model
    from lineal.tables.options import ReadOptions
    from lineal.tables.read import Table
    from lineal.tables.write import as_delimited, write_table

    out = None if str(out) == "-" else out
    check_outputs([out], [model, file])
    predictor = read_model(model).predictor
    with terminal.working("Predicting"):
        types = input_types(predictor.model)
        table = Table(source_of(file), ReadOptions(**asdict(reading)), types, keep_empty=True)
        result = with_predictions(predictor, table, types)
    if out is not None:
        write_table(result, out, verbatim)
        return
    text = as_delimited(result, verbatim=verbatim).removesuffix("\n")
    terminal.show_data(text)
