"""Users' names, fitted to a plot or a sentence. Widths are in Latin letters, of which a Chinese one takes two."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence

_MOST_LISTED = 6


def _printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def width_of(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _head(text: str, width: int) -> str:
    text = text[:width]
    while width_of(text) > width:
        text = text[:-1]
    return text


def shortened(text: object, width: int) -> str:
    """The cut is in the middle, since names tend to differ at their ends."""
    whole = _printable(text)
    if width_of(whole) <= width:
        return whole
    return f"{_head(whole, width // 2)}…{_head(whole[::-1], (width - 1) // 2)[::-1]}"


def told_apart(names: Sequence[object], width: int) -> list[str]:
    """Each within about this width, and no two the same."""
    whole = [_printable(name) for name in names]
    short = [shortened(name, width) for name in whole]
    for text, count in Counter(short).items():
        if count == 1:
            continue
        # Names that were cut alike are cut again, so as to show where they first differ.
        alike = [index for index, each in enumerate(short) if each == text]
        shared = len(os.path.commonprefix([whole[index] for index in alike]))
        start = _head(text, width // 4)
        resume = shared - len(start) // 2
        if resume > len(start):
            for index in alike:
                short[index] = shortened(f"{start}…{whole[index][resume:]}", width)
    counts = Counter(short)
    return [f"{text} (#{number})" if counts[text] > 1 else text for number, text in enumerate(short, 1)]


def wrapped(text: str, width: int) -> str:
    """Broken after a space or a separator where that leaves a line at least half full, and otherwise anywhere."""
    lines = []
    while width_of(text) > width:
        line = _head(text, width)
        cut = max(text.rfind(" ", 0, len(line) + 1), *map(line.rfind, "_-/")) + 1
        line = text[:cut] if 2 * cut > len(line) else line
        lines.append(line.rstrip())
        text = text[len(line) :].lstrip()
    return "\n".join([*lines, text]).rstrip("\n")


def listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    *first, last = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def capitalised(text: str) -> str:
    """For text that begins with our own word: a user's "pH" must stay as it is."""
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capitalised(text).removesuffix(".") + "."
