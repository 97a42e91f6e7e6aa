"""The paired t test and the Mann-Whitney U test, with one value for each subject."""

from dataclasses import dataclass

import pandas as pd
from scipy import stats

from parenchyma.errors import some
from parenchyma.stats.agreement import select_pair
from parenchyma.stats.cases import Cases, NotEnoughData, Table
from parenchyma.stats.estimates import Estimate
from parenchyma.stats.schedule import in_order
from parenchyma.stats.selection import select
from parenchyma.stats.tables import Analysis, counts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PairedT(Analysis):
    """An `Analysis` by the paired t test.

    Attributes
    ----------
    difference : Estimate
        The mean over subjects of the first column minus the second, in their unit.
    """

    difference: Estimate


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MannWhitney(Analysis):
    """An `Analysis` by the Mann-Whitney U test.

    Attributes
    ----------
    u : float
        The number of pairs in which the first sample's value is the larger. A tie counts as half.
    p_value : float
        Two-sided, from `scipy.stats.mannwhitneyu`.
    """

    u: float
    p_value: float


def _by_subject(cases: Cases, column: str) -> pd.Series:
    return cases.rows[column].groupby(cases.subjects).mean()


def paired_t(table: Table, first: str, second: str) -> PairedT:
    """Test `first` minus `second` by Student's paired t test.

    A subject's scans are averaged first, so that each subject counts once.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    first, second : str
        Two columns of numbers in one unit.

    Returns
    -------
    PairedT
        Both means, and their difference with its interval and p.
    """
    cases = select_pair(table, first, second, "A paired t test")
    one, other = _by_subject(cases, first), _by_subject(cases, second)
    difference = Estimate.of_mean(one - other)
    means = {"first_mean": one.mean(), "second_mean": other.mean()}
    return PairedT(
        title=f"Paired t test: {first} − {second}",
        table=pd.DataFrame([counts(cases) | means | difference.columns("difference", tested=True)]),
        cases=cases,
        method="Paired t test on each subject's mean. Brackets are 95% intervals.",
        difference=difference,
    )


def _u_test(cases: Cases, one: pd.Series, other: pd.Series, title: str) -> MannWhitney:
    u, p_value = map(float, stats.mannwhitneyu(one, other))
    medians = {"first_median": one.median(), "second_median": other.median()}
    return MannWhitney(
        title=f"Mann-Whitney U test: {title}",
        table=pd.DataFrame([counts(cases) | medians | {"u": u, "p_value": p_value}]),
        cases=cases,
        method="Two-sided Mann-Whitney U test on each subject's mean.",
        u=u,
        p_value=p_value,
    )


def mann_whitney(table: Table, first: str, second: str) -> MannWhitney:
    """Compare two columns of the same scans by the Mann-Whitney U test, which ignores their pairing.

    Saiviroonporn et al. 2015 compare nIQR in this way. They count scans, whereas here a subject's scans are
    averaged first.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    first, second : str
        Two columns of numbers in one unit.

    Returns
    -------
    MannWhitney
        Both medians, U and p.
    """
    cases = select_pair(table, first, second, "A Mann-Whitney test")
    return _u_test(cases, _by_subject(cases, first), _by_subject(cases, second), f"{first} against {second}")


def mann_whitney_between(table: Table, measure: str, *, by: str = "group") -> MannWhitney:
    """Compare two separate groups of subjects by the Mann-Whitney U test on each subject's mean.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str
        The name of a column of numbers.
    by : str, optional
        The column that names the groups. If it has more than two, choose two with `where`.

    Returns
    -------
    MannWhitney
        Both medians, U and p. The title says which group is first.
    """
    cases = select(table, [measure], [by])
    if len(groups := in_order(cases.levels(by))) != 2:
        raise NotEnoughData(f"A Mann-Whitney test needs two values of {by}, but got: {some(groups)}.")
    one, other = (_by_subject(cases.without(cases.rows[by] != group, ""), measure) for group in groups)
    if (both := one.index.intersection(other.index)).size:
        raise NotEnoughData(f"A Mann-Whitney test needs separate groups, but {some(both)} is in both.")
    return _u_test(cases, one, other, f"{measure} in {groups[0]} against {groups[1]}")
