"""What a gas image's background shows: where its zero lies, what was never imaged, and how noisy it is."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from parenchyma.errors import InputError
from parenchyma.image.morphology import bounding_box, dilate_by_box, erode, whole_voxels
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.inputs import lungs_on
from parenchyma.reuse import stage

# The SD of a magnitude image's background over the SD of the Gaussian noise behind it, and its mean over SD.
_RAYLEIGH_SD = float(np.sqrt(2 - np.pi / 2))
_RAYLEIGH_MEAN_OVER_SD = float(np.sqrt(np.pi / 2)) / _RAYLEIGH_SD
_MAD_OVER_SD = 0.6745
_CLEARANCE_MM = 15.0
_LEAST_OVER_BACKGROUND = 1.3
_FEWEST_VOXELS, _MOST_VOXELS = 100, 50_000
# A background is blank when this fraction of the image holds its lowest value.
_BLANK = 0.25
# As fractions of the image's range: the least offset that moves VDP, and the widest that a background is.
_LEAST_OFFSET, _WIDEST_BACKGROUND = 0.02, 0.25
# The darkest tenth's range over that of the next three tenths: 0.75 for Rayleigh noise, 1.75 for Gaussian.
_LONG_TAIL = 1.25
# Noise is measured between neighbouring pixels. A coarse scan that was interpolated is so much smoother there
# than over the longer step, which is then used.
_NOISE_STEPS_MM, _SMOOTH_NOISE = (4.0, 12.0), 8.0
# A background is not one when so few of its voxels hold a value: they are what a threshold left of the gas.
_LEAST_FILLED = 0.05
# The fraction of the lungs' largest cross-section that shows them to be cut, and not to end.
_MOST_AT_BORDER = 0.25
SIDES = (("bottom", "top"), ("front", "back"), ("right", "left"))


def _zero_level(array: np.ndarray) -> float:
    """The value that stands for no signal, and 0 unless it is far enough from 0 to matter."""
    values = array.ravel()[:: array.size // _MOST_VOXELS | 1]
    zero = values.min()
    is_blank = np.mean(values == zero) > _BLANK
    values = values[values != 0]
    if values.size < _FEWEST_VOXELS or (is_blank and zero == 0):
        return 0.0
    lowest, tenth, dark, middle, top = np.percentile(values, [0.1, 10, 20, 40, 99])
    if not is_blank:
        zero = lowest
        # A magnitude's noise starts abruptly. A long tail is a phased image's noise, or ringing.
        if lowest < 0 and tenth - lowest > _LONG_TAIL * (middle - tenth):
            zero = np.median(values[values < 2 * middle - lowest]) if dark < 0 else 0
    has_background = dark - lowest < _WIDEST_BACKGROUND * (top - lowest)
    return float(zero) if has_background and abs(zero) > _LEAST_OFFSET * (top - lowest) else 0.0


@stage
def without_offset(gas: Volume) -> Volume:
    """Take away a constant that was added to a gas image, as z-scoring or a DICOM intercept does.

    The darkest voxels of a magnitude image's background are at zero, so their value is the offset.

    Parameters
    ----------
    gas : Volume
        The gas image, in float32.

    Returns
    -------
    Volume
        `gas` itself, unless the offset is over 2% of its range. Exact zeros are padding, and stay.
    """
    zero = _zero_level(gas.array)
    return replace(gas, array=np.where(gas.array == 0, 0, gas.array - zero)) if zero else gas


def _area(mask: np.ndarray, axis: int) -> np.ndarray:
    return np.count_nonzero(mask, axis=tuple(other for other in range(3) if other != axis))


def _between(marks: np.ndarray, axis: int) -> np.ndarray:
    """What lies from the first mark to the last, in each line along an axis."""
    after = np.logical_or.accumulate(marks, axis)
    return after & np.flip(np.logical_or.accumulate(np.flip(marks, axis), axis), axis)


def _imaged(filled: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """The field of view is convex, so zeros with a value on both sides lie within it."""
    imaged = np.logical_or.reduce([_between(filled, axis) for axis in range(3)])
    has_noise = np.count_nonzero(filled & ~lungs) > 0.75 * np.count_nonzero(lungs)
    if not has_noise:
        imaged[:] = True
    for axis in range(3):
        areas = _area(filled & lungs, axis)
        planes = np.moveaxis(imaged, axis, 0)
        gaps, _ = ndimage.label(_area(filled, axis) == 0)
        for (gap,) in ndimage.find_objects(gaps):
            # On a blank background a defect is zero too, but it does not end in a plane.
            beside = areas[max(gap.start - 1, 0) : gap.stop + 1]
            if has_noise or beside.max() > 2 * _MOST_AT_BORDER * areas.max():
                planes[gap] = False
    return imaged


@stage
def imaged_lungs(gas: Volume, lungs: Volume) -> tuple[Volume, Volume | None]:
    """Leave out lung where the gas image was filled with zeros, because it was never imaged there.

    Parameters
    ----------
    gas : Volume
        The gas image.
    lungs : Volume
        The lung mask, on the same voxels in any order.

    Returns
    -------
    imaged : Volume
        The lungs within the gas image's true field of view, and `lungs` itself if that is all of them.
    unimaged : Volume or None
        The mask of the rest, if there is any.
    """
    filled, inside = on_grid(gas, lungs.grid, "gas image").array != 0, lungs.array > 0
    if filled[inside].all() or not filled[inside].any():
        return lungs, None
    lost = inside & ~_imaged(filled, inside)
    return (lungs.with_array(lungs.array * ~lost), lungs.with_array(lost)) if lost.any() else (lungs, None)


@stage
def cut_off_sides(lungs: Volume, unimaged: Volume | None = None) -> tuple[str, ...]:
    """Name the sides of the patient at which the lungs run into the edge of the field of view.

    Parameters
    ----------
    lungs : Volume
        The lungs that are measured.
    unimaged : Volume, optional
        The lung that `imaged_lungs` left out, on the same voxels.

    Returns
    -------
    tuple of str
        Any of "bottom", "top", "front", "back", "right" and "left".
    """
    inside = lungs.reoriented("SPL").array > 0
    beyond = unimaged.reoriented("SPL").array & ~inside if unimaged else None
    sides = []
    for axis, ends in enumerate(SIDES):
        areas = _area(inside, axis)
        cut = areas[[0, -1]]
        if beyond is not None:
            kept, lost = np.moveaxis(inside, axis, 0), np.moveaxis(beyond, axis, 0)
            cut += [np.count_nonzero(kept[1:] & lost[:-1]), np.count_nonzero(kept[:-1] & lost[1:])]
        sides += [end for end, area in zip(ends, cut, strict=True) if area > _MOST_AT_BORDER * areas.max()]
    return tuple(sides)


def _background_signal(gas: Volume, occupied: np.ndarray) -> np.ndarray:
    """Values well clear of what is `occupied`, without exact zeros (padding) or bright outliers."""
    clear = gas.array[~dilate_by_box(occupied, np.round(_CLEARANCE_MM / gas.spacing_mm).astype(int))]
    values = clear[clear != 0]
    if values.size < max(_FEWEST_VOXELS, _LEAST_FILLED * clear.size):
        return values[:0]
    values = values[:: values.size // _MOST_VOXELS | 1].astype(float)
    low, median, high = np.percentile(values, [10, 50, 90])
    return values[values <= median + 2 * (high - low)]


def _only_noise() -> InputError:
    return InputError(
        "The gas image is hardly brighter in the lungs than its noise, so it holds only noise there. Check "
        "that gas was delivered, that this is the ventilation scan, and that any mask belongs to it."
    )


@stage
def measure_snr(gas: Volume, lungs: Volume, other_gas: Volume | None = None) -> float | None:
    """Measure the SNR: the lungs' mean signal over the background's SD, times sqrt(2 - pi/2).

    Parameters
    ----------
    gas : Volume
        The magnitude gas image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.
    other_gas : Volume, optional
        Marks signal outside the lungs, such as airways, which is not background.

    Returns
    -------
    float or None
        None when the image has no background. Lungs that hold only noise are refused.
    """
    inside, other_gas = lungs_on(gas, lungs).array > 0, on_grid(other_gas, gas.grid, "mask of other gas")
    background = _background_signal(gas, inside if other_gas is None else inside | (other_gas.array > 0))
    # In an image of pure noise the network finds gas everywhere.
    background = background if background.size else _background_signal(gas, inside)
    if not background.size or not np.ptp(background):
        return None
    mean = float(gas.array[inside].mean(dtype=float))
    if mean < _LEAST_OVER_BACKGROUND * np.abs(background).mean():
        raise _only_noise()
    return mean / float(background.std()) * _RAYLEIGH_SD


def _roughness_snr(gas: Volume, inside: np.ndarray, step_mm: float) -> float | None:
    box, step = bounding_box(inside), whole_voxels(step_mm, gas.grid) * (0, 1, 1)
    rough, deep = gas.array[box], np.pad(inside[box], 1)
    for axis in (1, 2):
        rough = np.roll(rough, step[axis], axis) - 2 * rough + np.roll(rough, -step[axis], axis)
        deep = erode(deep, step * (np.arange(3) == axis))
    deep = deep[1:-1, 1:-1, 1:-1]
    if deep.sum() < _FEWEST_VOXELS or not (noise := np.median(np.abs(rough[deep])) / (6 * _MAD_OVER_SD)):
        return None
    return float(gas.array[box][deep].mean() / noise)


@stage
def snr_within_lungs(gas: Volume, lungs: Volume) -> float | None:
    """Estimate the SNR of a gas image whose background is blank, from the roughness of its lungs.

    The noise is the median size of a second difference along both rows and columns (Immerkaer 1996), which
    smooth anatomy does not reach. Fine texture counts as noise, so a clean scan reads low.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.

    Returns
    -------
    float or None
        None when the lungs are too thin or show no noise at all. Lungs that hold only noise are refused.
    """
    inside = (lungs_on(gas, lungs).array > 0) & (gas.array != 0)
    snr, coarse = (_roughness_snr(gas, inside, step_mm) for step_mm in _NOISE_STEPS_MM)
    if snr and snr < _LEAST_OVER_BACKGROUND * _RAYLEIGH_MEAN_OVER_SD:
        raise _only_noise()
    # Defects are rough over the longer step too, so it is no ground for a refusal.
    return coarse if snr and coarse and snr > _SMOOTH_NOISE * coarse else snr
