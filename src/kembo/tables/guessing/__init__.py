"""Guessing a study from a table of past runs. `survey.py` is the way in."""
