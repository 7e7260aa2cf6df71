"""Users' names, fitted to a plot. Widths are in Latin letters, of which a Chinese one takes two."""

import os
from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len

from kembo.findings.words import head, printable, shortened


def told_apart(names: Sequence[object], width: int) -> list[str]:
    """Each within about this width, and no two the same."""
    whole = [printable(name) for name in names]
    short = [shortened(name, width) for name in whole]
    for text, count in Counter(short).items():
        if count == 1:
            continue
        # Names that were cut alike are cut again, so as to show where they first differ.
        alike = [index for index, each in enumerate(short) if each == text]
        shared = len(os.path.commonprefix([whole[index] for index in alike]))
        start = head(text, width // 4)
        resume = shared - len(start) // 2
        if resume > len(start):
            for index in alike:
                short[index] = shortened(f"{start}…{whole[index][resume:]}", width)
    counts = Counter(short)
    return [f"{text} (#{number})" if counts[text] > 1 else text for number, text in enumerate(short, 1)]


def wrapped(text: str, width: int) -> str:
    """Broken after a space or a separator where that leaves a line at least half full, and otherwise anywhere."""
    lines = []
    while cell_len(text) > width:
        line = head(text, width)
        cut = max(text.rfind(" ", 0, len(line) + 1), *map(line.rfind, "_-/")) + 1
        line = text[:cut] if 2 * cut > len(line) else line
        lines.append(line.rstrip())
        text = text[len(line) :].lstrip()
    return "\n".join([*lines, text]).rstrip("\n")
