"""The first two stages: the scan turned upright, and the region of it to measure."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError, check_type
from parenchyma.flags import Flag, flag
from parenchyma.image.grid import Grid
from parenchyma.image.volume import EchoSeries, Volume
from parenchyma.liver.pixels import quantile, values_in
from parenchyma.liver.r2star.noise import Noise, estimate_noise
from parenchyma.liver.roi.automatic import find_roi
from parenchyma.liver.roi.checks import check_roi
from parenchyma.liver.settings import Polygon
from parenchyma.liver.vessels.blood import LateContrast, late_contrast
from parenchyma.masks import label_image, on_same_voxels, place_mask
from parenchyma.reuse import stage

FEWEST_ECHOES = 3
_LARGEST_RISE = 1.15
_ADVICE = 'If it is liver, set roi_is_liver; for the R2* of another tissue, set calibration="none".'
# A stage of its own, so that painting on the automatic ROI does not search for the liver again.
_find_roi = stage(find_roi)


@dataclass(frozen=True, eq=False)
class UprightScan:
    """A scan that is ready to be measured.

    Attributes
    ----------
    echoes : EchoSeries
        The echoes turned upright, so that the order they were stored in changes no result.
    noise : Noise
        Their noise.
    input_grid : Grid
        The grid that they were stored on, which the written maps return to.
    """

    echoes: EchoSeries
    noise: Noise
    input_grid: Grid


@dataclass(frozen=True, eq=False)
class RoiSignal(UprightScan):
    """An `UprightScan`, an ROI on it and the signal of its pixels, in the order of `array[mask.array]`.

    Attributes
    ----------
    mask : Volume
        The ROI, on the upright scan.
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    contrast : LateContrast
        How bright each pixel stays at late echoes, and which hold traces of blood.
    source : {"given", "automatic", "polygon"}
        Where the ROI came from.
    flags : tuple of Flag
        Any note or doubt about the ROI.
    labels : Volume or None
        The regions image on the upright scan, or else the ROI's own labels if it has several.
    not_liver : str or None
        What shows that the ROI is not liver, if anything does. It then gets no LIC.
    """

    mask: Volume
    signal: np.ndarray
    contrast: LateContrast
    source: Literal["given", "automatic", "polygon"]
    flags: tuple[Flag, ...]
    labels: Volume | None = None
    not_liver: str | None = None


@stage
def prepare_scan(echoes: EchoSeries) -> UprightScan:
    """Turn a scan upright and measure its noise.

    Parameters
    ----------
    echoes : EchoSeries
        Magnitude images at three or more echo times.

    Returns
    -------
    UprightScan
        The scan, for `choose_region`.
    """
    check_type("echoes", echoes, EchoSeries)
    if len(echoes.echo_times_ms) < FEWEST_ECHOES:
        raise InputError(
            f"Too few echoes: the scan has {len(echoes.echo_times_ms)}, and every model needs at least "
            f"{FEWEST_ECHOES}. Use a multi-echo series, and check that all of its echoes were exported."
        )
    upright = echoes.upright("axial")
    return UprightScan(upright, estimate_noise(upright), echoes.grid)


def _inside_polygons(polygons: tuple[Polygon, ...], grid: Grid) -> np.ndarray:
    from skimage.draw import polygon2mask

    inside = np.zeros(grid.shape, bool)
    for polygon in polygons:
        # Rounding keeps a corner that was clicked on a pixel's centre there, after its trip through mm.
        corners = grid.to_index(polygon).round(3)
        index = round(corners[0, 0])
        if not 0 <= index < grid.shape[0] or np.abs(corners[:, 0] - index).max() > 0.5:
            raise InputError("An ROI polygon does not lie within one of the scan's slices. Draw it again.")
        inside[index] |= polygon2mask(grid.shape[1:], corners[:, 1:])
    return inside


def _given(roi: Volume, echoes: EchoSeries, name: str = "ROI") -> np.ndarray:
    check_type("roi", roi, Volume)
    if roi.patient_key and echoes.patient_key and roi.patient_key != echoes.patient_key:
        raise InputError(f"The {name} and the echoes come from two patients. Use one drawn on this scan.")
    return place_mask(roi, echoes.grid, name=name).array


def _has_labels(roi: Volume) -> bool:
    """A smoothed mask has many values, and is one region all the same."""
    values = np.unique(roi.array[roi.array > 0]).astype(float)
    is_smoothed = (values != values.round()).any() or values.size > (8 if 255 in values else 64)
    return values.size > 1 and not is_smoothed


def _labels(image: Volume, echoes: EchoSeries, name: str) -> Volume:
    labels = label_image(image.with_array(image.array.clip(0)) if name == "ROI" else image)
    _given(replace(image, array=labels.array > 0), echoes, name)  # Refuses an image from another scan.
    return on_same_voxels(labels, echoes.grid) or labels.on(echoes.grid, labels=True)


def _named_labels(labels: Volume, liver_labels: tuple[int, ...] | int) -> list[int]:
    """A scan need not show all the labels that are named as liver, but it must show one."""
    named, present = np.ravel(liver_labels).tolist(), np.unique(labels.array[labels.array > 0]).tolist()
    if not set(named).intersection(present):
        raise InputError(f"liver_labels is {named}, but the labels are {present!r:.80}. Name one of those.")
    return named


def _signal(echoes: EchoSeries, inside: np.ndarray) -> np.ndarray:
    if not inside.any():
        raise InputError("The ROI is empty: no pixel is left inside it. Draw it again, or undo its edits.")
    signal = values_in(echoes.array, inside).T
    if not (finite := np.isfinite(signal)).all():
        bad = np.count_nonzero(~finite.all(axis=1))
        raise InputError(
            f"{bad} of the ROI's {len(signal)} pixels are NaN or infinite in some echo, and every value must "
            "be a number. Export the scan again, or leave those pixels out of the ROI."
        )
    if not (signal[:, 0].any() or signal.any()):
        raise InputError("The scan is zero throughout the ROI. Check that the ROI lies on the liver.")
    typical = quantile(signal[:: 1 + len(signal) // 500].T)
    if typical[-1] > _LARGEST_RISE * typical[: len(typical) // 2 + 1].mean():
        raise InputError(
            "The signal in the ROI rises with echo time, and a liver's falls. Check that the echo "
            "times are in the order that the images were stored in."
        )
    return signal


def signal_in_roi(echoes: EchoSeries, roi: Volume) -> tuple[Volume, np.ndarray]:
    """Read the signal under a given ROI, and refuse one that cannot be fitted.

    Parameters
    ----------
    echoes : EchoSeries
        The multi-echo scan.
    roi : Volume
        A mask drawn on that scan.

    Returns
    -------
    mask : Volume
        The ROI as booleans, on the grid of `echoes`.
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    """
    inside = _given(roi, echoes)
    return Volume(inside, echoes.grid), _signal(echoes, inside)


@stage
def choose_region(
    scan: UprightScan,
    roi: Volume | None = None,
    *,
    polygons: tuple[Polygon, ...] = (),
    edit: MaskEdit = MaskEdit(),
    regions: Volume | None = None,
    liver_labels: tuple[int, ...] | int | None = None,
    check: bool = True,
) -> RoiSignal:
    """Settle the ROI, read its signal, and mark the pixels that hold blood.

    The paper's ROI is drawn by hand around the whole liver. Here it may also be found automatically.

    Parameters
    ----------
    scan : UprightScan
        What `prepare_scan` returned.
    roi : Volume, optional
        A mask drawn on that scan. Without it or `polygons`, the liver is found automatically.
    polygons : tuple, optional
        Outlines with corners in patient mm, each in one slice. They replace `roi`.
    edit : MaskEdit, optional
        Pixels painted into and out of the ROI.
    regions : Volume, optional
        A label image. It serves as the ROI if none is given and the scan shows no liver.
    liver_labels : int or tuple of int, optional
        Where labels serve as the ROI, those to take. By default, all.
    check : bool, optional
        Whether to look for evidence that an ROI which a person gave, drew or painted is not liver.

    Returns
    -------
    RoiSignal
        The ROI and its pixels, for `fit_models`.
    """
    check_type("scan", scan, UprightScan)
    echoes = scan.echoes
    labels = regions and _labels(regions, echoes, "regions image")
    flags: list[Flag] = []
    source: Literal["given", "automatic", "polygon"] = "given"
    parts, not_liver = None, None
    if polygons:
        source, inside = "polygon", _inside_polygons(polygons, echoes.grid)
    elif roi is not None:
        inside = _given(roi, echoes)
        parts = _labels(roi, echoes, "ROI") if _has_labels(roi) else None
    else:
        try:
            found = _find_roi(echoes, scan.noise)
            source, inside, flags = "automatic", found.mask.array, [*found.flags]
        except InputError:
            if labels is None:
                raise
            parts, inside = labels, labels.array > 0
            not_liver = "no liver was found in the scan" if check and liver_labels is None else None
    labels = labels or parts
    if labels and liver_labels is not None:
        named = _named_labels(labels, liver_labels)
        inside = np.isin(labels.array, named) if parts is labels else inside
    mask = Volume(edit.apply(inside), echoes.grid)
    held = np.where(mask.array, parts.array.clip(1), 0) if parts else mask.array
    if parts and (count := np.unique(held[inside & mask.array]).size) > 1:
        flags.append(flag("roi_labels_merged", labels=count))
    signal = _signal(echoes, mask.array)
    if check and (source != "automatic" or edit):
        verdict = check_roi(echoes, scan.noise, held)
        not_liver = verdict.not_liver or not_liver
        if verdict.doubts and not (source == "automatic" and flags):
            flags.append(flag("roi_doubtful", seen="; ".join(verdict.doubts), advice=_ADVICE))
    contrast = late_contrast(signal.T, mask)
    return RoiSignal(
        echoes, scan.noise, scan.input_grid, mask, signal, contrast, source, tuple(flags), labels, not_liver
    )
