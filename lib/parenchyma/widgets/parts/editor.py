"""A brush, an eraser and a polygon for the masks of either organ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError, unknown_name
from parenchyma.image.grid import Grid
from parenchyma.image.volume import Volume, on_grid
from parenchyma.organ import organ_of
from parenchyma.plots.layers import Layer
from parenchyma.widgets.parts.canvas import Backdrop, Canvas, Mark, checked_voxels
from parenchyma.widgets.parts.controls import controls_row, slider, switch, toggles
from parenchyma.widgets.parts.screen import Pointer
from parenchyma.widgets.parts.workbench import Workbench
from parenchyma.widgets.session import Session

_SIZE = (430, 420)
# The largest cursor that browsers draw is 128 pixels across.
_LARGEST_CURSOR_PX = 62
_LEAST_REACH_SLICES = 1.5
_ADVICE = (
    "Drag to paint, with Shift to erase. For a polygon, click its corners, then the first again. "
    "Right-drag sets window and level; Alt-drag pans."
)


def _sweep_brush(
    painted: np.ndarray,
    grid: Grid,
    start: np.ndarray,
    end: np.ndarray,
    *,
    radius_mm: float,
    ball: bool = False,
) -> None:
    """Paint, in place, the voxels near a line in one slice, and always those that it passes through.

    With `ball` the brush is a sphere, which is stretched if need be to reach the next slices.
    """
    scale_mm = grid.spacing_mm.copy()
    scale_mm[0] = min(scale_mm[0], radius_mm / _LEAST_REACH_SLICES) or scale_mm[0]
    reach = radius_mm / scale_mm * (ball, 1, 1)
    low = np.maximum(np.floor(np.minimum(start, end) - reach), 0).astype(int)
    high = np.minimum(np.ceil(np.maximum(start, end) + reach) + 1, grid.shape).astype(int)
    if (high <= low).any():
        return
    box = tuple(map(slice, low, high))
    offsets_mm = (np.moveaxis(np.mgrid[box], 0, -1) - start) * scale_mm
    line_mm = (end - start) * grid.spacing_mm
    along = (offsets_mm @ line_mm / max(line_mm @ line_mm, 1e-12)).clip(0, 1)
    painted[box] |= np.linalg.norm(offsets_mm - along[..., None] * line_mm, axis=-1) <= radius_mm
    crossed = np.linspace(start, end, int(np.abs(end - start).max()) + 2).round().astype(int)
    painted[tuple(crossed[((crossed >= 0) & (crossed < grid.shape)).all(axis=1)].T)] = True


def _with_paint(edit: MaskEdit, painted: np.ndarray, *, erase: bool) -> MaskEdit:
    """`edit` with more paint on top.

    All that the brush covered is recorded, whether or not it changed the mask, so that the edit still
    holds when other settings give another automatic mask.
    """
    signs = edit.signs(painted.shape)
    signs[painted] = -1 if erase else 1
    return MaskEdit.from_masks(added=signs > 0, removed=signs < 0)


@dataclass(frozen=True)
class Target:
    """A mask that can be painted.

    Attributes
    ----------
    label, colour : str
        Its name on the button, and its colour.
    field : str
        The field of `Decisions` that holds its edit.
    of : callable
        Takes a result, and gives the mask in it.
    polygons_field : str
        The field of `Decisions`, if any, whose polygons take the mask's place.
    """

    label: str
    field: str
    colour: str
    of: Callable[[Any], Volume | None]
    polygons_field: str = ""


class MaskEditor(Workbench):
    """A brush, an eraser and a polygon. Voxels are (slice, row, column) of the upright scan, from 0.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    backdrop : Backdrop
        The image that masks are drawn over, and the view on it.
    targets : mapping of Target
        The masks that can be painted, by name.
    brush_mm : float
        The brush's first radius, in mm.
    draw_images : callable
        Takes the editor, the layers for its `canvas`, and the outline for the one `beside` it.
    facts_of : callable
        Takes a result, and gives the figures to show, by label.
    echo : Widget, optional
        A slider for the echo on show.
    """

    def __init__(
        self,
        session: Session,
        backdrop: Backdrop,
        targets: Mapping[str, Target],
        *,
        brush_mm: float,
        draw_images: Callable[["MaskEditor", list[Layer], list[Layer]], None],
        facts_of: Callable[[Any], Mapping[str, str]],
        echo: Any = None,
    ) -> None:
        super().__init__(session, backdrop)
        self.targets, self.grid, self.echo = targets, self.view.grid, echo
        self._draw_images, self._facts_of = draw_images, facts_of
        self.mask = toggles("Mask", {target.label: name for name, target in targets.items()})
        self.tool = toggles(
            "Tool", {"Paint": "paint", "Erase": "erase", "Polygon": "polygon", "Remove patch": "patch"}
        )
        self.brush = slider("Brush radius (mm)", 1, 30, 0.5)
        self.brush.value = brush_mm
        self.ball = switch("Through slices")
        self.ball.layout.display = "none" if self.grid.shape[0] == 1 else None
        self.canvas = Canvas("", _SIZE, self.view)
        self.beside = Canvas("", _SIZE, self.view)
        # The stroke that is being drawn: what it covers, where it has got to, and whether it erases.
        self._stroke: tuple[np.ndarray, np.ndarray, bool] | None = None
        self._corners: list[np.ndarray] = []
        # An open polygon that Clear dropped, with the picks before and after.
        self._cleared: tuple[list[np.ndarray], Any, Any] | None = None
        self.canvas.on_pointer = self.beside.on_pointer = self._pointed
        self.view.slice.observe(lambda _: self._drop_corners(), "value")
        self.tool.observe(lambda _: self._drop_corners(), "value")
        for control in filter(None, (self.mask, self.tool, echo)):
            control.observe(lambda _: self.refresh(), "value")
        self._cursor = ipywidgets.HTML(layout={"display": "none"})
        self.add_class(f"pa-{self.model_id}")
        for control in (self.tool, self.brush, self.view.zoom):
            control.observe(lambda _: self._size_cursor(), "value")
        self._size_cursor()
        history = self._history_buttons(self.clear, "Drop every edit of this mask")
        self._assemble(
            [[self.canvas, self.beside]],
            tools=[
                controls_row(self.mask, self.tool),
                controls_row(self.brush, self.ball, *history),
                self._cursor,
            ],
            slices=[self.view.slice, echo] if echo else (),
            advice=_ADVICE,
        )

    def _size_cursor(self) -> None:
        """The browser draws the brush's ring itself, as the cursor, so that it never lags."""
        ends = self.canvas.to_pixel([(0, 0, 0), (0, 0, self.brush.value / self.grid.spacing_mm[2])])
        radius = round(np.clip(ends[1, 0] - ends[0, 0], 2, _LARGEST_CURSOR_PX))
        middle = radius + 2
        ring = f"<circle cx='{middle}' cy='{middle}' r='{radius}' fill='none' stroke="
        svg = (
            f"<svg xmlns='http://www.w3.org/2000/svg' width='{2 * middle}' height='{2 * middle}'>"
            f"{ring}'black' stroke-width='3'/>{ring}'white'/></svg>"
        )
        cursor = f'url("data:image/svg+xml,{quote(svg)}") {middle} {middle}, crosshair'
        style = f"<style>.pa-{self.model_id} .pa-pointable {{ cursor: {cursor}; }}</style>"
        self._cursor.value = style if self.tool.value in ("paint", "erase") else ""

    def _choose(self, mask: str | None) -> Target:
        """Make `mask` the one being edited; None keeps the present one."""
        if mask not in (None, *self.targets):
            raise unknown_name("mask", str(mask), self.targets)
        self.mask.value = mask or self.mask.value
        return self.targets[self.mask.value]

    def paint(
        self,
        voxels: ArrayLike,
        *,
        mask: str | None = None,
        radius_mm: float | None = None,
        erase: bool = False,
    ) -> Self:
        """Make one stroke, as the mouse would.

        Parameters
        ----------
        voxels : array_like
            The (slice, row, column) of each point along it, all in one slice.
        mask : str, optional
            "lung", "airway", "defect" or "vessel"; for a liver, "roi" or "vessel". By default, the chosen
            one.
        radius_mm : float, optional
            The brush's radius, in mm. By default, the slider's.
        erase : bool
            Whether to erase, and not paint.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        points, painted = checked_voxels(voxels, self.grid), np.zeros(self.grid.shape, bool)
        radius_mm = self.brush.value if radius_mm is None else radius_mm
        if not (np.isreal(radius_mm) and 0 <= radius_mm < np.inf):
            raise InputError(f"The brush's radius is {radius_mm!r}. Give a length in mm, of 0 or more.")
        for start, end in pairwise([points[0], *points]):
            _sweep_brush(painted, self.grid, start, end, radius_mm=radius_mm, ball=self.ball.value)
        if not painted.any():
            raise InputError(f"The stroke lies outside the scan, which has {self.grid}.")
        return self.show_slice(round(points[0, 0])).fill(painted, mask=mask, erase=erase)

    def fill(self, where: np.ndarray | Volume, *, mask: str | None = None, erase: bool = False) -> Self:
        """Paint every voxel of a mask.

        Parameters
        ----------
        where : ndarray of bool, or Volume
            An array in the order of the upright scan, or a volume with the scan's voxels in any order.
        mask : str, optional
            "lung", "airway", "defect" or "vessel"; for a liver, "roi" or "vessel". By default, the chosen
            one.
        erase : bool
            Whether to erase, and not paint.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        if isinstance(where, Volume):
            where = on_grid(where, self.grid, "mask to paint").array
        if np.shape(where) != self.grid.shape:
            raise InputError(f"The array has the shape {np.shape(where)}, and the scan {self.grid.shape}.")
        field = self._choose(mask).field
        edit = _with_paint(getattr(self.session.picks, field), np.asarray(where, bool), erase=erase)
        self.session.pick(**{field: edit})
        return self

    def polygon(self, corners: ArrayLike, *, mask: str | None = None, erase: bool = False) -> Self:
        """Paint the inside of a polygon.

        The first one drawn as a liver's ROI replaces the given or automatic ROI on every slice.

        Parameters
        ----------
        corners : array_like
            The (slice, row, column) of three or more corners, all in one slice.
        mask : str, optional
            "lung", "airway", "defect" or "vessel"; for a liver, "roi" or "vessel". By default, the chosen
            one.
        erase : bool
            Whether to erase, and not paint.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        from skimage.draw import polygon2mask

        points, inside = checked_voxels(corners, self.grid, fewest=3), np.zeros(self.grid.shape, bool)
        self.view.index = index = round(points[0, 0])
        target, picks = self._choose(mask), self.session.picks
        if target.polygons_field and not erase:
            drawn = getattr(picks, target.polygons_field)
            # Earlier paint corrected the mask that the first polygon replaces.
            edit = getattr(picks, target.field) if drawn else MaskEdit()
            polygons = (*drawn, self.grid.to_patient(points).round(4))
            self.session.pick(**{target.polygons_field: polygons, target.field: edit})
            return self
        inside[index] = polygon2mask(self.grid.shape[1:], points[:, 1:])
        return self.fill(inside, mask=mask, erase=erase)

    def remove_patch(self, voxel: ArrayLike, *, mask: str | None = None) -> Self:
        """Erase a connected patch: within its slice, unless "Through slices" is on.

        Parameters
        ----------
        voxel : array_like
            The (slice, row, column) of any voxel in it.
        mask : str, optional
            "lung", "airway", "defect" or "vessel"; for a liver, "roi" or "vessel". By default, the chosen
            one.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        point = checked_voxels(voxel, self.grid)[0]
        target, index = self._choose(mask), tuple(point.round().astype(int))
        present = self._present(target)
        if not (self.canvas.holds(point) and present[index]):
            raise InputError(f"There is no {target.label} mask at that place. Click inside a patch of it.")
        neighbours = np.ones((3, 3, 3), bool)
        neighbours[[0, 2]] = self.ball.value
        patches = ndimage.label(present, neighbours)[0]
        return self.fill(patches == patches[index], erase=True)

    def clear(self, mask: str | None = None) -> Self:
        """Drop every edit of one mask.

        Parameters
        ----------
        mask : str, optional
            "lung", "airway", "defect" or "vessel"; for a liver, "roi" or "vessel". By default, the chosen
            one.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        target, corners, before = self._choose(mask), self._corners, self.session.picks
        self._drop_corners()
        polygons = {target.polygons_field: ()} if target.polygons_field else {}
        self.session.pick(**polygons, **{target.field: MaskEdit()})
        self._cleared = (corners, before, self.session.picks) if corners else None
        return self

    def undo(self) -> Self:
        """Take back the last corner of an open polygon, or else the last edit, and return the widget."""
        if self._corners:
            self._corners.pop()
        elif self._cleared and self._cleared[2] == self.session.picks:
            (corners, before, after), self._cleared = self._cleared, None
            if before != after:
                super().undo()
            self.view.index, self.tool.value = round(corners[0][0]), "polygon"
            self._corners = corners
        else:
            return super().undo()
        self._show_corners()
        self.refresh()
        return self

    def _show_change(self, before: Any) -> bool:
        for name, target in self.targets.items():
            then, now = (getattr(picks, target.field) for picks in (before, self.session.picks))
            changed = then.signs(self.grid.shape) != now.signs(self.grid.shape)
            counts = changed.sum(axis=(1, 2))
            if field := target.polygons_field:
                for polygon in set(getattr(before, field)) ^ set(getattr(self.session.picks, field)):
                    counts[round(self.grid.to_index(polygon[0])[0])] = changed.size
            if counts.any():
                if counts[self.view.index] < counts.max():
                    self.view.index = int(counts.argmax())
                self._choose(name)
                return True
        return False

    def _present(self, target: Target) -> np.ndarray:
        """The mask as it stands. While the analysis refuses, it is the last one with the paint so far."""
        found = self.session.preview and target.of(self.session.preview)
        if self.session.error and target.field == "lung_edit":
            found = self.session.error.lungs or found
        array = found.array > 0 if found else np.zeros(self.grid.shape, bool)
        return getattr(self.session.picks, target.field).apply(array) if self.session.error else array

    def _pointed(self, pointer: Pointer, voxel: np.ndarray) -> None:
        tool = self.tool.value
        if tool in ("paint", "erase"):
            self._brush(pointer, voxel, erase=tool == "erase" or pointer.shift)
        elif pointer.action == "press" and tool == "patch":
            self._act(lambda: self.remove_patch(voxel))
        elif pointer.action == "press" and len(self._corners) >= 3 and self.canvas.mark_under(voxel) == 0:
            corners = self._corners
            self._drop_corners()
            self._act(lambda: self.polygon(corners, erase=pointer.shift))
        elif pointer.action == "press":
            self._corners.append(voxel)
            self._show_corners()

    def _brush(self, pointer: Pointer, voxel: np.ndarray, *, erase: bool) -> None:
        if pointer.action == "press":
            self._stroke = np.zeros(self.grid.shape, bool), voxel, erase
        if self._stroke is None:
            return
        painted, last, erase = self._stroke
        _sweep_brush(painted, self.grid, last, voxel, radius_mm=self.brush.value, ball=self.ball.value)
        if pointer.action == "release":
            self._stroke = None
            self._act(lambda: self.fill(painted, erase=erase))
            return
        self._stroke = painted, voxel, erase
        # The analysis waits for the end of the stroke; until then, only the paint shows.
        stroke = Layer(painted, "#ffffff" if erase else self._choose(None).colour)
        for canvas in (self.canvas, self.beside):
            canvas.layers = [*(layer for layer in canvas.layers if layer.mask is not painted), stroke]
            canvas.redraw()

    def _drop_corners(self) -> None:
        if self._corners:
            self._corners = []
            self._show_corners()

    def _show_corners(self) -> None:
        for canvas in (self.canvas, self.beside):
            canvas.marks = [Mark(corner) for corner in self._corners]
            canvas.paths = [np.array(self._corners)] if self._corners else []
            canvas.redraw()

    def _draw(self, result: Any) -> Mapping[str, str]:
        target = self._choose(None)
        self._draw_images(
            self,
            organ_of(result).plots().overlay_layers(result),
            [Layer(self._present(target), target.colour, outline=True)],
        )
        return self._facts_of(result)

    def _draw_refused(self) -> None:
        target = self._choose(None)
        layers = [Layer(self._present(target), target.colour, f"{target.label} so far")]
        self._draw_images(self, layers, [replace(layers[0], outline=True)])

    def _warnings(self, result: Any) -> list[str]:
        """Say what a polygon will do, or has done, to the other slices."""
        target = self._choose(None)
        if not target.polygons_field or self.grid.shape[0] == 1:
            return []
        slices = ", ".join(map(str, np.flatnonzero(self._present(target).any(axis=(1, 2))) + 1))
        if getattr(self.session.picks, target.polygons_field):
            return [
                f"Polygons have replaced the {target.label} on every slice, so it now lies on these alone: "
                f"{slices}. Draw more to add slices; Undo or Clear brings the earlier one back."
            ]
        return [
            f"The first polygon replaces the whole {target.label}, which now lies on these slices: {slices}. "
            "To change one slice and keep the rest, use Paint and Erase."
        ] * (self.tool.value == "polygon")
