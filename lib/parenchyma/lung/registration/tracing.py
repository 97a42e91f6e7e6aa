"""The gas in the chest, traced once for both the registration and the check of a mask."""

from dataclasses import dataclass

import numpy as np

from parenchyma.image.morphology import Box, bounding_box, uncropped
from parenchyma.image.resampling import coarsened, cropped
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.cavity.gas import gas_fraction
from parenchyma.lung.registration.outline import Outline
from parenchyma.reuse import stage

_MARGIN_MM = 30.0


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
        The network's mask of ventilated lung, on the same voxels. Only a box round it is traced, because the
        streaks at the border of a radial scan can be as bright as lung.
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
    box = bounding_box(seen | (not seen.any()), np.ceil(_MARGIN_MM / coarse.spacing_mm).astype(int))
    fraction = gas_fraction(cropped(coarse, box))
    whole = coarse.with_array(uncropped(fraction.array, box, coarse.grid.shape))
    return TracedGas(whole, box, Outline.of(fraction))
