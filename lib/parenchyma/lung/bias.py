"""The coil's shading of the gas image: fitted as a coil's field, estimated with N4, or taken from a map."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
from scipy import ndimage

from parenchyma.errors import InputError, check_type
from parenchyma.image.morphology import bounding_box, erode, uncropped, whole_voxels
from parenchyma.image.resampling import block_factors, block_mean
from parenchyma.image.volume import Volume, handed_over
from parenchyma.lung.coil import FEWEST_SAMPLES, CoilField, fit_coil_field
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.levels import ventilated_level
from parenchyma.lung.n4 import n4_log_field
from parenchyma.lung.sides import split_sides
from parenchyma.reuse import stage
from parenchyma.settings import CheckedValues, Count, NonNegative, setting

# As fractions of the ventilated level: darker voxels are left out as defects, and bronchi are limited.
_DARKEST, _BRIGHTEST = 0.55, 2.5
_EDGE_MM = 3.5
_LEAST_BLOCK_FRACTION = 0.3
# The fraction of the lungs in which a supplied map must have a value. Defects give none.
_LEAST_MAPPED = 0.25
_LEAST_DETAIL_LEFT = 0.35
# No gas is imaged with pulses outside this range, in degrees; a map in radians or percent usually is.
_FLIP_ANGLES = (0.5, 60.0)

Source = Literal["coil field", "N4", "bias map", "flip-angle map"]


@dataclass(frozen=True, kw_only=True)
class BiasSettings(CheckedValues):
    """How the coil's shading is estimated."""

    bias_correction: Literal["coil", "ventilated", "whole_lung", "none"] = setting(
        "coil",
        "With `coil`, a field that a coil can make is fitted to the ventilated lung. `ventilated` and "
        "`whole_lung` run N4 on those voxels; the paper uses the whole lung, which flattens large defects. "
        "A supplied map takes the place of all three, and `none` corrects nothing.",
    )
    coil_smoothness: Annotated[float, msgspec.Meta(ge=0.2, le=3)] = setting(
        0.5,
        "The distance over which the `coil` field may bend, as a fraction of the lungs' span. A small value "
        "follows disease, and a large one leaves only a ramp.",
    )
    n4_levels: Annotated[int, msgspec.Meta(ge=1, le=6)] = setting(
        2, "The number of N4's fitting levels. Each level doubles the field's detail."
    )
    n4_iterations: Count = setting(12, "The most iterations at each level.")
    n4_voxel_mm: Annotated[float, msgspec.Meta(ge=0, le=60)] = setting(
        14.0, "N4 samples the image about this far apart, in mm. With 0 it takes every voxel."
    )
    n4_fwhm: Annotated[float, msgspec.Meta(ge=0.01, le=2)] = setting(
        0.4,
        "The spread (FWHM) of the log field that N4 assumes at each iteration. A wider one takes longer "
        "steps.",
    )
    pulses_before_centre: NonNegative = setting(
        0.0,
        "For a flip-angle map: how many pulses the gas has had, on average, when the centre of k-space is "
        "read. It is 0 for centric order, and half of the pulses for linear, radial or spiral order.",
    )


@dataclass(frozen=True, eq=False)
class BiasCorrection:
    """The bias field, and the gas image without it.

    Attributes
    ----------
    field : Volume
        The multiplicative field, about 1 in the lungs.
    corrected : Volume
        The gas image divided by the field.
    fitted : Volume
        The voxels that the field was learnt from, if any.
    source : {"coil field", "N4", "bias map", "flip-angle map"} or None
        Where the field came from. None when nothing was corrected.
    alternative : BiasCorrection or None
        The other reading, where the image cannot tell shading from disease.
    """

    field: Volume
    corrected: Volume
    fitted: Volume
    source: Source | None = None
    alternative: "BiasCorrection | None" = None

    @property
    def applied(self) -> bool:
        """False when the correction was off, or too little lung was ventilated to fit it."""
        return self.source is not None


def _n4(
    samples: np.ndarray, at: list[np.ndarray], inside: np.ndarray, settings: BiasSettings, levels: int
) -> np.ndarray:
    log_field = n4_log_field(
        samples, at, inside.shape, levels=levels, iterations=settings.n4_iterations, fwhm=settings.n4_fwhm
    )
    measured = log_field[inside]
    # A spline is unconstrained where it has no data, such as across a whole unventilated lobe.
    log_field.clip(measured.min(), measured.max(), out=log_field)
    log_field -= measured.mean()
    return np.exp(log_field, out=log_field)


def _n4_of_whole_lung(gas: Volume, inside: np.ndarray, settings: BiasSettings) -> CoilField | None:
    """Single voxels are sampled, since the means of blocks would have another histogram."""
    steps = block_factors(settings.n4_voxel_mm, gas.grid)
    box = bounding_box(inside)
    at = [np.arange(side.start, side.stop, step) for side, step in zip(box, steps, strict=True)]
    samples = gas.array[np.ix_(*at)] * inside[np.ix_(*at)]
    if np.count_nonzero(samples) < FEWEST_SAMPLES:
        return None
    return CoilField(_n4(samples, at, inside, settings, settings.n4_levels), inside)


def _n4_of_ventilated(gas: Volume, inside: np.ndarray, settings: BiasSettings) -> CoilField | None:
    """Three times over, since lung in the coil's shadow looks ventilated only once it has been corrected."""
    block = block_factors(settings.n4_voxel_mm, gas.grid)
    box, shape = bounding_box(inside, block), inside.shape
    inside = inside[box]
    at = [
        np.minimum(np.arange(0, n, size) + size // 2, n - 1)
        for n, size in zip(inside.shape, block, strict=True)
    ]
    field, fitted, signal = np.ones(inside.shape, np.float32), None, gas.array[box].copy()
    for levels in (1, settings.n4_levels, settings.n4_levels):
        level = ventilated_level(np.sort(signal[inside]))
        wanted = erode(inside & (signal > _DARKEST * level), whole_voxels(_EDGE_MM, gas.grid))
        limited = np.minimum(signal, _BRIGHTEST * level)
        limited *= wanted
        fraction, total = block_mean(wanted, block), block_mean(limited, block)
        samples = np.divide(total, fraction, out=np.zeros_like(total), where=fraction > _LEAST_BLOCK_FRACTION)
        if np.count_nonzero(samples) < FEWEST_SAMPLES:
            break
        found, fitted = _n4(samples, at, wanted, settings, levels), wanted
        field *= found
        signal /= found
    if fitted is None:
        return None
    margins = [(side.start, n - side.stop) for side, n in zip(box, shape, strict=True)]
    return CoilField(np.pad(field, margins, mode="edge"), uncropped(fitted, box, shape))


def _holds_the_image(values: np.ndarray, image: np.ndarray, where: np.ndarray) -> bool:
    """Whether a map would take away most of the change from one voxel to the next, as no field can."""
    signal = np.log(image[where])
    before, after = (np.abs(np.diff(part)).sum() for part in (signal, signal - np.log(values[where])))
    return bool(after < _LEAST_DETAIL_LEFT * before)


def _placed(supplied: Volume, gas: Volume, inside: np.ndarray, name: Source) -> CoilField:
    """A map on the gas grid. Where it has no value, as in a defect, it takes the nearest one."""
    check_type(name, supplied, Volume)
    magnitude = np.abs(supplied.array) if np.iscomplexobj(supplied.array) else supplied.array
    known = np.isfinite(magnitude) & (magnitude > 0)
    values, weight = (
        supplied.with_array(part.astype(np.float32)).on(gas.grid).array
        for part in (np.where(known, magnitude, 0), known)
    )
    known = weight > 0.5
    if (mapped := known[inside].mean()) < _LEAST_MAPPED:
        raise InputError(
            f"The {name} has a value above 0 in only {mapped:.0%} of the lungs. Check that it belongs to "
            "this scan and has its position in the patient, and that it is not a logarithm."
        )
    values = values / np.maximum(weight, 0.5)
    if np.ptp(values[known]) <= 1e-4 * values.max() and not known.all():
        raise InputError(f"The {name} has one value wherever it has any, as a mask does. Check the file.")
    if _holds_the_image(values, gas.array, known & inside & (gas.array > 0)):
        raise InputError(
            f"The {name} has the gas image's own detail, so dividing by it would erase the defects. Give the "
            "field, and not the raw or corrected image."
        )
    nearest = ndimage.distance_transform_edt(
        ~known, gas.spacing_mm, return_distances=False, return_indices=True
    )
    return CoilField(values[tuple(nearest)], known & inside)


def _from_flip_angles(angles: CoilField, pulses: float) -> CoilField:
    """A transmit-receive coil is as sensitive as its pulse is strong, and each pulse spends gas."""
    typical = float(np.median(angles.field[angles.fitted]))
    if not _FLIP_ANGLES[0] <= typical <= _FLIP_ANGLES[1]:
        raise InputError(
            f"The flip-angle map's median in the lungs is {typical:.3g}, and {_FLIP_ANGLES[0]:g} to "
            f"{_FLIP_ANGLES[1]:g} degrees are needed. Convert it to degrees."
        )
    angle = np.radians(np.minimum(angles.field, 80), dtype=float)
    spent = pulses * np.log(np.cos(angle) / np.cos(np.radians(typical)))
    return CoilField(angle * np.sin(angle) * np.exp(spent.clip(-10, 10)), angles.fitted)


def _divided(gas: Volume, found: CoilField, source: Source | None) -> BiasCorrection:
    other = (
        None
        if found.alternative is None
        else _divided(gas, CoilField(found.alternative, found.fitted), source)
    )
    corrected = gas.with_array(handed_over(gas.array / found.field)) if source else gas
    field, fitted = (gas.with_array(handed_over(part)) for part in (found.field, found.fitted))
    return BiasCorrection(field, corrected, fitted, source, other)


@stage
def correct_bias(
    gas: Volume,
    lungs: Volume,
    settings: BiasSettings = BiasSettings(),
    *,
    bias_map: Volume | None = None,
    flip_angle_map: Volume | None = None,
) -> BiasCorrection:
    """Divide the upright gas image by the coil's shading.

    The paper runs N4 (Tustison 2010) on the whole lung, which takes a large defect or a dim lung for shading.
    The default fits a field that a coil can make, to ventilated lung only.

    Parameters
    ----------
    gas : Volume
        The gas image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.
    settings : BiasSettings, optional
        `Settings.paper()` gives the correction of Zha et al. 2016, figure 3.
    bias_map : Volume, optional
        A measured field to divide by, in any unit. It may be on other voxels, and is placed by its position.
    flip_angle_map : Volume, optional
        The flip angle a in degrees, for a coil that both sends and receives. The field is then
        a sin(a) cos(a)^n, with n the setting `pulses_before_centre`.

    Returns
    -------
    BiasCorrection
        The field and the corrected image, on the grid of `gas`.
    """
    check_type("settings", settings, BiasSettings)
    if bias_map is not None and flip_angle_map is not None:
        raise InputError("Both a bias map and a flip-angle map were given. Give one of them.")
    lungs, kind = lungs_on(gas, lungs), settings.bias_correction
    inside = lungs.array > 0
    found: CoilField | None = None
    source: Source = "coil field" if kind == "coil" else "N4"
    if kind != "none" and (supplied := bias_map or flip_angle_map):
        source = "bias map" if bias_map else "flip-angle map"
        found = _placed(supplied, gas, inside, source)
        found = found if bias_map else _from_flip_angles(found, settings.pulses_before_centre)
        found = CoilField((found.field / np.median(found.field[inside])).astype(np.float32), found.fitted)
    elif kind == "coil":
        has_sides = lungs.array.max() == 2
        found = fit_coil_field(gas, lungs if has_sides else split_sides(lungs), settings.coil_smoothness)
    elif kind != "none" and (inside := inside & (gas.array > 0)).any():
        found = (_n4_of_whole_lung if kind == "whole_lung" else _n4_of_ventilated)(gas, inside, settings)
    if found is None:
        return _divided(gas, CoilField(np.ones(inside.shape, np.float32), np.zeros_like(inside)), None)
    return _divided(gas, found, source)
