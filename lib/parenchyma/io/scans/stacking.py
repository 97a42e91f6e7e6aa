"""Laying one series' images out by echo and slice, and refusing one that is not whole.

The unit of the echo times is checked, and never guessed.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.grid import Grid
from parenchyma.io.scans.headers import StoredImage, check_size
from parenchyma.io.scans.series import grouped

_SAME_POSITION_MM = 0.05
_SAME_TIME_MS = 0.005
# As fractions of a voxel: headers round their positions.
_STEP_TOLERANCE = 0.1
_SIDEWAYS_TOLERANCE = 0.5
# The range of the last echo time. The shortest ultrashort-echo protocols end near 1 ms.
_LAST_ECHO_RANGE_MS = (0.3, 300.0)
_SHORTEST_ECHO_MS = 0.005
_REMEDY = "Give echo_times_ms, one for each echo in order"


@dataclass(frozen=True)
class Stack:
    """A series' images in order, with the voxels still on disk.

    Attributes
    ----------
    echoes : list of list of StoredImage
        `echoes[e][s]` is echo e's image at position s.
    grid : Grid
        Where one echo's voxels lie.
    """

    echoes: list[list[StoredImage]]
    grid: Grid

    def read(self, dtype: type | None = None) -> np.ndarray:
        """Read the voxels, opening each file once.

        Parameters
        ----------
        dtype : type, optional
            By default a single image file keeps its type, and anything else is float32.

        Returns
        -------
        ndarray
            The rescaled values, with axes (echo, slice, row, column).
        """
        shape = (len(self.echoes), *self.grid.shape)
        check_size(shape, "The series")
        first = self.echoes[0][0]
        if dtype is None and first.stem and first.grid is self.grid and len(self.echoes) == 1:
            array = first.read()[first.index][None]
            return array.astype(np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("="))
        array = np.empty((len(self.echoes), len(self.echoes[0]), *first.grid.shape), dtype or np.float32)
        places = [(image, (e, s)) for e, echo in enumerate(self.echoes) for s, image in enumerate(echo)]
        for in_file in grouped(places, lambda place: id(place[0].read)):
            stored = in_file[0][0].read()
            for image, place in in_file:
                array[place] = stored[image.index] * np.float64(image.slope) + image.intercept
        array.flags.writeable = False
        return array.reshape(shape)


def stack_volume(images: list[StoredImage]) -> Stack:
    """Order one volume's slices by position. Missing, uneven and repeated slices are refused.

    Parameters
    ----------
    images : list of StoredImage
        One series.

    Returns
    -------
    Stack
        With a single echo.
    """
    laid_out = _stack(images)
    if len(laid_out.echoes) > 1:
        raise _same_slice_twice([echo[0] for echo in laid_out.echoes])
    _check_count(laid_out)
    return laid_out


def stack_echoes(images: list[StoredImage], given_ms: np.ndarray | None) -> tuple[Stack, np.ndarray]:
    """Order a multi-echo series by echo time and position. Every echo must have every slice.

    Parameters
    ----------
    images : list of StoredImage
        One series.
    given_ms : ndarray or None
        Echo times that replace the headers'.

    Returns
    -------
    stack : Stack
        By ascending echo time.
    times_ms : ndarray
        Those times.
    """
    laid_out = _stack(images)
    times_ms = _echo_times(laid_out.echoes, given_ms)
    order = np.argsort(times_ms)
    return Stack([laid_out.echoes[index] for index in order], laid_out.grid), times_ms[order]


def _stack(images: list[StoredImage]) -> Stack:
    if len(shapes := {image.grid.shape for image in images}) > 1:
        sizes = " and ".join(" x ".join(map(str, shape)) for shape in sorted(shapes))
        raise InputError(
            f"An echo is short of slices, or from another scan: the images measure {sizes}. Convert the "
            "whole series again."
        )
    normal = images[0].grid.affine[:3, 0] / images[0].grid.spacing_mm[0]
    depths = [float(image.grid.affine[:3, 3] @ normal) for image in images]
    slices = _clusters(images, depths, _SAME_POSITION_MM)
    position = {image: index for index, at_depth in enumerate(slices) for image in at_depth}
    echoes = [sorted(echo, key=position.__getitem__) for echo in _echoes(slices)]
    for number, echo in enumerate(echoes, 1):
        present = {position[image] for image in echo}
        if len(present) < len(echo):
            raise _same_slice_twice(max(grouped(echo, position.__getitem__), key=len))
        if len(present) < len(slices):
            raise InputError(
                f"Echo {number} has only {len(present)} of the series' {len(slices)} slices: the rest "
                "are missing or lie elsewhere. Copy or export the whole series again."
            )
    return Stack(echoes, _grid(echoes))


def _check_count(volume: Stack) -> None:
    """Slices that are lost from an end, or every second one, leave no gap. Only the header's count tells."""
    images = volume.echoes[0]
    header = images[0].header
    count = header.slice_count or header.image_count or 0
    if count <= len(images):
        return
    # Where phase images or other echoes were numbered between these and left behind, nothing is lost.
    steps = set(np.diff(sorted(image.header.instance_number for image in images)))
    adjacent = volume.grid.spacing_mm[0] < 1.5 * (header.slice_step_mm or 0)
    if header.slice_count or not (adjacent and steps == {count / len(images)}):
        raise InputError(
            f"A slice is missing: the header counts {count:g} images, and {len(images)} were found. Copy or "
            "export the whole series again, with any phase images and other echoes."
        )


def _stored_place(image: StoredImage) -> tuple[float, float]:
    return image.header.instance_number, image.header.run_number


def _same_slice_twice(images: list[StoredImage]) -> InputError:
    """The refusal for images of one slice that cannot be told apart as echoes."""
    headers, remedy = [image.header for image in images], "Put the ones to use in a folder of their own."
    one_file = len({id(image.read) for image in images}) == 1
    places = {(image.header.series_number, _stored_place(image)) for image in images}
    if len(kinds := {"\\".join(header.image_type) for header in headers}) > 1:
        cause = f"several kinds of image of each slice ({', '.join(sorted(kinds))})"
    elif images[0].stem and one_file:
        cause, remedy = f"{len(images)} volumes in one file", "Save the one to use in a file of its own."
    elif len(numbers := {header.echo_number for header in headers if header.echo_number}) > 1:
        cause = f"echoes {' and '.join(f'{n:g}' for n in sorted(numbers))} with no difference in echo time"
        remedy = "Correct their echo times, or keep one of them."
    elif numbers and not one_file and len(places) == 1:
        cause = (
            f"{len(images)} images of one slice with equal echo times, echo numbers and instance numbers, so "
            "their order cannot be known. Some GE multi-echo sequences write such headers"
        )
        remedy = "Export them with their private fields, or save them in order as one 4D file."
    else:
        cause = "a repeated acquisition: more than one image of the same slice at the same echo time"
    return InputError(f"The series holds {cause}. {remedy}")


def _clusters(images: list[StoredImage], values: list[float], tolerance: float) -> list[list[StoredImage]]:
    order = np.argsort(values, kind="stable")
    breaks = np.flatnonzero(np.diff(np.take(values, order)) > tolerance) + 1
    return [[images[index] for index in cluster] for cluster in np.split(order, breaks)]


def _echoes(slices: list[list[StoredImage]]) -> list[list[StoredImage]]:
    """Told apart by echo time, or failing that by echo number, or failing that by their stored order."""
    images = [image for at_depth in slices for image in at_depth]
    for field in ("echo_time_ms", "echo_number"):
        values = [getattr(image.header, field) or 0 for image in images]
        if len(echoes := _clusters(images, values, _SAME_TIME_MS)) > 1:
            return echoes
    if len(set(map(len, slices))) > 1:
        raise _same_slice_twice(max(slices, key=len))
    rank: dict[StoredImage, int] = {}
    for at_depth in slices:
        numbers = sorted(map(_stored_place, at_depth))
        rank |= {image: numbers.index(_stored_place(image)) for image in at_depth}
    return grouped(sorted(images, key=rank.__getitem__), rank.__getitem__)


def _grid(echoes: list[list[StoredImage]]) -> Grid:
    first = echoes[0][0].grid
    origins = np.array([[image.grid.affine[:3, 3] for image in echo] for echo in echoes])
    indices = first.to_index(origins)
    count = len(echoes[0])
    if np.abs(indices[..., 1:]).max() > _SIDEWAYS_TOLERANCE or (count > 1 and first.shape[0] > 1):
        raise InputError(
            "The images of the series do not lie over one another, so they come from different scans or "
            "stacks. Put each in a folder of its own."
        )
    if count == 1:
        if not all(echo[0].grid.matches(first) for echo in echoes):
            raise InputError("The echoes' files differ in voxel size. Convert the whole series again.")
        return first
    depths = indices[0, :, 0] * first.spacing_mm[0]
    _check_even(depths, echoes[0][0].header.slice_step_mm)
    affine = first.affine.copy()
    affine[:3, 0] *= indices[0, -1, 0] / (count - 1)
    return Grid((count, *first.shape[1:]), affine)


def _check_even(depths_mm: np.ndarray, stated_step_mm: float | None) -> None:
    step = np.diff(depths_mm).min()
    # Two slices are always even. Only the header shows that a third is missing from between them.
    if len(depths_mm) == 2 and stated_step_mm and abs(step / stated_step_mm - 2) < 0.01:
        step = stated_step_mm
    for number, (here, there) in enumerate(pairwise(depths_mm), 1):
        if there - here > step * (1 + _STEP_TOLERANCE):
            raise InputError(
                f"A slice is missing, or the slices are unevenly spaced: {there - here:.3g} mm follows slice "
                f"{number} of {len(depths_mm)}, where {step:.3g} mm was expected. Copy or export the whole "
                "series again, or give a folder with one slice's images."
            )


def _echo_times(echoes: list[list[StoredImage]], given: np.ndarray | None) -> np.ndarray:
    """The time in ms of each echo: those `given`, or else the headers'."""
    stored = np.array([echo[0].header.echo_time_ms or np.nan for echo in echoes])
    if len(echoes) < 2:
        raise InputError(
            f"The input holds only one echo, in images of {echoes[0][0].grid}, and a decay needs several. "
            "Give the folder that holds all the echoes, or a 4D image or array and a time for each echo."
        )
    if given is None:
        return _times_from_headers(stored)
    if len(given) != len(echoes):
        raise InputError(f"{len(given)} echo times were given for {len(echoes)} echoes. {_REMEDY}.")
    _check_times(given, "The echo times given", "Give them in milliseconds, all different")
    # The headers' times, even in a wrong unit, show which image is which.
    return np.sort(given) if (np.diff(stored) > 0).all() else given


def _times_from_headers(times: np.ndarray) -> np.ndarray:
    if np.isnan(times).any():
        raise InputError(
            f"The echo times are absent from the headers of these {len(times)} echoes. {_REMEDY}."
        )
    if np.ptp(times) == 0:
        raise InputError(
            f"The echo times are all equal ({times[0]:g} ms), so this is a repeated acquisition or the "
            f"headers are wrong. Choose the multi-echo series, or else {_REMEDY.lower()}."
        )
    _check_times(times, "The headers' echo times", f"DICOM stores ms and a JSON sidecar seconds. {_REMEDY}")
    return times


def _check_times(times_ms: np.ndarray, whose: str, remedy: str) -> None:
    low, high = _LAST_ECHO_RANGE_MS
    listed = f"{times_ms.min():g} to {times_ms.max():g}"
    if len(set(times_ms)) < len(times_ms):
        raise InputError(f"{whose} ({listed} ms) include equal ones. {remedy}.")
    if not (times_ms.min() >= _SHORTEST_ECHO_MS and low <= times_ms.max() <= high):
        raise InputError(
            f"{whose} are implausible for their unit: {listed} ms, where the first should be at least "
            f"{_SHORTEST_ECHO_MS:g} ms and the last from {low:g} to {high:g} ms. {remedy}."
        )
