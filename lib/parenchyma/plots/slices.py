"""Slices with overlays: upright, in true aspect, with the patient's sides marked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from parenchyma.errors import InputError, check_type
from parenchyma.image.grid import UPRIGHT_AXES
from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume
from parenchyma.plots.layers import (
    Layer,
    checked_layers,
    compose,
    default_window,
    display_size,
    palette_of,
    side_marks,
)
from parenchyma.plots.style import DPI, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

_LEGEND_PX, _COLOUR_BAR_PX, _LARGEST_TILE_PX = 34, 62, 480


def _upright(volume: Volume, layers: Sequence[Layer]) -> tuple[Volume, list[Layer]]:
    check_type("volume", volume, Volume)
    layers = checked_layers(layers, volume.grid.shape)
    # An isotropic volume that is already upright in some plane stays in the plane its caller chose.
    if volume.grid.slice_axis is None and volume.grid.axes in UPRIGHT_AXES.values():
        return volume, layers
    turned = [replace(layer, mask=volume.with_array(layer.mask).upright().array) for layer in layers]
    return volume.upright(), turned


def fullest_slice(mask: np.ndarray) -> int:
    """Find the slice that holds most of a mask.

    Parameters
    ----------
    mask : ndarray
        With axes (slice, row, column). Every value but 0 counts.

    Returns
    -------
    int
        The slice, from 0.
    """
    return int(np.count_nonzero(mask, axis=(1, 2)).argmax())


def zoom_on(mask: np.ndarray | None) -> tuple[slice, slice]:
    """Choose the rows and columns that show a mask, with a margin.

    Parameters
    ----------
    mask : ndarray or None
        With axes (slice, row, column).

    Returns
    -------
    tuple of slice
        The `crop` for `compose`. With no mask, or an empty one, it is the whole slice.
    """
    if mask is None or not mask.any():
        return slice(None), slice(None)
    _, rows, columns = bounding_box(mask > 0, max(mask.shape[1:]) // 12)
    return rows, columns


def _colour_key(window: tuple[float, float], cmap: str | None) -> ScalarMappable:
    from matplotlib import cm, colors

    return cm.ScalarMappable(colors.Normalize(*window), cmap or "gray")


def add_legend(
    figure: Figure, layers: Sequence[Layer], location: Literal["lower center", "outside lower center"]
) -> None:
    """Name the layers' colours in one row under a figure.

    Parameters
    ----------
    figure : Figure
        The figure.
    layers : sequence of Layer
        Each label is shown once.
    location : {"lower center", "outside lower center"}
        The second needs constrained layout.
    """
    from matplotlib.patches import Patch

    patches = {
        layer.label: Patch(facecolor="none" if layer.outline else layer.colour, edgecolor=layer.colour)
        for layer in layers
        if layer.label
    }
    if patches:
        figure.legend(patches.values(), patches, loc=location, ncols=len(patches), frameon=False, fontsize=9)


def show_slice(
    ax: Axes,
    volume: Volume,
    index: int | None = None,
    layers: Sequence[Layer] = (),
    *,
    window: tuple[float, float] | None = None,
    cmap: str | None = None,
    opacity: float = 0.55,
    title: str = "",
) -> ScalarMappable:
    """Draw one upright slice, in true aspect and with the patient's sides marked.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw. Its data coordinates become the slice's (column, row).
    volume : Volume
        The image.
    index : int, optional
        The upright slice, from 0. By default, the middle one.
    layers : sequence of Layer
        Masks in the volume's own axis order, the last on top.
    window : tuple of float, optional
        The black and white levels. By default they are taken from the image.
    cmap : str, optional
        A matplotlib colour map, in place of grey.
    opacity : float
        That of the filled layers, from 0 to 1.
    title : str
        The line above it.

    Returns
    -------
    ScalarMappable
        What `figure.colorbar` takes.
    """
    volume, layers = _upright(volume, layers)
    count, rows, columns = volume.array.shape
    window = window or default_window(volume.array)
    pixels = compose(
        volume.array,
        count // 2 if index is None else index,
        layers,
        window=window,
        opacity=opacity,
        size=display_size(volume.array.shape, volume.spacing_mm, 320),
        palette=palette_of(cmap),
    )
    aspect = volume.spacing_mm[1] / volume.spacing_mm[2]
    ax.imshow(pixels, extent=(-0.5, columns - 0.5, rows - 0.5, -0.5), aspect=aspect, interpolation="bilinear")
    for x, align, letter in zip((0.02, 0.98), ("left", "right"), side_marks(volume.grid.axes), strict=True):
        ax.text(x, 0.5, letter, color="white", ha=align, va="center", fontsize=9, transform=ax.transAxes)
    ax.set_title(title, fontsize=10)
    ax.set_axis_off()
    return _colour_key(window, cmap)


def side_by_side(
    panels: Mapping[str, Volume | tuple[Volume, Sequence[Layer]]],
    index: int | None = None,
    *,
    same_window: bool = False,
) -> Figure:
    """Draw the same slice of several volumes.

    Parameters
    ----------
    panels : mapping
        By title, a volume, or a volume and its layers.
    index : int, optional
        The upright slice, from 0. By default, the middle one of each.
    same_window : bool
        Whether every panel has the first one's grey scale.

    Returns
    -------
    Figure
        One row of panels, with a legend.
    """
    if not panels:
        raise InputError("There are no panels to draw. Give at least one.")
    pairs = {title: panel if isinstance(panel, tuple) else (panel, ()) for title, panel in panels.items()}
    for title, (volume, _) in pairs.items():
        check_type(f"{title!r}", volume, Volume)
    window = default_window(next(iter(pairs.values()))[0].array) if same_window else None
    side_in = min(3.6, 11 / len(pairs))
    figure = new_figure(side_in * len(pairs), side_in + 0.6)
    axes = figure.subplots(1, len(pairs), squeeze=False)[0]
    for ax, (title, (volume, layers)) in zip(axes, pairs.items(), strict=True):
        show_slice(ax, volume, index, layers, window=window, title=title)
    add_legend(figure, [layer for _, layers in pairs.values() for layer in layers], "outside lower center")
    return figure


def _label_tile(tile: Image.Image, number: int, axes: str, font: ImageFont.FreeTypeFont) -> None:
    draw = ImageDraw.Draw(tile)
    left, right = side_marks(axes)
    middle = tile.height // 2
    for place, text, anchor in (
        ((3, 2), str(number), "la"),
        ((3, middle), left, "lm"),
        ((tile.width - 3, middle), right, "rm"),
    ):
        draw.text(place, text, fill="white", font=font, anchor=anchor, stroke_width=1, stroke_fill="black")


def sheet_columns(tiles: int) -> int:
    """Shape a sheet that is square or a little wide, with few empty places.

    Parameters
    ----------
    tiles : int
        How many pictures it holds.

    Returns
    -------
    int
        How many go in a row.
    """
    square = min(ceil(tiles**0.5), 7)
    return min(square, square + 1, key=lambda columns: -tiles % columns)


def contact_sheet(tiles: Sequence[tuple[int, Image.Image]], columns: int, axes: str) -> Image.Image:
    """Lay slices out in rows, each with its number and the patient's sides.

    Parameters
    ----------
    tiles : sequence of tuple
        Each slice's index from 0, and its picture from `compose`. All are of one size.
    columns : int
        How many go in a row.
    axes : str
        The directions in which the array runs, such as "PIL".

    Returns
    -------
    PIL.Image.Image
        The sheet.
    """
    width, height = tiles[0][1].size
    sheet = Image.new("RGB", (columns * width, ceil(len(tiles) / columns) * height))
    font = ImageFont.load_default(12)
    assert isinstance(font, ImageFont.FreeTypeFont)
    for place, (index, tile) in enumerate(tiles):
        _label_tile(tile, index + 1, axes, font)
        sheet.paste(tile, (place % columns * width, place // columns * height))
    return sheet


def montage(
    volume: Volume,
    layers: Sequence[Layer] = (),
    *,
    indices: Sequence[int] | None = None,
    around: np.ndarray | None = None,
    window: tuple[float, float] | None = None,
    cmap: str | None = None,
    colour_bar: str | None = None,
    opacity: float = 0.55,
    width_px: int = 1000,
    legend: bool = True,
) -> Figure:
    """Draw a volume's upright slices on one sheet, numbered from 1.

    Parameters
    ----------
    volume : Volume
        The image.
    layers : sequence of Layer
        Masks in the volume's own axis order, the last on top.
    window : tuple of float, optional
        The black and white levels. By default they are taken from the image.
    cmap : str, optional
        A matplotlib colour map, in place of grey.
    opacity : float
        That of the filled layers, from 0 to 1.
    indices : sequence of int, optional
        The slices to show, from 0. By default, all of them.
    around : ndarray of bool, optional
        A mask to zoom in on, in the volume's own axis order.
    colour_bar : str, optional
        The label of a colour bar for `cmap`.
    width_px : int
        The sheet's greatest width, in pixels.
    legend : bool
        Whether to name the layers.

    Returns
    -------
    Figure
        The sheet.
    """
    if around is not None:
        _, (turned,) = _upright(volume, [Layer(around, "", "around")])
        around = turned.mask
    crop = zoom_on(around)
    volume, layers = _upright(volume, layers)
    window = window or default_window(volume.array)
    indices = range(len(volume.array)) if indices is None else indices
    columns = sheet_columns(len(indices))
    size = display_size(
        volume.array[0][crop].shape, volume.spacing_mm, min(width_px // columns, _LARGEST_TILE_PX)
    )
    palette = palette_of(cmap)
    draw = partial(compose, window=window, opacity=opacity, size=size, palette=palette, crop=crop)
    tiles = [(index, draw(volume.array, index, layers)) for index in indices]
    sheet = np.asarray(contact_sheet(tiles, columns, volume.grid.axes))

    # The sheet is placed pixel for pixel: an axes for each slice would take far longer to draw.
    legend_px = _LEGEND_PX if legend and any(layer.label for layer in layers) else 0
    footer_px = legend_px + (_COLOUR_BAR_PX if colour_bar else 0)
    height_px = sheet.shape[0] + footer_px
    figure = new_figure(sheet.shape[1] / DPI, height_px / DPI, constrained=False)
    figure.figimage(sheet, yo=footer_px, origin="upper", interpolation="nearest")
    if legend_px:
        add_legend(figure, layers, "lower center")
    if colour_bar:
        bar = figure.add_axes((0.15, (footer_px - 18) / height_px, 0.7, 11 / height_px))
        figure.colorbar(_colour_key(window, cmap), bar, orientation="horizontal", label=colour_bar)
    return figure
