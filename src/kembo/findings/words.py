"""Numbers and users' names, fitted to a sentence. Widths are in Latin letters, of which a Chinese one takes two."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

ROUNDING = 1e-10  # a smaller share of a figure is the arithmetic's own error


def number(value: float, width: float = 0.0) -> str:
    """With the digits that an interval this wide warrants, and at least two: a rare disaster can make it very wide."""
    if not math.isfinite(value):
        return "no limit"
    width = width if ROUNDING * abs(value) < width < math.inf else abs(value) / 100
    if abs(value) <= ROUNDING * width:
        return "0"
    power = math.floor(math.log10(min(abs(value), width)))
    if power > -6 and abs(value) < 1e12:
        return f"{round(value, 1 - power):,.{max(1 - power, 0)}f}"
    return f"{value:.{2 + math.floor(math.log10(abs(value))) - power}g}"


def head(text: str, width: int) -> str:
    text = text[:width]
    while cell_len(text) > width:
        text = text[:-1]
    return text


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def shortened(text: object, width: int) -> str:
    """The cut is in the middle, since names tend to differ at their ends."""
    if cell_len(whole := printable(text)) <= width:
        return whole
    return f"{head(whole, width // 2)}…{head(whole[::-1], (width - 1) // 2)[::-1]}"


def joined(items: Sequence[str], most: int = 6) -> str:
    *first, last = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def capitalised(text: str) -> str:
    """For text that begins with our own word: a user's "pH" must stay as it is."""
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capitalised(text).removesuffix(".") + "."
