"""A file as a Polars frame."""

import os

import polars as pl


def read_table(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read a CSV or Parquet file."""
    with open(path, "rb") as file:
        is_parquet = file.read(4) == b"PAR1"
        file.seek(0)
        return pl.read_parquet(file) if is_parquet else pl.read_csv(file, infer_schema_length=None)
