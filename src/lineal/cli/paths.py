"""The files that a command reads and writes."""

import os
import sys
from pathlib import Path
from typing import BinaryIO


def find_inputs(given: list[Path]) -> list[Path]:
    """The files that globs and folders stand for."""
    from lineal.tables.files import find_paths

    return [Path(path) for each in given for path in (["-"] if str(each) == "-" else find_paths(each))]


def sources_of(files: list[Path]) -> list[Path | BinaryIO]:
    return [sys.stdin.buffer if str(file) == "-" else file for file in files]


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Before any work is done: each output can be written, and replaces nothing that the command needs."""
    taken = {os.path.realpath(path) for path in inputs}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise ValueError(
                f"{str(path)!r} would be overwritten while this command uses it. Choose another name."
            )
        if path.is_dir():
            raise ValueError(f"{str(path)!r} is a folder. Name a file in it.")
        if not path.parent.is_dir():
            raise ValueError(f"There is no folder {str(path.parent)!r} to write {path.name!r} in.")
        taken.add(os.path.realpath(path))
