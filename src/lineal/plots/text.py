"""Users' names in a plot: shown as they were typed, in a font that has their characters."""

import functools
import unicodedata
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from lineal.inference.rendering import printable
from lineal.runtime.errors import listing, warn

FOR_BROWSER = "for-browser"  # The id of a figure whose text a browser will draw, with its own fonts.
_PREFERRED = ("Noto Sans CJK", "Source Han Sans", "PingFang", "Hiragino Sans", "Microsoft YaHei", "Noto Sans")


def shortened(name: Any, limit: int) -> str:
    """Cut in the middle, since the levels of a factor differ at the end."""
    text = printable(str(name))
    if any(unicodedata.east_asian_width(character) == "W" for character in text[:limit]):
        limit = limit * 2 // 3
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit - 1) // 2 :]}"


def keep_as_text(ax: Axes) -> None:
    box, labels = ax.get_legend(), [ax.xaxis.label, ax.yaxis.label]
    texts = [child for child in ax.get_children() if isinstance(child, Text)]
    texts += [*labels, *(box.get_texts() if box else [])]
    texts += [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks]
    lacking: set[str] = set()
    for text in texts:
        if content := text.get_text():
            text.set_usetex(False)
        if "$" in content:
            text.set_parse_math(False)
        if not content.isascii() and ax.figure.get_gid() != FOR_BROWSER:
            lacking |= _add_fonts(text)
    if lacking:
        warn(
            f"No installed font has {listing(sorted(lacking))}, so the plot shows boxes. "
            "Install one that does, such as Noto Sans CJK for Chinese. Reports use the browser's fonts."
        )


def _add_fonts(text: Text) -> set[str]:
    """Let it fall back on fonts that have what its own lacks. Return the characters that none has."""
    own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    families = {each: _family_with(each) for each in text.get_text() if not own.get_char_index(ord(each))}
    text.set_fontfamily([*text.get_fontfamily(), *filter(None, dict.fromkeys(families.values()))])
    return {character for character, family in families.items() if family is None}


@functools.cache
def _family_with(character: str) -> str | None:
    return next((name for name, path in _families() if _face(path).get_char_index(ord(character))), None)


@functools.lru_cache(8)
def _face(path: str) -> FT2Font:
    return FT2Font(path)


@functools.cache
def _families() -> list[tuple[str, str]]:
    """A file of each family, the likeliest first. Matplotlib's own list misses fonts installed after it."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        try:
            manager.addfont(path)
        except (OSError, RuntimeError):  # Such as a font of bitmaps.
            continue
    files = {font.name: font.fname for font in manager.ttflist if not font.name.startswith("Last Resort")}
    return sorted(files.items(), key=lambda item: (not item[0].startswith(_PREFERRED), " SC" not in item[0]))
