"""What every statistic returns: a tidy table, the cases behind it, and notes on both."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from parenchyma.errors import counted, some
from parenchyma.stats.cases import OTHER, Cases, NotEnoughData, Table, usable
from parenchyma.stats.selection import select


def _shown(column: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if not isinstance(value, float):
        return str(value)
    if column.startswith("p_"):
        return "<0.0001" if value < 1e-4 else f"{value:.2g}"
    return f"{value:.{3 if abs(value) < 1 else 2 if abs(value) < 100 else 0}f}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis:
    """The outcome of a statistical analysis. A notebook shows it as a table with its notes.

    Attributes
    ----------
    title : str
        What was analysed.
    table : DataFrame
        The figures, unrounded. The 95% interval of a column `x` is in `x_low` and `x_high`.
    cases : Cases
        The cases that were used, and in `cases.left_out` those that were not.
    method : str
        How the figures were made, in a sentence or two.
    """

    title: str
    table: pd.DataFrame
    cases: Cases
    method: str = ""

    @property
    def notes(self) -> tuple[str, ...]:
        """What to bear in mind when interpreting the table."""
        return self.cases.notes

    @property
    def _heading(self) -> str:
        return self.title + " (simulated)" * self.cases.simulated

    def rounded(self) -> pd.DataFrame:
        """The table as text for reading, with each interval beside its figure."""
        text = {name: [_shown(name, value) for value in self.table[name]] for name in self.table}
        for name in self.table:
            if f"{name}_low" in text and f"{name}_high" in text:
                parts = zip(text[name], text.pop(f"{name}_low"), text.pop(f"{name}_high"), strict=True)
                text[name] = [
                    value if low == "–" else f"{value} [{low}, {high}]" for value, low, high in parts
                ]
        return pd.DataFrame(text)

    def records(self) -> list[dict[str, Any]]:
        """Rows for `io.results_table.write_table`. The first carries the count of cases and the notes."""
        rows = self.table.astype(object).where(self.table.notna(), None).to_dict("records")
        about = {"cases_used": self.cases.statement(), "notes": " ".join((self.method, *self.notes)).strip()}
        return [(rows[0] if rows else {}) | about, *rows[1:]]

    def __repr__(self) -> str:
        lines = [self._heading, self.rounded().to_string(index=False), self.cases.statement(), *self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        table = self.rounded().to_html(index=False, border=0)
        notes = "".join(f"<br><b>Note:</b> {escape(note)}" for note in self.notes)
        return (
            f'<div class="mathjax_ignore tex2jax_ignore"><h4>{escape(self._heading)}</h4>'
            f'<div style="max-height: 32em; overflow: auto">{table}</div>'
            f"<p><small>{escape(self.method)}</small><br>{escape(self.cases.statement())}{notes}</p></div>"
        )


Part = TypeVar("Part", bound=Analysis)
Labels = TypeVar("Labels", bound=tuple[str, ...])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Collection(Analysis, Generic[Part]):
    """Several analyses stacked in one table. It has the attributes of `Analysis` too.

    Attributes
    ----------
    parts : dict
        Each analysis, by its labels.
    headings : list of str
        The columns that hold the labels.
    across : str or None
        For summaries, the heading whose levels `rounded` puts side by side, as mean ± SD (scans).
    """

    parts: Mapping[tuple[str, ...], Part]
    headings: Sequence[str]
    across: str | None

    def rounded(self) -> pd.DataFrame:
        """The table as text for reading, with the levels of `across` side by side."""
        text = super().rounded()
        if self.across is None:
            return text
        down = [heading for heading in self.headings if heading != self.across]
        text["cell"] = text["mean"] + " ± " + text["sd"] + " (" + text["cases"] + ")"
        wide = text.pivot_table("cell", down, self.across, aggfunc="first", fill_value="–", sort=False)
        return wide.rename_axis(columns=None).reset_index(allow_duplicates=True)


def _pooled(table: Table, parts: Iterable[Analysis]) -> Cases:
    """The cases that any part used. One that some parts lacked for a reason of its own is noted."""
    cases, parts = usable(table), list(parts)
    in_use = {name for part in parts for name in part.cases.rows.index}
    reasons: dict[str, dict[str, None]] = {}
    for part in parts:
        cases = cases.noting(*part.notes)
        for reason, names in part.cases.left_out.items():
            reasons.setdefault(reason, {}).update(dict.fromkeys(names))
    partly: dict[tuple[str, ...], str] = {}
    # "of another visit" is true of every case for some part, so it is the last reason to give.
    for reason in sorted(reasons, key=lambda reason: reason.startswith(OTHER)):
        cases = cases.without(cases.rows.index.isin(set(reasons[reason]) - in_use), reason)
        if not reason.startswith(OTHER) and (names := tuple(n for n in reasons[reason] if n in in_use)):
            partly.setdefault(names, reason)
    for names, reason in partly.items():
        cases = cases.noting(f"Some rows lack {counted(len(names), 'case')} {reason} ({some(names)}).")
    return cases.without(~cases.rows.index.isin(in_use), "in no row")


def collect(
    table: Table,
    title: str,
    headings: Sequence[str],
    statistics: Mapping[Labels, Callable[[], Part]],
    *,
    across: str | None = None,
) -> Collection[Part]:
    """Run several statistics and stack their tables.

    One that lacks data is left out with a note. If all do, `NotEnoughData` is raised.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    title : str
        The title of the whole.
    headings : list of str
        The columns for the labels.
    statistics : dict
        Functions without arguments, by their labels, of which there is one for each heading.
    across : str, optional
        As in `Collection`.

    Returns
    -------
    Collection of Analysis
        It counts as used every case that any part used.
    """
    parts: dict[tuple[str, ...], Part] = {}
    lacking = []
    for labels, statistic in statistics.items():
        try:
            parts[labels] = statistic()
        except NotEnoughData as error:
            lacking.append((labels, error))
    if not parts:
        # A part that is one slice of the table blames "another grade" for cases that the whole could not use.
        errors = sorted((error for _, error in lacking), key=lambda error: OTHER in str(error))
        raise errors[0] if errors else NotEnoughData(f"{title}: there is nothing to compare.")
    tables = [
        pd.DataFrame(dict(zip(headings, labels, strict=True)), index=part.table.index).join(part.table)
        for labels, part in parts.items()
    ]
    why: dict[str, list[str]] = {}
    for labels, reason in lacking:
        why.setdefault(str(reason).partition(". ")[0].rstrip("."), []).append(" / ".join(labels))
    cases = _pooled(table, parts.values())
    methods = " ".join(dict.fromkeys(part.method for part in parts.values()))
    return Collection(
        title=title,
        table=pd.concat(tables, ignore_index=True),
        cases=cases.noting(*(f"Not computed for {some(rows)}: {reason}." for reason, rows in why.items())),
        method="Mean ± SD (scans)." if across else methods,
        parts=parts,
        headings=headings,
        across=across,
    )


def counts(cases: Cases) -> dict[str, int]:
    """Count the cases and the subjects.

    Parameters
    ----------
    cases : Cases
        The cases in use.

    Returns
    -------
    dict
        The columns `cases` and `subjects`, with which the rows of most tables start.
    """
    return {"cases": len(cases.rows), "subjects": cases.subjects.nunique()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary(Analysis):
    """An `Analysis` that describes one column.

    Attributes
    ----------
    values : Series
        The numbers behind it, by case.
    """

    values: pd.Series


def describe(table: Table, column: str) -> Summary:
    """Summarise a column over the scans. A subject with several scans counts several times.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    column : str
        The column's name.

    Returns
    -------
    Summary
        Its table has the mean, the sample SD, the median and the quartiles, in the column's unit.
    """
    cases = select(table, [column])
    if cases.rows.empty:
        raise NotEnoughData(f"There is no case to summarise. {cases.statement()}")
    values = cases.rows[column]
    first, median, third = np.percentile(values, [25, 50, 75])
    figures = {"mean": values.mean(), "sd": values.std(), "median": median, "q1": first, "q3": third}
    return Summary(title=column, table=pd.DataFrame([counts(cases) | figures]), cases=cases, values=values)


def account(table: Table) -> Analysis:
    """Account for every case of a table.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    Analysis
        How many were usable, failed, were rejected or await review, and which of the usable ones are flagged
        but not reviewed, or are only a lower bound.
    """
    cases = usable(table)
    unreviewed = (cases.text("flags") != "") & (cases.text("verdict") == "")
    groups = {"usable": tuple(cases.rows.index), "failed": (), "rejected": (), **cases.left_out}
    groups["usable, but flagged and not reviewed"] = tuple(cases.rows.index[unreviewed])
    if "is_lower_bound" in cases.rows:
        groups["usable, but only a lower bound"] = tuple(cases.rows.index[cases.is_true("is_lower_bound")])
    rows = [
        {"outcome": outcome, "cases": len(names), "names": "" if outcome == "usable" else ", ".join(names)}
        for outcome, names in groups.items()
    ]
    return Analysis(title="Cases", table=pd.DataFrame(rows), cases=cases)
