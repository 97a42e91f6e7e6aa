"""Test-retest repeatability: of a measurement when nothing has changed, and of a change between visits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from parenchyma.errors import check_type, some
from parenchyma.stats.agreement import one_way_icc, two_way_iccs
from parenchyma.stats.cases import OTHER, Cases, NotEnoughData, Table, usable
from parenchyma.stats.change import Change
from parenchyma.stats.estimates import UPPER, Estimate, OneWay, Z
from parenchyma.stats.kmeans_option import switching_subjects
from parenchyma.stats.schedule import control_group, in_order, read_schedule
from parenchyma.stats.selection import select, where
from parenchyma.stats.tables import Analysis, counts

_SDC_PER_SD = Z * np.sqrt(2)
Levels = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Repeatability(Analysis):
    """An `Analysis` of repeated scans with no true change.

    Attributes
    ----------
    within_sd : Estimate
        The pooled within-subject SD, in the measurement's unit.
    sdc : Estimate
        The smallest detectable change, in that unit. A larger change in one subject arises by chance less
        than one time in twenty.
    icc : Estimate
        ICC(1,1).
    """

    within_sd: Estimate
    sdc: Estimate
    icc: Estimate


def _unchanged(cases: Cases, measure: str, baseline: str | None, control: str | None) -> Levels:
    """Scans between which nothing was done: repeated baselines, a control group's scans, or best both."""
    groups = cases.levels("group")
    control = control_group(groups, control)
    untreated = {"group": control} if control else {}
    if len(cases.levels("timepoint")) > 1 and len(cases.levels("visit")) > 1:
        first = {"timepoint": read_schedule(cases, measure, time="timepoint", baseline=baseline).baseline}
        # In a crossover, a subject's second baseline is in the other group.
        for levels in (first | untreated, first):
            if where(cases, **levels).subjects.duplicated().any():
                return levels
    if untreated:
        return untreated
    raise NotEnoughData(
        "The smallest detectable change needs repeated scans with no true change, and the table has neither "
        "repeated baselines nor a control group. Name them, as in unchanged={'visit': ['1', '2']}, or give "
        "unchanged={} if all scans are repeats."
    )


def repeatability(
    table: Table,
    measure: str = "vdp_percent",
    *,
    unchanged: Levels | None = None,
    baseline: str | None = None,
    control: str | None = None,
) -> Repeatability:
    """Measure how much a figure varies between scans when nothing has changed.

    The within-subject SD comes from a one-way analysis of variance, with a chi-squared interval. The
    smallest detectable change is 1.96 √2 times it (the repeatability coefficient of Bland and Altman 1999),
    which assumes that scatter does not grow with the measurement.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str, optional
        The name of a column of numbers.
    unchanged : Levels, optional
        The scans that count as repeats, as in ``{"group": "placebo"}``, or ``{}`` for all. By default they
        are the baselines of several visits, or else the control group's scans.
    baseline : str, optional
        The level of time that changes start from; by default the one named baseline, pre or before, or else
        the one numbered 0 or lowest.
    control : str, optional
        The control group; by default one named placebo, control, sham or untreated.

    Returns
    -------
    Repeatability
        The SD, the smallest detectable change and ICC(1,1), with intervals.
    """
    check_type("unchanged", unchanged, Mapping | None)
    cases = usable(table)
    unchanged = _unchanged(cases, measure, baseline, control) if unchanged is None else unchanged
    cases = select(where(cases, **unchanged), [measure], ["subject"])
    cases = cases.without(~cases.subjects.duplicated(keep=False), "without a repeat")
    anova = OneWay.of(cases.needing(3, "Repeatability").rows[measure], cases.subjects)
    factors = anova.within_df / stats.chi2.ppf([UPPER, 1 - UPPER], anova.within_df)
    sds = np.sqrt(anova.within * np.array([1, *factors]))
    within_sd, sdc, icc = Estimate(*sds.tolist()), Estimate(*(_SDC_PER_SD * sds).tolist()), one_way_icc(anova)
    if switched := switching_subjects(cases, measure):
        cases = cases.noting(f"The option changed between the repeats of {some(switched)}.")
    scans = ", ".join(
        f"{column} {' or '.join(map(str, np.atleast_1d(level)))}" for column, level in unchanged.items()
    )
    row = counts(cases) | within_sd.columns("within_sd") | sdc.columns("sdc") | icc.columns("icc")
    return Repeatability(
        title=f"Repeatability of {measure}",
        table=pd.DataFrame([row]),
        cases=cases,
        method=(
            f"Each subject's scans{f' with {scans}' * bool(scans)} are taken as repeats. The smallest "
            "detectable change (sdc) is 1.96 √2 times their pooled SD. Brackets are 95% intervals."
        ),
        within_sd=within_sd,
        sdc=sdc,
        icc=icc,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChangeRepeatability(Analysis):
    """An `Analysis` of how well a change repeats, with a row for each pair of visits.

    Attributes
    ----------
    changes : DataFrame
        The changes, with a row for each subject and a column for each visit.
    """

    changes: pd.DataFrame


def _between_visits(pair: pd.DataFrame) -> dict[str, object]:
    first, second = pair.to_numpy().T
    pearson, spearman = stats.pearsonr(first, second), stats.spearmanr(first, second)
    interval = pearson.confidence_interval()
    # The t approximation of Spearman's p is far too small for a handful of subjects.
    ranks = stats.PermutationMethod(rng=0)
    p_spearman = stats.pearsonr(stats.rankdata(first), stats.rankdata(second), method=ranks).pvalue
    return {
        "visits": " and ".join(pair.columns),
        "subjects": len(pair),
        **Estimate(pearson.statistic, interval.low, interval.high).columns("pearson_r"),
        "p_pearson": pearson.pvalue,
        "spearman_rho": spearman.statistic,
        "p_spearman": p_spearman,
        **two_way_iccs(pair.to_numpy(), pair.index.to_series())[0].columns("icc_agreement"),
        "repeatability_coefficient": _SDC_PER_SD * np.sqrt(np.mean((first - second) ** 2) / 2),
    }


def change_repeatability(change: Change, *, at: str | None = None) -> ChangeRepeatability:
    """Measure whether those who changed most at one visit did so at another.

    The between-visit "rho" that Zha et al. 2016 give for their Table 1 is Pearson's, so both coefficients
    are reported. Spearman's p is from permutations.

    Parameters
    ----------
    change : Change
        From `change_from_baseline`, on a study whose visits repeat the time points.
    at : str, optional
        The time after baseline; by default, the first.

    Returns
    -------
    ChangeRepeatability
        Pearson's r, Spearman's rho, ICC(2,1) and the repeatability coefficient, in the measurement's unit.
    """
    check_type("change", change, Change)
    if len(change.schedule.series) < 2:
        raise NotEnoughData("The repeatability of a change needs the same time points at two visits.")
    time, rows = change.at(at)
    repeat = change.schedule.series[1]
    if change.schedule.grouped and (rows.groupby("subject")["group"].nunique() > 1).any():
        raise NotEnoughData("Subjects are in a different group at each visit, so the visits are not repeats.")
    changes = rows.pivot(index="subject", columns=repeat, values="change")
    changes = changes[in_order(list(changes.columns))]
    pairs = [changes[list(visits)].dropna() for visits in combinations(changes.columns, 2)]
    pairs = [pair for pair in pairs if len(pair) >= 3 and (pair.nunique() > 1).all()]
    if not pairs:
        raise NotEnoughData("The repeatability of a change needs three subjects with two complete visits.")
    cases, column = change.cases, change.schedule.time
    cases = cases.without(~cases.rows[column].isin([change.schedule.baseline, time]), f"{OTHER} {column}")
    paired = {(subject, visit) for pair in pairs for subject in pair.index for visit in pair.columns}
    unpaired = [key not in paired for key in zip(cases.rows["subject"], cases.rows[repeat], strict=True)]
    return ChangeRepeatability(
        title=f"Repeatability of the change in {change.measure} at {column} {time}",
        table=pd.DataFrame(map(_between_visits, pairs)),
        cases=cases.without(np.array(unpaired), f"without two complete values of {repeat}"),
        method="Spearman's p is from permutations. 95% of repeats differ by less than the coefficient.",
        changes=changes,
    )
