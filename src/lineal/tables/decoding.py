"""A text file as blocks of UTF-8, with one kind of newline."""

import codecs
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from lineal.tables.files import File
from lineal.tables.options import TableError

_SAMPLE_BYTES, _STEP = 8 << 20, 1 << 16


class Text:
    def __init__(self, file: File, encoding: str | None, tell: Callable[[str], None]) -> None:
        self._file, self._given, self._tell = file, encoding, tell

    def blocks(self, size: int) -> Iterator[bytes]:
        decoder, n_lines, held = None, 0, b""
        with self._file.open() as stream:
            while True:
                text = raw = stream.read(size)
                if decoder is None and (self._given or not _is_plain(raw)):
                    decoder = codecs.getincrementaldecoder(self._encoding)()
                if decoder is not None:
                    try:
                        decoded = decoder.decode(raw, final=not raw)
                    except UnicodeError as error:
                        line = n_lines + raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
                        raise TableError(
                            f"Line {line:,} is not valid {self._encoding}. Name the file's --encoding."
                        ) from None
                    text = (decoded if n_lines else decoded.lstrip("\ufeff")).encode()
                n_lines, text, held = n_lines + raw.count(b"\n"), held + text, b""
                if raw and text.endswith(b"\r"):  # Its \n may follow.
                    text, held = text[:-1], b"\r"
                yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
                if not raw:
                    return

    @cached_property
    def _encoding(self) -> str:
        name = self._given or self._detect()
        try:
            "".encode(name)
        except LookupError:
            raise TableError(f"There is no text encoding called {name!r}.") from None
        if not self._given and not name.lower().startswith("utf"):
            self._tell(f"The file was read as {name}. If its text looks wrong, name its --encoding.")
        return name

    def _detect(self) -> str:
        """From the lines around the first accents, however late those come."""
        import chardet

        sample = bytearray()
        with self._file.open() as stream:
            while len(sample) <= _SAMPLE_BYTES and (block := stream.read(_STEP) + stream.readline(_STEP)):
                sample += b"" if _is_plain(block) else block
        scope: dict[str, Any] = {"max_bytes": _SAMPLE_BYTES, "encoding_era": chardet.EncodingEra.MODERN_WEB}
        if (name := chardet.detect(bytes(sample), prefer_superset=True, **scope)["encoding"]) is None:
            raise TableError("This is not a CSV, Parquet or Excel file. If it is text, name its --encoding.")
        return name


def _is_plain(content: bytes) -> bool:
    """Then there is nothing to decode."""
    return content.isascii() and b"\0" not in content
