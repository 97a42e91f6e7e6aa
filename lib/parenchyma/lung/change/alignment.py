"""Laying a later visit over an earlier one, by their lung cavities alone."""

from dataclasses import dataclass

import numpy as np

from parenchyma.errors import InputError
from parenchyma.flags import Flag, flag
from parenchyma.image.morphology import bounding_box, uncropped, whole_voxels
from parenchyma.image.resampling import coarsened, cropped
from parenchyma.image.volume import Volume
from parenchyma.lung.change.visit import Visit
from parenchyma.lung.registration.edges import EdgeMatch, fit_cavities
from parenchyma.lung.registration.transform import Registration
from parenchyma.reuse import stage

# Room round the lungs for their blurred edge, and for a picture.
_MARGIN_MM = 20.0
# A voxel on the wall may hold little of the later cavity, which still says whether it is defect.
_LEAST_FRACTION = 0.1
# Below these, a comparison is refused; then doubted. docs/lung-change.md has what right and wrong pairs give.
_REFUSED_DICE, _REFUSED_COMPARED_PERCENT = 0.7, 50.0
_LEAST_DICE, _LEAST_COMPARED_PERCENT, _LEAST_ON_WALL_PERCENT = 0.88, 95.0, 75.0
# One person's lungs at two breath-holds of one protocol differ by less than this factor.
_MOST_VOLUME_RATIO = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The later visit on the earlier one's upright grid, and how well their cavities fit.

    Attributes
    ----------
    registration : Registration
        From the earlier visit to the later: its `to_proton` gives positions in the later scan.
    ventilation, lungs, defects : Volume
        The later visit's maps, moved. Its defects are given only within `compared`.
    compared : Volume
        The earlier visit's lungs, with their sides, wherever the later visit shows them too.
    dice : float
        The overlap of the two cavities, within both fields of view.
    compared_percent : float
        The percentage of the earlier lungs that is in `compared`.
    match : EdgeMatch
        How well the walls met before any bending, which tells one chest from another.
    """

    registration: Registration
    ventilation: Volume
    lungs: Volume
    defects: Volume
    compared: Volume
    dice: float
    compared_percent: float
    match: EdgeMatch


def _box(lungs: Volume) -> tuple[slice, ...]:
    return bounding_box(lungs.array > 0, whole_voxels(_MARGIN_MM, lungs.grid, across_slices=True) + 1)


def _cavity(lungs: Volume) -> Volume:
    return coarsened(cropped(lungs.with_array(lungs.array > 0), _box(lungs)))


def highest(values: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """Pick the voxels with the highest values.

    Parameters
    ----------
    values : ndarray
        What they are ranked by.
    among : ndarray of bool
        The voxels to choose from.
    count : int
        How many are wanted. All are taken if there are fewer.

    Returns
    -------
    ndarray of bool
        Those voxels.
    """
    places, picked = np.flatnonzero(among), np.zeros(among.shape, bool)
    picked.flat[places[np.argsort(-values[among], kind="stable")[: max(count, 0)]]] = True
    return picked


@stage
def align(lungs: Volume, after: Visit) -> Alignment:
    """Register two visits by the walls of their cavities, and move the later one's maps.

    The fit sees neither gas image nor defect, so it cannot make defects agree.
    Cavities that cannot be laid over each other are refused.

    Parameters
    ----------
    lungs : Volume
        The earlier visit's lungs.
    after : Visit
        The later visit, on any grid.

    Returns
    -------
    Alignment
        The moved maps, and the quality of the fit.
    """
    box = _box(lungs)
    sides = cropped(lungs, box)
    inside = sides.array > 0
    registration, match = fit_cavities(_cavity(lungs), _cavity(after.lungs), sides.grid)

    def moved(values: np.ndarray) -> np.ndarray:
        return registration.apply(after.lungs.with_array(values.astype(np.float32))).array

    # One is added so that 0 marks what the later scan did not image.
    fraction = moved((after.lungs.array > 0) + np.float32(1)) - 1
    cavity, compared = fraction >= 0.5, inside & (fraction > _LEAST_FRACTION)
    dice = 2 * (inside & cavity).sum() / max((inside & (fraction > -0.5)).sum() + cavity.sum(), 1)
    compared_percent = 100 * compared.sum() / inside.sum()
    if dice < _REFUSED_DICE or compared_percent < _REFUSED_COMPARED_PERCENT:
        raise InputError(
            f"The two scans do not register: their lungs overlap with a Dice of {dice:.2f}, and the later "
            f"one covers {compared_percent:.0f}% of the earlier. Check that both are of one subject and show "
            "the same lungs, and check both lung masks."
        )
    # Cutting an interpolated mask at one half would shrink small defects, so their volume is kept instead.
    defect = moved(after.defects.array) / fraction.clip(_LEAST_FRACTION)
    defects = highest(defect, compared & (defect > 0), round(float(defect[compared].clip(0, 1).sum())))

    def whole(part: np.ndarray) -> Volume:
        return lungs.with_array(uncropped(part, box, lungs.grid.shape))

    maps = whole(moved(after.ventilation.array)), whole(cavity), whole(defects), whole(sides.array * compared)
    return Alignment(registration, *maps, float(dice), float(compared_percent), match)


def alignment_flags(alignment: Alignment, before: Visit, after: Visit) -> list[Flag]:
    """Doubt a pair that may be of two people, or that did not line up.

    Parameters
    ----------
    alignment : Alignment
        What `align` gave.
    before, after : Visit
        The two visits.

    Returns
    -------
    list of Flag
        The doubts.
    """
    match, ratio = alignment.match, after.lung_volume_ml / before.lung_volume_ml
    signs = {
        "their headers name different patients": len({before.patient_key, after.patient_key} - {None}) > 1,
        f"only {match.on_wall_percent:.0f}% of one cavity's wall lies on the other's": (
            match.on_wall_percent < _LEAST_ON_WALL_PERCENT
        ),
        f"they fit better with one mirrored {match.better_mirrored}": match.better_mirrored,
        f"the cavities overlap with a Dice of {alignment.dice:.2f}": alignment.dice < _LEAST_DICE,
        f"the later lungs hold {ratio:.1f} times as much": max(ratio, 1 / ratio) > _MOST_VOLUME_RATIO,
    }
    seen = [sign for sign, is_seen in signs.items() if is_seen]
    flags = [flag("visits_do_not_match", seen="; ".join(seen))] if seen else []
    if alignment.compared_percent < _LEAST_COMPARED_PERCENT:
        flags.append(flag("lung_not_compared", percent=100 - alignment.compared_percent))
    return flags
