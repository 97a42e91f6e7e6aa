"""The even organs on the patient's right in one slice, of which the largest is the liver."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from parenchyma.image.morphology import depth_mm
from parenchyma.liver.pixels import quantile
from parenchyma.liver.roi.outline import EDGE_PER_MM, MATCH_SDS, grow_region
from parenchyma.liver.roi.section import Section, TissueModel, expected_tissue, measured_tissue

LUNG_SIGNAL = 0.2  # The first echo of lung is below this fraction of the body's typical signal.
_TISSUES_PER_SLICE = 3
_SAMPLE_STEP_MM = 7.0  # Signatures are sampled this far apart, for speed.
# The prior: the liver's bulk lies about this column of `Section.position`, and deeper than the skin's fat.
_LIVER_COLUMN, _LIVER_COLUMN_SD, _SKIN_FAT_MM = -0.55, 0.4, 35.0
_LEFT_LOBE_MM = 25.0  # A dark region this deep at the midline is a liver, since a lung does not cross it.
# A dark field is below this signal. The other lung is one this wide along most of the flank, where the gas of
# the bowel lies in pockets.
_FIELD_SIGNAL, _OTHER_LUNG_MM, _OTHER_LUNG_FRACTION = 0.3, 4.0, 0.6
_RIM_MM = 14.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A region of one even tissue.

    Attributes
    ----------
    section : Section
        Its slice.
    region : ndarray of bool
        Its pixels.
    tissue : TissueModel
        Their signatures.
    score : float
        Its area in cm^2, weighted by how likely each is to be liver.
    """

    section: Section
    region: np.ndarray
    tissue: TissueModel
    score: float


def is_dark(section: Section, region: np.ndarray) -> bool:
    """Tell whether a region is as dark as lung in the first echo, as a liver with much iron can be.

    Parameters
    ----------
    section : Section
        The slice.
    region : ndarray of bool
        Some of its pixels.

    Returns
    -------
    bool
        True if most of it is.
    """
    return bool(quantile(section.signatures[0, region]) < np.log(LUNG_SIGNAL))


def is_lung(section: Section, region: np.ndarray) -> bool:
    """Tell lung from a liver that is as dark: the lungs are a pair, and neither crosses the midline.

    Parameters
    ----------
    section : Section
        The slice.
    region : ndarray of bool
        Some of its pixels, however few. It is the whole dark field around them that is judged.

    Returns
    -------
    bool
        True if the region lies in one of two dark fields, on either side of the body.
    """
    if not is_dark(section, region):
        return False
    row, column = section.position
    dark = (section.opened_signatures[0] < np.log(_FIELD_SIGNAL)) & section.inside_wall
    if not section.axial:
        rows, columns = np.nonzero(region)
        across = (2 * np.abs(column[0]).argmin() - columns).clip(0, dark.shape[1] - 1)
        return bool(dark[rows, across].mean() > 0.5)
    # Thin dark lines, such as bone, do not count.
    in_front = (depth_mm(dark, section.pixel_mm) > 4) & (row < 0)
    at_midline_mm = in_front[:, np.abs(column[0]) < 0.12].sum(axis=0) * section.pixel_mm[0]
    flank = (column * np.sign(column[region].mean()) < -0.3) & dark
    widths_mm = flank[np.abs(row[:, 0]) < 0.65].sum(axis=1) * section.pixel_mm[1]
    is_paired = np.count_nonzero(widths_mm > _OTHER_LUNG_MM) > _OTHER_LUNG_FRACTION * widths_mm.size
    return bool(is_paired and at_midline_mm.sum() < _LEFT_LOBE_MM * at_midline_mm.size)


def _is_skin_fat(section: Section, region: np.ndarray, tissue: TissueModel) -> bool:
    """Thick fat is large and even too, but it runs round the whole body just under the skin."""
    rim, right = section.inside_wall & (section.under_skin_mm < _RIM_MM), section.position[1] < 0
    alike = tissue.distance(section.opened_signatures[:, rim & ~right]) < MATCH_SDS
    return bool(region[rim & right].sum() > 0.5 * (rim & right).sum() and alike.sum() > 0.6 * alike.size)


def _common_tissues(section: Section, prior: np.ndarray) -> Iterator[TissueModel]:
    """The few modes of the signatures where the liver should be, the commonest first."""
    steps = tuple(slice(None, None, max(1, round(_SAMPLE_STEP_MM / mm))) for mm in section.pixel_mm)
    weights = (prior * (section.opened_edges < EDGE_PER_MM))[steps]
    likely = weights > 0.15
    points, weights = section.opened_signatures[:, *steps][:, likely], weights[likely]
    alike = np.array([expected_tissue(section, point).distance(points) < 1.5 for point in points.T[::4]])
    for _ in range(_TISSUES_PER_SLICE):
        if not (support := alike @ weights).any():
            return
        tissue = expected_tissue(section, np.median(points[:, alike[support.argmax()]], axis=1))
        yield tissue
        weights = weights * (tissue.distance(points) > MATCH_SDS)


def largest_organ(section: Section) -> Candidate | None:
    """Find the largest even tissue on the patient's right that is neither lung nor the fat under the skin.

    Parameters
    ----------
    section : Section
        The slice.

    Returns
    -------
    Candidate or None
        None if there is no such tissue.
    """
    column = section.position[1]
    prior = np.exp(-(((column - _LIVER_COLUMN) / _LIVER_COLUMN_SD) ** 2) / 2) * (column < 0)
    prior *= (section.under_skin_mm / _SKIN_FAT_MM).clip(0, 1) ** 2
    found = []
    for tissue in _common_tissues(section, prior):
        region = grow_region(section, tissue, prior)
        if region.any() and not is_lung(section, region) and not _is_skin_fat(section, region, tissue):
            score = prior[region].sum() * section.pixel_cm2
            found.append(Candidate(section, region, measured_tissue(section, region), score))
    return max(found, key=lambda candidate: candidate.score, default=None)
