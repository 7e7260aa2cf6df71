"""Importing this makes the league's modules importable: `problems`, `playing`, `peers` and `league`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "league"))
