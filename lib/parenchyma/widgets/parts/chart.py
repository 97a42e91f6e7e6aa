"""Charts that follow a slider: matplotlib draws the axes once, and Pillow the data at each move."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw

from parenchyma.plots.style import DPI, new_figure, tidy
from parenchyma.widgets.parts.screen import Pointer, Screen, font

_INK = "#222222"
# Pillow does not smooth lines, so charts are drawn at twice their size on the page.
_SCALE = 2
_LEFT_PX, _BOTTOM_PX, _RIGHT_PX, _TOP_PX = 50, 38, 12, 7
_MOST_POINTS = 6000


@dataclass(frozen=True)
class Axes:
    """The limits and labels of a chart.

    Attributes
    ----------
    xlim, ylim : tuple of float
        The two ends of each axis, in the data's units.
    xlabel, ylabel : str
        Their labels. Without `ylabel` there is no vertical axis.
    """

    xlim: tuple[float, float]
    ylim: tuple[float, float]
    xlabel: str
    ylabel: str = ""


def round_up(value: float) -> float:
    """Choose a round limit for an axis, so that a small change in the data keeps the same axes.

    Parameters
    ----------
    value : float
        The largest value to show.

    Returns
    -------
    float
        A round number a little above it.
    """
    return float(MaxNLocator(7).tick_values(0, 1.03 * value if value > 0 else 1)[-1])


@lru_cache(maxsize=24)
def _background(size: tuple[int, int], axes: Axes) -> Image.Image:
    width, height = size
    figure = new_figure(width / DPI, height / DPI, constrained=False)
    figure.set_dpi(DPI * _SCALE)
    inner = (width - _LEFT_PX - _RIGHT_PX) / width, (height - _BOTTOM_PX - _TOP_PX) / height
    ax = figure.add_axes((_LEFT_PX / width, _BOTTOM_PX / height, *inner), xlim=axes.xlim, ylim=axes.ylim)
    tidy(ax, xlabel=axes.xlabel, ylabel=axes.ylabel)
    ax.spines[["left", "bottom"]].set_position(("outward", 1))
    ax.spines["left"].set_visible(bool(axes.ylabel))
    ax.yaxis.set_visible(bool(axes.ylabel))
    ax.tick_params(labelsize=8, length=2.5, pad=2)
    for axis, (low, high) in ((ax.xaxis, axes.xlim), (ax.yaxis, axes.ylim)):
        axis.label.set_fontsize(8.5)
        axis.labelpad = 2
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=high - low > 3))
        axis.set_major_formatter("{x:.4g}")
    figure.canvas.draw()
    return Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")  # type: ignore[attr-defined]


class Plot:
    """The area inside a chart's axes. Everything is given in the data's units, and clipped to the area.

    Parameters
    ----------
    axes : Axes
        Its limits.
    size : tuple of int
        Its (width, height), in pixels.
    """

    def __init__(self, axes: Axes, size: tuple[int, int]) -> None:
        self.axes = axes
        self.area = Image.new("RGB", size, "white")
        self._pen = ImageDraw.Draw(self.area)

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        (left, right), (bottom, top) = self.axes.xlim, self.axes.ylim
        across, down = (np.asarray(x) - left) / (right - left), (top - np.asarray(y)) / (top - bottom)
        points = np.stack(np.broadcast_arrays(across, down), axis=-1).reshape(-1, 2)
        return points[np.isfinite(points).all(axis=1)].clip(-10, 10) * self.area.size

    def bars(self, edges: ArrayLike, heights: ArrayLike, colours: Sequence[str], *, gap: int = 0) -> None:
        """Draw a histogram as bars.

        Parameters
        ----------
        edges, heights : array_like
            The n + 1 edges of the bins, and their n heights.
        colours : sequence of str
            One for each bar.
        gap : int
            The space between bars, in pixels.
        """
        xs, tops = self._pixels(edges, 0)[:, 0].round(), self._pixels(0, heights)[:, 1]
        for left, right, top, colour in zip(xs[:-1], xs[1:], tops, colours, strict=True):
            if right - gap > left and top < self.area.height:
                self._pen.rectangle((left, top, right - gap, self.area.height), colour)

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, *, width: int = 3) -> None:
        """Draw a line.

        Parameters
        ----------
        x, y : array_like
            Its points. Those that are not finite are left out.
        colour : str
            Its colour.
        width : int
            Its width, in pixels.
        """
        self._pen.line(self._pixels(x, y).ravel().tolist(), colour, width)

    def level(self, x: float, label: str = "") -> None:
        """Draw a vertical line.

        Parameters
        ----------
        x : float
            Where it stands.
        label : str
            Written on whichever side has more room.
        """
        ((across, _),) = self._pixels(x, 0)
        self._pen.line((across, 0, across, self.area.height), _INK, 3)
        side, anchor = (8, "la") if across < 0.6 * self.area.width else (-8, "ra")
        self._write((across + side, 4), label, anchor=anchor)

    def rings(self, x: ArrayLike, y: ArrayLike, colour: str, *, radius: int = 7) -> None:
        """Draw filled circles with dark edges.

        Parameters
        ----------
        x, y : array_like
            Their centres.
        colour : str
            Their fill.
        radius : int
            Their radius, in pixels.
        """
        for point in self._pixels(x, y):
            self._pen.circle(tuple(point), radius, fill=colour, outline=_INK, width=2)

    def cloud(self, x: np.ndarray, y: np.ndarray, colour: str, *, total: int) -> None:
        """Draw a scatter plot of small dots, thinned evenly when there are very many.

        Parameters
        ----------
        x, y : ndarray
            The points.
        colour : str
            Their colour.
        total : int
            The number of points in all the chart's clouds, so that each is thinned alike.
        """
        step = -(-total // _MOST_POINTS)
        corners = self._pixels(x[::step], y[::step]).astype(int).clip(0, np.subtract(self.area.size, 3))
        stencil = np.zeros(self.area.size[::-1], np.uint8)
        for down, across in np.ndindex(3, 3):
            stencil[corners[:, 1] + down, corners[:, 0] + across] = 255
        self.area.paste(ImageColor.getrgb(colour), mask=Image.fromarray(stencil))

    def heat(self, rgb: np.ndarray) -> None:
        """Fill the area with a heat map.

        Parameters
        ----------
        rgb : ndarray
            (row, column, 3) bytes, whose first row is at the bottom.
        """
        self.area.paste(Image.fromarray(rgb[::-1]).resize(self.area.size, Image.Resampling.NEAREST))

    def text(self, x: float, y: float, words: str, *, bold: bool = False) -> None:
        """Write some words.

        Parameters
        ----------
        x, y : float
            Their centre.
        words : str
            Plain text.
        bold : bool
            Whether to use the bold face.
        """
        self._write(tuple(self._pixels(x, y)[0]), words, anchor="mm", bold=bold)

    def key(self, entries: Mapping[str, str]) -> None:
        """Name colours in the top right corner.

        Parameters
        ----------
        entries : mapping
            Each colour, by its label.
        """
        for row, (label, colour) in enumerate(entries.items()):
            right, middle = self.area.width - 4, 16 + 28 * row
            self._pen.rectangle((right - 18, middle - 8, right, middle + 8), colour)
            self._write((right - 26, middle), label, anchor="rm")

    def _write(self, place: tuple[float, ...], words: str, *, anchor: str, bold: bool = False) -> None:
        if words:
            stencil, offset = _lettering(words, anchor, bold)
            self.area.paste(_INK, (round(place[0]) + offset[0], round(place[1]) + offset[1]), stencil)


@lru_cache(maxsize=256)
def _lettering(words: str, anchor: str, bold: bool) -> tuple[Image.Image, tuple[int, int]]:
    """Setting type is the slowest part of a redraw, and most labels come back."""
    typeface = font(11 * _SCALE, bold=bold)
    left, top, right, bottom = (int(edge) for edge in typeface.getbbox(words, anchor=anchor))
    stencil = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(stencil).text((-left, -top), words, 255, typeface, anchor)
    return stencil, (left, top)


class Chart(Screen):
    """A chart that is quick enough to follow a slider.

    Parameters
    ----------
    title : str
        The line above it.
    size : tuple of int
        Its (width, height) on the page, in pixels.
    """

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        super().__init__(title, size)
        self.axes = Axes((0, 1), (0, 1), "")
        self._inner = size[0] - _LEFT_PX - _RIGHT_PX, size[1] - _BOTTOM_PX - _TOP_PX

    @contextmanager
    def plot(self, axes: Axes) -> Iterator[Plot]:
        """Draw inside a `with` block. The chart shows when the block ends.

        Parameters
        ----------
        axes : Axes
            The limits and labels.

        Yields
        ------
        Plot
            The area to draw in.
        """
        self.axes = axes
        plot = Plot(axes, (self._inner[0] * _SCALE, self._inner[1] * _SCALE))
        yield plot
        frame = _background(self.size, axes).copy()
        frame.paste(plot.area, (_LEFT_PX * _SCALE, _TOP_PX * _SCALE))
        self.show(frame)

    def on_click(self, handler: Callable[[float, float], None]) -> None:
        """Follow clicks inside the axes.

        Parameters
        ----------
        handler : callable
            Called with the x and y of each, in the data's units.
        """

        def relay(pointer: Pointer) -> None:
            across, up = (pointer.x - _LEFT_PX) / self._inner[0], 1 - (pointer.y - _TOP_PX) / self._inner[1]
            if pointer.action == "press" and 0 <= across < 1 and 0 <= up < 1:
                x, y = np.interp(across, (0, 1), self.axes.xlim), np.interp(up, (0, 1), self.axes.ylim)
                handler(float(x), float(y))

        self.listen(relay)
