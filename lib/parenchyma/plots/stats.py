"""Figures of agreement, correlation, regions, overlap and change."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parenchyma.errors import check_type
from parenchyma.plots.layers import BLUE, GREY, RED, SKY
from parenchyma.plots.stats_layout import (
    RINGED,
    SPREADS,
    legend_above,
    panels,
    parts_of,
    plain,
    spreads,
    styles,
)
from parenchyma.plots.style import tidy
from parenchyma.stats.agreement import BlandAltman
from parenchyma.stats.cases import Cases, as_numbers
from parenchyma.stats.change import Change
from parenchyma.stats.correlation import Correlation
from parenchyma.stats.estimates import Estimate
from parenchyma.stats.mixed import Pairwise, TreatmentEffect
from parenchyma.stats.retest import ChangeRepeatability
from parenchyma.stats.schedule import in_order, levels_in_order
from parenchyma.stats.tables import Collection, Summary

_MEASURES = {"vdp_percent": "VDP (%)", "lic_mg_per_g": "LIC (mg/g)", "r2star_per_s": "R2* (1/s)"}


def _measure_label(column: str) -> str:
    words = column.replace("fev1_fvc", "fev1/fvc").replace("_percent_predicted", " (% predicted)")
    words = words.replace("_", " ")
    return _MEASURES.get(column, plain(re.sub(r"fev|fvc|vdp", lambda found: found[0].upper(), words)))


def _scatter(ax: Axes, x: pd.Series, y: pd.Series, cases: Cases, every: Cases) -> None:
    """Points marked by time point, in the same way in each panel."""
    times = cases.text("timepoint")
    for time, style in styles([*levels_in_order(every, "timepoint"), ""]).items():
        if (own := times == time).any():
            ax.plot(x[own], y[own], linestyle="", markersize=4.5, alpha=0.8, label=plain(time), **style)


def _level_line(ax: Axes, level: Estimate, linestyle: str) -> None:
    ax.axhline(level.value, color="black", linestyle=linestyle, linewidth=0.9)
    if np.isfinite(level.low):
        ax.axhspan(level.low, level.high, color=GREY, alpha=0.13, linewidth=0)


def bland_altman(
    agreement: BlandAltman | Collection[BlandAltman],
    which: Sequence[tuple[str, ...]] = (),
    *,
    measure: str = "VDP (%)",
) -> Figure:
    """Draw the differences against the means, with the bias, the limits (dashed) and their 95% intervals.

    Parameters
    ----------
    agreement : BlandAltman or Collection of BlandAltman
        From `stats.bland_altman`, `stats.reader_agreement` or `stats.niqr_agreement`.
    which : list of tuple of str, optional
        The labels of a collection's parts to draw. Those that it lacks are passed over, and if that leaves
        none, the first nine are drawn.
    measure : str, optional
        The measurement and its unit, for the horizontal axis.

    Returns
    -------
    Figure
        A panel for each comparison, all on one scale.
    """
    every = parts_of(agreement, BlandAltman)
    parts = [every[labels] for labels in which if labels in every] or list(every.values())[:9]
    figure, axes = panels(len(parts), agreement.cases, size_in=(3.3, 3.0), share_y=True)
    for ax, part in zip(axes, parts, strict=True):
        for level, linestyle in ((part.bias, "-"), (part.lower_limit, "--"), (part.upper_limit, "--")):
            _level_line(ax, level, linestyle)
        _scatter(ax, part.points["mean"], part.points["difference"], part.cases, agreement.cases)
        first_in_row = ax.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        tidy(ax, xlabel=f"Mean {measure}", ylabel="Difference" * first_in_row)
        figures = (
            f"bias {part.bias.value:.2f}, limits {part.lower_limit.value:.2f} to {part.upper_limit.value:.2f}"
        )
        ax.set_title(f"{plain(part.label)}\n{figures.replace('-', '−')}", fontsize=9.5)
    legend_above(figure)
    return figure


def correlations(found: Correlation | Collection[Correlation], *, measure: str = "VDP (%)") -> Figure:
    """Draw a scatter plot for each correlation, with rho and its interval.

    Parameters
    ----------
    found : Correlation or Collection of Correlation
        From `stats.spearman` or `stats.spirometry_correlations`.
    measure : str, optional
        The measurement and its unit, for the horizontal axes of a collection.

    Returns
    -------
    Figure
        A panel for each correlation.
    """
    parts = parts_of(found, Correlation)
    figure, axes = panels(len(parts), found.cases)
    for ax, (labels, part) in zip(axes, parts.items(), strict=True):
        rows, rho = part.cases.rows, part.rho
        _scatter(ax, rows[part.first], rows[part.second], part.cases, found.cases)
        interval = f" [{rho.low:.2f}, {rho.high:.2f}]" if np.isfinite(rho.low) else ""
        xlabel = f"{measure}, {plain(labels[-1])}" if labels[-1] else _measure_label(part.first)
        title = f"ρ = {rho.value:.2f}{interval}".replace("-", "−")
        tidy(ax, xlabel=xlabel, ylabel=_measure_label(part.second), title=title)
    legend_above(figure)
    return figure


def regions(comparison: Collection[Pairwise]) -> Figure:
    """Draw each subject's VDP by region and time point (Zha et al. 2016, Figure 7).

    Parameters
    ----------
    comparison : Collection of Pairwise
        From `stats.regional_comparison`.

    Returns
    -------
    Figure
        A panel for each set of regions.
    """
    sets = list(dict.fromkeys(names for *_, names in parts_of(comparison, Pairwise)))
    figure, axes = panels(
        len(sets), comparison.cases, across=2, size_in=(4.8, 3.3), share_y=True, about=SPREADS
    )
    for ax, names in zip(axes, sets, strict=True):
        values = pd.concat(
            part.means.melt(var_name="region").assign(time=plain(time))
            for (time, own), part in comparison.parts.items()
            if own == names
        )
        spreads(ax, values.reset_index(drop=True), x="time", y="value", hue="region")
        tidy(ax, ylabel="Regional VDP (%)", title=plain(f"VDP: {comparison.title.rpartition(', ')[2]}"))
    return figure


def dice(comparison: Pairwise) -> Figure:
    """Draw each subject's mean Dice coefficient for each pair of masks.

    Parameters
    ----------
    comparison : Pairwise
        From `stats.dice_comparison`.

    Returns
    -------
    Figure
        One chart, with a row for each pair.
    """
    check_type("comparison", comparison, Pairwise)
    height_in = 0.9 + 0.4 * comparison.means.shape[1]
    figure, (ax,) = panels(1, comparison.cases, size_in=(6.5, height_in), about=SPREADS)
    spreads(ax, comparison.means.rename(columns=plain).melt(var_name="masks"), x="value", y="masks")
    ax.set_xlim(0, 1.02)
    tidy(ax, xlabel="Dice coefficient, mean for each subject")
    return figure


def dice_by_vdp(bins: Collection[Summary]) -> Figure:
    """Draw the mean and SD of the Dice coefficient in bins of VDP (Zha et al. 2016, Figure 8).

    Parameters
    ----------
    bins : Collection of Summary
        From `stats.dice_by_vdp`.

    Returns
    -------
    Figure
        A bar for each bin, with its number of scans.
    """
    check_type("bins", bins, Collection)
    figure, (ax,) = panels(1, bins.cases, size_in=(6, 3.2))
    rows = bins.table
    names = [f"{name}\nn = {count}" for name, count in zip(rows["vdp_percent"], rows["cases"], strict=True)]
    ax.bar(names, rows["mean"], yerr=rows["sd"], color=SKY, capsize=3, error_kw={"linewidth": 1})
    ax.set_ylim(0, 1)
    tidy(ax, xlabel="The reader's VDP (%)", ylabel="Defect Dice, mean ± SD")
    return figure


def _courses(ax: Axes, change: Change, column: str, *, mark_options: bool) -> None:
    schedule, cases = change.schedule, change.cases
    rows = cases.rows.assign(_value=as_numbers(cases, column), _group=cases.text("group"))
    rows["_place"] = rows[schedule.time].map(schedule.times.index)
    markings = styles(in_order(cases.levels("group")) if schedule.grouped else list(set(rows["_group"])))
    for _, own in rows.sort_values("_place").groupby(schedule.series):
        group = own["_group"].iloc[0]
        style = {"linewidth": 1, "markersize": 4, "alpha": 0.8, **markings[group]}
        ax.plot(own["_place"], own["_value"], label=plain(group), **style)
    changes = change.by_subject.table
    if mark_options and "option_changed" in changes and changes["option_changed"].any():
        switched = rows.loc[changes["case"][changes["option_changed"]]]
        ax.plot(switched["_place"], switched["_value"], "o", label="option differs from baseline", **RINGED)
    ax.set_xticks(range(len(schedule.times)), [plain(time) for time in schedule.times])
    ax.margins(x=0.12)


def change(found: Change) -> Figure:
    """Draw each subject's course over time, ringing the scans whose K-means option changed.

    Parameters
    ----------
    found : Change
        From `stats.change_from_baseline`.

    Returns
    -------
    Figure
        One panel, and if an option changed, others under a fixed option and by partial volume.
    """
    check_type("found", found, Change)
    readings = {"as measured": found.measure}
    if "reading" in found.table:
        readings |= {name.replace("_", " "): column for name, column in found.alternatives.items()}
    figure, axes = panels(len(readings), found.cases, size_in=(3.3, 3.3), share_y=True)
    for ax, (title, column) in zip(axes, readings.items(), strict=True):
        _courses(ax, found, column, mark_options=column == found.measure)
        tidy(ax, ylabel=_measure_label(found.measure) * (ax is axes[0]), title=title * (len(readings) > 1))
    legend_above(figure)
    return figure


def change_between_visits(found: ChangeRepeatability) -> Figure:
    """Draw each subject's change at one visit against that at the next, with the line of identity.

    Parameters
    ----------
    found : ChangeRepeatability
        From `stats.change_repeatability`.

    Returns
    -------
    Figure
        A panel for each pair of successive visits.
    """
    check_type("found", found, ChangeRepeatability)
    visits = list(found.changes.columns)
    figure, axes = panels(len(visits) - 1, found.cases, size_in=(3.8, 3.8))
    for ax, first, second in zip(axes, visits, visits[1:], strict=False):
        ax.plot(found.changes[first], found.changes[second], "o", color=BLUE)
        limits = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
        ax.plot(limits, limits, "--", color=GREY, linewidth=0.9)
        ax.set(xlim=limits, ylim=limits, aspect="equal")
        tidy(ax, xlabel=f"Change at visit {plain(first)}", ylabel=f"Change at visit {plain(second)}")
    return figure


def treatment(effect: TreatmentEffect) -> Figure:
    """Draw each group's change, and the differences between groups (shaded), with 95% intervals.

    Parameters
    ----------
    effect : TreatmentEffect
        From `stats.treatment_effect`.

    Returns
    -------
    Figure
        A forest plot.
    """
    check_type("effect", effect, TreatmentEffect)
    rows = effect.table if "reading" in effect.table else effect.table.assign(reading="")
    names = [plain(f"{time}: {group}") for time, group in zip(rows[effect.time], rows["group"], strict=True)]
    order, markings = list(dict.fromkeys(names)), styles(list(dict.fromkeys(rows["reading"])))
    figure, (ax,) = panels(1, effect.cases, size_in=(7.5, 1.2 + 0.45 * len(order)))
    places = pd.Series([order.index(name) for name in names], rows.index)
    for number, (reading, style) in enumerate(markings.items()):
        own = rows[rows["reading"] == reading]
        height = places[own.index] + 0.24 * (number - (len(markings) - 1) / 2)
        ax.hlines(height, own["change_low"], own["change_high"], color=style["color"], linewidth=1.3)
        ax.plot(own["change"], height, linestyle="", markersize=5, label=reading, **style)
    for place in set(places[rows["effect"] != "change"]):
        ax.axhspan(place - 0.5, place + 0.5, color=GREY, alpha=0.12, linewidth=0)
    if not rows["converged"].all():
        ax.text(1, 1, "A model did not converge", color=RED, ha="right", va="bottom", transform=ax.transAxes)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(order)), order)
    ax.set_ylim(len(order) - 0.5, -0.5)
    tidy(ax, xlabel=f"Change in {_measure_label(effect.measure).replace('%', 'points')}, with 95% interval")
    legend_above(figure)
    return figure
