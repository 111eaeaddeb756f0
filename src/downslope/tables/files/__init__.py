"""Files as people save them, read into typed tables.

    with read("sales.csv", Options(needed=("Price",), dropped=("notes",))) as sheet:
        target = find_column("Price", sheet.names)
        sheet.frame, sheet.findings, sheet.spellings

    read("new.xlsx", Options(needed=features, kept=("id",)), spellings)   # reads each column as before

`read` goes through three steps. `sources` and `text` unpack the input. A reader for each format (`delimited`,
`workbook`, `parquet`) finds the table in it (`layout`, `debris`) and gives a `Grid` of cells. `columns` then
decides a `Spelling` for each column of text (`numbers`, `dates`, `labels`) and converts it, and `sentinels`
clears codes such as -999. Svmlight files have no cells to interpret, and go straight to a matrix.
"""

from downslope.tables.files.names import find_column
from downslope.tables.files.options import Options
from downslope.tables.files.order import date_order_findings, row_number_findings
from downslope.tables.files.reading import read
from downslope.tables.files.sheet import Sheet

__all__ = ["Options", "Sheet", "date_order_findings", "find_column", "read", "row_number_findings"]
