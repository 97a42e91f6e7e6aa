"""A result for each label of a regions image: lobes, segments, the spleen or vials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError
from parenchyma.flags import Flag, needs_review
from parenchyma.image.volume import Volume
from parenchyma.liver.measurement import Measurement
from parenchyma.liver.roi.automatic import find_roi
from parenchyma.liver.roi.selection import RoiSignal
from parenchyma.liver.settings import Decisions, Settings

# An outline stops short of the liver's edge and its major vessels, so it covers only part of a segment.
_COVERED_FRACTION = 0.3


@dataclass(frozen=True, eq=False, kw_only=True)
class Region:
    """The figures of one label.

    Attributes
    ----------
    is_liver : bool
        Whether it was taken as liver. Another tissue has no LIC, and is measured whole.
    measurement : Measurement or None
        Its R2* and any LIC, or None if it could not be measured.
    fat_percent : float or None
        Its signal fat fraction, where the echoes determine it.
    flags : tuple of Flag
        The notes and doubts about this label alone.
    error : str or None
        Why it could not be measured.
    """

    is_liver: bool = False
    measurement: Measurement | None = None
    fat_percent: float | None = None
    flags: tuple[Flag, ...] = ()
    error: str | None = None

    def summary(self) -> dict[str, Any]:
        """Return the figures as result.json holds them."""
        figures = self.measurement.summary() if self.measurement else {"r2star_per_s": None}
        return figures | {
            "is_liver": self.is_liver,
            "fat_percent": self.fat_percent,
            "flags": " ".join(flag.name for flag in self.flags),
            "needs_review": bool(self.error) or needs_review(flag.name for flag in self.flags),
            "error": self.error,
        }


def _liver_labels(region: RoiSignal, labels: Volume, settings: Settings) -> set[int]:
    """Those that the settings name, or else those that the liver's outline covers."""
    if settings.liver_labels is not None:
        return set(np.ravel(settings.liver_labels).tolist())
    outline = region.mask.array
    if region.source != "automatic":
        # A given ROI may be a small disc, or hold other organs among its labels.
        is_sound = not needs_review(flag.name for flag in region.flags)
        is_liver = is_sound and not np.array_equal(outline, labels.array > 0)
        try:
            outline = find_roi(region.echoes, region.noise).mask.array | (outline & is_liver)
        except InputError:
            outline = outline & (region.not_liver is None)
    present = np.unique(labels.array[labels.array > 0]).tolist()
    return {label for label in present if outline[labels.array == label].mean() >= _COVERED_FRACTION}


def measure_regions(
    region: RoiSignal, settings: Settings, decisions: Decisions | None, preview: Callable[..., Any]
) -> dict[str, Region]:
    """Measure each label as an ROI of its own, with its own fat, noise floor and lower bound.

    Parameters
    ----------
    region : RoiSignal
        The headline ROI, with the labels.
    settings : Settings
        The settings really used.
    decisions : Decisions or None
        What was painted out of the ROI, and into or out of the vessels, holds for the liver's labels too.
    preview : callable
        The pipeline on this scan, which takes an ROI, settings and decisions.

    Returns
    -------
    dict of Region
        By "label_N". It is empty if there are no labels.
    """
    if (labels := region.labels) is None:
        return {}
    liver = _liver_labels(region, labels, settings)
    erased = MaskEdit(removed=decisions.roi_edit.removed) if decisions else MaskEdit()
    painted = decisions and decisions.replace(settings={}, roi_polygons=(), roi_edit=erased)
    settings = settings.replace(roi_is_liver=settings.roi_is_liver or settings.liver_labels is not None)
    unpainted = decisions and Decisions(scan=decisions.scan, excluded_echoes=decisions.excluded_echoes)
    other_tissue = settings.replace(calibration="none", vessel_scheme="none")
    regions = {}
    for label in np.unique(labels.array[labels.array > 0]).tolist():
        mask = labels.with_array(labels.array == label)
        try:
            found = (
                preview(mask, settings, painted) if label in liver else preview(mask, other_tissue, unpainted)
            )
        except InputError as error:
            regions[f"label_{label}"] = Region(error=str(error))
            continue
        regions[f"label_{label}"] = Region(
            is_liver=label in liver and found.region.not_liver is None,
            measurement=found.measurement,
            fat_percent=found.fat_percent,
            flags=tuple(flag for flag in found.flags if label in liver or flag.name != "no_lic"),
        )
    return regions
