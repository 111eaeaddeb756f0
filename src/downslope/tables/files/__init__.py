"""Files as people save them, read into typed tables.

    with read("sales.csv", Options(needed=("Price",), dropped=("notes",))) as parsed:
        target = find_column("Price", parsed.names)
        parsed.frame, parsed.findings, parsed.spellings

    read("new.xlsx", Options(needed=features, kept=("id",)), spellings)   # reads each column as before

`read` has three steps:

1. `sources` finds the files, unpacks them, and tells their format.
2. A reader in `formats` splits a file into cells. With `structure` it finds the header and drops the rows
   that are not data. The result is a `Grid`.
3. `values` infers a `Spelling` (the type, and how it is written) for each column of text, and converts it.
   The result is a `ParsedFile`.

Svmlight files have no cells to interpret, and go straight to a matrix.
"""

from downslope.tables.files.names import find_column
from downslope.tables.files.options import Options
from downslope.tables.files.parsed import ParsedFile
from downslope.tables.files.reading import read
from downslope.tables.files.row_order import date_order_findings, row_number_findings

__all__ = ["Options", "ParsedFile", "date_order_findings", "find_column", "read", "row_number_findings"]
