"""Figures of a lung result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from parenchyma.image.grid import Grid
from parenchyma.image.morphology import bounding_box, whole_voxels
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.kmeans import LungHistogram
from parenchyma.lung.methods import TITLES, Segmentation
from parenchyma.lung.result import LungPreview, LungResult, require_cavity
from parenchyma.lung.sides import LEFT, RIGHT
from parenchyma.plots import layers as colours
from parenchyma.plots.charts import Chart, Series
from parenchyma.plots.layers import Layer
from parenchyma.plots.slices import add_legend, montage, show_slice
from parenchyma.plots.style import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MANY_SLICES = 40
_CLASS_COLOURS = (colours.RED, colours.YELLOW, "#8fd694", colours.GREEN, colours.SKY, colours.BLUE)
_CLASS_CHOICE = {3: (0, 1, 3), 4: (0, 1, 3, 5), 5: (0, 1, 3, 4, 5), 6: range(6)}


@dataclass(frozen=True)
class Panel:
    """One picture in a row of `panels`.

    Attributes
    ----------
    image : Volume
        The image, on the lungs' voxels.
    layers : sequence of Layer
        The masks to draw over it, in the lungs' order.
    window : tuple of float or None
        The black and white levels.
    cmap : str or None
        A Matplotlib colour map, in place of grey.
    """

    image: Volume
    layers: Sequence[Layer] = ()
    window: tuple[float, float] | None = None
    cmap: str | None = None


def panels(titled: Mapping[str, Panel], lungs: Volume, index: int, *, opacity: float = 0.55) -> Figure:
    """Show the same slice of several images in a row, zoomed in on the lungs.

    Parameters
    ----------
    titled : mapping of str to Panel
        The pictures, by title.
    lungs : Volume
        The upright lung mask.
    index : int
        The upright slice, counted from 0.
    opacity : float, optional
        That of the filled layers, from 0 to 1.

    Returns
    -------
    Figure
        The row, with one legend.
    """
    box = (slice(None), *bounding_box(lungs.array > 0, whole_voxels(20, lungs.grid))[1:])
    grid = Grid(lungs.array[box].shape, lungs.grid.affine)
    height_mm, width_mm = (grid.shape * grid.spacing_mm)[1:]
    side_in = min(3.6, 11 / len(titled))
    labelled = [layer for panel in titled.values() for layer in panel.layers if layer.label]
    figure = new_figure(side_in * len(titled), side_in * height_mm / width_mm + 0.5 + 0.3 * bool(labelled))
    for ax, (title, panel) in zip(
        figure.subplots(1, len(titled), squeeze=False)[0], titled.items(), strict=True
    ):
        layers = [replace(layer, mask=layer.mask[box]) for layer in panel.layers]
        image = Volume(on_grid(panel.image, lungs.grid, "image").array[box], grid)
        show_slice(
            ax, image, index, layers, window=panel.window, cmap=panel.cmap, opacity=opacity, title=title
        )
    add_legend(figure, labelled, "outside lower center")
    return figure


def lung_window(image: Volume, lungs: Volume) -> tuple[float, float]:
    """Choose display levels from the lungs, so that bright airways do not move them.

    Parameters
    ----------
    image : Volume
        The image to show.
    lungs : Volume
        The lung mask, on the same voxels in any order.

    Returns
    -------
    tuple of float
        Black at 0, and white at the lungs' 99th percentile.
    """
    return 0.0, float(np.percentile(image.array[lungs_on(image, lungs).array > 0], 99)) or 1.0


def lung_slices(lungs: Volume, most: int | None = None) -> list[int]:
    """List the slices that hold lung.

    Parameters
    ----------
    lungs : Volume
        The lung mask.
    most : int, optional
        Keep no more than this many, evenly spread.

    Returns
    -------
    list of int
        Indices along the mask's first axis.
    """
    used = np.flatnonzero(lungs.array.any(axis=(1, 2)))
    if most is not None and used.size > most:
        used = used[np.linspace(0, used.size - 1, most + 2)[1:-1].round().astype(int)]
    return used.tolist()


def telling_slice(result: LungPreview) -> int:
    """Find the slice with the most to show: much lung, and above all much defect.

    Parameters
    ----------
    result : LungResult
        An analysis.

    Returns
    -------
    int
        The upright slice, counted from 0.
    """
    lung, ventilated = (
        np.count_nonzero(mask.array, axis=(1, 2)) for mask in (result.lungs, result.ventilated)
    )
    return int(np.argmax(lung + 2 * (lung - ventilated)))


def side_layers(lungs: Volume) -> list[Layer]:
    """Outline each lung in its own colour.

    Parameters
    ----------
    lungs : Volume
        1 for the right lung and 2 for the left.

    Returns
    -------
    list of Layer
        The two outlines.
    """
    return [
        Layer(lungs.array == RIGHT, colours.LUNG, "right lung", outline=True),
        Layer(lungs.array == LEFT, colours.GREEN, "left lung", outline=True),
    ]


def overlay_layers(result: LungPreview) -> list[Layer]:
    """Gather the masks to draw over the gas image.

    Parameters
    ----------
    result : LungResult
        An analysis.

    Returns
    -------
    list of Layer
        Airways, defects, vessels and the outline of each lung, as far as the result has them.
    """
    layers = [Layer(result.airway_mask.array, colours.AIRWAY, "airway")]
    if not result.has_cavity:
        return [*layers, Layer(result.ventilated.array, colours.LUNG, "ventilated lung", outline=True)]
    layers.append(Layer(result.defects.array, colours.DEFECT, "defect"))
    if result.vessel_mask is not None:
        layers.append(Layer(result.vessel_mask.array & ~result.defects.array, colours.VESSEL, "vessel"))
    return layers + side_layers(result.lungs)


def class_colours(segmentation: Segmentation) -> list[str]:
    """Choose the colours of a method's ventilation classes.

    Parameters
    ----------
    segmentation : Segmentation
        One method's classes.

    Returns
    -------
    list of str
        One colour for each class, from defect upwards.
    """
    return [_CLASS_COLOURS[index] for index in _CLASS_CHOICE[len(segmentation.class_names)]]


def class_layers(segmentation: Segmentation) -> list[Layer]:
    """Turn the graded map into layers.

    Parameters
    ----------
    segmentation : Segmentation
        One method's classes.

    Returns
    -------
    list of Layer
        One for each class.
    """
    named = zip(class_colours(segmentation), segmentation.class_names, strict=True)
    classes = segmentation.classes.array
    return [Layer(classes == label, colour, name) for label, (colour, name) in enumerate(named, start=1)]


def extent(result: LungPreview) -> tuple[np.ndarray, list[int]]:
    """Choose what an overview of a lung shows.

    Parameters
    ----------
    result : LungResult
        An analysis.

    Returns
    -------
    around : ndarray of bool
        Where there is lung or gas.
    indices : list of int
        Every upright slice, or of many thin slices only those that hold any of it.
    """
    around = (result.lungs.array > 0) | (result.airways.labels.array > 0)
    is_shown = around.any(axis=(1, 2)) | (len(around) <= _MANY_SLICES)
    return around, np.flatnonzero(is_shown).tolist()


def defect_montage(result: LungPreview, indices: Sequence[int] | None = None) -> Figure:
    """Show the gas image with its defects, vessels, airways and lung outlines.

    Parameters
    ----------
    result : LungResult
        An analysis.
    indices : sequence of int, optional
        The upright slices. By default all, or of many thin slices only those that hold lung or gas.

    Returns
    -------
    Figure
        The montage.
    """
    around, usual = extent(result)
    return montage(
        result.gas,
        overlay_layers(result),
        indices=usual if indices is None else indices,
        around=around,
        window=lung_window(result.gas, result.lungs),
    )


def graded_montage(result: LungPreview, indices: Sequence[int] | None = None) -> Figure:
    """Show the ventilation class of each voxel, by the chosen method.

    Parameters
    ----------
    result : LungResult
        An analysis with a lung cavity.
    indices : sequence of int, optional
        The upright slices. By default, up to 24 that hold lung.

    Returns
    -------
    Figure
        The montage.
    """
    return montage(
        result.gas,
        class_layers(result.segmentation),
        indices=lung_slices(result.lungs, 24) if indices is None else indices,
        around=result.lungs.array > 0,
        opacity=0.9,
    )


def p_l_chart(histogram: LungHistogram) -> Chart:
    """Chart the paper's ten bins, with the first, which is P_L, picked out.

    Parameters
    ----------
    histogram : LungHistogram
        The signal inside the lungs.

    Returns
    -------
    Chart
        The percentage of the lung in each bin.
    """
    counts, edges = np.histogram(histogram.values, histogram.bin_edges)
    percents, edges = 100 * counts / counts.sum(), edges / edges[-1]
    bars = [Series("bars", edges[:2], percents[:1], colours.DEFECT), Series("bars", edges, percents)]
    return Chart(f"P_L = {histogram.p_l_percent:.2f}%", "signal / top of the histogram", "% of lung", bars)


def class_chart(segmentation: Segmentation) -> Chart:
    """Chart the histogram of the lungs, stacked by the class that each voxel ended in.

    Parameters
    ----------
    segmentation : Segmentation
        One method's classes.

    Returns
    -------
    Chart
        The classes, and the defect threshold.
    """
    inside = segmentation.lungs.array > 0
    values, classes = segmentation.image.array[inside], segmentation.classes.array[inside]
    top = float(np.percentile(values, 99.8))
    edges, stack, bars = np.linspace(0, 1, 81), np.zeros(80), []
    named = zip(class_colours(segmentation), segmentation.class_percents.items(), strict=True)
    for label, (colour, (name, percent)) in enumerate(named, start=1):
        stack = stack + 100 * np.histogram(values[classes == label] / top, edges)[0] / values.size
        bars.append(Series("bars", edges, stack, colour, f"{name} {percent:.1f}%"))
    threshold = Series(
        "dashed", [segmentation.edges[0] / top] * 2, [0, stack.max()], "black", "defect threshold"
    )
    return Chart("", "signal / its 99.8th percentile", "% of lung", [threshold, *bars])


def draw_classes(ax: Axes, segmentation: Segmentation) -> None:
    """Draw the histogram of the lungs, stacked by the class that each voxel ended in.

    Parameters
    ----------
    ax : Axes
        Where to draw.
    segmentation : Segmentation
        One method's classes.
    """
    class_chart(segmentation).draw(ax, loc="upper left", bbox_to_anchor=(1, 1))


def method_comparison(result: LungResult, index: int | None = None) -> Figure:
    """Show one slice's defects by each of the five methods.

    Parameters
    ----------
    result : LungResult
        An analysis with a lung cavity.
    index : int, optional
        The upright slice, counted from 0. By default, the one with the most to show.

    Returns
    -------
    Figure
        Five panels, each titled with the whole lung's VDP.
    """
    require_cavity(result)
    window = lung_window(result.gas, result.lungs)
    titled = {
        f"{TITLES[name]}\nVDP {found.vdp_percent:.1f}%": Panel(
            result.gas, [Layer(found.defects.array, colours.DEFECT)], window
        )
        for name, found in result.methods.items()
    }
    return panels(titled, result.lungs, telling_slice(result) if index is None else index)
