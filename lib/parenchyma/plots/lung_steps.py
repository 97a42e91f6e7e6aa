"""Figures that show the lung analysis one step at a time."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parenchyma.clustering.kmeans import Clusters
from parenchyma.errors import InputError
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.kmeans import TwoRounds
from parenchyma.lung.lobes import LOBES
from parenchyma.lung.regions import THIRDS
from parenchyma.lung.result import LungResult, require_cavity
from parenchyma.lung.vessels import STANDARD_SCALE, Vessels
from parenchyma.plots import layers as colours
from parenchyma.plots.layers import Layer
from parenchyma.plots.lung import Panel, lung_window, p_l_chart, panels, telling_slice
from parenchyma.plots.style import new_figure, tidy

_CLUSTER_GREYS = ("#555555", "#777777", "#999999", "#bbbbbb")
_LINE_COLOURS = (colours.GREY, colours.BLUE, colours.RED, colours.GREEN, colours.ORANGE, colours.PINK)


def _outline(lungs: Volume) -> Layer:
    return Layer(lungs.array > 0, colours.LUNG, outline=True)


def _gas_panel(result: LungResult, *layers: Layer) -> Panel:
    return Panel(result.bias.corrected, layers, lung_window(result.bias.corrected, result.lungs))


def standardisation(proton: Volume, standardised: Volume, lungs: Volume) -> Figure:
    """Show what the standardisation does to the proton signal inside the lungs.

    Parameters
    ----------
    proton, standardised : Volume
        The registered proton image, before and after.
    lungs : Volume
        The lung mask, on the same voxels in any order.

    Returns
    -------
    Figure
        The two histograms, and the intensity map between them.
    """
    before, after = (
        on_grid(image, lungs.grid, "proton image").array[lungs.array > 0] for image in (proton, standardised)
    )
    figure = new_figure(10, 2.9)
    raw, curve, stretched = figure.subplots(1, 3)
    raw.hist(before, 50, color=colours.GREY)
    tidy(raw, xlabel="proton signal", ylabel="voxels", title="Before")
    order = before.argsort()
    curve.plot(before[order], after[order], color=colours.BLUE)
    tidy(curve, xlabel="proton signal", ylabel="standard scale", title="The map")
    stretched.hist(after, 50, range=STANDARD_SCALE, color=colours.GREY)
    tidy(stretched, xlabel="standard scale", ylabel="voxels", title="After")
    return figure


def vessel_steps(result: LungResult, vessels: Vessels, index: int) -> Figure:
    """Show the steps from the proton image to the vessel mask (Zha 2016, figure 2).

    Parameters
    ----------
    result : LungResult
        An analysis with a proton image.
    vessels : Vessels
        What `find_vessels` gave for it.
    index : int
        The upright slice, counted from 0.

    Returns
    -------
    Figure
        The proton image, its standardised form, the vesselness, and the mask on the gas image.
    """
    if result.proton is None:
        raise InputError("This scan has no proton image, so there is no vessel step to draw. Give one.")
    found = Layer(on_grid(vessels.mask, result.lungs.grid, "vessel mask").array, colours.VESSEL)
    steps = {
        "registered proton image": Panel(result.proton),
        "standardised": Panel(vessels.standardised, (), STANDARD_SCALE),
        "vesselness": Panel(vessels.vesselness, [_outline(result.lungs)], (0, 1)),
        "vessel mask on the gas image": _gas_panel(result, found),
    }
    return panels(steps, result.lungs, index, opacity=0.75)


def bias_steps(result: LungResult, index: int) -> Figure:
    """Show the bias correction of one slice (Zha 2016, figure 3).

    Parameters
    ----------
    result : LungResult
        An analysis.
    index : int
        The upright slice, counted from 0.

    Returns
    -------
    Figure
        The raw image, the fitted voxels, the field and the corrected image.
    """
    window = lung_window(result.gas, result.lungs)
    field = result.lungs.with_array(np.where(result.lungs.array > 0, result.bias.field.array, np.nan))
    steps = {
        "raw": Panel(result.gas, (), window),
        "fitted voxels": Panel(result.gas, [Layer(result.bias.fitted.array, colours.GREEN)], window),
        "field (blue 0.5, white 1, red 1.5)": Panel(field, (), (0.5, 1.5), "RdBu_r"),
        "corrected": Panel(result.bias.corrected, (), window),
    }
    return panels(steps, result.lungs, index)


def signal_histograms(images: Mapping[str, Volume], lungs: Volume) -> Figure:
    """Compare the signal inside the lungs of several images, each over its own mean.

    Parameters
    ----------
    images : mapping of str to Volume
        The images, by label.
    lungs : Volume
        The lung mask, on the same voxels in any order.

    Returns
    -------
    Figure
        The histograms, on one pair of axes.
    """
    figure = new_figure(7, 3)
    ax = figure.subplots()
    for (name, image), colour in zip(images.items(), cycle(_LINE_COLOURS)):
        values = image.array[lungs_on(image, lungs).array > 0]
        counts, edges = np.histogram(values / values.mean(), 70, (0, 2.8))
        ax.stairs(100 * counts / values.size, edges, color=colour, linewidth=1.6, label=name)
    ax.legend(frameon=False)
    tidy(ax, xlabel="signal / lung mean", ylabel="% of lung")
    return figure


def _draw_round(ax: Axes, values: np.ndarray, clusters: Clusters, fills: Sequence[str], letter: str) -> None:
    counts, edges = np.histogram(values, 60)
    labels = clusters.label((edges[1:] + edges[:-1]) / 2)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=[fills[label] for label in labels])
    for number, centroid in enumerate(clusters.centroids, start=1):
        ax.text(centroid, 1.03 * counts.max(), f"${letter}_{number}$", ha="center", va="bottom")
    ax.set_ylim(0, 1.18 * counts.max())


def two_rounds(rounds: TwoRounds) -> Figure:
    """Show how adaptive K-means finds its threshold (Zha 2016, figure 4).

    Parameters
    ----------
    rounds : TwoRounds
        The clustering.

    Returns
    -------
    Figure
        P_L, the first round, and the second with its defect subclusters.
    """
    figure = new_figure(11, 3.1)
    bins, first, second = figure.subplots(1, 3)
    p_l_chart(rounds.histogram).draw(bins)
    values = rounds.histogram.values
    _draw_round(first, values, rounds.first, (colours.ORANGE, *_CLUSTER_GREYS), "C")
    tidy(first, xlabel="signal", ylabel="voxels", title="Round 1: the whole lung")
    fills = [
        colours.DEFECT if centroid <= rounds.threshold else colours.ORANGE
        for centroid in rounds.second.centroids
    ]
    _draw_round(second, values[: rounds.first.counts[0]], rounds.second, fills, "S")
    second.vlines(rounds.second.edges, *second.get_ylim(), color="white")
    tidy(second, xlabel="signal", ylabel="voxels", title="Round 2: $C_1$ alone (red is defect)")
    return figure


def compare_defects(results: Mapping[str, LungResult], index: int | None = None) -> Figure:
    """Show one slice of several analyses of one scan.

    Parameters
    ----------
    results : mapping of str to LungResult
        The analyses, by title.
    index : int, optional
        The upright slice, counted from 0. By default, the one with the most to show.

    Returns
    -------
    Figure
        Each one's defects on its own corrected image, with its VDP.
    """
    if not results:
        raise InputError("No results were given to compare. Give at least one, by its title.")
    for result in results.values():
        require_cavity(result)
    first = next(iter(results.values()))
    steps = {
        f"{name}: VDP {result.vdp_percent:.1f}%": _gas_panel(
            result, Layer(on_grid(result.defects, first.lungs.grid, "defect mask").array, colours.DEFECT)
        )
        for name, result in results.items()
    }
    return panels(steps, first.lungs, telling_slice(first) if index is None else index)


def constraints(result: LungResult, index: int) -> Figure:
    """Show the morphometric correction of one slice.

    Parameters
    ----------
    result : LungResult
        An analysis with a lung cavity.
    index : int
        The upright slice, counted from 0.

    Returns
    -------
    Figure
        The dark voxels from clustering, what each constraint did to them, and what is left.
    """
    require_cavity(result)
    refined = result.refinement
    changes = (
        Layer(refined.as_vessel.array, colours.VESSEL, "removed: vessel"),
        Layer(refined.as_rim.array, colours.SKY, "removed: rim"),
        Layer(refined.as_speckle.array, colours.YELLOW, "removed: too thin"),
        Layer(refined.border.array, colours.GREEN, "added: border"),
    )
    steps = {
        "dark voxels": _gas_panel(result, Layer(result.clusters.candidates.array, colours.DEFECT)),
        "changes": _gas_panel(result, *changes),
        "defects": _gas_panel(result, Layer(refined.defects.array, colours.DEFECT)),
    }
    return panels(steps, result.lungs, index, opacity=0.8)


def regional_bars(result: LungResult) -> Figure:
    """Chart VDP by side, by thirds, by lobe and by any labels (Zha 2016, figure 7).

    Parameters
    ----------
    result : LungResult
        An analysis with a lung cavity.

    Returns
    -------
    Figure
        One bar for each region that holds lung.
    """
    require_cavity(result)
    measured = {
        name: region.vdp_percent for name, region in result.regions.items() if region.vdp_percent is not None
    }
    fills = {
        name: colour
        for names, colour in zip(THIRDS, (colours.SKY, colours.GREEN), strict=True)
        for name in names
    }
    figure = new_figure(max(7, 0.8 * len(measured)), 2.8)
    ax = figure.subplots()
    lobe = "\nlobe" + "\n(est.)" * (result.lobes_source == "estimated")
    titles = [name.replace("_lobe", lobe).replace("_", "\n" if name in LOBES else "_") for name in measured]
    bars = ax.bar(titles, list(measured.values()), color=[fills.get(name, colours.GREY) for name in measured])
    ax.bar_label(bars, fmt="%.1f")
    tidy(ax, ylabel="VDP (%)")
    return figure


def cohort_p_l(p_l_percent: Sequence[float], cutoffs_percent: tuple[float, float]) -> Figure:
    """Show a cohort's P_L values with the cutoffs derived from them.

    Parameters
    ----------
    p_l_percent : sequence of float
        Each scan's P_L, in percent.
    cutoffs_percent : tuple of float
        The lower and upper cutoff, in percent.

    Returns
    -------
    Figure
        The histogram.
    """
    figure = new_figure(7, 2.8)
    ax = figure.subplots()
    ax.hist(p_l_percent, 24, color=colours.GREY)
    for cutoff, name, colour in zip(
        cutoffs_percent, ("lower", "upper"), (colours.BLUE, colours.RED), strict=True
    ):
        ax.axvline(cutoff, color=colour, label=f"{name} cutoff {cutoff:.1f}%")
    ax.legend(frameon=False)
    tidy(ax, xlabel="$P_L$ (%)", ylabel="scans")
    return figure
