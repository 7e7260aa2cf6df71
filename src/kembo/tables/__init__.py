"""Tables of runs: CSV, TSV and xlsx files as people save them, and DataFrames."""

from kembo.tables.cells import Numbers
from kembo.tables.recording import add_table, record_table
from kembo.tables.table import Table, read_table
from kembo.tables.writing import check_new_sheet, trial_rows, write_sheet

__all__ = [
    "Numbers",
    "Table",
    "add_table",
    "check_new_sheet",
    "read_table",
    "record_table",
    "trial_rows",
    "write_sheet",
]
