"""Any text, in a form that a sheet can hold."""

import json
import re

LONGEST_CELL = 32_767  # characters, in Excel
_LONGEST_NOTE = LONGEST_CELL // 2  # Excel counts some characters twice

# XML has no way to write these, and UTF-8 none for a lone surrogate.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def quoted(text: str) -> str:
    """As a JSON string, which differs for every text."""
    return _UNWRITABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def heading_for(name: str) -> str:
    """The name itself, unless a sheet would change it."""
    plain = name == name.strip() and name[:1] not in ("", '"') and not re.search("[\r\n]", name)
    return name if plain and not _UNWRITABLE.search(name) else quoted(name)


def note_for(text: str) -> str:
    """For text that is only for people to read, and so need not come back exactly."""
    text = _UNWRITABLE.sub(" ", text)
    return text if len(text) <= _LONGEST_NOTE else text[: _LONGEST_NOTE - 1] + "…"
