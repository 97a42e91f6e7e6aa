"""Grow a region over one tissue in a slice, and trim it to the ROI that a reader would draw."""

import numpy as np
from scipy import ndimage

from parenchyma.image.morphology import depth_mm, dilate_mm, largest_part, small_parts
from parenchyma.liver.pixels import quantile, values_in
from parenchyma.liver.roi.section import Section, TissueModel

MATCH_SDS = 2.3  # A pixel within this distance of a tissue's signature is that tissue.
_LOOSE_MATCH_SDS = 3.0  # The same where the vessels are not suppressed.
# An organ's edge changes the signal by at least this fraction in a millimetre; shading does not.
EDGE_PER_MM, _WEAK_EDGE_PER_MM = 0.03, 0.014
# Below this R2*, a liver resembles muscle and bowel, so weak edges and wider necks must hold it in.
_IRON_LOADED_PER_S = 110.0
_NECK_MM, _LOW_IRON_NECK_MM = 5.0, 7.0  # Growth does not pass through a gap narrower than twice this.
# The widest gap between two lobes, and how much shading changes the log brightness across it.
_FISSURE_MM, _SHADING_STEP = 14.0, 0.1
_SMALLEST_LOBE_CM2 = 2.0
_MOTTLED_SDS = 2.2  # A lobe's decay varies by less than this, from its 10th to its 90th centile.
# In `Section.position`, a left lobe's centre is in front of this row, and right of the spleen's column.
_LOBE_ROW, _LOBE_COLUMN = -0.1, 0.45
# Mahalanobis distances: the bulk is refitted to pixels within the first, and outliers lie beyond the second.
_INLIER_SDS, _OUTLIER_SDS = 3.2, 5.5
_LEAST_SPREAD, _FULL_SPREAD_PER_S = 0.3, 800.0  # The fraction of the expected spread allowed, by R2*.
_LARGEST_VESSEL_CM2 = 8.0  # A larger hole is another organ.
_MAJOR_VESSEL_RADIUS_MM = 6.0
_SKIRT_LEVEL = 0.35  # A vessel ends where its late echoes have fallen to this fraction of their peak.
# Fat's ripple exceeds both this multiple of the liver's median ripple, and this fraction of the signal.
_RIPPLE_MEDIANS, _LEAST_RIPPLE = 3.0, 0.03
_BLOOD_PER_MS = 0.03
_MARGIN_MM, _ROUNDING_MM = 2.0, 3.5  # The rim left to partial volume, and the outline's tightest curve.
_SMALLEST_ISLAND_CM2 = 1.5


def _eroded(section: Section, mask: np.ndarray, radius_mm: float) -> np.ndarray:
    return depth_mm(mask, section.pixel_mm) > radius_mm


def _dilated(section: Section, mask: np.ndarray, radius_mm: float) -> np.ndarray:
    return dilate_mm(mask, radius_mm, section.pixel_mm)


def _closed(section: Section, mask: np.ndarray, radius_mm: float) -> np.ndarray:
    return ~_dilated(section, ~_dilated(section, mask, radius_mm), radius_mm)


def _holes_filled(section: Section, mask: np.ndarray, below_cm2: float) -> np.ndarray:
    return mask | (small_parts(~mask, below_cm2, section.pixel_cm2) & section.body)


def _is_iron_loaded(liver: TissueModel) -> bool:
    return liver.rate_per_s >= _IRON_LOADED_PER_S


def _between_edges(section: Section, liver: TissueModel, sample: np.ndarray) -> np.ndarray:
    """The pixels on no edge. The thresholds rise with the gradients that noise gives to `sample`."""
    smooth = section.opened_edges < max(EDGE_PER_MM, 6 * np.median(section.opened_edges[sample]))
    if not _is_iron_loaded(liver):
        smooth &= section.edges < max(_WEAK_EDGE_PER_MM, 2.6 * np.percentile(section.edges[sample], 35))
    return smooth


def _is_lobe(section: Section, liver: TissueModel, main: np.ndarray, part: np.ndarray) -> bool:
    """A lobe matches the liver where they face each other, and is even, where flow mottles the heart."""
    sides = [one & _dilated(section, other, 3 * _FISSURE_MM) for one, other in ((main, part), (part, main))]
    near, far = (quantile(values_in(section.opened_signatures, side)) for side in sides)
    low, high = quantile(values_in(section.opened_signatures[1:], part), [0.1, 0.9]).T
    is_even = np.mean((high - low) / liver.spread[1:]) < _MOTTLED_SDS
    return bool(is_even and np.abs((near - far) / [_SHADING_STEP, *liver.spread[1:]]).max() < 1.5)


def _with_other_lobes(
    section: Section, liver: TissueModel, cores: np.ndarray, main: np.ndarray, neck_mm: float
) -> np.ndarray:
    """Add the `cores` that a ligament or a long vessel has cut off from `main`."""
    parts, _ = ndimage.label(cores & ~main)
    for number in np.unique(parts[_dilated(section, main, 2 * neck_mm + _FISSURE_MM)])[1:]:
        part = parts == number
        row, column = section.position[:, part].mean(axis=1)
        placed = part.sum() * section.pixel_cm2 > _SMALLEST_LOBE_CM2 and column < _LOBE_COLUMN
        if placed and (_is_iron_loaded(liver) or (row < _LOBE_ROW and _is_lobe(section, liver, main, part))):
            main = main | part
    return main


def grow_region(section: Section, liver: TissueModel, seeds: np.ndarray) -> np.ndarray:
    """Grow a region over the pixels that match a tissue, as far as edges and narrow necks.

    Parameters
    ----------
    section : Section
        The slice.
    liver : TissueModel
        The tissue.
    seeds : ndarray of float
        A weight for each pixel. The connected region with the most weight is the one grown.

    Returns
    -------
    ndarray of bool
        The region, with any lobe that a fissure cuts off. It is empty if no seed matches.
    """
    similar = (liver.distance(section.opened_signatures) < MATCH_SDS) & section.search_area
    sample = similar & (seeds > 0.5 * seeds.max())
    if not sample.any():
        return sample
    # A vessel leaves a ring of edges of up to 6 cm^2, and within that a hole of up to 1 cm^2 that is unlike.
    tissue = _holes_filled(section, similar & _between_edges(section, liver, sample), 6)
    tissue = _holes_filled(section, tissue & similar, 1)
    neck_mm = _NECK_MM if _is_iron_loaded(liver) else _LOW_IRON_NECK_MM
    cores = _eroded(section, tissue, neck_mm)
    core = largest_part(cores, seeds)
    if section.axial:
        core = _with_other_lobes(section, liver, cores, core, neck_mm)
    # Undo the erosion, with 3 mm more for the corners, and then take back 2 mm of the edge itself.
    return _dilated(section, _dilated(section, core, neck_mm + 3) & tissue, 2) & similar


def _without_outliers(section: Section, liver: TissueModel, region: np.ndarray) -> np.ndarray:
    """Drop pixels by Mahalanobis distance from the region's bulk, with quadratic shading fitted.

    This is sharper than the match that grew the region, and removes fat and wall that only resemble liver.
    """
    row, column = section.position[:, region]
    shading = np.column_stack([np.ones_like(row), column, column**2, row, row * column, row**2])
    values = section.opened_signatures[:, region].astype(float)
    # The darker iron or fat makes the liver, the more its vessels and their ghosts scatter the signatures.
    darkness = np.exp(-liver.typical[0]) if _is_iron_loaded(liver) else 1
    scale = np.clip(max(liver.rate_per_s / _FULL_SPREAD_PER_S, _LEAST_SPREAD * darkness), _LEAST_SPREAD, 1)
    least_covariance = np.diag(np.square([_SHADING_STEP, *liver.spread[1:]])) * scale**2
    # Other tissue joins at the edge, so the fit starts from the deeper half.
    depths_mm = depth_mm(_holes_filled(section, region, _LARGEST_VESSEL_CM2), section.pixel_mm)[region]
    bulk = depths_mm >= np.percentile(depths_mm, 45)
    for _ in range(3):
        offsets = values - values[:, bulk].mean(axis=1, keepdims=True)
        offsets[0] -= shading @ np.linalg.lstsq(shading[bulk], offsets[0, bulk])[0]
        precision = np.linalg.inv(np.cov(offsets[:, bulk], bias=True) + least_covariance)
        distance = np.sqrt((offsets * (precision @ offsets)).sum(axis=0))
        bulk = distance <= max(_INLIER_SDS, np.median(distance))
    kept = region.copy()
    kept[region] = distance < _OUTLIER_SDS
    return kept


def _holds_fat(section: Section, liver: np.ndarray) -> np.ndarray:
    """Fat ripples a decay. No mixture of the liver's own decay, more or less iron, and blood does that."""
    own, times_ms = quantile(values_in(section.images, liver)), section.times_ms
    smooth = np.column_stack([own, own * times_ms, np.exp(-_BLOOD_PER_MS * times_ms)])
    ripples = np.tensordot(np.eye(len(own)) - smooth @ np.linalg.pinv(smooth), section.images, 1)
    ripple = np.linalg.norm(ripples, axis=0) / np.linalg.norm(section.images, axis=0).clip(1e-3)
    return ripple > max(_RIPPLE_MEDIANS * quantile(ripple[liver]), _LEAST_RIPPLE)


def _vessel_skirts(section: Section, liver: np.ndarray) -> np.ndarray:
    """The liver around a bright vessel, which is unlike the rest only through blurring."""
    excess = section.images[-1] - quantile(section.images[-1][liver])
    peak = ndimage.maximum_filter(
        excess, 2 * np.round(_MAJOR_VESSEL_RADIUS_MM / section.pixel_mm).astype(int) + 1
    )
    return _closed(section, liver, 2 * _MAJOR_VESSEL_RADIUS_MM) & ~liver & (excess < _SKIRT_LEVEL * peak)


def trim_region(section: Section, liver: TissueModel, region: np.ndarray) -> np.ndarray:
    """Turn a grown region into an ROI: with its small vessels, without the major ones, and inside its edge.

    Parameters
    ----------
    section : Section
        The slice.
    liver : TissueModel
        The region's tissue.
    region : ndarray of bool
        What `grow_region` returned.

    Returns
    -------
    ndarray of bool
        The ROI, which may be empty.
    """
    if not region.any():
        return region
    kept = _without_outliers(section, liver, region)
    # Blood keeps its signal longer than liver does, so a gap that loses it sooner is no vessel.
    voids = ~kept & (section.opened_signatures[1:].sum(axis=0) < liver.typical[1:].sum())
    voids |= _holds_fat(section, kept)
    skirts = _vessel_skirts(section, kept) & ~voids
    matching = kept & (liver.distance(section.signatures) < _LOOSE_MATCH_SDS)
    kept |= skirts
    # Small vessels are the narrow gaps: 16 mm across in the matching pixels, and 6 mm in all that were kept.
    closed = _closed(section, matching | skirts, 8) & _closed(section, kept, 3)
    closed = _holes_filled(section, closed, _LARGEST_VESSEL_CM2)
    major = _dilated(
        section, _eroded(section, ~(kept & closed), _MAJOR_VESSEL_RADIUS_MM), _MAJOR_VESSEL_RADIUS_MM
    )
    inner = _eroded(section, _holes_filled(section, closed & ~voids, 2) & ~major, _MARGIN_MM + _ROUNDING_MM)
    islands = small_parts(inner, _SMALLEST_ISLAND_CM2, section.pixel_cm2)
    return _dilated(section, inner & ~islands, _ROUNDING_MM)
