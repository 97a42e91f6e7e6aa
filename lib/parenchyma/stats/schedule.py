"""A study's design: when each scan was taken, which is the baseline, and which group is the control."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from parenchyma.errors import InputError, some
from parenchyma.stats.cases import OTHER, Cases, NotEnoughData, Table, usable
from parenchyma.stats.selection import select

_BASELINE = re.compile(r"base(line)?|bl|pre([-_ ]\w+)?|before([-_ ]\w+)?", re.IGNORECASE)
_CONTROL = re.compile(r"placebo|controls?|sham|untreated", re.IGNORECASE)
_NUMBER = re.compile(r"(?:^-)?\d+(?:\.\d+)?")


def in_order(levels: Sequence[str]) -> list[str]:
    """Sort levels that differ only in a number, such as week 4 and week 12, by that number.

    Parameters
    ----------
    levels : list of str
        The levels.

    Returns
    -------
    list of str
        All of them. Those that differ in more than a number stay in the order in which they came.
    """
    series: dict[str, list[str]] = {}
    for level in levels:
        series.setdefault(_NUMBER.sub("#", level), []).append(level)
    return [
        level
        for alike in series.values()
        for level in sorted(alike, key=lambda level: [float(n) for n in _NUMBER.findall(level)])
    ]


def levels_in_order(cases: Cases, column: str) -> list[str]:
    """Order a column's levels in time.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    column : str
        The column's name.

    Returns
    -------
    list of str
        Any level that is named like a baseline, and then the rest as `in_order` sorts them.
    """
    return sorted(in_order(cases.levels(column)), key=lambda level: not _BASELINE.fullmatch(level))


def control_group(groups: Sequence[str], control: str | None) -> str | None:
    """Find the control group.

    Parameters
    ----------
    groups : list of str
        The names of the groups.
    control : str or None
        The one that the user named. With None, it is the one named placebo, control, sham or untreated.

    Returns
    -------
    str or None
        Its name, or None unless there is exactly one.
    """
    if control is not None:
        return _known_level(control, groups, "group")
    named = [group for group in groups if _CONTROL.fullmatch(group)]
    return named[0] if len(named) == 1 else None


def _known_level(level: object, levels: Sequence[str], column: str) -> str:
    if str(level) not in levels:
        raise InputError(f"No usable case has the {column} {str(level)!r}. Choose from: {some(levels)}.")
    return str(level)


def baseline_level(levels: Sequence[str], column: str) -> str:
    """Find the level that is named baseline, pre or before, or else the one numbered 0 or lowest.

    Parameters
    ----------
    levels : list of str
        The levels of time.
    column : str
        Their column, for the message if it is not clear.

    Returns
    -------
    str
        That level.
    """
    named = [level for level in levels if _BASELINE.fullmatch(level)]
    if len(named) == 1:
        return named[0]
    if all(len(_NUMBER.findall(level)) == 1 for level in levels):
        numbers = [float(_NUMBER.findall(level)[0]) for level in levels]
        if len({_NUMBER.sub("", level) for level in levels}) == 1:
            return levels[numbers.index(0 if 0 in numbers else min(numbers))]
    raise NotEnoughData(
        f"It is not clear which {column} is the baseline: {some(levels)}. Name it with baseline=."
    )


def _planned_baseline(cases: Cases, time: str) -> str:
    """No later time stands in for a baseline whose scans all failed or await review."""
    levels, unusable = levels_in_order(cases, time), Cases(cases.unusable, cases.total)
    unusable = unusable.without(~unusable.text("organ").isin(["", *cases.levels("organ")]), f"{OTHER} organ")
    with suppress(NotEnoughData):  # an unusable scan may have an odd label, such as "1 (motion)"
        return baseline_level(sorted({*levels, *unusable.levels(time)}), time)
    return baseline_level(levels, time)


@dataclass(frozen=True)
class Schedule:
    """The place of each scan in a study's design.

    Attributes
    ----------
    cases : Cases
        The cases that have the measurement, a subject and a time.
    time : str
        The column that changes run along.
    times : list of str
        Its levels, baseline first.
    series : list of str
        The columns that pick out one run of times: the subject, and the visit if runs are repeated.
    grouped : bool
        Whether there is more than one group.
    """

    cases: Cases
    time: str
    times: list[str]
    series: list[str]
    grouped: bool

    @property
    def baseline(self) -> str:
        """The level of `time` that changes start from."""
        return self.times[0]


def read_schedule(table: Table, measure: str, *, time: str | None, baseline: str | None) -> Schedule:
    """Work out a study's design from its table.

    Two scans in one slot, or a subject in two groups within one run, are refused.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str
        The name of a column of numbers.
    time : str or None
        The column that changes run along; by default "timepoint" if it varies, and otherwise "visit".
    baseline : str or None
        The level of time that changes start from; by default the one named baseline, pre or before, or else
        the one numbered 0 or lowest.

    Returns
    -------
    Schedule
        The design, with the cases that fit it.
    """
    every, organs = usable(table), select(table, [measure]).levels("organ")
    every = every.without(~every.text("organ").isin(["", *organs]) & bool(organs), f"{OTHER} organ")
    time = time or ("timepoint" if len(every.levels("timepoint")) > 1 else "visit")
    grouped = len(every.levels("group")) > 1
    cases = select(every, [measure], ["subject", time, *["group"] * grouped])
    # A baseline whose scans all lack the measure is still the baseline.
    levels = levels_in_order(every, time)
    if len(cases.levels(time)) < 2:
        raise NotEnoughData(f"A change needs scans from two values of {time}. {cases.statement()}")
    first = _planned_baseline(every, time) if baseline is None else _known_level(baseline, levels, time)
    series = ["subject"]
    other = "timepoint" if time == "visit" else "visit"
    if len(cases.levels(other)) > 1 and cases.rows.duplicated(["subject", time]).any():
        cases, series = select(cases, labels=[other]), [*series, other]
    if (twice := cases.rows.duplicated([*series, time], keep=False)).any():
        raise InputError(
            f"The cases {some(cases.rows.index[twice])} share their {' and '.join([*series, time])} with "
            "another. Reject all but one of each, or tell them apart by visit or timepoint."
        )
    if grouped and (moved := cases.rows.groupby(series)["group"].transform("nunique") > 1).any():
        raise InputError(
            f"A subject is in more than one group in the cases {some(cases.rows.index[moved])}. "
            "Correct the group column; in a crossover study, give each period its own visit."
        )
    times = [first, *(level for level in levels if level != first and level in cases.levels(time))]
    return Schedule(cases, time, times, series, grouped)
