"""Linear mixed-effects models with a random intercept for each subject: pairwise and treatment effects."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from parenchyma.errors import some
from parenchyma.stats.cases import Cases, Columns, NotEnoughData, Table
from parenchyma.stats.estimates import ClusteredFit, Estimate
from parenchyma.stats.kmeans_option import fixed_option_columns, switching_subjects
from parenchyma.stats.schedule import Schedule, control_group, in_order, read_schedule
from parenchyma.stats.selection import named_columns, select
from parenchyma.stats.tables import Analysis, counts

_MOST_ITERATIONS = 200
_METHOD = (
    "Linear mixed-effects model with a random intercept for each subject (REML), with small-sample robust "
    "errors. Brackets are 95% intervals."
)
_ALL = "all"


def _variance_ratio(
    values: np.ndarray, design: np.ndarray, subjects: np.ndarray, most_iterations: int
) -> float | None:
    """The REML estimate of the intercept's variance over the residual's; None if it was not found."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    residuals = values - design @ (values @ design / design.sum(axis=0))
    if not residuals.std() > 1e-10 * np.abs(values).max():
        return None
    # statsmodels also warns of a variance of zero, which is a valid answer. `converged` is the verdict.
    with warnings.catch_warnings(action="ignore"):
        try:
            model = MixedLM(residuals / residuals.std(), design, subjects)
            fit = model.fit(method=["bfgs", "powell"], maxiter=most_iterations)
        except np.linalg.LinAlgError:
            return None
    return float(fit.cov_re[0, 0] / fit.scale) if fit.converged and fit.scale > 1e-10 else None


class _MixedModel:
    """One fixed mean for each cell, such as a region or a group at a time.

    `observations` has the columns subject, cell and value. A subject's repeats in a cell are averaged.
    """

    def __init__(self, observations: pd.DataFrame, most_iterations: int) -> None:
        means = observations.groupby(["subject", "cell"], sort=False)["value"].mean().reset_index()
        codes, cells = pd.factorize(means["cell"])
        self.cells = list(cells)
        values, design, subjects = means["value"].to_numpy(), np.eye(len(cells))[codes], means["subject"]
        ratio: float | None = 0.0
        if subjects.duplicated().any():
            ratio = _variance_ratio(values, design, subjects.to_numpy(), most_iterations)
        self.converged = ratio is not None
        self._fit = ClusteredFit(values, design, subjects, variance_ratio=ratio or 0.0)

    def contrast(self, weights: Mapping[Any, float]) -> Estimate:
        """A weighted sum of the cells' means. A model that did not converge gives no interval or p."""
        estimate = self._fit.contrast([weights.get(cell, 0) for cell in self.cells])
        return estimate if self.converged else Estimate(estimate.value)

    def notes(self, subject_matter: str) -> list[str]:
        if self.converged:
            return []
        return [
            f"The mixed model of {subject_matter} did not converge. Its figures are differences of plain "
            "means, and have no intervals or p values."
        ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairwise(Analysis):
    """An `Analysis` of the differences between several levels of one measurement.

    Attributes
    ----------
    converged : bool
        Whether the mixed model converged. If not, there are no intervals or p values.
    differences : dict
        ``differences[a, b]`` is level a minus level b, in the columns' unit.
    means : DataFrame
        Each subject's mean, with a column for each level.
    """

    converged: bool
    differences: Mapping[tuple[str, str], Estimate]
    means: pd.DataFrame


def _holm(p_values: pd.Series) -> pd.Series:
    from statsmodels.stats.multitest import multipletests

    tested = p_values.dropna()
    return pd.Series(multipletests(tested, method="holm")[1] if len(tested) else [], tested.index, float)


def pairwise(
    table: Table, columns: Columns, *, label: str = "", most_iterations: int = _MOST_ITERATIONS
) -> Pairwise:
    """Compare every pair of levels of one measurement, such as VDP in three regions.

    The model has a mean for each level and a random intercept for each subject, fitted by REML to the
    subjects' means. Unlike in Zha et al. 2016, its errors are cluster-robust (CR2; Bell and McCaffrey
    2002), since levels differ in variance. Only cases that have every level are used.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    columns : dict or list of str
        Two or more columns in one unit, as a list or by the level's name.
    label : str, optional
        What to call the measurement in the title.
    most_iterations : int, optional
        The limit on the optimiser that estimates the variances.

    Returns
    -------
    Pairwise
        A row for each pair. `p_holm` is corrected for the number of pairs (Holm 1979).
    """
    if len(columns := named_columns(columns, "columns")) < 2:
        raise NotEnoughData(f"A pairwise comparison needs at least two columns, but got {list(columns)}.")
    cases = select(table, list(columns.values())).needing(3, "A mixed model")
    values = pd.DataFrame({name: cases.rows[column] for name, column in columns.items()})
    means = values.groupby(cases.subjects.rename("subject")).mean()
    observations = means.rename_axis(columns="cell").stack().rename("value").reset_index()
    model = _MixedModel(observations, most_iterations)
    differences = {(a, b): model.contrast({a: 1, b: -1}) for a, b in combinations(columns, 2)}
    rows = pd.DataFrame(
        {"first": a, "second": b} | counts(cases) | estimate.columns("difference", tested=True)
        for (a, b), estimate in differences.items()
    )
    label = label or ", ".join(columns)
    return Pairwise(
        title=f"Pairwise comparison of {label}",
        table=rows.assign(p_holm=_holm(rows["p_value"]), converged=model.converged),
        cases=cases.noting(*model.notes(label)),
        method=f"Each subject's scans are averaged. {_METHOD}",
        converged=model.converged,
        differences=differences,
        means=means,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreatmentEffect(Analysis):
    """An `Analysis` of changes by group, in the unit of `measure`.

    If a subject's K-means option changed, `table` also has the effects under a fixed option and by partial
    volume.

    Attributes
    ----------
    measure : str
        The column that was modelled.
    time : str
        The column that changes run along.
    converged : bool
        Whether the mixed model converged. If not, there are no intervals or p values.
    changes : dict
        ``changes[group, time]`` is from baseline. Without groups, the group is "all".
    effects : dict
        ``effects[group, other, time]`` is one group's change minus the other's.
    """

    measure: str
    time: str
    converged: bool
    changes: Mapping[tuple[str, str], Estimate]
    effects: Mapping[tuple[str, str, str], Estimate]


def _cells(cases: Cases, schedule: Schedule) -> pd.Series:
    groups = cases.rows["group"] if schedule.grouped else [_ALL] * len(cases.rows)
    return pd.Series(list(zip(groups, cases.rows[schedule.time], strict=True)), cases.rows.index, object)


def _estimable(cases: Cases, schedule: Schedule) -> Cases:
    """A mean that rests on one subject has no error that can be estimated."""
    alone = cases.subjects.groupby(_cells(cases, schedule)).transform("nunique") < 2
    return cases.without(alone, f"alone in their group at that {schedule.time}").needing(3, "A mixed model")


def _contrasts(
    model: _MixedModel, schedule: Schedule, pairs: list[tuple[str, str]], groups: list[str]
) -> Iterator[tuple[tuple[str, ...], Estimate]]:
    """Each group's change, as (group, time), then each difference in change, as (group, other, time)."""
    for time in schedule.times[1:]:
        for named in [*((group,) for group in groups), *pairs]:
            weights = {
                (group, when): sign * later
                for group, sign in zip(named, (1, -1), strict=False)
                for when, later in ((time, 1), (schedule.baseline, -1))
            }
            if set(weights) <= set(model.cells):
                yield (*named, time), model.contrast(weights)


def treatment_effect(
    table: Table,
    measure: str = "vdp_percent",
    *,
    time: str | None = None,
    baseline: str | None = None,
    control: str | None = None,
    fixed_option: str | None = None,
    most_iterations: int = _MOST_ITERATIONS,
) -> TreatmentEffect:
    """Estimate each group's change from baseline, and the group × time effects.

    One mixed model of all scans has a mean for each group at each time and a random intercept for each
    subject (REML), with cluster-robust errors (CR2; Bell and McCaffrey 2002). A subject who missed a scan
    still counts, which is unbiased if the reason is unrelated to what the scan would have shown.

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
    control : str, optional
        The group to compare the others with; by default one named placebo, control, sham or untreated.
        Without one, all pairs of groups are compared.
    fixed_option : str, optional
        "A", "B" or "C": the option of adaptive K-means under which VDP is also analysed if a subject's
        option changed. By default it is the commonest.
    most_iterations : int, optional
        The limit on the optimiser that estimates the variances.

    Returns
    -------
    TreatmentEffect
        The changes and their differences, each with its interval and p.
    """
    schedule = read_schedule(table, measure, time=time, baseline=baseline)
    cases = _estimable(schedule.cases, schedule)
    groups = in_order(cases.levels("group")) if schedule.grouped else [_ALL]
    control = control_group(groups, control)
    pairs = [(b, a) for a, b in combinations(groups, 2)]
    pairs = [(group, control) for group in groups if group != control] if control else pairs
    readings, fixed = {"as measured": measure}, fixed_option_columns(cases, measure, fixed_option)
    if switched := switching_subjects(schedule.cases, measure):
        readings |= {name.replace("_", " "): column for name, column in fixed.items()}
        cases = cases.noting(f"The option (A, B or C) changed between the scans of {some(switched)}.")
    rows, fitted = [], {}
    for reading, column in readings.items():
        own = _estimable(select(cases, [column]), schedule)
        cells = _cells(own, schedule)
        observations = pd.DataFrame({"subject": own.subjects, "cell": cells, "value": own.rows[column]})
        model = _MixedModel(observations, most_iterations)
        fitted[column] = model.converged, dict(_contrasts(model, schedule, pairs, groups))
        cases = cases.noting(*model.notes(column))
        rows += [
            {"reading": reading, schedule.time: key[-1], "group": " − ".join(key[:-1])}
            | {"effect": "change" if len(key) == 2 else "group × time"}
            | {"subjects": own.subjects[cells.isin([(group, key[-1]) for group in key[:-1]])].nunique()}
            | estimate.columns("change", tested=True)
            | {"converged": model.converged}
            for key, estimate in fitted[column][1].items()
        ]
    converged, estimates = fitted[measure]
    if not estimates:
        raise NotEnoughData(f"No group has two subjects at baseline and two later. {cases.statement()}")
    return TreatmentEffect(
        title=f"Modelled change in {measure} from {schedule.time} {schedule.baseline}",
        table=pd.DataFrame(rows).drop(columns=["reading"] * (len(readings) == 1)),
        cases=cases,
        method=f"{_METHOD} A difference between groups is the group × time effect.",
        measure=measure,
        time=schedule.time,
        converged=converged,
        changes={(key[0], key[1]): value for key, value in estimates.items() if len(key) == 2},
        effects={(key[0], key[1], key[2]): value for key, value in estimates.items() if len(key) == 3},
    )
