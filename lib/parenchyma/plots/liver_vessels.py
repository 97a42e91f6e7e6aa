"""Figures of vessel exclusion, after those of Saiviroonporn et al. 2015."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from parenchyma.image.volume import Volume, on_grid
from parenchyma.liver.sweep import THRESHOLDS, Sweep, pixels_in_roi
from parenchyma.liver.vessels.fcm import FCM_TYPES, RoiClusters, roi_map
from parenchyma.plots.layers import BLUE, GREY, ORANGE, RED, ROI, VESSEL, Layer
from parenchyma.plots.slices import fullest_slice, show_slice
from parenchyma.plots.style import new_figure, tidy

_D_TSA = r"$D_\mathrm{TSA}$ (%)"
_TYPE_COLOURS = (BLUE, ORANGE)
_MOST_POINTS = 6000
_MARGIN_PIXELS = 6


def _show_mask(ax: Axes, clusters: RoiClusters, echo: int, vessels: Volume | None, title: str) -> None:
    """The slice with the most ROI, zoomed in on it and windowed for it."""
    roi = clusters.roi.upright()
    index = fullest_slice(roi.array)
    layers = [Layer(roi.array, ROI, outline=True)]
    if vessels is not None:
        layers.append(Layer(on_grid(vessels, roi.grid, "vessel mask").array, VESSEL))
    window = (0.0, float(np.percentile(clusters.signals[echo], 97)) * 1.5 or 1.0)
    show_slice(
        ax, clusters.echoes.echo(echo).upright(), index, layers, window=window, opacity=0.9, title=title
    )
    rows, columns = np.nonzero(roi.array[index])
    ax.set_xlim(columns.min() - _MARGIN_PIXELS, columns.max() + _MARGIN_PIXELS)
    ax.set_ylim(rows.max() + _MARGIN_PIXELS, rows.min() - _MARGIN_PIXELS)


def vessel_masks(
    clusters: RoiClusters, masks: Mapping[str, Volume | None], *, echo: int, columns: int = 4
) -> Figure:
    """Draw vessel masks over one echo, as in the paper's figures 2 and 3.

    Parameters
    ----------
    clusters : RoiClusters
        The ROI's clusterings.
    masks : dict of Volume or None
        Masks on the same voxels, by title. None shows the image alone.
    echo : int
        The echo, counted from 0.
    columns : int, optional
        The most panels in a row.

    Returns
    -------
    Figure
        The slice with the most ROI, once for each mask.
    """
    clusters.check_echo(echo)
    columns = min(columns, len(masks))
    rows, side_in = ceil(len(masks) / columns), min(3.4, 11 / columns)
    roi = clusters.roi.upright()
    _, height_mm, width_mm = (np.ptp(np.nonzero(roi.array), axis=1) + 2 * _MARGIN_PIXELS) * roi.spacing_mm
    figure = new_figure(side_in * columns, (side_in * min(height_mm / width_mm, 1.3) + 0.35) * rows)
    for place, (title, vessels) in enumerate(masks.items(), start=1):
        _show_mask(figure.add_subplot(rows, columns, place), clusters, echo, vessels, title)
    return figure


def threshold_series(
    clusters: RoiClusters, *, echo: int, thresholds: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 0.94)
) -> Figure:
    """Draw what the user of the semi-automatic scheme chooses from, as in the paper's figure 7.

    Parameters
    ----------
    clusters : RoiClusters
        The ROI's clusterings.
    echo : int
        The echo, counted from 0.
    thresholds : sequence of float, optional
        Membership thresholds, from 0 to 1.

    Returns
    -------
    Figure
        1D clustering above, and 2D below.
    """
    masks = {
        f"{kind.upper()}, u > {level:g}": roi_map(clusters.roi, clusters.membership(kind, echo) > level)
        for kind in FCM_TYPES
        for level in thresholds
    }
    return vessel_masks(clusters, masks, echo=echo, columns=len(thresholds))


def feature_scatter(clusters: RoiClusters, masks: Mapping[str, Volume], *, echo: int) -> Figure:
    """Draw each pixel's two features with the 2D centres, as in the paper's figure 4.

    Parameters
    ----------
    clusters : RoiClusters
        The ROI's clusterings.
    masks : dict of Volume
        Vessel masks by title, which colour the points.
    echo : int
        The echo, counted from 0.

    Returns
    -------
    Figure
        One panel for each mask.
    """
    clusters.check_echo(echo)
    shown = slice(None, None, ceil(clusters.r2star_per_s.size / _MOST_POINTS))
    points = clusters.features("2d", echo)[:, shown]
    xlabel = f"Intensity at {clusters.echoes.echo_times_ms[echo]:.3g} ms, normalised"
    figure = new_figure(4.4 * len(masks), 3.8)
    axes = figure.subplots(1, len(masks), squeeze=False)[0]
    for ax, (title, mask) in zip(axes, masks.items(), strict=True):
        vessel = pixels_in_roi(mask, clusters.roi)[shown]
        for chosen, colour, label in ((~vessel, GREY, "parenchyma"), (vessel, VESSEL, "vessel")):
            ax.plot(*points[:, chosen], ".", color=colour, markersize=3, alpha=0.6, label=label)
        ax.plot(
            *clusters.partition("2d").centres[echo].T, "k^", markeredgecolor="white", label="2D centres", ms=9
        )
        tidy(ax, xlabel=xlabel, ylabel="LIC, normalised", title=title)
    axes[0].legend(frameon=False)
    return figure


def rnr_curve(clusters: RoiClusters) -> Figure:
    """Draw the range-to-noise ratio at each echo.

    Parameters
    ----------
    clusters : RoiClusters
        The ROI's clusterings.

    Returns
    -------
    Figure
        The echo that the semi-automatic scheme takes is marked.
    """
    figure = new_figure(5.5, 3)
    ax, times_ms, echo = figure.subplots(), clusters.echoes.echo_times_ms, clusters.rnr_echo
    ax.plot(times_ms, clusters.rnr, "o-", color=GREY, markersize=4)
    ax.plot(times_ms[echo], clusters.rnr[echo], "o", color=RED, markersize=9, label="largest")
    tidy(ax, xlabel="Echo time (ms)", ylabel="Range-to-noise ratio")
    ax.legend(frameon=False)
    return figure


def error_maps(outcomes: Sweep) -> Figure:
    """Draw the D_TSA of every echo and threshold.

    Parameters
    ----------
    outcomes : Sweep
        What `sweep` returned.

    Returns
    -------
    Figure
        One panel for each type, with a star on its optimum.
    """
    times_ms = outcomes.clusters.echoes.echo_times_ms
    least = np.clip(outcomes.best().d_tsa_percent, 1, 20)
    figure = new_figure(9.5, 3.6)
    axes = figure.subplots(1, 2, sharey=True)
    for ax, kind, errors in zip(axes, FCM_TYPES, outcomes.d_tsa_percent, strict=True):
        mesh = ax.pcolormesh(
            times_ms, THRESHOLDS, errors.T.clip(least), norm=LogNorm(least, 100), cmap="viridis_r"
        )
        best = outcomes.best(kind)
        ax.plot(times_ms[best.echo_index], best.threshold, "*", color=RED, markeredgecolor="white", ms=15)
        tidy(ax, xlabel="Echo time (ms)", title=f"{kind.upper()}: best {best.d_tsa_percent:.1f}")
    axes[0].set_ylabel("Membership threshold")
    figure.colorbar(
        mesh, ax=axes, label=_D_TSA, ticks=[1, 2, 5, 10, 20, 50, 100], format="%g"
    ).minorticks_off()
    return figure


def error_curves(outcomes: Sweep) -> Figure:
    """Draw each echo's least D_TSA, as in the paper's figures 5 and 6.

    Parameters
    ----------
    outcomes : Sweep
        What `sweep` returned.

    Returns
    -------
    Figure
        Against the echo time, and against the range-to-noise ratio.
    """
    clusters = outcomes.clusters
    figure = new_figure(9, 3.3)
    by_time, by_rnr = figure.subplots(1, 2, sharey=True)
    for kind, colour, errors in zip(
        FCM_TYPES, _TYPE_COLOURS, outcomes.d_tsa_percent.min(axis=2), strict=True
    ):
        by_time.plot(clusters.echoes.echo_times_ms, errors, "o-", color=colour, ms=4, label=kind.upper())
        by_rnr.plot(clusters.rnr, errors, "o", color=colour, ms=4)
    tidy(by_time, xlabel="Echo time (ms)", ylabel=f"{_D_TSA} at the best threshold")
    tidy(by_rnr, xlabel="Range-to-noise ratio")
    by_time.set_ylim(bottom=0)
    by_time.legend(frameon=False)
    return figure
