"""A study's tables and index. Every verdict rewrites them, so only changed rows are laid out anew."""

import sys
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from parenchyma.batch.rows import LEADING
from parenchyma.io.study import results_table
from parenchyma.io.study.sheet import DESCRIPTORS
from parenchyma.report.study import index_page, index_row, urgency

Row = dict[str, Any]


def _shape(row: Row, _: None) -> str:
    return sys.intern("\n".join(row))


def _spread(row: Row, taken: set[str]) -> Row:
    own = {f"sheet.{name}" if name.lower() in taken else name: cell for name, cell in row["sheet"].items()}
    spread = {name: row[name] for name in LEADING} | own | row
    del spread["sheet"]
    return spread


def _ranked_line(row: Row, descriptors: Sequence[str]) -> tuple[Any, str]:
    return urgency(row), index_row(row, descriptors)


class Summary:
    """Lays out a study's rows. A row that changes must be a new object."""

    def __init__(self) -> None:
        self._earlier: dict[object, tuple[Any, Sequence[Row], list[Any]]] = {}

    def _each(
        self, lay_out: Callable[[Row, Any], Any], rows: Sequence[Row], shared: Any, stage: str = ""
    ) -> list[Any]:
        before, earlier_rows, done = self._earlier.get((lay_out, stage), (None, [], []))
        if before != shared or len(earlier_rows) != len(rows):
            done = [lay_out(row, shared) for row in rows]
        else:
            done = [
                kept if row is earlier else lay_out(row, shared)
                for row, earlier, kept in zip(rows, earlier_rows, done, strict=True)
            ]
        self._earlier[lay_out, stage] = shared, rows, done
        return done

    def _one_of_each_shape(self, rows: Sequence[Row], stage: str) -> list[Row]:
        """A row for each set of columns. A study has a few, however many cases it has."""
        return list(dict(zip(self._each(_shape, rows, None, stage), rows, strict=True)).values())

    def spread(self, rows: Sequence[Row]) -> list[Row]:
        """Spread the sheet's own cells into columns, between each case's status and its figures.

        Parameters
        ----------
        rows : sequence of dict
            Rows that hold those cells under "sheet".

        Returns
        -------
        list of dict
            The rows of results.csv. A sheet's column that has a result's name becomes `sheet.<name>`.
        """
        taken = {name.lower() for row in self._one_of_each_shape(rows, "unspread") for name in row}
        return self._each(_spread, rows, taken)

    def files(self, rows: Sequence[Row], title: str) -> dict[str, bytes]:
        """Lay out results.csv, results.xlsx and index.html.

        Parameters
        ----------
        rows : sequence of dict
            What `spread` gave.
        title : str
            The study's name.

        Returns
        -------
        dict of bytes
            Each file's content, by its name.
        """
        columns = results_table.columns_of(self._one_of_each_shape(rows, "spread"))
        descriptors = [name for name in DESCRIPTORS if name in columns and any(row.get(name) for row in rows)]
        lines = [line for _, line in sorted(self._each(_ranked_line, rows, descriptors), key=itemgetter(0))]
        return {
            "results.csv": results_table.csv_file(columns, self._each(results_table.csv_row, rows, columns)),
            "results.xlsx": results_table.xlsx_file(
                columns, self._each(results_table.xlsx_row, rows, columns)
            ),
            "index.html": index_page(rows, lines, descriptors, title=title).encode("utf-8"),
        }
