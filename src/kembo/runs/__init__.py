"""The log of trials, its store, and the runner that fills it. Nothing here knows a model."""
