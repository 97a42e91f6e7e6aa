"""Whether an ROI is liver, whoever drew it: from what was scanned, where the ROI lies and what it holds.

Each check reads the slice with most of the ROI, at about 3 mm, which is quick and enough to show the organs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from parenchyma.image.morphology import dilate_mm, erode, small_parts
from parenchyma.image.volume import EchoSeries
from parenchyma.liver.pixels import quantile, values_in
from parenchyma.liver.r2star.noise import Noise
from parenchyma.liver.roi.candidates import LUNG_SIGNAL, Candidate, is_dark, is_lung, largest_organ
from parenchyma.liver.roi.outline import EDGE_PER_MM
from parenchyma.liver.roi.section import Section, cross_section, expected_tissue
from parenchyma.reuse import stage

_PIXEL_MM = 3.0
_TWIN_FRACTION = 0.5  # An arm has about a tenth of the trunk's area, and a second breast or leg all of it.
_ANATOMY_FRACTION = 0.02  # More of a body than this lies on the edges of its organs.
_NARROWEST_TRUNK_MM = 250.0  # A coronal image narrower than this may show only one side.
_MISPLACED_FRACTION, _UNLIKE_FRACTION, _UNLIKE_SDS = 0.2, 0.3, 3.0
# Columns of `Section.position`: a whole liver is centred right of the first, and a left lobe of the second.
_LIVER_COLUMN, _LEFT_LOBE_COLUMN = -0.05, 0.25
_APART_MM, _LEFT_LOBE_ROW = 14.0, -0.3
_LEAST_ORGAN_FRACTION = 0.08  # Of the body's section. A smaller even region need not be the liver.
# The organ on the left is the likelier liver if it is this much larger. Lying in front adds to its odds.
_LARGER, _ODDS_PER_ROW, _MOST_LOG_ODDS = 1.1, 2.0, (-0.5, 0.4)
_DISC_CM2 = 15.0  # One vessel can fill much of a smaller ROI, and is left out later.
_VESSEL_CM2 = 4.0  # A larger hole in the liver is the vena cava, or the top of a kidney.
_KIDNEY_WIDTH_MM = 60.0
_UNDER_LUNG_MM, _LUNG_FRACTION = 50.0, 0.25  # So far above a liver, this much is lung.
_SLOWEST_LIVER_PER_S = 12.0  # About half the R2* of a liver with no iron.
_GAS_SIGNAL = 0.3  # Of the first echo of the liver in the same slice.
_LUNG = "it is as dark as lung, and lies in one of two dark fields as a lung does"
_GAS = "it is as dark as lung or bowel gas, and the liver beside it is not"
_NO_TRUNK = "the scan shows separate objects, such as breasts, limbs or bottles, and no trunk"
_OUTSIDE = "most of it lies outside the trunk"
_coarse_section = stage(cross_section)


@dataclass(frozen=True)
class RoiCheck:
    """What speaks against an ROI being liver.

    Attributes
    ----------
    not_liver : str or None
        What shows that it cannot be.
    doubts : tuple of str
        That, or else whatever makes it unlikely.
    """

    not_liver: str | None = None
    doubts: tuple[str, ...] = ()


def _featureless_objects(section: Section) -> int:
    """How many bottles the slice shows: objects in air with nothing inside them. A body gives 0."""
    inner = erode(np.pad(section.tissue, 1), np.array([3, 3]))[1:-1, 1:-1]
    if section.tissue.all() or not inner.any():
        return 0
    if (section.all_edges[inner] > EDGE_PER_MM).mean() > _ANATOMY_FRACTION:
        return 0
    sizes = np.bincount(ndimage.label(inner)[0][inner])
    return int(np.count_nonzero(sizes > 0.2 * sizes.max()))


def _is_cropped(section: Section, columns: int) -> bool:
    """Whether the image's side cuts through the trunk, which hides where its midline is."""
    at_side = np.array([section.box[1].start == 0, section.box[1].stop >= columns])
    is_narrow = section.axial or columns * section.pixel_mm[1] < _NARROWEST_TRUNK_MM
    return bool(is_narrow and (section.body[:, [0, -1]].mean(axis=0)[at_side] > 0.6).any())


def _misplaced(section: Section, labels: np.ndarray, sizes: np.ndarray) -> Iterator[str]:
    """`sizes` counts each label's pixels, including any that lie beyond the section."""
    outside = sizes - np.bincount(labels[section.search_area], minlength=sizes.size)
    where = "where no liver does: in the body's wall, the spine or the left flank, as if it were mirrored"
    if (fraction := outside[1:].sum() / sizes[1:].sum()) > _MISPLACED_FRACTION:
        yield f"{fraction:.0%} of it lies {where}"
    elif (outside > 0.5 * sizes)[1:].any():
        yield f"one of its labels lies {where}"
    elif not section.axial and section.position[1, labels > 0].mean() > _LEFT_LOBE_COLUMN:
        yield "it lies on the patient's left"


def _is_mixed(section: Section, region: np.ndarray) -> bool:
    if region.sum() * section.pixel_cm2 < _DISC_CM2:
        return False
    signatures = values_in(section.opened_signatures, region)
    own = expected_tissue(section, quantile(signatures))
    return bool((own.distance(signatures) > _UNLIKE_SDS).mean() > _UNLIKE_FRACTION)


def _is_fluid(section: Section, region: np.ndarray) -> bool:
    """Fat ripples a decay, which only widens its range. A black liver's signal is flat too."""
    curve = quantile(values_in(section.images, region))
    least_fall = np.exp(-_SLOWEST_LIVER_PER_S * np.ptp(section.times_ms) / 1000)
    return bool(curve.min() > max(least_fall * curve.max(), 2 * section.floor, 2 * LUNG_SIGNAL))


def _liver_elsewhere(section: Section, region: np.ndarray) -> Candidate | None:
    """The large organ on the right, if a small or dark region is another: unlike it, or well away from it."""
    least = _LEAST_ORGAN_FRACTION * section.body.sum() * (1 if section.axial else 0.25)
    is_large = region.sum() > least and not is_dark(section, region)
    if is_large or not (liver := largest_organ(section)) or liver.region.sum() < least:
        return None
    distances = expected_tissue(section, liver.tissue.typical).distance(section.opened_signatures[:, region])
    is_outside = (liver.region | small_parts(~liver.region, _VESSEL_CM2, section.pixel_cm2))[
        region
    ].mean() < 0.5
    # With little iron, only its place shows a kidney or stomach. In front, it may be a missed left lobe.
    apart = ~dilate_mm(liver.region, _APART_MM, section.pixel_mm) & (section.position[0] > _LEFT_LOBE_ROW)
    is_apart = section.axial and apart[region].mean() > 0.5
    return liver if is_outside and (is_apart or quantile(distances, 0.2) > _UNLIKE_SDS) else None


def _wrong_organ(section: Section, region: np.ndarray, found: Candidate) -> Iterator[str]:
    """The liver outweighs the spleen, lies in front of it, and has the lung on top of it."""
    row, column = section.position
    left, odds = largest_organ(section.mirrored()), 0.0
    if left and (section.axial or not is_dark(left.section, left.region)):
        behind = row[region].mean() - left.section.position[0, left.region].mean() if section.axial else 0
        odds = left.score / found.score * np.exp(np.clip(_ODDS_PER_ROW * behind, *_MOST_LOG_ODDS))
    if column[region].mean() > _LIVER_COLUMN or odds > _LARGER:
        yield "the largest organ lies on the left, as if left and right were swapped"
    rows = np.nonzero(region)[0]
    if not section.axial and found.region.any(axis=0).sum() * found.section.pixel_mm[1] < _KIDNEY_WIDTH_MM:
        yield "it is as narrow as a kidney or a muscle"
    top = rows.min() - round(_UNDER_LUNG_MM / section.pixel_mm[0])
    if not section.axial and top > 0:
        # A black liver above a kidney looks like lung, but only on the right.
        dark = section.images[0, top : rows.min()] < 2 * LUNG_SIGNAL
        over = (column[0] >= column[region].min()) & (column[0] <= column[region].max())
        across = (-column[0] >= column[region].min()) & (-column[0] <= column[region].max())
        if min(dark[:, over].mean(), dark[:, across].sum() / max(dark[:, across].size, 1)) < _LUNG_FRACTION:
            yield "it does not lie under the lung, so it may be a kidney or a muscle"


def _check_place_and_tissue(
    section: Section, labels: np.ndarray, sizes: np.ndarray, found: Candidate | None
) -> RoiCheck:
    region = (labels > 0) & section.body
    if region.sum() < 0.5 * sizes[1:].sum():
        return RoiCheck(_OUTSIDE, (_OUTSIDE,))
    fluid = ["its signal hardly decays, as in water or bile"] * _is_fluid(section, region)
    if found:
        return RoiCheck(doubts=(*fluid, *_wrong_organ(section, region, found)))
    liver = _liver_elsewhere(section, region)
    first_echo = quantile(section.signatures[0, region])
    if liver and section.axial and first_echo < liver.tissue.typical[0] + np.log(_GAS_SIGNAL):
        return RoiCheck(_GAS, (_GAS,))
    doubts = [
        *_misplaced(section, labels, sizes),
        *["it lies outside the large organ on the right, and seems to be another"] * bool(liver),
        *[_LUNG] * is_lung(section, region),
        *["it holds several tissues"] * _is_mixed(section, region),
    ]
    return RoiCheck(doubts=(*fluid, *doubts))


def check_roi(echoes: EchoSeries, noise: Noise, roi: np.ndarray, found: Candidate | None = None) -> RoiCheck:
    """Look for evidence that an ROI is not liver. Its size is none: a slice may cut any part of the organ.

    Parameters
    ----------
    echoes : EchoSeries
        The upright scan.
    noise : Noise
        Its noise.
    roi : ndarray of bool or int
        The ROI, or its labels, with the scan's shape.
    found : Candidate, optional
        The organ that `find_roi` made it from. That trusts the header's left and right, so they
        are checked.

    Returns
    -------
    RoiCheck
        It is empty for a liver, and wherever the image shows too little of the body to judge.
    """
    index = int(np.count_nonzero(roi, axis=(1, 2)).argmax())
    step = max(1, round(_PIXEL_MM / echoes.spacing_mm[1:].max()))
    if echoes.grid.plane("axial") == "sagittal" or min(roi.shape[1:]) < 8 * step:
        return RoiCheck()
    if (section := _coarse_section(echoes, index, noise, step)) is None:
        return RoiCheck()
    rows, columns = (length // step * step for length in roi.shape[1:])
    whole = roi[index, step // 2 : rows : step, step // 2 : columns : step].astype(int)
    labels = whole[section.box]
    region, bottles = (labels > 0) & section.body, _featureless_objects(section)
    if section.twin_fraction > _TWIN_FRACTION or bottles > 1 or (bottles and found):
        return RoiCheck(_NO_TRUNK, (_NO_TRUNK,))
    if section.axial and region.any() and is_lung(section, region):
        return RoiCheck(_LUNG, (_LUNG,))
    if bottles:
        return RoiCheck(doubts=("the object is as featureless as a bottle",))
    if _is_cropped(section, whole.shape[1]) or not whole.any():
        return RoiCheck()
    return _check_place_and_tissue(section, labels, np.bincount(whole.ravel()), found)
