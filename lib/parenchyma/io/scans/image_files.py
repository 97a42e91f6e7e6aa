"""The volumes of image and array files.

Each is placed in the patient by its header or by what the user states.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.grid import Grid
from parenchyma.io.scans.formats import header_of, open_arrays, suffix_of
from parenchyma.io.scans.headers import (
    Header,
    StoredArray,
    StoredImage,
    check_size,
    is_signed,
    number,
    refusing_unreadable,
)
from parenchyma.io.scans.series import several_series
from parenchyma.io.scans.sidecars import series_stem, sidecars_of, volume_headers
from parenchyma.masks import UnplacedGrid

_ECHO_AXIS = "E"
# Outside this range the spacing was given in metres or micrometres.
_SPACING_RANGE_MM = (0.02, 500.0)


@dataclass(frozen=True)
class Stated:
    """What the user says of the arrays.

    Attributes
    ----------
    spacing_mm : sequence of float or None
        The voxel size along each of the three array axes.
    orientation : str or None
        The side that each axis runs towards, such as "PIL". An E marks the echo axis.
    name : str or None
        The chosen file or variable.
    echo_count : int or None
        How many echo times were given, which shows the echo axis.
    """

    spacing_mm: Sequence[float] | None = None
    orientation: str | None = None
    name: str | None = None
    echo_count: int | None = None

    def __post_init__(self) -> None:
        low, high = _SPACING_RANGE_MM
        if self.spacing_mm is not None and not (
            np.shape(self.spacing_mm) == (3,)
            and all(low <= (number(n) or 0) <= high for n in self.spacing_mm)
        ):
            raise InputError(
                f"spacing_mm must be three sizes from {low:g} to {high:g} mm, one for each array axis, with "
                f"the thickness first for a 2D slice; got {self.spacing_mm!r:.60}."
            )

    @property
    def axes(self) -> str:
        """The orientation in capitals, or "" if none was stated."""
        return str(self.orientation or "").strip().upper()

    def grid(
        self, shape: tuple[int, ...], name: str, known: Grid | None, spacing_mm: np.ndarray | None
    ) -> Grid:
        """Place an array by what was stated, and fill in the rest from its header.

        Parameters
        ----------
        shape : tuple of int
            The array's three lengths.
        name : str
            What to call it in a refusal.
        known : Grid or None
            The header's grid, if it places the image.
        spacing_mm : ndarray or None
            The header's voxel size, if it gives one.

        Returns
        -------
        Grid
            The header's grid if nothing stated contradicts it, or else one with no position.
        """
        if known is not None and self.spacing_mm is None and not self.axes:
            return known
        spacing = spacing_mm if self.spacing_mm is None else np.asarray(self.spacing_mm, dtype=float)
        axes = self.axes.replace(_ECHO_AXIS, "") or (known.axes if known else "")
        if spacing is None or not axes:
            raise InputError(
                f"{name} does not settle how its {' x '.join(map(str, shape))} voxels lie in the patient. "
                "For those axes, in that order, state spacing_mm and orientation: the side that each runs "
                "towards, such as 'PIL' for posterior, inferior, left."
            )
        if known is not None and axes == known.axes and np.allclose(spacing, known.spacing_mm, rtol=0.01):
            return known
        return UnplacedGrid.from_axes(shape, spacing, axes)


def read_image_files(files: list[Path], stated: Stated, root: Path) -> list[StoredImage]:
    """Read the headers of image and array files, and their sidecars.

    Where some series have sidecars, the other files are taken for masks, and read only when named.

    Parameters
    ----------
    files : list of Path
        Files whose format `suffix_of` knows.
    stated : Stated
        What the user says of the arrays.
    root : Path
        The folder that was searched. A series is named by its path from there.

    Returns
    -------
    list of StoredImage
        Each 3D volume of each file.
    """
    stems = {file: (file.parent.relative_to(root) / series_stem(file)).as_posix() for file in files}
    wanted = {stem for file, stem in stems.items() if sidecars_of(file) or stem == stated.name}
    return [
        image
        for file, stem in stems.items()
        if stem in wanted or not wanted
        for image in _read_volumes(file, stated, stem=stem)
    ]


def _read_volumes(path: Path, stated: Stated, *, stem: str) -> list[StoredImage]:
    """Each 3D volume of the file's array. `stem` names its series, unless a variable was chosen."""
    arrays = open_arrays(path)
    if not arrays:
        return []
    stored = _choose_variable(arrays, stated)
    check_size(stored.shape, path.name)
    shaped = _with_four_axes(stored, stated, path.name)
    name = str(stated.name) if _answers(stored, stated.name) else stem
    headers = volume_headers(path, shaped)
    if segments := "; ".join(other.variable for other in arrays if other.variable and not stored.variable):
        headers = [replace(header, description=f"segments {segments}") for header in headers]
    return _without_other_parts(_images(shaped, stated, path, headers, name))


def _without_other_parts(images: list[StoredImage]) -> list[StoredImage]:
    """Older converters put an echo's magnitude, phase, real and imaginary images in one file, unmarked."""
    header, times_ms = images[0].header, {image.header.echo_time_ms for image in images}
    one_echo = (header.echo_time_ms or header.echo_number) and len(times_ms) == 1
    if not (one_echo and header.magnitude and 2 <= len(images) <= 4):
        return images
    unsigned = [image for image, part in zip(images, images[0].read(), strict=True) if not is_signed(part)]
    return unsigned if len(unsigned) == 1 else images


def _answers(stored: StoredArray, name: str | None) -> bool:
    """An array in a struct also answers to the struct's name, and to its field's."""
    own = stored.variable.casefold()
    return bool(name) and str(name).casefold() in (own, *own.split("."))


def _choose_variable(arrays: list[StoredArray], stated: Stated) -> StoredArray:
    named = [stored for stored in arrays if stored.variable == stated.name] or [
        stored for stored in arrays if _answers(stored, stated.name)
    ]
    echoes = [stored for stored in arrays if len(stored.shape) > 2 and stated.echo_count in stored.shape]
    whole = [stored for stored in arrays if not stored.variable]
    candidates = named or whole or (echoes if stated.name is None else []) or arrays
    if len(candidates) > 1:
        listing = (f"{stored.variable} ({' x '.join(map(str, stored.shape))})" for stored in candidates)
        raise several_series("; ".join(listing), candidates[0].variable)
    return candidates[0]


def array_volumes(array: np.ndarray, stated: Stated) -> list[StoredImage]:
    """Treat an array in memory as the volumes of a file.

    Parameters
    ----------
    array : ndarray
        Two or three spatial axes, and one more for echoes.
    stated : Stated
        Its spacing and orientation.

    Returns
    -------
    list of StoredImage
        One for each echo.
    """
    stored = _with_four_axes(StoredArray(array.shape, lambda: array, bare=True), stated, "The array")
    headers = [Header(instance_number=index) for index in range(stored.shape[0])]
    return _images(stored, stated, Path("The array"), headers, "array")


def _images(
    stored: StoredArray, stated: Stated, path: Path, headers: list[Header], stem: str
) -> list[StoredImage]:
    def read() -> np.ndarray:
        with refusing_unreadable(path):
            array = stored.read()
        if array.dtype.kind not in "biufc":
            raise InputError(f"{path.name} holds colours or text. Save it with one number for each voxel.")
        return np.abs(array) if array.dtype.kind == "c" else array

    kind = UnplacedGrid if stored.two_positions else Grid
    known = None if stored.affine is None else kind(stored.shape[1:], stored.affine)
    grid = stated.grid(stored.shape[1:], path.name, known, stored.spacing_mm)
    low, high = _SPACING_RANGE_MM
    if not low <= np.median(grid.spacing_mm) <= high:
        raise InputError(
            f"The header of {path.name} gives {grid}, which is implausible for MRI, so its unit is wrong. "
            "State spacing_mm."
        )
    return [StoredImage(grid, header, read, index, stem=stem) for index, header in enumerate(headers)]


def _with_four_axes(stored: StoredArray, stated: Stated, name: str) -> StoredArray:
    """A bare array as (volume, slice, row, column). A 2D slice gains its third axis at the front."""
    if not stored.bare:
        return stored
    shape = list(stored.shape)
    axis = _echo_axis(stored.shape, stated, name)
    volumes = 1 if axis is None else shape.pop(axis)
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(
            f"{name} has the shape {stored.shape}. A volume needs 2 or 3 axes; echoes need one more, and "
            "echo_times_ms."
        )
    shaped = (volumes, *[1, *shape][-3:])
    return StoredArray(shaped, lambda: np.moveaxis(stored.read(), axis or 0, 0).reshape(shaped))


def _echo_axis(shape: tuple[int, ...], stated: Stated, name: str) -> int | None:
    if stated.echo_count is None or len(shape) < 3:
        return None
    fitting = [axis for axis, length in enumerate(shape) if length == stated.echo_count]
    if _ECHO_AXIS in stated.axes and len(shape) == len(stated.axes):
        return stated.axes.index(_ECHO_AXIS)
    if len(fitting) > 1:
        raise InputError(
            f"{name} has the shape {shape}, so more than one axis could be its {stated.echo_count} echoes. "
            "Mark the echo axis with an E in the orientation, as in 'PLSE'."
        )
    return fitting[0] if fitting else None


def lacks_geometry(path: Path) -> bool:
    """Tell whether reading an input needs a stated spacing or orientation.

    Parameters
    ----------
    path : Path
        A file or folder.

    Returns
    -------
    bool
        True if it holds image or array files, and none of them is placed by its header.
    """
    files = [file for file in (path.iterdir() if path.is_dir() else [header_of(path)]) if suffix_of(file)]
    return bool(files) and all(stored.affine is None for file in files for stored in open_arrays(file))
