"""Trials, their log, the runner and the recommendation."""
