"""Each subject's change from baseline, and its mean."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from parenchyma.errors import counted, some
from parenchyma.stats.cases import Cases, NotEnoughData, Table, as_numbers
from parenchyma.stats.estimates import Estimate
from parenchyma.stats.kmeans_option import fixed_option_columns, follows_option
from parenchyma.stats.schedule import Schedule, read_schedule
from parenchyma.stats.tables import Analysis


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Change(Analysis):
    """An `Analysis` whose table has the mean change from baseline at each time, by group.

    Attributes
    ----------
    measure : str
        The column that changed. Changes are in its unit.
    schedule : Schedule
        The study's design.
    by_subject : Analysis
        Its table has a row for each later scan, with the baseline, the value and the change.
    alternatives : dict
        The columns that measure VDP with no change of K-means option, by the name that ends their column in
        `by_subject`.
    """

    measure: str
    schedule: Schedule
    by_subject: Analysis
    alternatives: Mapping[str, str]

    def at(self, time: str | None) -> tuple[str, pd.DataFrame]:
        """Pick out the changes at one time.

        Parameters
        ----------
        time : str or None
            A level of time, or None for the first after baseline.

        Returns
        -------
        tuple
            The level, and its rows of `by_subject`.
        """
        rows, column = self.by_subject.table, self.schedule.time
        time = rows[column].iloc[0] if time in (None, "") else str(time)
        if not (rows[column] == time).any():
            raise NotEnoughData(
                f"There is no change at the {column} {time!r}. Choose from: {some(set(rows[column]))}."
            )
        return time, rows[rows[column] == time]


def _paired(schedule: Schedule) -> tuple[Cases, pd.Series]:
    """The cases that have a partner, and the name of each later scan's baseline scan."""
    cases, rows = schedule.cases, schedule.cases.rows
    keys = pd.Series(list(zip(*(rows[name] for name in schedule.series), strict=True)), rows.index)
    is_baseline = rows[schedule.time] == schedule.baseline
    baselines = dict(zip(keys[is_baseline], rows.index[is_baseline], strict=True))
    partners = keys[~is_baseline].map(baselines.get)
    cases = cases.without(rows.index.isin(partners.index[partners.isna()]), "without a usable baseline scan")
    partners = partners.dropna()
    alone = ~cases.rows.index.isin([*partners.index, *partners])
    return cases.without(alone, "without a usable later scan").needing(1, "A change"), partners


def _subject_rows(
    schedule: Schedule, partners: pd.Series, measure: str, alternatives: Mapping[str, str]
) -> pd.DataFrame:
    cases, later, first = schedule.cases, partners.index, partners.to_numpy()
    rows = cases.rows.loc[later, [*["group"] * schedule.grouped, *schedule.series, schedule.time]]
    rows = rows.assign(case=later, baseline=cases.rows[measure][first].to_numpy(), value=cases.rows[measure])
    rows["change"] = rows["value"] - rows["baseline"]
    if follows_option(cases, measure):
        before, after = cases.text("option")[first].to_numpy(), cases.text("option")[later].to_numpy()
        rows["options"], rows["option_changed"] = before + " to " + after, before != after
    for name, column in alternatives.items():
        values = as_numbers(cases, column)
        rows[f"change_{name}"] = values[later] - values[first].to_numpy()
    return rows.sort_values(schedule.time, key=lambda times: times.map(schedule.times.index), kind="stable")


def _mean_changes(rows: pd.DataFrame, keys: list[str], readings: Mapping[str, str]) -> pd.DataFrame:
    summary = []
    for levels, own in rows.groupby(keys, sort=False):
        for reading, column in readings.items():
            changes = own.groupby("subject")[column].mean().dropna()
            summary.append(
                dict(zip(keys, levels, strict=True))
                | ({"reading": reading} if len(readings) > 1 else {})
                | {"subjects": len(changes), "sd": changes.std()}
                | Estimate.of_mean(changes).columns("change", tested=True)
            )
    return pd.DataFrame(summary)


def change_from_baseline(
    table: Table,
    measure: str = "vdp_percent",
    *,
    time: str | None = None,
    baseline: str | None = None,
    fixed_option: str | None = None,
) -> Change:
    """Subtract each subject's baseline from their later scans, and test the mean change.

    If visits repeat the time points, each visit has its own baseline. The mean and SD are over subjects,
    each averaged over their visits, as in Table 1 of Zha et al. 2016. The p is from the paired t test,
    which does not give the paper's printed values.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str, optional
        The name of a column of numbers.
    time : str, optional
        The column that changes run along; by default "timepoint" if it varies, and otherwise "visit".
    baseline : str, optional
        The level of time that changes start from; by default the one named baseline, pre or before, or else
        the one numbered 0 or lowest.
    fixed_option : str, optional
        "A", "B" or "C": the option of adaptive K-means under which VDP is also analysed if a subject's
        option changed. By default it is the commonest.

    Returns
    -------
    Change
        The mean change by group and time, and each subject's own.
    """
    schedule = read_schedule(table, measure, time=time, baseline=baseline)
    cases, partners = _paired(schedule)
    alternatives = fixed_option_columns(cases, measure, fixed_option)
    rows = _subject_rows(schedule, partners, measure, alternatives)
    readings = {"as measured": "change"}
    if "option_changed" in rows and (switched := rows.index[rows["option_changed"]]).size:
        readings |= {name.replace("_", " "): f"change_{name}" for name in alternatives}
        cases = cases.noting(
            f"The option (A, B or C) differs from the baseline's in {counted(len(switched), 'case')} "
            f"({some(switched)}), which alone can move VDP by several points."
        )
    rows = rows.reset_index(drop=True)
    return Change(
        title=f"Change in {measure} from {schedule.time} {schedule.baseline}",
        table=_mean_changes(rows, [*["group"] * schedule.grouped, schedule.time], readings),
        cases=cases,
        method="Paired t test over subjects, each averaged over visits. Brackets are 95% intervals.",
        measure=measure,
        schedule=schedule,
        by_subject=Analysis(title=f"Each subject's change in {measure}", table=rows, cases=cases),
        alternatives=alternatives,
    )
