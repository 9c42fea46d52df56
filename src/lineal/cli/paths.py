"""The files that a command reads and writes."""

import os
import sys
from pathlib import Path
from typing import BinaryIO


def source_of(file: Path) -> Path | BinaryIO:
    return sys.stdin.buffer if str(file) == "-" else file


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
