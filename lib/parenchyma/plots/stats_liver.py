"""Figures of a liver study: vessel schemes by grade, the choice of echo, and iron over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from parenchyma.errors import as_list, check_type, unknown_name
from parenchyma.grades import GRADE_EDGES_MG_PER_G, GRADES, grade_names
from parenchyma.plots.layers import BLUE, GREEN, ORANGE, RED, YELLOW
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
from parenchyma.stats.liver_follow_up import FollowUp
from parenchyma.stats.tables import Analysis, Collection, Summary

_GRADE_COLOURS = dict(zip(GRADES, (GREEN, BLUE, YELLOW, ORANGE, RED), strict=True))
_MARGIN = pd.Timedelta(days=90)


def by_grade(summary: Collection[Summary]) -> Figure:
    """Draw every scan's value under each vessel exclusion scheme.

    Parameters
    ----------
    summary : Collection of Summary
        From `stats.schemes_by_grade`.

    Returns
    -------
    Figure
        A panel for each grade, all on one scale.
    """
    schemes = list(dict.fromkeys(scheme for scheme, *_ in parts_of(summary, Summary)))
    grades = [grade for grade in GRADES if any(own == grade for _, own in summary.parts)]
    figure, axes = panels(
        len(grades), summary.cases, size_in=(3.4, 1 + 0.3 * len(schemes)), share_y=True, about=SPREADS
    )
    for ax, grade in zip(axes, grades, strict=True):
        values = pd.concat(
            part.values.to_frame("value").assign(scheme=scheme)
            for (scheme, own), part in summary.parts.items()
            if own == grade
        )
        spreads(ax, values.reset_index(drop=True), x="value", y="scheme")
        tidy(ax, xlabel=summary.title.partition(" by ")[0], title=f"{grade} (n = {values.index.nunique()})")
    limits = np.array([ax.get_xlim() for ax in axes])
    for ax in axes:
        ax.set_xlim(limits.min(), limits.max())
    return figure


def by_echo(curves: Analysis) -> Figure:
    """Draw the mean ± SD of D_TSA for 1D and 2D clustering (Saiviroonporn et al. 2015, Figures 5 and 6).

    Parameters
    ----------
    curves : Analysis
        From `stats.d_tsa_by_echo`.

    Returns
    -------
    Figure
        A panel for each grade, against echo time or the rank of RNR.
    """
    check_type("curves", curves, Analysis)
    rows, against = curves.table, curves.table.columns[1]
    grades = list(dict.fromkeys(rows["grade"]))
    figure, axes = panels(len(grades), curves.cases, across=4, size_in=(2.6, 2.7), share_y=True)
    for ax, grade in zip(axes, grades, strict=True):
        own = rows[rows["grade"] == grade]
        for kind, style in styles(["1d", "2d"]).items():
            mean, sd = own[f"d_tsa_{kind}_mean"], own[f"d_tsa_{kind}_sd"]
            ax.plot(own[against], mean, markersize=3, linewidth=1, label=kind.upper(), **style)
            ax.fill_between(
                own[against], (mean - sd).clip(0), mean + sd, color=style["color"], alpha=0.15, lw=0
            )
        xlabel = "Echo time (ms)" if against == "echo_time_ms" else "RNR rank (1 is largest)"
        tidy(ax, xlabel=xlabel, ylabel="D_TSA (%), mean ± SD" * (ax is axes[0]), title=grade)
    axes[0].set_ylim(bottom=0)
    legend_above(figure)
    return figure


def _grade_bands(ax: Axes, limits: Sequence[float], top: float) -> None:
    for grade, low, high in zip(grade_names(limits), (0, *limits), (*limits, top), strict=True):
        ax.axhspan(low, high, color=_GRADE_COLOURS[grade], alpha=0.13, linewidth=0)
        place = ax.get_yaxis_transform()
        ax.text(1.01, (low + high) / 2, grade, transform=place, fontsize=7, va="center", color="#444444")
    ax.set_ylim(0, top)


def _course(ax: Axes, scans: pd.DataFrame) -> None:
    dates, lic, bound = pd.to_datetime(scans["date"]), scans["lic_mg_per_g"], scans["is_lower_bound"]
    # The line breaks at a bound, whose true place is unknown.
    ax.plot(dates, lic.mask(bound), "o-", color=BLUE, markersize=4, linewidth=1.2, label="LIC, 95% interval")
    ax.vlines(dates, scans["lic_mg_per_g_low"], scans["lic_mg_per_g_high"], color=BLUE, linewidth=1.2)
    if bound.any():
        ax.plot(dates[bound], lic[bound], "^", color=RED, markersize=8, label="at least")
    if (changed := scans["protocol_change"] != "").any():
        ax.plot(dates[changed], lic[changed], "s", label="protocol changed", **RINGED)
    ax.set_xlim(dates.min() - _MARGIN, dates.max() + _MARGIN)
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def follow_up(found: FollowUp, subjects: Sequence[str] | None = None, *, most: int = 12) -> Figure:
    """Draw LIC by date over the bands of the grades, marking lower bounds and changes of protocol.

    Parameters
    ----------
    found : FollowUp
        From `stats.follow_up`.
    subjects : list of str, optional
        Those to draw; by default, those with more than one scan, or all if there are none.
    most : int, optional
        The most to draw when `subjects` is not given.

    Returns
    -------
    Figure
        A panel for each subject.
    """
    check_type("found", found, FollowUp)
    if subjects:
        subjects = [
            str(one) for one in ([subjects] if isinstance(subjects, str) else as_list(subjects, "subjects"))
        ]
    scans = dict(list(found.table.groupby("subject", sort=False)))
    if unknown := [subject for subject in subjects or () if subject not in scans]:
        raise unknown_name("subject", unknown[0], scans)
    shown = subjects or ([subject for subject in scans if len(scans[subject]) > 1] or list(scans))[:most]
    about = (
        f"{len(shown)} of {len(scans)} subjects shown; {found.model} model, {found.calibration} calibration."
    )
    stated = found.cases.levels("grade_limits_mg_per_g")
    limits = [float(limit) for limit in stated[0].split()] if len(stated) == 1 else GRADE_EDGES_MG_PER_G
    across = 2 if len(shown) == 4 else 3
    figure, axes = panels(len(shown), found.cases, across=across, size_in=(3.7, 2.7), about=about)
    for ax, subject in zip(axes, shown, strict=True):
        highest = scans[subject][["lic_mg_per_g", "lic_mg_per_g_high"]].max(axis=None)
        _grade_bands(ax, limits, max(1.15 * highest, 1.3 * limits[-1]))
        _course(ax, scans[subject])
        tidy(ax, ylabel="LIC (mg/g dry weight)", title=plain(subject))
    legend_above(figure)
    return figure
