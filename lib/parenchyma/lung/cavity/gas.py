"""What the gas image says about the cavity: wherever there is gas, other than in an airway, there is lung."""

import numpy as np

from parenchyma.image.filters import local_mean
from parenchyma.image.morphology import dilate, erode, whole_voxels
from parenchyma.image.volume import Volume, on_grid

# How far beyond the cavity's wall gas may add lung.
_REACH_MM = 5.0
# The gas's weight at the wall grows to this as the lung just inside goes from poorly to well filled.
# Filling is judged over more than the blur of a 3D gas scan, which empties the thin tips of healthy lung.
_MOST_TRUST, _FILLINGS, _FILLING_MM = 0.7, (0.55, 0.85), 10.0
# Fractions of the cavity: certainly lung, and well inside the wall.
_CERTAIN, _INSIDE = 0.95, 0.8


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


def settle_wall(cavity: Volume, gas: Volume, scale: float = 1.0) -> Volume:
    """Correct the registered cavity by the gas, within a voxel or two of its wall.

    Beside well-filled lung both images show the same edge. Beside a defect only the proton image does.

    Parameters
    ----------
    cavity : Volume
        The fraction of each voxel that is lung.
    gas : Volume
        The `gas_fraction`, on the same voxels.
    scale : float
        The lungs' size, against an adult's. An adult's window would average away a child's thin defects.

    Returns
    -------
    Volume
        The corrected fraction.
    """
    fraction, grid = cavity.array, cavity.grid
    gas = on_grid(gas, grid, "gas map")
    filling = local_mean(gas.array, fraction > _INSIDE, scale * _FILLING_MM, grid, fallback=0)
    trust = _MOST_TRUST * ((filling - _FILLINGS[0]) / (_FILLINGS[1] - _FILLINGS[0])).clip(0, 1)
    blended = fraction + trust * (fraction < _CERTAIN) * (gas.array - fraction)
    return cavity.with_array(
        np.maximum(blended, gas.array * dilate(fraction >= 0.25, whole_voxels(_REACH_MM, grid)))
    )
