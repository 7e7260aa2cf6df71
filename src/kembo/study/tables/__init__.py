"""Tables of runs: CSV, TSV and xlsx files as people save them, and DataFrames."""

from kembo.study.tables.cells import Numbers
from kembo.study.tables.recording import add_table, tell_table
from kembo.study.tables.table import Table, read_table
from kembo.study.tables.writing import check_new_sheet, write_trials

__all__ = ["Numbers", "Table", "add_table", "check_new_sheet", "read_table", "tell_table", "write_trials"]
