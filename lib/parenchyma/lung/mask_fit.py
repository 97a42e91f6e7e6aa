"""Whether a lung mask can be right: its size, and how it lies on the gas."""

from functools import partial

import numpy as np

from parenchyma.errors import InputError
from parenchyma.flags import Flag, flag
from parenchyma.image.filters import EDGE_BLUR_MM, blurred
from parenchyma.image.morphology import bounding_box, dilate, opening, whole_voxels
from parenchyma.image.resampling import coarsened, cropped
from parenchyma.image.volume import Volume
from parenchyma.lung.background import SIDES
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.registration.outline import MIRRORS, Outline, mirrored
from parenchyma.lung.registration.tracing import trace_gas
from parenchyma.reuse import stage

# From an adult at rest to a hyperinflated one. A child's lungs are smaller, but fill as much of the cube on
# their longest side: about a fifth, or half that for one lung.
_PLAUSIBLE_VOLUME_L, _LEAST_OF_CUBE, _SHORTEST_LUNG_MM = (0.7, 9.0), 0.05, 100.0
_TOLERANCE_MM = 3.5
# Gaps from the gas's edge to the wall that are no misfit: for a mask drawn tightly, and one drawn loosely.
_TIGHT_MM, _LOOSE_MM = (-5.0, 3.0), (-2.0, 6.0)
_RIND_MM = (4.5, 14.0)
# Percentages of the edge on the wall: the least for a tight mask, and the least that leaves no question.
_LEAST_ON_WALL_PERCENT, _CLEAR_ON_WALL_PERCENT = 53.0, 65.0
# The borders of defects lower that least percentage, by this much in a mask that is all dark.
_LOST_TO_DEFECTS_PERCENT = 24.0
# In a mask that is far too large, the few edges near its wall can lie on it by chance.
_LEAST_REACHED = 0.14
# How many times as much of the edge a mirrored or shifted mask must put on the wall to be believed.
_GAIN, _SHIFTS_MM = 1.25, np.array([7.0, 14.0, 21.0, 28.0])
# As fractions of the mask: a misfit can only add what is dark, and defects do not change the gas outside.
_LEAST_DARK, _LEAST_OUTSIDE, _MOST_OUTSIDE = 0.04, 0.02, 0.25
# A mask that misses this fraction of the gas, and is as dark, is refused.
_REFUSED = 0.3


def _better_placement(outline: Outline, wall: Volume, centre_mm: np.ndarray) -> str | None:
    """How to mirror or shift a mask so that far more of the gas's edge lies on its wall."""
    gaps_mm = {
        f"mirrored {way}": outline.gaps_mm(mirrored(wall, axis, centre_mm))
        for axis, way in enumerate(MIRRORS)
    }
    for axis, (spacing_mm, ends) in enumerate(
        zip(wall.reoriented("LPS").spacing_mm, SIDES[::-1], strict=True)
    ):
        for length_mm in np.unique(np.maximum(np.round(_SHIFTS_MM / spacing_mm), 1)) * spacing_mm:
            for sign, end in zip((1, -1), ends, strict=True):
                move = partial(np.add, sign * length_mm * np.eye(3)[axis])
                gaps_mm[f"moved {length_mm:.0f} mm to the patient's {end}"] = outline.gaps_mm(wall, move)
    best = max(gaps_mm, key=lambda name: outline.on_wall(gaps_mm[name], _TIGHT_MM))
    own = max(outline.on_wall(outline.gaps_mm(wall), span) for span in (_TIGHT_MM, _LOOSE_MM))
    gains = outline.on_wall(gaps_mm[best], _TIGHT_MM) > _GAIN * own
    fits = outline.on_wall_percent(gaps_mm[best], _TIGHT_MM) > _LEAST_ON_WALL_PERCENT
    return best if gains and fits else None


@stage
def check_mask_fit(
    gas: Volume,
    lungs: Volume,
    ventilated: Volume | None = None,
    airways: Volume | None = None,
    *,
    may_refuse: bool,
) -> tuple[Flag, ...]:
    """Doubt or refuse a lung mask that does not line up with the gas image.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.
    ventilated, airways : Volume, optional
        The network's two masks. Gas counts only in a box round the first, and not in the second.
    may_refuse : bool
        Whether a gross mismatch raises InputError, as it does for a supplied mask that nobody has edited.

    Returns
    -------
    tuple of Flag
        `mask_mismatch`, `unventilated_rind` or nothing.
    """
    lungs = lungs_on(gas, lungs)
    inside = lungs.with_array(lungs.array > 0)
    traced = trace_gas(gas, ventilated, airways)
    mask, outline = coarsened(inside), traced.outline
    reach, lung = whole_voxels(_TOLERANCE_MM, mask.grid), mask.array >= 0.5
    # Opening leaves out noise and the thinner airways.
    seen = opening(traced.fraction.array >= 0.5, reach)
    size = np.count_nonzero(inside.array) * gas.grid.voxel_ml / mask.grid.voxel_ml
    dark = np.count_nonzero(opening(lung & ~seen, reach)) / size
    missed = np.count_nonzero(seen & ~dilate(mask.array >= 0.25, reach))
    outside = missed / (np.count_nonzero(seen) or 1)
    seen_outside = f"{outside:.0%} of the ventilated lung lies outside the lung mask"
    if may_refuse and min(outside, dark) > _REFUSED and missed > _MOST_OUTSIDE * size:
        raise InputError(
            f"The lung mask does not fit the gas image: {seen_outside}, and {dark:.0%} of the mask is dark. "
            "Check that it was drawn on this scan, that both have the same orientation, and that the gas and "
            "proton inputs are not swapped.",
            lungs=lungs,
        )
    wall = cropped(mask, bounding_box(mask.array, 4))
    wall = wall.with_array(blurred(wall.array, EDGE_BLUR_MM * whole_voxels(1e-3, wall.grid), wall.grid))
    gaps_mm = outline.gaps_mm(wall)
    tight, loose, rind = (outline.on_wall_percent(gaps_mm, span) for span in (_TIGHT_MM, _LOOSE_MM, _RIND_MM))
    if rind > _CLEAR_ON_WALL_PERCENT:
        return (flag("unventilated_rind", rind_mm=np.median(gaps_mm[np.isfinite(gaps_mm)])),)
    least_percent = _LEAST_ON_WALL_PERCENT - _LOST_TO_DEFECTS_PERCENT * dark
    is_suspect = dark > _LEAST_DARK and (
        max(tight, loose) < _CLEAR_ON_WALL_PERCENT or outside > _LEAST_OUTSIDE
    )
    if is_suspect and (placement := _better_placement(outline, wall, gas.grid.centre_mm)):
        reason = f"The lung mask fits the gas better when {placement}"
    elif is_suspect and tight < least_percent and loose < _CLEAR_ON_WALL_PERCENT:
        reason = f"Only {tight:.0f}% of the gas's edge follows the lung mask's"
    elif (
        is_suspect
        and outline.on_wall(gaps_mm, (_TIGHT_MM[0], _LOOSE_MM[1])) < _LEAST_REACHED * outline.weights.sum()
    ):
        reason = "Hardly any of the gas's edge reaches the lung mask's"
    elif missed > _MOST_OUTSIDE * size:
        reason = seen_outside
    else:
        return ()
    return (flag("mask_mismatch", seen=reason),)


@stage
def check_lung_volume(
    lungs: Volume, cut_sides: tuple[str, ...], possible_l: tuple[float, float]
) -> tuple[Flag, ...]:
    """Refuse lungs of a volume that nobody has, and doubt an unlikely one.

    Parameters
    ----------
    lungs : Volume
        The lung mask, which is not empty.
    cut_sides : tuple of str
        What `cut_off_sides` gave. A slab, which is cut on two opposite sides, may be as small as it likes.
    possible_l : tuple of float
        The least and the largest volume that is not refused, in litres.

    Returns
    -------
    tuple of Flag
        `implausible_lung_volume`, or nothing.
    """
    volume_l = np.count_nonzero(lungs.array) * lungs.grid.voxel_ml / 1000
    is_slab = any(set(ends) <= set(cut_sides) for ends in SIDES)
    if volume_l > possible_l[1] or (volume_l < possible_l[0] and not is_slab):
        raise InputError(
            f"The lungs measure {volume_l:.3g} L, where {possible_l[0]:g} to {possible_l[1]:g} L is "
            "possible. Check the voxel size in the header, and correct the lung mask or paint it in review. "
            "If the volume is right, widen the setting possible_volume_l.",
            lungs=lungs,
        )
    longest_mm = (np.array(lungs.array[bounding_box(lungs.array)].shape) * lungs.spacing_mm).max()
    least_l, most_l = _PLAUSIBLE_VOLUME_L
    if not cut_sides:
        least_l = min(least_l, round(_LEAST_OF_CUBE * max(longest_mm, _SHORTEST_LUNG_MM) ** 3 / 1e6, 2))
    if volume_l > most_l or (volume_l < least_l and not is_slab):
        return (flag("implausible_lung_volume", volume_l=volume_l, least_l=least_l, most_l=most_l),)
    return ()
