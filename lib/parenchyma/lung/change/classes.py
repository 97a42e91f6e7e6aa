"""The treatment-response map, and which differences between two defect maps count as change."""

from functools import partial

import numpy as np
from scipy import ndimage

from parenchyma.image.filters import blurred, normalised_convolution
from parenchyma.image.morphology import bounding_box, uncropped
from parenchyma.image.volume import Volume
from parenchyma.lung.change.alignment import Alignment, highest
from parenchyma.lung.change.visit import Visit
from parenchyma.lung.size import SizeSettings

# The labels of the `change` map, from 1. It is 0 where nothing was compared.
CLASSES = ("ventilated", "resolved", "new", "persistent")
VENTILATED, RESOLVED, NEW, PERSISTENT = range(1, 5)
# In an adult: well above the registration's error, so that a border which is a little out averages away.
SMOOTHING_MM = 6.0
# Below this part of the least change, a voxel only crossed a threshold, and nothing happened to it.
FAINTEST = 0.2


def response_map(before: Visit, alignment: Alignment) -> Volume:
    """Map the change in normalised ventilation, as a local mean within the lungs.

    Parameters
    ----------
    before : Visit
        The earlier visit.
    alignment : Alignment
        The later visit, laid over it.

    Returns
    -------
    Volume
        Later minus earlier, where 1 is the median signal of ventilated lung. It is 0 outside the lungs.
    """
    grid, box = before.lungs.grid, bounding_box(alignment.compared.array > 0, 1)
    inside = (alignment.compared.array[box] > 0).astype(np.float32)
    smooth = partial(blurred, sigma_mm=SMOOTHING_MM * SizeSettings().scale(before.lungs), grid=grid)
    difference = alignment.ventilation.array[box] - before.ventilation.array[box]
    response = normalised_convolution(difference, inside, smooth, fallback=0) * inside
    return Volume(uncropped(response, box, grid.shape), grid)


def _patches_reaching(candidates: np.ndarray, size: np.ndarray, least: float) -> np.ndarray:
    patches, count = ndimage.label(candidates)
    reaches = np.zeros(count + 1, bool)
    reaches[patches[candidates & (size >= least)]] = True
    return reaches[patches]


def classify_change(before: Visit, alignment: Alignment, response: Volume, least_change: float) -> Volume:
    """Label each voxel as ventilated, resolved, new or persistent. This rule is the project's own.

    Two scans with no change still disagree along every defect's border. So a connected patch of difference
    counts, whole, only if the response reaches `least_change` somewhere in it. What is left over in the two
    directions cancels, since a border that is out of place gains on one side what it loses on the other. The
    excess is defects growing or shrinking at their rims, and goes to the voxels that changed most. A voxel
    whose difference does not count keeps its earlier state.

    Parameters
    ----------
    before : Visit
        The earlier visit.
    alignment : Alignment
        The later visit, laid over it.
    response : Volume
        What `response_map` gave.
    least_change : float
        From 0 to 1, in the unit of `response`.

    Returns
    -------
    Volume
        1 for ventilated at both visits, 2 for resolved, 3 for new and 4 for persistent defect.
    """
    box = bounding_box(alignment.compared.array > 0)
    inside, gain = alignment.compared.array[box] > 0, response.array[box]
    was, now = before.defects.array[box] & inside, alignment.defects.array[box]
    resolved, new = was & ~now, now & ~was
    if least_change:
        cleared, closed = resolved, new
        resolved = _patches_reaching(cleared, gain, least_change)
        new = _patches_reaching(closed, -gain, least_change)
        cleared, closed = cleared & ~resolved, closed & ~new
        excess = int(cleared.sum()) - int(closed.sum())
        resolved |= highest(gain, cleared & (gain >= FAINTEST * least_change), excess)
        new |= highest(-gain, closed & (-gain >= FAINTEST * least_change), -excess)
    labels = np.select([resolved, new, was, inside], [RESOLVED, NEW, PERSISTENT, VENTILATED]).astype(np.uint8)
    return response.with_array(uncropped(labels, box, response.grid.shape))
