"""A study's table of results. Text that a spreadsheet would run as a formula is written as text."""

import csv
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from html import escape
from io import BytesIO, StringIO
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from parenchyma.errors import InputError
from parenchyma.flags import needs_review
from parenchyma.io.saving import as_path
from parenchyma.io.study.case_folder import write_summary_file
from parenchyma.io.study.table_file import read_cells
from parenchyma.io.study.typed_numbers import TRUTH, decimal_marks

if TYPE_CHECKING:
    import pandas as pd

_Rows = Sequence[Mapping[str, Any]]
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Beyond this, compressing a workbook would take longer than the rest of a reviewer's click.
_MOST_BYTES_COMPRESSED, _ROWS_AT_ONCE = 4_000_000, 100
_TEXT_COLUMNS = (
    "case",
    "status",
    "error",
    "verdict",
    "note",
    "reviewed_by",
    "flags",
    "changed_settings",
    "change.baseline",
    "change.note",
    "change.flags",
    "change.headline",
    "subject",
    "group",
    "visit",
    "timepoint",
    "date",
    "echo_times_ms",
)
# Our own columns, to know them when a heading has been retyped. One-word names may be the user's too.
_FIGURE = re.compile(
    r"((automatic|methods|models|options|regions|references|without_vessel_exclusion)\.([\w.]+\.)?)?"
    r"((vdp\w*|p_l|resolved|new|persistent|fat|niqr|heterogeneity_index)_percent|\w+_(volume|defect)_ml|defect_count"
    r"|(r2star|t2star|lic|iqr)(_low|_high)?_(per_s|ms|mg_per_g|umol_per_g)|field_strength_t"
    r"|is_lower_bound|needs_review|vessels_excluded|shared_input|simulated"
    r"|defect_distribution_index|lobes_source|is_above_normal)"
)
_WORD = re.compile(r"(models\.\w+\.)?(organ|method|model|calibration|grade|snr|option)")


def columns_of(rows: _Rows) -> tuple[str, ...]:
    """List a table's columns.

    Parameters
    ----------
    rows : sequence of mapping
        Each row's values, by column.

    Returns
    -------
    tuple of str
        Every row's columns, in the order in which they first appear.
    """
    return tuple(dict.fromkeys(name for names in dict.fromkeys(map(tuple, rows)) for name in names))


def _escape_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def csv_row(row: Mapping[str, Any], columns: Sequence[str]) -> bytes:
    """Encode one row for `csv_file`.

    Parameters
    ----------
    row : mapping
        Its values, by column.
    columns : sequence of str
        The table's columns.

    Returns
    -------
    bytes
        A line of CSV.
    """
    text = StringIO()
    csv.writer(text).writerow(map(_escape_formula, map(row.get, columns)))
    return text.getvalue().encode("utf-8")


def csv_file(columns: Sequence[str], rows: Sequence[bytes]) -> bytes:
    """Join encoded rows into a CSV file.

    Parameters
    ----------
    columns : sequence of str
        The table's columns.
    rows : sequence of bytes
        What `csv_row` gave for each row.

    Returns
    -------
    bytes
        The file, with the byte-order mark that Excel needs if there are accents.
    """
    content = b"".join([csv_row({name: name for name in columns}, columns), *rows])
    return content if content.isascii() else "\ufeff".encode() + content


def _text_cell(text: str) -> str:
    return f'<c t="inlineStr"><is><t xml:space="preserve">{escape(_NOT_XML.sub(" ", text))}</t></is></c>'


def _xlsx_cell(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, str) and name not in _TEXT_COLUMNS and _is_quantity(value):
        value = float(value)
    if isinstance(value, float | Real):
        return f"<c><v>{value}</v></c>" if math.isfinite(value) else "<c/>"
    return "<c/>" if value is None or value == "" else _text_cell(str(value))


def xlsx_row(row: Mapping[str, Any], columns: Sequence[str]) -> bytes:
    """Encode one row for `xlsx_file`. openpyxl cannot keep a row from one save to the next.

    Parameters
    ----------
    row : mapping
        Its values, by column.
    columns : sequence of str
        The table's columns.

    Returns
    -------
    bytes
        The row's SpreadsheetML.
    """
    return f"<row>{''.join(map(_xlsx_cell, columns, map(row.get, columns)))}</row>".encode()


def xlsx_file(columns: Sequence[str], rows: Sequence[bytes]) -> bytes:
    """Put encoded rows into a workbook.

    Parameters
    ----------
    columns : sequence of str
        The table's columns.
    rows : sequence of bytes
        What `xlsx_row` gave for each row.

    Returns
    -------
    bytes
        The file.
    """
    from openpyxl import Workbook

    book, empty, content = Workbook(), BytesIO(), BytesIO()
    book.worksheets[0].cell(len(rows) + 1, max(len(columns), 1), "")
    book.worksheets[0].cell(1, 1, "")  # with the last cell, this sets the size that the sheet declares
    book.worksheets[0].freeze_panes = "B2"
    book.save(empty)
    header = f"<sheetData><row>{''.join(_text_cell(str(name)) for name in columns)}</row>".encode()
    with ZipFile(empty) as source, ZipFile(content, "w", compresslevel=1) as target:
        for name in source.namelist():
            parts = re.split(rb"<sheetData>.*</sheetData>", source.read(name))
            parts[1:1] = [header, *rows, b"</sheetData>"] if name.startswith("xl/worksheets/") else []
            target.compression = ZIP_DEFLATED if sum(map(len, parts)) < _MOST_BYTES_COMPRESSED else ZIP_STORED
            with target.open(name, "w") as part:
                for start in range(0, len(parts), _ROWS_AT_ONCE):
                    part.write(b"".join(parts[start : start + _ROWS_AT_ONCE]))
    return content.getvalue()


def write_table(rows: _Rows, path: str | Path) -> Path:
    """Write rows as a table. A file of that name that someone has edited is kept under another name.

    Parameters
    ----------
    rows : sequence of mapping
        Each row's values, by column. Rows need not have the same columns.
    path : str or path-like
        A name that ends in .xlsx gives a workbook, and any other gives CSV.

    Returns
    -------
    Path
        Where the table went: `<name>.new` beside `path` when a program such as Excel holds that open.
    """
    path = as_path(path)
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("A table is written from a list of dicts. For a DataFrame, give to_dict('records').")
    columns = columns_of(rows)
    encode, join = (xlsx_row, xlsx_file) if path.suffix.lower() == ".xlsx" else (csv_row, csv_file)
    return write_summary_file(path, join(columns, [encode(row, columns) for row in rows]))


def _is_quantity(text: str) -> bool:
    """Whether text is a number, and not an identifier such as 007."""
    return bool(_NUMBER.fullmatch(text)) and not re.match(r"0\d|\d{16}", text)


def _typed(name: str, cells: list[str]) -> "pd.Series":
    import pandas as pd

    given = [cell for cell in cells if cell.lower() not in ("", "na", "n/a", "nan")]
    if name not in _TEXT_COLUMNS:
        if all(map(_is_quantity, given)):
            return pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce")
        if {cell.lower() for cell in given} <= TRUTH.keys():
            return pd.Series([TRUTH.get(cell.lower()) for cell in cells], dtype="boolean")
    if name != "case":  # a folder's name
        # Text pasted from a Mac spells é as two characters, which would make two subjects of one.
        cells = [unicodedata.normalize("NFC", cell) for cell in cells]
    return pd.Series(
        [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in cells], dtype=object
    )


def _column_names(header: list[str]) -> list[str]:
    """Our columns in our spelling, and the user's own as they were typed."""
    plain = {heading: re.sub(r"[\s-]+", "_", heading.lower()) for heading in header}
    ours = {heading for heading, name in plain.items() if name in _TEXT_COLUMNS or _FIGURE.fullmatch(name)}
    if any(plain[heading] != heading for heading in ours):
        ours |= {heading for heading, name in plain.items() if _WORD.fullmatch(name)}
    return [
        re.sub(r"(?<=^options\.)\w", lambda letter: letter[0].upper(), plain[heading])
        if heading in ours and plain[heading] not in header
        else heading
        for heading in header
    ]


def _read_columns(path: Path) -> dict[str, list[str]]:
    table = read_cells(path)
    names = _column_names(table.header)
    if uneven := [number for number, row in table.rows.items() if any(row[len(names) :])]:
        raise InputError(f"Row {uneven[0]} of {path} has more cells than the header. Check its commas.")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has more than one {repeated[0]!r} column. Keep one.")
    status = [names.index("status")] if "status" in names else []
    cases = table.without_summaries(status)
    if status and any(row[status[0]] for row in cases.rows.values()):
        table, unsure = cases, [number for number, row in cases.rows.items() if not row[status[0]]]
    else:
        unsure = sorted(table.rows.keys() - cases.rows.keys())
    if unsure:
        raise InputError(
            f"Row {unsure[0]} of {path} has no status. Delete it if it holds totals, units or notes. If it "
            "is a case, write ok in a 'status' column."
        )
    # A column with both decimal marks stays text, which a statistic refuses if it needs that column.
    quantities = [
        place
        for place, name in enumerate(names)
        if name not in _TEXT_COLUMNS
        and not name.startswith("settings.")
        and len(decimal_marks([row[place] for row in table.rows.values()])) < 2
    ]
    rows = table.with_plain_numbers(quantities).rows.values()
    return {name: [row[place] for row in rows] for place, name in enumerate(names) if name}


def read_results_table(path: str | Path, *, as_text: bool = False) -> "pd.DataFrame":
    """Read a study's results.csv.

    Parameters
    ----------
    path : str or path-like
        The file, or the study's folder.
    as_text : bool, default False
        Whether to leave every column as text.

    Returns
    -------
    pandas.DataFrame
        A row for each case. Names stay text, with "" where empty, and a missing number is NaN. `needs_review`
        is boolean; where the file lacks it, it comes from `status` and `flags`.
    """
    import pandas as pd

    path = as_path(path)
    if path.is_dir():
        # While Excel holds the table open, the current one is written beside it.
        tables = [table for table in (path / "results.new.csv", path / "results.csv") if table.exists()]
        path = max(tables, key=lambda table: table.stat().st_mtime_ns, default=path / "results.csv")
    cells = _read_columns(path)
    if "needs_review" not in cells and cells.keys() >= {"status", "flags"}:
        cells["needs_review"] = [
            str(status != "ok" or needs_review(flags.split()))
            for status, flags in zip(cells["status"], cells["flags"], strict=True)
        ]
    return pd.DataFrame({name: _typed("case" if as_text else name, column) for name, column in cells.items()})
