"""Find the whole liver section in multi-echo images, with no training and no person.

The liver is the largest even tissue on the patient's right. Its decay, which shading does not change, is
measured there, and the region is grown over the pixels that decay alike, then from slice to slice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from parenchyma.errors import InputError, check_type
from parenchyma.flags import Flag, flag
from parenchyma.image.morphology import depth_mm, dilate_mm
from parenchyma.image.volume import EchoSeries, Volume
from parenchyma.liver.r2star.noise import Noise, estimate_noise
from parenchyma.liver.roi.candidates import LUNG_SIGNAL, Candidate, is_dark, largest_organ
from parenchyma.liver.roi.checks import check_roi
from parenchyma.liver.roi.outline import grow_region, trim_region
from parenchyma.liver.roi.section import Section, TissueModel, cross_section

_SEARCHED_SLICES = 5
# Fractions of the body's section. Below the first a liver is refused, and below the second a dome is.
_LEAST_FRACTION, _DOME_FRACTION = 0.08, 0.18
_HEAD_ASPECT = 1.1  # A head or a limb is this much deeper than it is wide, and a trunk is not.
_SMALLEST_ROI_CM2 = 6.0
# A ragged ROI fills less of its outline, once gaps of this radius are closed. In a coronal slice, one deep
# notch is enough: it is the mark of a leak into the kidney.
_GAP_MM, _RAGGED_FRACTION, _NOTCHED_FRACTION = 12.0, 0.75, 0.93
_ADVICE = "Give an ROI, or draw one in the liver editor."
_NO_LIVER = (
    "No liver was found: the right side of the body shows no large, even organ. Check that the slices cross "
    f"the liver and that the scan's orientation is right. {_ADVICE}"
)


@dataclass(frozen=True, eq=False)
class LiverRoi:
    """An automatic outline of the liver.

    Attributes
    ----------
    mask : Volume
        The ROI, on the echoes' grid.
    flags : tuple of Flag
        Empty, or the flag "roi_doubtful", which says why the ROI may not be liver.
    """

    mask: Volume
    flags: tuple[Flag, ...]


def _is_dome(found: Candidate) -> bool:
    """The top of the dome has lung 8 to 25 mm around it. It shares voxels with air, which mimics iron."""
    section = found.section
    near, far = (dilate_mm(found.region, mm, section.pixel_mm) for mm in (8, 25))
    ring = far & ~near & section.inside_wall
    lung = section.signatures[0] < min(np.log(1.25 * LUNG_SIGNAL), found.tissue.typical[0] - 0.4)
    return bool((lung & ring).sum() > 0.4 * ring.sum())


def _is_plausible(found: Candidate) -> bool:
    """Whether a candidate has a liver's size, in a trunk."""
    section, pixels = found.section, found.region.sum()
    if not section.axial:  # So dark a liver merges with the lung above it.
        return not is_dark(section, found.region)
    deep_mm, wide_mm = section.body.shape * section.pixel_mm
    if deep_mm > _HEAD_ASPECT * wide_mm:
        return False
    fraction = pixels / section.body.sum()
    return fraction >= _DOME_FRACTION or (fraction >= _LEAST_FRACTION and not _is_dome(found))


def _best_candidate(sections: Callable[[int], Section | None], count: int) -> tuple[int, Candidate]:
    searched = np.unique(((np.arange(_SEARCHED_SLICES) + 0.5) * count / _SEARCHED_SLICES).astype(int))
    organs = {index: largest_organ(section) for index in searched.tolist() if (section := sections(index))}
    found = [(index, organ) for index, organ in organs.items() if organ]
    best = max(found, key=lambda pair: pair[1].score, default=None)
    if best is None or not _is_plausible(best[1]):
        raise InputError(_NO_LIVER)
    return best


def _propagate(
    sections: Callable[[int], Section | None],
    indices: range,
    liver: TissueModel,
    mask: np.ndarray,
    gap_mm: float,
) -> None:
    """Fill `mask` along `indices`, each slice from the one before, until the liver ends."""
    for index in indices:
        if (section := sections(index)) is None:
            return
        before = mask[index - indices.step][section.box]
        # The outline moves only so far between slices, so a leak cannot run away.
        reach = dilate_mm(before, 10 + 2 * gap_mm, section.pixel_mm)
        roi = trim_region(section, liver, grow_region(section, liver, before.astype(float)) & reach)
        if (roi & before).sum() * section.pixel_cm2 < _SMALLEST_ROI_CM2:
            return
        mask[index][section.box] = roi


def _is_ragged(section: Section, roi: np.ndarray) -> bool:
    padded = np.pad(roi, int(_GAP_MM / section.pixel_mm.min()) + 1)
    closed = depth_mm(dilate_mm(padded, _GAP_MM, section.pixel_mm), section.pixel_mm) > _GAP_MM
    is_notched = not section.axial and ndimage.binary_fill_holes(roi).sum() < _NOTCHED_FRACTION * closed.sum()
    return bool(is_notched or roi.sum() < _RAGGED_FRACTION * closed.sum())


def find_roi(echoes: EchoSeries, noise: Noise | None = None) -> LiverRoi:
    """Outline the liver in every slice that cuts it, less its edge and its major vessels.

    This is a departure from Saiviroonporn et al. (2015), whose ROI is drawn by hand. docs/liver-vessels.md
    lists the steps and their rules.

    Parameters
    ----------
    echoes : EchoSeries
        Axial or coronal magnitude images, in any stored order.
    noise : Noise, optional
        Their noise floor and SD, in the images' unit. By default these are estimated.

    Returns
    -------
    LiverRoi
        The mask, and a flag if it is doubtful.

    Raises
    ------
    InputError
        If the slices are sagittal, or show no liver.
    """
    check_type("echoes", echoes, EchoSeries)
    check_type("noise", noise, Noise | None)
    if echoes.grid.plane("axial") == "sagittal":
        raise InputError(
            f"The liver is found only on axial or coronal slices, and these are sagittal. {_ADVICE}"
        )
    upright = echoes.upright("axial")
    known_noise = noise or estimate_noise(upright)
    count, gap_mm = upright.grid.shape[0], float(upright.spacing_mm[0])
    sections = cache(lambda index: cross_section(upright, index, known_noise))
    first, best = _best_candidate(sections, count)
    section, liver = best.section, best.tissue
    roi = trim_region(section, liver, grow_region(section, liver, best.region.astype(float)))
    if roi.sum() * section.pixel_cm2 < _SMALLEST_ROI_CM2:
        raise InputError(_NO_LIVER)
    mask = np.zeros(upright.grid.shape, bool)
    mask[first][section.box] = roi
    check = check_roi(upright, known_noise, mask, best)
    if check.not_liver:
        raise InputError(
            f'No liver was found: {check.not_liver}. For R2* alone, give an ROI and set calibration="none".'
        )
    for indices in (range(first + 1, count), range(first - 1, -1, -1)):
        _propagate(sections, indices, liver, mask, gap_mm)
    doubts = "; ".join([*check.doubts, *["its outline is ragged"] * _is_ragged(section, roi)])
    flags = (flag("roi_doubtful", seen=doubts, advice=_ADVICE),) if doubts else ()
    return LiverRoi(Volume(mask, upright.grid).on(echoes.grid), flags)
