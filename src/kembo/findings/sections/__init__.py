"""The evidence behind a study's verdicts, as words, tables and the marks of plots."""
