"""CSV that a spreadsheet shows and never runs."""

import csv
import io
from collections.abc import Iterable

CONTENT_TYPE = "text/csv; charset=utf-8"
FORMULA_STARTS = tuple("=+-@＝＋－＠")  # Some spreadsheets take the full-width signs for the plain ones.


def as_csv(rows: Iterable[Iterable[object]], *, decimals: int = 6) -> str:
    # Quoted, text stays in its cell also where the spreadsheet splits on semicolons.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerows([_cell(value, decimals) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: object, decimals: int) -> object:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"
    return f"{value:z.{decimals}f}" if isinstance(value, float) else value
