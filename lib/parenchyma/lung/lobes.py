"""The five lobes: a user's own, or an estimate from the lungs' shape and the fissures' usual course."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.sides import LEFT, RIGHT, split_sides
from parenchyma.reuse import stage

# In the order of their labels, 1 to 5.
LOBES = ("right_upper_lobe", "right_middle_lobe", "right_lower_lobe", "left_upper_lobe", "left_lower_lobe")
_LABELS = {RIGHT: (1, 2, 3), LEFT: (4, 5)}
# Of both lungs, in 32 supine volunteers on CT (PMC7490509, table 3).
_VOLUME_PERCENT = {1: 17.9, 2: 9.3, 3: 26.5, 4: 23.1, 5: 23.2}
# Slopes are in SDs of the lung's own voxels, so the fissures stretch with it. Their signs are published
# (Raasch et al. 1982; docs/lung-regions.md); their sizes are round numbers that were fitted to no scan.
# The oblique fissure's fall from back to front; how far it faces sideways; and how much more so higher up.
_OBLIQUE = {RIGHT: (1.0, 0.12, 0.06), LEFT: (1.2, 0.03, 0.12)}
# The horizontal fissure's fall towards the front, and towards the side.
_HORIZONTAL = (0.15, 0.1)
_FIT_SAMPLES = 40_000

_FEWEST_LAYERS = 5
# The smaller lung normally holds 43 to 49% of the volume, and height and depth are over half of the width.
_LEAST_SIDE = 0.3
_LEAST_PROPORTION = 0.4
# A whole lung tapers, so its area changes by a small part of its greatest from one layer to the next;
# by more when the layers are thick.
_THIN_STEP, _STEP_PER_LAYER, _THICK_STEP = 0.5, 2.5, 0.85
_ENDS = (("base", "apex"), ("front", "back"), ("right side", "left side"))


@dataclass(frozen=True, eq=False)
class Lobes:
    """The lobes that an analysis reports by.

    Attributes
    ----------
    labels : Volume or None
        1 to 5: right upper, middle and lower; left upper and lower.
    source : {"estimated", "given"} or None
        Whether they come from the lungs' shape or from the user's regions image.
    missing_reason : str or None
        Why there are none.
    """

    labels: Volume | None = None
    source: Literal["estimated", "given"] | None = None
    missing_reason: str | None = None


def _shape_fault(sides: np.ndarray, spacing_mm: np.ndarray) -> str | None:
    """What shows that these are not two whole lungs. `sides` runs "SPL", and is cropped to them."""
    inside = sides > 0
    if min(sides.shape) < _FEWEST_LAYERS:
        return f"the lungs span only {min(sides.shape)} of the {_FEWEST_LAYERS} slices that are needed"
    right = np.count_nonzero(sides == RIGHT) / np.count_nonzero(inside)
    if min(right, 1 - right) < _LEAST_SIDE:
        return f"the right lung has {right:.0%} of the volume, so one lung is missing or much reduced"
    height, depth, width = sides.shape * spacing_mm
    if min(height, depth) < _LEAST_PROPORTION * width:
        return f"the lungs are {width:.0f} mm wide, but only {height:.0f} mm high and {depth:.0f} mm deep"
    rows = inside.sum(axis=2, dtype=np.int32)
    profiles = rows.sum(axis=1), rows.sum(axis=0), inside.sum(axis=(0, 1), dtype=np.int32)
    for areas, ends in zip(profiles, _ENDS, strict=True):
        steps = np.diff(areas, prepend=0, append=0)
        for step, end in zip((steps.max(), -steps.min()), ends, strict=True):
            if step > min(_THIN_STEP + _STEP_PER_LAYER / areas.size, _THICK_STEP) * areas.max():
                return f"the lungs are cut off at the {end}"
    return None


def _lobes_of_one_lung(inside: np.ndarray, steps_mm: np.ndarray, side: int) -> np.ndarray:
    """Slide each fissure until the lobes have their usual volumes. `steps_mm` is the grid's 3 x 3 affine."""
    stride = max(1, round((inside.size / _FIT_SAMPLES) ** (1 / 3)))
    strides = np.clip(np.array(inside.shape) // 16, 1, stride)
    sample = tuple(
        i * n for i, n in zip(np.nonzero(inside[tuple(np.s_[::n] for n in strides)]), strides, strict=True)
    )

    def sampled(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, inside.shape)[sample]

    def standardised(step_mm: np.ndarray) -> np.ndarray:
        # Leaving out the zero steps keeps the arrays one-dimensional, unless the scan is oblique.
        indices: tuple[np.ndarray, ...] = np.indices(inside.shape, np.float32, sparse=True)
        position = np.asarray(
            sum(float(mm) * i for mm, i in zip(step_mm, indices, strict=True) if abs(mm) > 1e-4)
        )
        return (position - sampled(position).mean()) / sampled(position).std()

    lateral, front, up = map(standardised, steps_mm * [[1 if side == LEFT else -1], [-1], [1]])
    upper, *middle, lower = _LABELS[side]
    percents = np.array([_VOLUME_PERCENT[label] for label in _LABELS[side]])
    fall, facing, twist = _OBLIQUE[side]
    oblique = up + (facing + twist * up) * lateral + fall * front
    is_lower = oblique < np.quantile(sampled(oblique), percents[-1] / percents.sum())
    labels = np.where(is_lower, np.uint8(lower), np.uint8(upper))
    if middle:
        horizontal = up + _HORIZONTAL[0] * front + _HORIZONTAL[1] * lateral
        level = np.quantile(sampled(horizontal)[~sampled(is_lower)], percents[1] / percents[:2].sum())
        labels += ~is_lower & (horizontal < level)
    return labels * inside


def estimate_lobes(lungs: Volume) -> Volume:
    """Estimate the five lobes from the shape of the lungs.

    MRI does not show the fissures. Each is given its average course, stretched to this lung, and placed so
    that the lobes have their average volumes. So a collapsed or overinflated lobe is not seen as such.

    Parameters
    ----------
    lungs : Volume
        A lung mask in any orientation, or the two lungs labelled 1 and 2. For a proton image alone,
        give `find_cavity(proton).lungs`.

    Returns
    -------
    Volume
        On the same grid, 1 to 5: right upper, middle and lower; left upper and lower.

    Raises
    ------
    InputError
        If the mask does not show two whole lungs.
    """
    is_by_side = lungs_on(lungs, lungs).array.max() == LEFT
    turned = (lungs if is_by_side else split_sides(lungs)).reoriented("SPL")
    box = bounding_box(turned.array > 0)
    sides = np.ascontiguousarray(turned.array[box])
    if is_by_side and (sides[..., 0] == LEFT).any() and (sides[..., -1] == RIGHT).any():
        sides = np.where(sides > 0, RIGHT + LEFT - sides, 0)
    if fault := _shape_fault(sides, turned.spacing_mm):
        raise InputError(f"Lobes cannot be estimated: {fault}. Give your own as the regions image.")
    labels = np.zeros(turned.grid.shape, np.uint8)
    for side in _LABELS:
        inside = sides == side
        own = bounding_box(inside)
        labels[box][own] += _lobes_of_one_lung(inside[own], turned.grid.affine[:3, :3], side)
    return turned.with_array(labels).on(lungs.grid)


def _renumbered(labels: Volume, lungs: Volume) -> Volume:
    """Name a user's five lobes by where they lie, since each program numbers them in its own way."""
    inside = (lungs.array > 0) & (labels.array > 0)
    values, which, sizes = np.unique(labels.array[inside], return_inverse=True, return_counts=True)
    is_left = np.bincount(which, lungs.array[inside] == LEFT) > sizes / 2
    if (values.size, is_left.sum()) != (5, 2):
        raise InputError(
            "The regions image takes the place of estimated lobes, and its labels are not three in the right "
            "lung and two in the left. They are reported by number."
        )
    centres = np.transpose([np.bincount(which, index) / sizes for index in np.nonzero(inside)])
    _, back, up = lungs.grid.to_patient(centres).T
    order = np.lexsort((-up, is_left))
    # The middle lobe can lie lower than the lower lobe's centre, but it is always in front of it.
    order[1:3] = sorted(order[1:3], key=lambda label: back[label] - up[label])
    lobes = np.zeros(inside.shape, np.uint8)
    lobes[inside] = (np.argsort(order) + 1)[which]
    return lungs.with_array(lobes)


@stage
def find_lobes(lungs: Volume, labels: Volume | None) -> Lobes:
    """Take the user's lobes if there is a regions image, and otherwise estimate them.

    Parameters
    ----------
    lungs : Volume
        1 for the right lung and 2 for the left.
    labels : Volume or None
        The regions image, as `place_labels` put it on the lungs.

    Returns
    -------
    Lobes
        The labels and their source, or why there are none.
    """
    try:
        if labels is None:
            return Lobes(estimate_lobes(lungs), "estimated")
        return Lobes(_renumbered(labels, lungs), "given")
    except InputError as error:
        return Lobes(missing_reason=str(error))
