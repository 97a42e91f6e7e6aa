"""One slice of the body, described by what tells a liver from its neighbours under any coil shading.

A pixel's *signature* is the logarithm of its first echo, followed by its later echoes as fractions of the
first. Shading changes only the first of those values.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from parenchyma.image.filters import gaussian
from parenchyma.image.morphology import bounding_box, depth_mm, largest_part
from parenchyma.image.resampling import block_mean
from parenchyma.image.volume import EchoSeries
from parenchyma.liver.pixels import quantile, values_in
from parenchyma.liver.r2star.noise import Noise

_SMOOTHING_MM = 1.1
_SMALLEST_OBJECT_CM2, _SMALLEST_BODY_CM2 = 1.0, 20.0
_VESSEL_WIDTH_MM = 10.0  # Narrower bright structures are suppressed, so that they do not break up the organ.
_THINNEST_WALL_MM = 8.0  # No liver lies nearer the skin.
# As fractions of the slice's brightest tissue: all below the first is air, and all above the second is body.
_AIR_LEVEL, _BODY_LEVEL = 0.08, 0.2
# An arm begins where the body's depth, having fallen under this fraction of its largest, rises by this one.
_ARM_WAIST, _ARM_RISE = 0.45, 0.05
# The spine and the spleen lie behind this row and to the left of this column of `Section.position`.
_SPINE_ROW, _SPINE_COLUMN = 0.12, -0.09
_FLANK_ROW, _FLANK_COLUMN = -0.35, 0.42  # An enlarged spleen comes forward along the left flank to here.
# The SDs of a liver about its own typical signature.
_SHADING_SD = 0.45  # Of the log brightness under a surface coil.
_IRON_SD, _FAT_SD = 0.13, 0.2  # As fractions of its R2* and of its fat content.
_FIELD_SD, _FIELD_AT_MS = 0.1, 15.0  # Of the signal that an uneven field has dephased by this echo time.
_BLOOD_SD = 0.025  # Of the signal of vessels too thin to see.
_RESIDUAL_SD = 0.022  # Of any ratio of two echoes.
_SMOOTHED_NOISE = 0.4  # The fraction of the noise that smoothing leaves.
_WEAK_ECHO = 0.2  # An echo below this fraction of the brightest is too noisy to give a rate.


def _echo_groups(count: int) -> np.ndarray:
    """(group, echo) weights: the first three echoes alone, since fat and iron show there, then two means."""
    groups = np.split(np.arange(count), [1, 2, 3, max(4, (count + 2) // 2)])
    return np.array([np.bincount(one, minlength=count) / one.size for one in groups if one.size], np.float32)


def _filled_along(mask: np.ndarray, axis: int) -> np.ndarray:
    before = np.logical_or.accumulate(mask, axis)
    return before & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)


def _foreground(first: np.ndarray, second: np.ndarray, last: np.ndarray, noise: Noise) -> np.ndarray:
    """Whatever is not air, from three echoes."""
    # Where fat and water are opposed, black lines cut the body to pieces in one of the first two echoes.
    early = np.maximum(first, second)
    bright = max(float(quantile(early[::2, ::2].ravel(), 0.95)), 0)
    above_noise = early > max(noise.floor + min(0.7 * noise.floor, 2 * noise.sigma), _AIR_LEVEL * bright)
    # What is dim and does not decay is air, even if it lies above the estimated noise.
    return above_noise & ((early > _BODY_LEVEL * bright) | (last < 0.7 * early))


def _without_arms(trunk: np.ndarray) -> np.ndarray:
    """Cut off an arm that touches the trunk, since it would move the midline and bury the skin."""
    depths = _filled_along(trunk, 0).sum(axis=0)
    deepest = depths.argmax()
    kept = trunk.copy()
    for outwards in (np.arange(deepest, depths.size), np.arange(deepest, -1, -1)):
        least = np.minimum.accumulate(depths[outwards])
        arm = (depths[outwards] > least + _ARM_RISE * depths.max()) & (least < _ARM_WAIST * depths.max())
        if arm.any():
            kept[:, outwards[depths[outwards[: arm.argmax()]].argmin() + 1 :]] = False
    return kept


def _rough_rate_per_s(ratios: np.ndarray, times_ms: np.ndarray) -> float:
    """From the brightest group, which in a fatty liver need not be the first, to the last with signal."""
    curve = np.concatenate([[1], ratios])
    peak = curve[:-1].argmax()
    end = max(peak + 1, np.flatnonzero(curve > _WEAK_ECHO * curve[peak])[-1])
    return float(1000 * np.log(curve[peak] / curve[end]) / (times_ms[end] - times_ms[peak]))


def _extreme_nearby(images: np.ndarray, radii: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """A minimum or maximum filter. At these few pixels, shifted copies beat scipy's threefold."""
    for axis, radius in enumerate(radii.tolist(), start=1):
        lines = images.swapaxes(0, axis)
        picked = lines.copy(order="K")
        for shift in range(1, radius + 1):
            pick(picked[shift:], lines[:-shift], out=picked[shift:])
            pick(picked[:-shift], lines[shift:], out=picked[:-shift])
        images = picked.swapaxes(0, axis)
    return images


def _edge_strength(images: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The RMS gradient of the log signal, per mm. The offset keeps noise in dark tissue from making edges."""
    rows, columns = np.gradient(np.log(images + np.float32(0.1)), *pixel_mm.tolist(), axis=(1, 2))
    return np.sqrt((rows**2 + columns**2).mean(axis=0))


@dataclass(frozen=True, eq=False)
class TissueModel:
    """The signatures that one tissue can have.

    Attributes
    ----------
    typical, spread : ndarray
        Its median signature, and the SD of each of that signature's values.
    rate_per_s : float
        A rough R2*, in 1/s.
    """

    typical: np.ndarray
    spread: np.ndarray
    rate_per_s: float

    def distance(self, signatures: np.ndarray) -> np.ndarray:
        """Measure how unlike this tissue some pixels are. Decay counts as much as brightness.

        Parameters
        ----------
        signatures : ndarray, shape (group, ...)
            The pixels' signatures.

        Returns
        -------
        ndarray
            Each one's distance from `typical`, in SDs.
        """
        weights = self.spread**-2
        weights[1:] /= len(weights) - 1
        squares = np.square(signatures.reshape(len(weights), -1) - self.typical.astype(np.float32)[:, None])
        return np.sqrt(weights.astype(np.float32) @ squares).reshape(signatures.shape[1:])


@dataclass(frozen=True, eq=False)
class Section:
    """The body's cross-section in one slice.

    Attributes
    ----------
    images : ndarray, shape (group, row, column)
        The smoothed echo groups, in units of the first echo's typical signal in the body.
    body : ndarray of bool
        The trunk, with its lungs and gas.
    tissue : ndarray of bool
        Whatever gives signal, in the trunk or beside it.
    twin_fraction : float
        The area of all that lies to the right or the left of `body`, over its own.
    box : tuple of slice
        The part of the slice that `images` and `body` cover.
    pixel_mm, times_ms : ndarray
        The pixel's size in mm, and each group's mean echo time in ms.
    floor, sigma : float
        The noise floor and the noise SD, in the unit of `images`.
    axial : bool
        False for a coronal slice.
    """

    images: np.ndarray
    body: np.ndarray
    tissue: np.ndarray
    twin_fraction: float
    box: tuple[slice, ...]
    pixel_mm: np.ndarray
    times_ms: np.ndarray
    floor: float
    sigma: float
    axial: bool

    @property
    def pixel_cm2(self) -> float:
        """A pixel's area."""
        return float(self.pixel_mm.prod()) / 100

    def mirrored(self) -> "Section":
        """Return the same section with left and right swapped."""
        return replace(
            self, images=self.images[..., ::-1], body=self.body[:, ::-1], tissue=self.tissue[:, ::-1]
        )

    @cached_property
    def under_skin_mm(self) -> np.ndarray:
        """Each pixel's depth in the body."""
        return depth_mm(self.body, self.pixel_mm)

    @cached_property
    def inside_wall(self) -> np.ndarray:
        """The body less its wall."""
        return self.under_skin_mm > _THINNEST_WALL_MM

    @cached_property
    def position(self) -> np.ndarray:
        """Each pixel's (row, column), from -1 at the trunk's front or right to 1 at its back or left."""
        places = []
        for axis, index in enumerate(np.ogrid[: self.body.shape[0], : self.body.shape[1]]):
            counts = self.body.sum(axis=1 - axis, keepdims=True)
            offsets = index - np.average(index, weights=counts)
            places.append(offsets / (2 * np.sqrt(np.average(offsets**2, weights=counts)) + 1))
        return np.array(np.broadcast_arrays(*places))

    @cached_property
    def search_area(self) -> np.ndarray:
        """Where liver can lie: inside the wall, and clear of the spine and spleen, which also store iron."""
        row, column = self.position
        spine = (row > _SPINE_ROW) & (column > _SPINE_COLUMN)
        flank = (row > _FLANK_ROW) & (column > _FLANK_COLUMN)
        return self.inside_wall & ~(self.axial & (spine | flank))

    @cached_property
    def _opened(self) -> np.ndarray:
        radii = np.round(_VESSEL_WIDTH_MM / 2 / self.pixel_mm - 0.5).astype(int)
        return _extreme_nearby(_extreme_nearby(self.images, radii, np.minimum), radii, np.maximum)

    def _signatures(self, images: np.ndarray) -> np.ndarray:
        signal = np.sqrt(np.maximum(images**2 - self.floor**2, 0))
        first = np.hypot(signal[0], np.float32(max(self.floor, 0.03)))  # Never zero, even in masked air.
        signal[1:] /= first
        signal[0] = np.log(first)
        return signal

    @cached_property
    def signatures(self) -> np.ndarray:
        """Each pixel's signature, as (group, row, column)."""
        return self._signatures(self.images)

    @cached_property
    def opened_signatures(self) -> np.ndarray:
        """The signatures once a grey-scale opening has suppressed the vessels."""
        return self._signatures(self._opened)

    @cached_property
    def edges(self) -> np.ndarray:
        """The fractional change of the first two echoes, per mm."""
        return _edge_strength(self.images[:2], self.pixel_mm)

    @cached_property
    def all_edges(self) -> np.ndarray:
        """The fractional change of all the echoes, per mm."""
        return _edge_strength(self.images, self.pixel_mm)

    @cached_property
    def opened_edges(self) -> np.ndarray:
        """The fractional change of the first echo, per mm, with the vessels suppressed."""
        return _edge_strength(self._opened[:1], self.pixel_mm)


def cross_section(echoes: EchoSeries, index: int, noise: Noise, step: int = 1) -> Section | None:
    """Find the trunk in one slice, and smooth and scale its echoes.

    Parameters
    ----------
    echoes : EchoSeries
        An upright axial or coronal scan.
    index : int
        The slice.
    noise : Noise
        The scan's noise.
    step : int, optional
        Average this many pixels into one, along the rows and along the columns.

    Returns
    -------
    Section or None
        None if the slice shows nothing.
    """
    images, times_ms, pixel_mm = echoes.array[:, index], echoes.echo_times_ms, echoes.spacing_mm[1:] * step
    weights, (rows, columns) = _echo_groups(len(times_ms)), (n // step * step for n in images.shape[1:])
    # The first two groups are single echoes, and the last echo is carried behind the groups.
    with np.errstate(invalid="ignore"):
        images = np.tensordot(np.vstack([weights, np.eye(len(times_ms), dtype="f4")[-1]]), images, 1)
        images = block_mean(images[:, :rows, :columns], (step, step))
    images = gaussian(np.where(np.isfinite(images), images, 0).clip(0), (0, *_SMOOTHING_MM / pixel_mm))
    first, second, last = images[0], images[1], images[-1]
    tissue = _foreground(first, second, last, noise)
    trunk = largest_part(tissue)
    if (area_cm2 := trunk.sum() * pixel_mm.prod() / 100) < _SMALLEST_OBJECT_CM2:
        return None
    axial = echoes.grid.plane("axial") == "axial"
    trunk = _without_arms(trunk) if axial else trunk
    body = _filled_along(trunk, 0) | _filled_along(trunk, 1)
    box = bounding_box(body)
    level = float(quantile(first[trunk], 0.6))
    if level <= 0 or min(body[box].shape) < 3:
        return None
    groups, sigma = images[:-1, *box] / level, noise.sigma / level
    # Where the air is masked, the floor shows only in the darkest tissue.
    floor = noise.floor / level or min(float(quantile(groups[-1][body[box]], 0.12)), 6 * sigma)
    # A black liver can part the front of a trunk from its back, so only a vial has twins in those directions.
    own = tissue[box] if area_cm2 < _SMALLEST_BODY_CM2 else tissue[:, box[1]]
    beside = (tissue.sum() - own.sum()) / body.sum()
    return Section(
        groups, body[box], tissue[box], beside, box, pixel_mm, weights @ times_ms, floor, sigma, axial
    )


def expected_tissue(section: Section, typical: np.ndarray) -> TissueModel:
    """Predict how a liver's signatures spread, from noise, field, iron, blood and fat.

    Parameters
    ----------
    section : Section
        The slice, for its noise and echo times.
    typical : ndarray
        The liver's median signature.

    Returns
    -------
    TissueModel
        That signature, with the five variances summed.
    """
    ratios, first = typical[1:].clip(1e-3), np.exp(typical[0])
    # Subtracting the floor magnifies the noise near it.
    noise = _SMOOTHED_NOISE * np.sqrt(section.sigma * (section.sigma + section.floor)) / first
    field = _FIELD_SD * ratios * np.minimum((section.times_ms[1:] / _FIELD_AT_MS) ** 2, 2)
    iron = _IRON_SD * ratios * np.log(ratios)
    blood = _BLOOD_SD * (1 - ratios) / first
    # Only fat makes the signal rise from one echo to the next.
    fat = _FAT_SD * ratios * np.diff(np.log(ratios.clip(_WEAK_ECHO)), prepend=0).max(initial=0)
    spread = np.sqrt(_RESIDUAL_SD**2 + noise**2 + field**2 + iron**2 + blood**2 + fat**2)
    return TissueModel(typical, np.r_[_SHADING_SD, spread], _rough_rate_per_s(ratios, section.times_ms))


def measured_tissue(section: Section, region: np.ndarray) -> TissueModel:
    """Model the tissue of a region, narrowing the expected spread where the region is more even.

    Parameters
    ----------
    section : Section
        The slice.
    region : ndarray of bool
        Pixels of one tissue.

    Returns
    -------
    TissueModel
        Their median signature and its spread.
    """
    low, typical, high = quantile(values_in(section.opened_signatures, region), [0.1, 0.5, 0.9]).T
    expected = expected_tissue(section, typical)
    spread = (0.55 * np.maximum(high - low, expected.spread)).clip(max=expected.spread)
    spread[0] = _SHADING_SD
    return replace(expected, spread=spread)
