"""`lineal predict`. It loads neither scikit-learn nor a solver."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from lineal.cli import terminal
from lineal.cli.options import Files, ModelFile, Reading, output
from lineal.cli.paths import check_outputs, find_inputs, sources_of


def predict(
    model: ModelFile,
    files: Files,
    reading: Reading,
    out: Annotated[
        Path | None,
        output("A .csv, .tsv, .parquet or .xlsx file; by default, standard output.", "OUT", "--output", "-o"),
    ] = None,
    verbatim: Annotated[
        bool, output("In CSV, put no apostrophe before cells such as =A1.", " ", "--verbatim")
    ] = False,
) -> None:
    """Add a saved model's predictions to each row of a table."""
    from lineal.cli.scoring import read_inputs, with_predictions
    from lineal.export.model_file import read_model
    from lineal.runtime.progress import progress
    from lineal.tables.options import ReadOptions
    from lineal.tables.read import Table
    from lineal.tables.write import check_ending, write_delimited, write_table

    out, files = None if str(out) == "-" else out, find_inputs(files)
    check_outputs([out], [model, *files])
    if out is not None:
        check_ending(out)
    predictor = read_model(model).predictor
    with terminal.working("Reading"):
        types = predictor.model.column_types()
        table = Table(sources_of(files), ReadOptions(**asdict(reading)), types, keep_empty=True)
        inputs = read_inputs(predictor.model, table, types)
    is_shown = not inputs.is_small and terminal.is_watched() and (out is not None or not terminal.is_screen())
    with progress("Predicting", is_shown) as bar:
        frames = with_predictions(predictor, table, inputs, bar)
        if out is None:
            write_delimited(frames, terminal.show_data, ",", verbatim)
        else:
            write_table(frames, out, verbatim)
