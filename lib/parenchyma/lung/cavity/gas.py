"""What the gas image says about the cavity: wherever there is gas, other than in an airway, there is lung."""

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.filters import blurred, local_mean
from parenchyma.image.morphology import NEIGHBOURS, dilate, erode, whole_voxels
from parenchyma.image.volume import Volume, on_grid

_DENOISING_MM = 2.0
_LEVEL_MM = 12.0
# This much of the brightest signal may be airway, so the search for the lung's level starts below it.
_MOST_AIRWAY_ML = 150.0
# Lung that is dimmer than this, against the usual ventilated signal, is too faint to show an edge.
_DIMMEST = 0.4
# How far beyond the cavity's wall gas may add lung.
_REACH_MM = 5.0
# The gas's weight at the wall grows to this as the lung just inside goes from poorly to well filled.
# Filling is judged over more than the blur of a 3D gas scan, which empties the thin tips of healthy lung.
_MOST_TRUST, _FILLINGS, _FILLING_MM = 0.7, (0.55, 0.85), 10.0
# Fractions of the cavity: certainly lung, and well inside the wall.
_CERTAIN, _INSIDE = 0.95, 0.8


def _no_signal() -> InputError:
    return InputError("The gas image has no signal above its noise. Check that it is the ventilation image.")


def _median(ascending: np.ndarray) -> float:
    return float(ascending[(ascending.size - 1) // 2 : ascending.size // 2 + 1].mean())


def _usual_signals(smooth: np.ndarray, voxel_ml: float) -> tuple[float, float]:
    """The medians of the background and of ventilated lung."""
    values = np.sort(smooth.ravel()[:: max(1, smooth.size // 100_000) | 1]).astype(float)
    top = max(1 - _MOST_AIRWAY_ML / (smooth.size * voxel_ml), 0.9)
    lowest, level = np.interp(np.array([0.05, top]) * (values.size - 1), np.arange(values.size), values)
    if level <= max(lowest, 0):
        raise _no_signal()
    floor = _median(values[: np.searchsorted(values, (lowest + level) / 2)])
    for _ in range(6):
        # A streaky background is far larger than the lungs, and its peaks must not draw the level down.
        dim = np.searchsorted(values, max(lowest + 0.4 * (level - lowest), min(3 * floor, 0.7 * level)))
        level = _median(values[dim:])
    return max(_median(values[:dim]), 0), level


def gas_fraction(gas: Volume) -> Volume:
    """Express the gas signal as a fraction of that of the ventilated lung nearby.

    Shading and uneven ventilation cancel, so the lung's edge is at 0.5 wherever gas reaches it.

    Parameters
    ----------
    gas : Volume
        The gas image, in voxels of about 3 mm or more, as `coarsened` gives them.

    Returns
    -------
    Volume
        From 0 to 1.
    """
    floor, usual = _usual_signals(blurred(gas.array, _DENOISING_MM, gas.grid), gas.grid.voxel_ml)
    # The noise floor of a magnitude image adds in quadrature.
    signal = np.sqrt(np.maximum((gas.array / usual).clip(0, 3) ** 2 - (floor / usual) ** 2, 0))
    smooth = blurred(signal, _DENOISING_MM, gas.grid)
    dimmest = np.clip(3 * floor / usual, _DIMMEST, 1).astype(np.float32)
    level = np.full_like(signal, 0.7)
    for _ in range(2):
        interior = erode(smooth > 0.5 * level, NEIGHBOURS)
        level = local_mean(signal, interior, _LEVEL_MM, gas.grid, fallback=1).clip(dimmest)
    if not (signal > level / 2).any():
        raise _no_signal()
    return gas.with_array((signal / level).clip(0, 1))


def without_dark_lining(cavity: Volume, rough: Volume, gas: Volume) -> Volume:
    """Take away the thin layer without gas that a threshold adds to the automatic cavity.

    Ribs, cartilage and the blurred border of the heart are as dark as lung, and would count as defect.

    Parameters
    ----------
    cavity : Volume
        The fraction of each voxel that is lung by region growing or fuzzy c-means.
    rough : Volume
        That of the automatic cavity, on the same voxels.
    gas : Volume
        The `gas_fraction`, on the same voxels.

    Returns
    -------
    Volume
        `cavity`, less that layer. A thicker addition, such as lung that a seed has rescued, stays.
    """
    grid, reach = cavity.grid, whole_voxels(_REACH_MM, cavity.grid)
    known = np.maximum(on_grid(rough, grid, "rough cavity").array, on_grid(gas, grid, "gas map").array)
    thick = dilate(erode((cavity.array >= 0.5) & (known < 0.5), reach), 2 * reach)
    return cavity.with_array(np.minimum(cavity.array, np.maximum(known, thick)))


def settle_wall(cavity: Volume, gas: Volume) -> Volume:
    """Correct the registered cavity by the gas, within a voxel or two of its wall.

    Beside well-filled lung both images show the same edge. Beside a defect only the proton image does.

    Parameters
    ----------
    cavity : Volume
        The fraction of each voxel that is lung.
    gas : Volume
        The `gas_fraction`, on the same voxels.

    Returns
    -------
    Volume
        The corrected fraction.
    """
    fraction, grid = cavity.array, cavity.grid
    gas = on_grid(gas, grid, "gas map")
    filling = local_mean(gas.array, fraction > _INSIDE, _FILLING_MM, grid, fallback=0)
    trust = _MOST_TRUST * ((filling - _FILLINGS[0]) / (_FILLINGS[1] - _FILLINGS[0])).clip(0, 1)
    blended = fraction + trust * (fraction < _CERTAIN) * (gas.array - fraction)
    return cavity.with_array(
        np.maximum(blended, gas.array * dilate(fraction >= 0.25, whole_voxels(_REACH_MM, grid)))
    )
