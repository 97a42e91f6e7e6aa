"""One slice with its overlays: the view on it, its drawing in true aspect, and the mouse in voxels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from traitlets import link

from parenchyma.errors import InputError
from parenchyma.image.grid import Grid
from parenchyma.image.volume import Volume
from parenchyma.plots.layers import YELLOW, Layer, compose, default_window, palette_of, side_marks
from parenchyma.widgets.parts.controls import slider, switch
from parenchyma.widgets.parts.screen import Pointer, Screen, Swatch, font, free

_LARGEST_ZOOM = 6.0
_MARGIN = 1.3
_DRAG_PX_PER_WINDOW = 250
_REACH_PX = 9


def _small_slider(label: str, value: float, low: float, high: float, step: float, form: str) -> Any:
    made = slider(label, low, high, step, css="pa-small")
    made.value, made.readout_format = value, form
    return made


def _central_range(counts: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.cumsum(counts), np.multiply((0.005, 0.995), counts.sum()))


class View:
    """How slices are looked at: which one, how bright and how close. Several canvases can share one view.

    Parameters
    ----------
    grid : Grid
        The grid of the upright image.
    index, around : optional
        Where to start, as for `set_grid`.
    """

    def __init__(self, grid: Grid, *, index: int | None = None, around: np.ndarray | None = None) -> None:
        self.slice = slider("Slice", 1, grid.shape[0], 1, css="pa-slice")
        self.width = _small_slider("Window", 1, 0.05, 3, 0.01, ".0%")
        self.level = _small_slider("Level", 0.5, -0.25, 2, 0.01, ".0%")
        self.opacity = _small_slider("Opacity", 0.55, 0, 1, 0.05, ".0%")
        self.zoom = _small_slider("Zoom", 1, 1, _LARGEST_ZOOM, 0.1, ".1f")
        self.overlays = switch("Overlays", on=True)
        self.listeners: list[Callable[[], None]] = []
        self.set_grid(grid, index=index, around=around)
        for control in (self.slice, *self.look_controls):
            control.observe(lambda _: self.notify(), "value")

    @property
    def look_controls(self) -> list[Any]:
        """The controls for window, level, opacity, zoom and overlays."""
        return [self.width, self.level, self.opacity, self.zoom, self.overlays]

    def set_grid(self, grid: Grid, *, index: int | None = None, around: np.ndarray | None = None) -> None:
        """Look at another grid.

        Parameters
        ----------
        grid : Grid
            The grid of the upright image.
        index : int, optional
            The slice to show, from 0. By default, the fullest slice of `around`, or else the middle one.
        around : ndarray of bool, optional
            A mask to zoom in on.
        """
        self.grid = grid
        self.centre = (np.array(grid.shape[1:]) - 1) / 2
        self.slice.max = grid.shape[0]
        self.slice.layout.display = "none" if grid.shape[0] == 1 else None
        self.index = grid.shape[0] // 2
        if around is not None and around.any():
            # A few stray voxels must not keep the view wide.
            ends = np.array(
                [_central_range(np.count_nonzero(around, axis=axes)) for axes in ((0, 2), (0, 1))]
            )
            self.centre = ends.mean(axis=1)
            whole_mm, part_mm = np.array([grid.shape[1:], np.ptp(ends, axis=1) + 1]) * grid.spacing_mm[1:]
            self.zoom.value = round(whole_mm.max() / (_MARGIN * part_mm.max()), 1)
            self.index = int(np.count_nonzero(around, axis=(1, 2)).argmax())
        if index is not None:
            self.index = index

    @property
    def index(self) -> int:
        """The slice on show, from 0."""
        return self.slice.value - 1

    @index.setter
    def index(self, index: int) -> None:
        if index not in range(self.slice.max):
            raise InputError(
                f"There is no slice {index!r}: this scan's are indexed 0 to {self.slice.max - 1}."
            )
        self.slice.value = index + 1

    def go_to(self, other: "View") -> None:
        """Show the slice and centre that lie nearest, in the patient, to another view's.

        Parameters
        ----------
        other : View
            A view of any scan of the same patient.
        """
        voxel = self.grid.to_index(other.grid.to_patient([other.index, *other.centre]))
        self.centre = voxel[1:]
        self.index = int(np.clip(round(voxel[0]), 0, self.grid.shape[0] - 1))

    def companion(self, grid: Grid) -> "View":
        """Make a view of another scan, which follows this one and can be paged on its own too.

        Parameters
        ----------
        grid : Grid
            The grid of the other upright scan.

        Returns
        -------
        View
            It shares this one's window, level, opacity and zoom.
        """
        other = View(grid)
        for own, theirs in zip(self.look_controls, other.look_controls, strict=True):
            link((own, "value"), (theirs, "value"))
        other.go_to(self)
        self.slice.observe(lambda _: other.go_to(self), "value")
        return other

    def notify(self) -> None:
        """Redraw every canvas that uses this view."""
        for listener in self.listeners:
            listener()


@dataclass(frozen=True, eq=False)
class Backdrop:
    """The image that a session's masks are drawn over.

    Attributes
    ----------
    image : Volume
        The upright image.
    window : tuple of float
        Its black and white levels.
    view : View
        A view on the organ.
    """

    image: Volume
    window: tuple[float, float]
    view: View

    @classmethod
    def plain(cls, image: Volume) -> "Backdrop":
        """Show the whole of an image, for a scan that has no result to zoom in on.

        Parameters
        ----------
        image : Volume
            The upright image.

        Returns
        -------
        Backdrop
            With the default window, at the middle slice.
        """
        return cls(image, default_window(image.array), View(image.grid))


@dataclass(frozen=True, eq=False)
class Mark:
    """A ring around a point, which shows only on its own slice.

    Attributes
    ----------
    voxel : ndarray
        Its fractional (slice, row, column).
    label, colour : str
        The words beside it, and the colour of both.
    """

    voxel: np.ndarray
    label: str = ""
    colour: str = YELLOW


@lru_cache(maxsize=256)
def _label(words: str, colour: str) -> Image.Image:
    """Lettering on a dark plate, which reads on any background."""
    typeface = font(12)
    label = Image.new("RGBA", (int(typeface.getlength(words)) + 5, 16), (0, 0, 0, 170 * bool(words)))
    ImageDraw.Draw(label).text((2, 1), words, colour, typeface)
    return label


def _write(frame: Image.Image, x: float, y: float, words: str, colour: str = "white") -> None:
    """A negative `x` places the text's end, from the right edge."""
    label = _label(words, colour)
    frame.paste(label, (round(x if x >= 0 else frame.width + x - label.width), round(y)), label)


def checked_voxels(voxels: ArrayLike, grid: Grid, *, fewest: int = 1) -> np.ndarray:
    """Check points that were given from Python.

    Parameters
    ----------
    voxels : array_like
        One (slice, row, column) or several, which must all lie in one slice.
    grid : Grid
        The grid that they index.
    fewest : int
        How many are needed.

    Returns
    -------
    ndarray
        (point, 3) fractional indices.
    """
    try:
        points = np.atleast_2d(np.asarray(voxels, dtype=float))
    except (TypeError, ValueError):
        raise InputError("The points must be numbers, each as (slice, row, column).") from None
    if points.shape[1:] != (3,) or len(points) < fewest or not np.isfinite(points).all():
        raise InputError(
            f"Got points of shape {points.shape}. Give {fewest} or more, each as (slice, row, column)."
        )
    slices = np.unique(points[:, 0].round())
    if len(slices) > 1 or not 0 <= slices[0] < grid.shape[0]:
        raise InputError(f"The points must lie in one slice, indexed from 0 to {grid.shape[0] - 1}.")
    return points


def blank(like: Volume) -> Volume:
    """Make what a canvas shows when it has no image.

    Parameters
    ----------
    like : Volume
        Any image on the canvas's grid.

    Returns
    -------
    Volume
        Zero everywhere.
    """
    return like.with_array(np.zeros(like.grid.shape, bool))


class Canvas(Screen):
    """One slice with its overlays. Right-drag sets window and level, and Alt-drag pans.

    The left button goes to `on_pointer`, which is called with the `Pointer` and the voxel under it.

    Parameters
    ----------
    title : str
        The line above it.
    size : tuple of int
        Its (width, height) on the page, in pixels.
    view : View
        Which slice it shows, and how.
    cmap : str, optional
        A matplotlib colour map. With one, the window is fixed and a colour bar shows it.
    """

    def __init__(self, title: str, size: tuple[int, int], view: View, *, cmap: str | None = None) -> None:
        super().__init__(title, size)
        self.view = view
        self.volume: Volume | None = None
        self.layers: Sequence[Layer] = ()
        self.marks: Sequence[Mark] = ()
        # Open lines through (point, 3) voxels, such as an unfinished polygon.
        self.paths: Sequence[np.ndarray] = ()
        self.on_pointer: Callable[[Pointer, np.ndarray], None] | None = None
        self._window = (0.0, 1.0)
        self._palette = palette_of(cmap)
        self._drag: tuple[Pointer, np.ndarray, float, float] | None = None
        view.listeners.append(self.redraw)
        self.listen(self.point)

    def display(
        self, volume: Volume, layers: Sequence[Layer] = (), *, window: tuple[float, float] | None = None
    ) -> None:
        """Show an image.

        Parameters
        ----------
        volume : Volume
            An image on the view's grid.
        layers : sequence of Layer
            Masks to draw over it, the last on top.
        window : tuple of float, optional
            The black and white levels. By default they are taken from the image.
        """
        if (
            volume is self.volume
            and window == self._window
            and not (layers or self.layers or self.on_pointer)
        ):
            return
        if window or volume is not self.volume:
            self._window = window or default_window(volume.array)
        self.volume, self.layers = volume, layers
        self.key = [Swatch(layer.label, layer.colour, layer.outline) for layer in layers if layer.label]
        self.redraw()

    def _geometry(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Along (row, column): the first voxel shown, their number, and the same for their pixels."""
        grid, pixels = self.view.grid, np.array(self.size[::-1])
        shape, spacing_mm = np.array(grid.shape[1:]), grid.spacing_mm[1:]
        # At a zoom of 1 the slice's longer side fits the canvas's shorter one.
        pixels_per_voxel = spacing_mm * self.view.zoom.value * pixels.min() / max(shape * spacing_mm)
        count = np.minimum(np.ceil(pixels / pixels_per_voxel), shape).astype(int)
        first = np.round(self.view.centre - (count - 1) / 2).clip(0, shape - count).astype(int)
        filled = np.maximum(np.round(count * pixels_per_voxel), 1).astype(int)
        return first, count, (pixels - filled) // 2, filled

    def to_voxel(self, x: float, y: float) -> np.ndarray:
        """Find the voxel under a pixel.

        Parameters
        ----------
        x, y : float
            The pixel, from the top left.

        Returns
        -------
        ndarray
            The fractional (slice, row, column). Whole numbers are the centres of voxels.
        """
        first, count, offset, filled = self._geometry()
        return np.array([self.view.index, *(first - 0.5 + (np.array([y, x]) - offset) * count / filled)])

    def to_pixel(self, voxels: ArrayLike) -> np.ndarray:
        """Find where voxels are drawn.

        Parameters
        ----------
        voxels : array_like
            (..., 3) fractional slice, row and column.

        Returns
        -------
        ndarray
            (..., 2) x and y, in pixels from the top left.
        """
        first, count, offset, filled = self._geometry()
        return (offset + (np.asarray(voxels)[..., 1:] - first + 0.5) * filled / count)[..., ::-1]

    def holds(self, voxel: np.ndarray) -> bool:
        """Tell whether a point lies inside the image.

        Parameters
        ----------
        voxel : ndarray
            A fractional (slice, row, column).

        Returns
        -------
        bool
            True if it does.
        """
        return bool(((voxel > -0.5) & (voxel < np.subtract(self.view.grid.shape, 0.5))).all())

    def mark_under(self, voxel: np.ndarray) -> int | None:
        """Find the mark that a click lands on.

        Parameters
        ----------
        voxel : ndarray
            The fractional (slice, row, column) of the click.

        Returns
        -------
        int or None
            Its place in `marks`, if there is one within reach.
        """
        for place, mark in enumerate(self.marks):
            apart_px = np.linalg.norm(self.to_pixel(mark.voxel) - self.to_pixel(voxel))
            if round(mark.voxel[0]) == voxel[0] and apart_px <= _REACH_PX:
                return place
        return None

    def clear(self) -> None:
        """Take down the overlays, and keep the image."""
        self.layers, self.key = (), []
        self.redraw()

    def redraw(self) -> None:
        """Draw the slice again, with its overlays, marks and labels."""
        if self.volume is None or self.volume.grid.shape != self.view.grid.shape:
            return
        view = self.view
        first, count, offset, filled = self._geometry()
        low, high = window = self._window
        if self._palette is None:
            # The view's window and level are fractions of the canvas's own, so they suit any intensity scale.
            middle, half = low + view.level.value * (high - low), view.width.value * (high - low) / 2
            window = middle - half, middle + half
        pixels = compose(
            self.volume.array,
            view.index,
            self.layers if view.overlays.value else (),
            window=window,
            opacity=view.opacity.value,
            size=(int(filled[1]), int(filled[0])),
            palette=self._palette,
            crop=(slice(first[0], first[0] + count[0]), slice(first[1], first[1] + count[1])),
        )
        frame = Image.new("RGB", self.size)
        frame.paste(pixels, (int(offset[1]), int(offset[0])))
        self._draw_marks(frame)
        self._draw_labels(frame, window)
        self.show(frame)

    def _draw_marks(self, frame: Image.Image) -> None:
        pen = ImageDraw.Draw(frame)
        for path in self.paths:
            if round(path[0, 0]) == self.view.index:
                pen.line(self.to_pixel(path).ravel().tolist(), YELLOW, 2)
        for mark in self.marks:
            if round(mark.voxel[0]) == self.view.index:
                x, y = self.to_pixel(mark.voxel)
                pen.circle((x, y), 6, outline="black", width=4)
                pen.circle((x, y), 5, outline=mark.colour, width=2)
                _write(frame, max(x + 7, 0), y - 18, mark.label, mark.colour)

    def _draw_labels(self, frame: Image.Image, window: tuple[float, float]) -> None:
        grid, bottom = self.view.grid, frame.height - 20
        for x, letter in zip((4, -4), side_marks(grid.axes), strict=True):
            _write(frame, x, frame.height / 2 - 8, letter)
        if grid.shape[0] > 1:
            _write(frame, 4, 3, f"{self.view.index + 1}/{grid.shape[0]}")
        if self._palette is None:
            _write(frame, 4, bottom, f"W {window[1] - window[0]:.4g}  L {sum(window) / 2:.4g}", "#bbbbbb")
            return
        frame.paste(Image.fromarray(self._palette[None]).resize((frame.width - 100, 8)), (50, bottom + 5))
        _write(frame, 6, bottom, f"{window[0]:.3g}")
        _write(frame, -6, bottom, f"{window[1]:.3g}")

    def close(self) -> None:
        """Free the canvas and its view's controls."""
        for control in (self.view.slice, *self.view.look_controls):
            free(control)
        super().close()

    def point(self, pointer: Pointer) -> None:
        """Act on one mouse event.

        Parameters
        ----------
        pointer : Pointer
            The event.
        """
        view = self.view
        if pointer.action == "press" and (pointer.button or pointer.alt):
            first, count, _, _ = self._geometry()
            self._drag = pointer, first + (count - 1) / 2, view.width.value, view.level.value
        elif self._drag:
            self._follow_drag(pointer, *self._drag)
            self._drag = None if pointer.action == "release" else self._drag
        elif self.on_pointer:
            self.on_pointer(pointer, self.to_voxel(pointer.x, pointer.y))

    def _follow_drag(
        self, to: Pointer, start: Pointer, centre: np.ndarray, width: float, level: float
    ) -> None:
        if start.button == 2:
            self.view.width.value = round(width + (to.x - start.x) / _DRAG_PX_PER_WINDOW, 2)
            self.view.level.value = round(level + (to.y - start.y) / _DRAG_PX_PER_WINDOW, 2)
        else:
            self.view.centre = centre + (self.to_voxel(start.x, start.y) - self.to_voxel(to.x, to.y))[1:]
            self.view.notify()
