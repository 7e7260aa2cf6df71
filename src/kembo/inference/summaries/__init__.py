"""From a simulator's statistics, however many, to a few columns that are fit to model."""
