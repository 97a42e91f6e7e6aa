"""A report's slice viewer: images side by side, each with overlays that can be turned off.

Each slice and each filled overlay is a small picture at the scan's own resolution, and each outline is an SVG
path. The browser scales and stacks them. It needs no script, which JupyterLab and mail clients would block.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from math import ceil
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageColor

from parenchyma.image.grid import Grid
from parenchyma.image.volume import Volume, on_grid
from parenchyma.plots.layers import (
    ColourScale,
    Layer,
    checked_layers,
    compose,
    default_window,
    display_size,
    side_marks,
)
from parenchyma.plots.slices import contact_sheet, sheet_columns, zoom_on

_MOST_PRINTED = 24
# A printed sheet fits on the first page, under the headline.
_PAPER_WIDTH_MM, _PAPER_HEIGHT_MM = 186, 125
_SHEET_PX, _LARGEST_TILE_PX, _THUMBNAIL_PX = 960, 420, 200


def _encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = BytesIO()
    picture.save(buffer, kind, quality=93, compress_level=1, **options)
    return buffer.getvalue()


def _address(picture: Image.Image, kind: str, **options: Any) -> str:
    return f"data:image/{kind};base64,{b64encode(_encoded(picture, kind, **options)).decode('ascii')}"


def _fill(mask: np.ndarray, colour: str) -> str:
    picture = Image.fromarray(mask.view(np.uint8))
    picture.putpalette([0, 0, 0, *ImageColor.getrgb(colour)])
    return _address(picture, "png", transparency=0)


def _outline(mask: np.ndarray) -> str:
    """An SVG path along the borders of the voxels, with a stroke for each straight run."""
    strokes: list[str] = []
    for plane, stroke in ((mask, "M{1} {0}h{2}"), (mask.T, "M{0} {1}v{2}")):
        padded = np.zeros(np.add(plane.shape, 2), bool)
        padded[1:-1, 1:-1] = plane
        lines, ends = np.nonzero(np.diff(np.diff(padded, axis=0), axis=1))
        strokes += map(stroke.format, lines[::2].tolist(), ends[::2].tolist(), np.diff(ends)[::2].tolist())
    return "".join(strokes)


def _spread(indices: Sequence[int], most: int) -> list[int]:
    count = min(most, len(indices))
    return [indices[(2 * place + 1) * len(indices) // (2 * count)] for place in range(count)]


@dataclass(frozen=True, eq=False)
class Pane:
    """One image in a viewer.

    Attributes
    ----------
    image : Volume
        An upright image or map.
    layers : sequence of Layer
        The masks to draw over it, the last on top. Those of one label share a switch, across panes too.
    window : tuple of float, optional
        The black and white levels. By default they are taken from the image.
    scale : ColourScale, optional
        Colours in place of grey, with a bar to explain them. NaN is black.
    """

    image: Volume
    layers: Sequence[Layer] = ()
    window: tuple[float, float] | None = None
    scale: ColourScale | None = None

    def _slice(self, index: int, **options: Any) -> Image.Image:
        if self.scale:
            plane = self.scale.position(self.image.array[index])
            layers = [replace(layer, mask=layer.mask[index][None]) for layer in self.layers]
            return compose(plane[None], 0, layers, window=(0, 1), palette=self.scale.palette, **options)
        assert self.window
        return compose(self.image.array, index, self.layers, window=self.window, **options)


@dataclass(frozen=True, eq=False)
class Viewer:
    """A part of a report that pages through slices. On paper it becomes a sheet of up to 24 of them.

    Attributes
    ----------
    title : str
        Its heading.
    panes : mapping of str to Pane
        The images to show side by side, by title. Images and masks are all on the first one's grid.
    caption : str
        What it shows, and what a failure would look like.
    indices : sequence of int
        The slices to show, from 0.
    start : int, optional
        The slice that it opens on. By default, the middle one.
    around : ndarray, optional
        A mask to zoom in on.
    opacity : float
        That of the filled layers, from 0 to 1.
    """

    macro: ClassVar[str] = "viewer"
    title: str
    panes: Mapping[str, Pane]
    caption: str
    indices: Sequence[int] = field(kw_only=True)
    start: int | None = field(default=None, kw_only=True)
    around: np.ndarray | None = field(default=None, kw_only=True)
    opacity: float = field(default=0.4, kw_only=True)

    @property
    def _grid(self) -> Grid:
        return next(iter(self.panes.values())).image.grid

    @cached_property
    def _panes(self) -> list[Pane]:
        return [
            Pane(
                on_grid(pane.image, self._grid, title),
                checked_layers(pane.layers, self._grid.shape),
                pane.window or default_window(pane.image.array),
                pane.scale,
            )
            for title, pane in self.panes.items()
        ]

    @cached_property
    def _crop(self) -> tuple[slice, slice]:
        return zoom_on(self.around)

    @property
    def shape(self) -> tuple[int, ...]:
        """The rows and columns that are shown."""
        return self._panes[0].image.array[0][self._crop].shape

    @property
    def aspect(self) -> float:
        """A picture's true width over its height."""
        height_mm, width_mm = self.shape * self._grid.spacing_mm[1:]
        return round(float(width_mm / height_mm), 4)

    @property
    def sides(self) -> tuple[str, str]:
        """The patient's sides at a picture's left and right edges."""
        return side_marks(self._grid.axes)

    @property
    def opening(self) -> int:
        """The slice that it opens on."""
        middle = self.indices[len(self.indices) // 2]
        return self.start if self.start is not None and self.start in self.indices else middle

    @property
    def printed(self) -> list[int]:
        """The slices that go on paper."""
        return _spread(self.indices, max(1, _MOST_PRINTED // len(self.panes)))

    @property
    def paper_layout(self) -> tuple[int, int]:
        """How many slices go in a printed row to show them largest, and that row's width in mm."""
        count, aspect = len(self.printed), self.aspect * len(self.panes)
        slice_mm = {
            across: min(_PAPER_WIDTH_MM / across, aspect * _PAPER_HEIGHT_MM / ceil(count / across))
            for across in range(1, count + 1)
        }
        across = max(slice_mm, key=slice_mm.__getitem__)
        return across, round(across * slice_mm[across])

    @cached_property
    def switches(self) -> dict[str, Layer]:
        """A layer for each label that has anything to show."""
        layers = [layer for pane in self.panes.values() for layer in pane.layers]
        return {layer.label: layer for layer in layers if layer.label and layer.mask.any()}

    def pictures(self, index: int) -> Iterator[tuple[str, str, list[tuple[Layer, str]]]]:
        """Encode one slice of each pane.

        Parameters
        ----------
        index : int
            The slice, from 0.

        Yields
        ------
        tuple
            The pane's title, its image as a data URL, and each layer with its data URL or SVG path.
        """
        for title, pane in zip(self.panes, self._panes, strict=True):
            picture = replace(pane, layers=())._slice(index, crop=self._crop)
            overlays = [
                (layer, _outline(mask) if layer.outline else _fill(mask, layer.colour))
                for layer in pane.layers
                if (mask := layer.mask[index][self._crop] > 0).any()
            ]
            yield (
                title,
                _address(picture, "png") if pane.scale else _address(picture.convert("L"), "jpeg"),
                overlays,
            )

    def _tile(self, pane: Pane, index: int, longest_px: int) -> tuple[int, Image.Image]:
        size = display_size(self.shape, self._grid.spacing_mm, longest_px)
        return index, pane._slice(index, crop=self._crop, size=size, opacity=self.opacity)

    def sheet(self) -> bytes:
        """Return the pictures that go on paper as one JPEG, for a notebook."""
        indices = self.printed
        columns = len(self.panes) * max(1, sheet_columns(len(indices) * len(self.panes)) // len(self.panes))
        longest_px = min(_SHEET_PX // columns, _LARGEST_TILE_PX)
        tiles = [self._tile(pane, index, longest_px) for index in indices for pane in self._panes]
        return _encoded(contact_sheet(tiles, columns, self._grid.axes), "jpeg", subsampling=0)

    def thumbnail(self) -> bytes:
        """Return the first pane's opening slice as a small PNG, for a study's index."""
        tile = self._tile(self._panes[0], self.opening, _THUMBNAIL_PX)
        return _encoded(contact_sheet([tile], 1, self._grid.axes), "png")
