"""The gas in the chest, traced once for both the registration and the check of a mask."""

from dataclasses import dataclass

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.filters import blurred, local_mean
from parenchyma.image.morphology import (
    NEIGHBOURS,
    Box,
    bounding_box,
    dilate_by_box,
    erode,
    uncropped,
    whole_voxels,
)
from parenchyma.image.resampling import coarsened, cropped
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.registration.outline import Outline
from parenchyma.reuse import stage

_DENOISING_MM = 2.0
_LEVEL_MM = 12.0
# This much of the brightest signal may be airway, so the search for the lung's level starts below it.
_MOST_AIRWAY_ML = 150.0
# Lung that is dimmer than this, against the usual ventilated signal, is too faint to show an edge.
_DIMMEST = 0.4
# The background is measured this far round the ventilated lung, and gas is traced this far.
_MARGIN_MM, _NEAR_MM = 30.0, 10.0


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


@dataclass(frozen=True, eq=False, repr=False)
class TracedGas:
    """Where the gas lies, on the coarsened gas grid.

    Attributes
    ----------
    fraction : Volume
        The `gas_fraction`, and 0 outside `box`.
    box : tuple of slice
        The part of that grid which was traced.
    outline : Outline
        Points on the gas's edge.
    """

    fraction: Volume
    box: Box
    outline: Outline


@stage
def trace_gas(gas: Volume, ventilated: Volume | None, airways: Volume | None) -> TracedGas:
    """Find the gas in the lungs, and its edge.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    ventilated : Volume or None
        The network's mask of ventilated lung, on the same voxels. Only gas near it is traced, because the
        streaks of a radial scan can be as bright as lung.
    airways : Volume or None
        A mask of gas that does not count, on the same voxels.

    Returns
    -------
    TracedGas
        The gas's fraction and outline.
    """
    if airways := on_grid(airways, gas.grid, "airway mask"):
        gas = gas.with_array(gas.array * (airways.array == 0))
    seen = coarsened(on_grid(ventilated, gas.grid, "ventilated lung") or gas).array > 0
    coarse = coarsened(gas)
    seen |= not seen.any()
    box = bounding_box(seen, np.ceil(_MARGIN_MM / coarse.spacing_mm).astype(int))
    fraction = gas_fraction(cropped(coarse, box))
    near = dilate_by_box(seen[box], whole_voxels(_NEAR_MM, coarse.grid, across_slices=True))
    fraction = fraction.with_array(fraction.array * near)
    whole = coarse.with_array(uncropped(fraction.array, box, coarse.grid.shape))
    return TracedGas(whole, box, Outline.of(fraction))
