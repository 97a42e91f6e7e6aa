"""The rows of a results table that a statistic may use, and an account of every row that it may not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from parenchyma.errors import InputError, counted, some

_BLANKS = ("", "na", "n/a", "nan", "none", "<na>", "nat")
_TRUE, _FALSE = ("true", "1", "1.0", "yes", "y"), ("false", "0", "0.0", "no", "n", *_BLANKS)
UNUSABLE = ("failed", "rejected", "doubted and not yet accepted")
# Begins the reason for leaving out a case that is sound, but not what was asked about.
OTHER = "of another"


class NotEnoughData(InputError):
    """The table lacks the columns or the cases for this statistic. Others may still be possible."""


@dataclass(frozen=True, eq=False, repr=False)
class Cases:
    """The cases that a statistic uses, and an account of those that it does not.

    Attributes
    ----------
    rows : DataFrame
        The cases in use, indexed by name.
    total : int
        How many rows the whole table has.
    left_out : dict
        The names of the other cases, by the reason for leaving them out.
    notes : tuple of str
        What to bear in mind when interpreting a statistic of these cases.
    simulated : bool
        Whether any case of the table is marked as simulated.
    unusable : DataFrame
        The rows that failed, were rejected or await review. They still show the study's design.
    """

    rows: pd.DataFrame
    total: int
    left_out: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    simulated: bool = False
    unusable: pd.DataFrame = field(default_factory=pd.DataFrame)

    def without(self, which: pd.Series | np.ndarray, reason: str) -> "Cases":
        """Leave some cases out, and record why.

        Parameters
        ----------
        which : Series or ndarray
            True for each row to leave out, in the order of `rows`.
        reason : str
            Words that follow a count, such as "without a repeat".

        Returns
        -------
        Cases
            The remaining cases.
        """
        which = np.asarray(which, dtype=bool)
        if not which.any():
            return self
        names = (*self.left_out.get(reason, ()), *self.rows.index[which])
        return replace(self, rows=self.rows[~which], left_out={**self.left_out, reason: names})

    def noting(self, *notes: str) -> "Cases":
        """Add notes, each only once.

        Parameters
        ----------
        *notes : str
            Whole sentences.

        Returns
        -------
        Cases
            The same cases with the notes.
        """
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def text(self, column: str) -> pd.Series:
        """Read a column as text.

        Parameters
        ----------
        column : str
            The column's name.

        Returns
        -------
        Series
            Stripped text by case, with "" where the cell is empty or the column absent.
        """
        cells = self.rows[column].tolist() if column in self.rows else [""] * len(self.rows)
        return pd.Series([as_text(cell) for cell in cells], index=self.rows.index, dtype=object)

    def levels(self, column: str) -> list[str]:
        """List the different values of a column.

        Parameters
        ----------
        column : str
            The column's name.

        Returns
        -------
        list of str
            Its non-empty texts, in the order in which they first appear.
        """
        return [level for level in dict.fromkeys(self.text(column)) if level]

    def is_true(self, column: str) -> np.ndarray:
        """Read a column of true or false, yes or no, or 1 or 0. Anything else is refused.

        Parameters
        ----------
        column : str
            The column's name.

        Returns
        -------
        ndarray
            A boolean for each case. An empty cell or an absent column is false.
        """
        text = self.text(column).str.lower()
        _refuse_cells(self.text(column)[~text.isin(_TRUE + _FALSE)], column, "true or false")
        return text.isin(_TRUE).to_numpy()

    @property
    def subjects(self) -> pd.Series:
        """Each case's subject. In a table that names none, each case is its own."""
        return self.text("subject") if self.levels("subject") else self.rows.index.to_series()

    def needing(self, subjects: int, purpose: str) -> "Cases":
        """Raise `NotEnoughData` if there are too few subjects.

        Parameters
        ----------
        subjects : int
            The fewest that will do.
        purpose : str
            What needs them, as the start of a sentence.

        Returns
        -------
        Cases
            The same cases.
        """
        if (count := self.subjects.nunique()) < subjects:
            raise NotEnoughData(
                f"{purpose} needs at least {counted(subjects, 'subject')}, but has {count}. "
                f"{self.statement()}"
            )
        return self

    def statement(self, *, named: bool = True) -> str:
        """Say how many cases were used, and how many were left out for each reason.

        Parameters
        ----------
        named : bool, optional
            Whether to name the first few that were left out.

        Returns
        -------
        str
            Whole sentences.
        """
        reasons = [
            f"{len(names)} {reason}" + f" ({some(names)})" * (named and not reason.startswith(OTHER))
            for reason, names in self.left_out.items()
        ]
        used = f"{len(self.rows)} of {counted(self.total, 'case')} used"
        if subjects := self.levels("subject"):
            used += f", from {counted(len(subjects), 'subject')}"
        left_out = f" Left out: {'; '.join(reasons)}." if reasons else ""
        return f"{'Simulated data. ' * self.simulated}{used}.{left_out}"

    def __repr__(self) -> str:
        return self.statement()


Table: TypeAlias = pd.DataFrame | Cases
Columns: TypeAlias = Mapping[str, str] | Sequence[str]


def as_text(cell: object) -> str:
    """Spell a cell as a label.

    Parameters
    ----------
    cell : object
        Its value.

    Returns
    -------
    str
        Stripped text, "" for an empty cell, and a whole number without its decimal point.
    """
    if isinstance(cell, str):
        return cell.strip()
    if pd.isna(cell):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _refuse_cells(wrong: pd.Series, column: str, needed: str) -> None:
    if wrong.size:
        found = some(f"{name} has {str(cell)!r:.40}" for name, cell in wrong.items())
        raise InputError(
            f"The column {column!r} must hold {needed}, but {found}. Correct or empty those cells."
        )


def usable(table: Table, *, include_doubted: bool = False) -> Cases:
    """Leave out the cases that failed, were rejected, or are doubted and not yet accepted.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    include_doubted : bool, default False
        Whether to keep the cases whose `needs_review` is true and that nobody has accepted.

    Returns
    -------
    Cases
        The other cases, which every statistic takes in place of a table. A `Cases` is returned as it is.
    """
    if isinstance(table, Cases):
        return table
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Statistics need a DataFrame with a row for each scan, but got a {type(table).__name__}. "
            "Read results.csv with io.read_results_table."
        )
    if table.columns.has_duplicates:
        twice = some(map(repr, table.columns[table.columns.duplicated()].unique()))
        raise InputError(f"The table has more than one column named {twice}. Keep or rename one of each.")
    written = Cases(table, len(table)).text("case")
    names = pd.Index([name or f"row {n}" for n, name in enumerate(written, 1)], dtype=object)
    if names.has_duplicates:
        raise InputError(
            f"The table has more than one row for case {some(names[names.duplicated()].unique())}. "
            "Keep one row for each scan."
        )
    table = table.set_axis(names)
    cases = Cases(table, len(table))
    cases = replace(cases, simulated=bool(cases.is_true("simulated").any()))
    cases = cases.without([cell.lower() not in ("ok", "") for cell in cases.text("status")], "failed")
    cases = cases.without([cell.lower().startswith("reject") for cell in cases.text("verdict")], "rejected")
    is_approved = [cell.lower().startswith(("accept", "correct")) for cell in cases.text("verdict")]
    doubted = cases.is_true("needs_review") & ~np.array(is_approved, dtype=bool)
    if include_doubted and doubted.any():
        included = some(cases.rows.index[doubted])
        cases = cases.noting(f"Doubted cases that nobody has accepted are included: {included}.")
    else:
        cases = cases.without(doubted, "doubted and not yet accepted")
    return replace(cases, unusable=table.drop(cases.rows.index))


def as_numbers(cases: Cases, column: str) -> pd.Series:
    """Read a column of numbers. Text and infinities are refused.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    column : str
        The column's name.

    Returns
    -------
    Series
        Floats by case, with NaN for an empty cell.
    """
    if column not in cases.rows:
        raise NotEnoughData(f"The table has no column {column!r}.")
    values = cases.rows[column]
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.astype(float)
        wrong = np.isinf(numbers)
    else:
        text = cases.text(column)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        wrong = ~np.isfinite(numbers) & ~text.str.lower().isin(_BLANKS)
    _refuse_cells(values[wrong], column, "plain numbers")
    return numbers
