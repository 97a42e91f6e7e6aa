"""Agreement between ways of measuring the same scans: Bland-Altman limits and intraclass correlations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from parenchyma.errors import InputError
from parenchyma.stats.cases import Cases, NotEnoughData, Table
from parenchyma.stats.estimates import UPPER, ClusteredFit, Estimate, OneWay, Z, fisher_z_interval
from parenchyma.stats.selection import select
from parenchyma.stats.tables import Analysis, counts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlandAltman(Analysis):
    """An `Analysis` of the differences between two columns, in their unit.

    Attributes
    ----------
    label : str
        Which was subtracted from which.
    points : DataFrame
        Each case's `mean` and `difference`.
    bias : Estimate
        The mean difference.
    sd : float
        The SD of one scan's difference.
    lower_limit, upper_limit : Estimate
        The 95% limits of agreement, bias ± 1.96 SD.
    cv_percent : float
        The SD over the mean of all measurements, in percent.
    """

    label: str
    points: pd.DataFrame
    bias: Estimate
    sd: float
    lower_limit: Estimate
    upper_limit: Estimate
    cv_percent: float


def select_pair(table: Table, first: str, second: str, purpose: str) -> Cases:
    """Keep the cases that have both of two different columns. They must come from three subjects or more.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    first, second : str
        Two columns of numbers in one unit.
    purpose : str
        What needs them, as the start of a sentence.

    Returns
    -------
    Cases
        The cases, with both columns as floats.
    """
    if first == second:
        raise InputError(f"{purpose} needs two different columns, but got {first!r} twice.")
    return select(table, [first, second]).needing(3, purpose)


def _sd_of_differences(anova: OneWay) -> Estimate:
    """The SD of one scan's difference: between-subject plus within-subject variance (Bland and Altman 2007).

    Its interval combines the two mean squares' chi-squared limits (MOVER; Zou 2013).
    """
    parts = np.array([anova.between / anova.size, anova.within * (1 - 1 / anova.size)])
    df = np.array([anova.between_df, max(anova.within_df, 1)])
    below, above = (np.linalg.norm(parts * (df / stats.chi2.ppf(q, df) - 1)) for q in (UPPER, 1 - UPPER))
    # A few repeats cannot leave the SD less certain than one scan of each subject would.
    above = min(above, parts.sum() * (df[0] / stats.chi2.ppf(1 - UPPER, df[0]) - 1))
    return Estimate(*np.sqrt([parts.sum(), parts.sum() - below, parts.sum() + above]).tolist())


def _limit(bias: Estimate, sd: Estimate, side: int, degrees_of_freedom: int) -> Estimate:
    limit = bias.value + side * Z * sd.value
    # The SD's own interval already allows for its being estimated, so the bias's must not do so again.
    reach = (bias.high - bias.value) * Z / stats.t.ppf(UPPER, degrees_of_freedom)
    inward, outward = (np.hypot(reach, Z * (end - sd.value)) for end in (sd.low, sd.high))
    return Estimate(limit, *np.sort([limit - side * inward, limit + side * outward]).tolist())


def _trend(points: pd.DataFrame, subjects: pd.Series) -> Estimate:
    """The slope of the difference on the mean."""
    if points["mean"].nunique() < 3:
        return Estimate(np.nan)
    design = np.column_stack([np.ones(len(points)), points["mean"] - points["mean"].mean()])
    return ClusteredFit(points["difference"], design, subjects).contrast([0, 1])


def bland_altman(table: Table, first: str, second: str, *, label: str = "") -> BlandAltman:
    """Find the bias and the 95% limits of agreement of `first` minus `second`.

    The variance is the sum of its parts between and within subjects (Bland and Altman 2007), so a subject
    may have several scans. With one scan each, the limits are the classical bias ± 1.96 SD. Their intervals
    are by the method of variance estimates recovery (MOVER; Zou 2013).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    first, second : str
        Two columns of numbers in one unit.
    label : str, optional
        What to call the difference; by default, the columns' names.

    Returns
    -------
    BlandAltman
        Its table also has `p_trend`, which tests the slope of the difference on the mean.
    """
    cases = select_pair(table, first, second, "A Bland-Altman analysis")
    one, other, subjects = cases.rows[first], cases.rows[second], cases.subjects
    points = pd.DataFrame({"mean": (one + other) / 2, "difference": one - other})
    bias = ClusteredFit(points["difference"], np.ones((len(points), 1)), subjects).contrast([1])
    sd = _sd_of_differences(anova := OneWay.of(points["difference"], subjects))
    lower, upper = (_limit(bias, sd, side, anova.between_df) for side in (-1, 1))
    cv_percent = 100 * sd.value / mean if (mean := float(points["mean"].mean())) > 0 else np.nan
    row = counts(cases) | bias.columns("bias", tested=True) | {"sd": sd.value}
    row |= lower.columns("lower_limit") | upper.columns("upper_limit") | {"cv_percent": cv_percent}
    row["p_trend"] = _trend(points, subjects).p_value
    label = label or f"{first} − {second}"
    return BlandAltman(
        title=f"Agreement: {label}",
        table=pd.DataFrame([row]),
        cases=cases,
        method=(
            "Limits are the bias ± 1.96 SD, adjusted for repeated measures. A small p_trend means that the "
            "difference changes with the size of the measurement. Brackets are 95% intervals."
        ),
        label=label,
        points=points,
        bias=bias,
        sd=sd.value,
        lower_limit=lower,
        upper_limit=upper,
        cv_percent=cv_percent,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Icc(Analysis):
    """An `Analysis` of intraclass correlations for single measurements.

    Attributes
    ----------
    agreement : Estimate
        ICC(2,1), which counts a constant offset between raters as error.
    consistency : Estimate
        ICC(3,1), which does not.
    """

    agreement: Estimate
    consistency: Estimate


def _from_f(between: float, error: float, df: tuple[float, float], size: float) -> Estimate:
    """(MSB - MSE) / (MSB + (k - 1) MSE), with the interval of the F ratio."""
    errors = error * np.array([1, stats.f.ppf(UPPER, *df), stats.f.ppf(1 - UPPER, *df)])
    return Estimate(*((between - errors) / (between + (size - 1) * errors)).tolist())


def one_way_icc(anova: OneWay) -> Estimate:
    """Find ICC(1,1) of Shrout and Fleiss 1979, for repeats that are in no order.

    Parameters
    ----------
    anova : OneWay
        The analysis of variance of the repeats. Subjects need not have equally many.

    Returns
    -------
    Estimate
        The correlation with its F interval, or NaN if all values are equal.
    """
    if not anova.between + anova.within:
        return Estimate(np.nan)
    return _from_f(anova.between, anova.within, (anova.between_df, anova.within_df), anova.size)


def _mean_squares(ratings: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Between scans, between raters and residual, for each row of `weights`. `ratings` is (scan, rater)."""
    ratings, raters, scans = ratings - ratings.mean(), ratings.shape[1], weights.sum(axis=1)
    rater_means = weights @ ratings / scans[:, None]
    correction = scans * raters * rater_means.mean(axis=1) ** 2
    rows = raters * weights @ ratings.mean(axis=1) ** 2 - correction
    columns = scans * (rater_means**2).sum(axis=1) - correction
    residual = (weights @ (ratings**2).sum(axis=1) - correction - rows - columns).clip(0)
    return rows / (scans - 1), columns / (raters - 1), residual / ((scans - 1) * (raters - 1))


def _two_way(ratings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(agreement or consistency, replicate)."""
    rows, columns, residual = _mean_squares(ratings, weights)
    raters = ratings.shape[1]
    total = rows + (raters - 1) * residual
    return (rows - residual) / np.array([total + raters * (columns - residual) / weights.sum(axis=1), total])


def _agreement_interval(icc: float, squares: np.ndarray, n: int, k: int) -> Estimate:
    rows, columns, residual = squares
    if icc > 1 - 1e-9:
        return Estimate(icc)
    a, b = k * icc * columns, (n * (1 + (k - 1) * icc) - k * icc) * residual
    df = (a + b) ** 2 / (a**2 / (k - 1) + b**2 / ((n - 1) * (k - 1)))
    f = stats.f.ppf([UPPER, 1 - UPPER], n - 1, df)
    limits = n * (rows - f * residual) / (f * (k * columns + (k * n - k - n) * residual) + n * rows)
    return Estimate(icc, *limits.tolist())


def two_way_iccs(ratings: np.ndarray, subjects: pd.Series) -> tuple[Estimate, Estimate]:
    """Find ICC(2,1) and ICC(3,1) of Shrout and Fleiss 1979.

    The F intervals of McGraw and Wong 1996 need independent rows. If any subject has several, the intervals
    come from a jackknife over subjects.

    Parameters
    ----------
    ratings : ndarray
        Axes (scan, rater).
    subjects : Series
        Each scan's subject.

    Returns
    -------
    tuple of Estimate
        Agreement and consistency.
    """
    (n, k), once = ratings.shape, np.ones((1, len(ratings)))
    if not np.ptp(ratings, axis=0).any():
        raise NotEnoughData("Every case has the same value, so there is no correlation to measure.")
    if subjects.duplicated().any():
        # The first row of weights keeps every subject, and each later row leaves one out.
        codes, count = pd.factorize(subjects)[0], subjects.nunique()
        with np.errstate(invalid="ignore", divide="ignore"):
            iccs = _two_way(ratings, (np.arange(-1, count)[:, None] != codes).astype(float))
        agreement, consistency = (
            fisher_z_interval(float(own[0]), own[1:], np.sqrt(count - 1), count) for own in iccs
        )
        return agreement, consistency
    squares = np.ravel(_mean_squares(ratings, once))
    consistency = _from_f(squares[0], squares[2], (n - 1, (n - 1) * (k - 1)), k)
    return _agreement_interval(float(_two_way(ratings, once)[0, 0]), squares, n, k), consistency


def icc(table: Table, columns: Sequence[str]) -> Icc:
    """Measure how well two or more readers or methods agree, relative to the spread between scans.

    These are the two-way intraclass correlations of Shrout and Fleiss 1979. Their intervals are the F
    intervals of McGraw and Wong 1996, or a jackknife over subjects if any subject has several scans.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    columns : list of str
        A column for each reader or method, all in one unit.

    Returns
    -------
    Icc
        ICC(2,1) and ICC(3,1).
    """
    if (
        not isinstance(columns, Collection)
        or isinstance(columns, str)
        or not 2 <= len(columns) == len(set(columns))
    ):
        raise InputError(f"An ICC needs a list of two or more different columns, but got {columns!r}.")
    cases = select(table, columns).needing(3, "An ICC")
    agreement, consistency = two_way_iccs(cases.rows[list(columns)].to_numpy(), cases.subjects)
    row = counts(cases) | agreement.columns("icc_agreement") | consistency.columns("icc_consistency")
    source = "a jackknife over subjects" if cases.subjects.duplicated().any() else "the F distribution"
    return Icc(
        title=f"Intraclass correlation of {', '.join(columns)}",
        table=pd.DataFrame([row]),
        cases=cases,
        method=f"Two-way ICCs for single measurements, (2,1) and (3,1), with 95% intervals from {source}.",
        agreement=agreement,
        consistency=consistency,
    )
