"""From a map of R2* to the figures that are reported: median, spread, interval and grade."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from parenchyma.image.volume import Volume
from parenchyma.liver.calibration import UMOL_PER_MG, IronScale, Model, iron_scale
from parenchyma.liver.pixels import quantile
from parenchyma.liver.r2star.bound import MODEL_ERROR
from parenchyma.liver.r2star.relaxometry import R2StarFit, Relaxometry
from parenchyma.liver.r2star.tiles import tile_numbers
from parenchyma.liver.roi.selection import RoiSignal
from parenchyma.liver.settings import Settings
from parenchyma.reuse import stage

# Noise, ghosts and iron itself vary together over about this distance.
_INDEPENDENT_MM = 16.0
_FEWEST_TILES = 8
# The least that the corrected model may get wrong, however slow the decay.
_MODEL_ERROR_PER_S = 1.5
# The tiles stay the same while a vessel slider moves, and numbering them is half of a measurement's time.
_tile_numbers = stage(tile_numbers)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Measurement:
    """One model's figures over some of the ROI's pixels. What cannot be known is None.

    Attributes
    ----------
    model : str
        The signal model.
    scale : IronScale
        The calibration from R2* to LIC, and the grades.
    kept : ndarray of bool
        For each pixel of the ROI, whether it was taken as parenchyma.
    pixels : int
        How many of those could be fitted.
    is_lower_bound : bool
        The decay was too fast to measure, so R2* and LIC are at least what is given.
    r2star_per_s, lic_mg_per_g : float or None
        The median R2* in 1/s, and its LIC in mg/g dry weight.
    grade : str or None
        The grade of that LIC. A lower bound's may be, for example, "at least mild".
    iqr_mg_per_g, niqr_percent : float or None
        The LIC's interquartile range, and the paper's nIQR, which is 100 (Q3 - Q1) / median.
    interval_per_s, interval_mg_per_g : tuple of float, or None
        A 95% interval for the median. The corrected model's includes the doubt about its confounders, and
        the others' is sampling error alone. None includes the calibration's own scatter.
    """

    model: Model
    scale: IronScale
    kept: np.ndarray
    pixels: int
    is_lower_bound: bool
    r2star_per_s: float | None
    lic_mg_per_g: float | None
    grade: str | None
    iqr_mg_per_g: float | None
    niqr_percent: float | None
    interval_per_s: tuple[float, float] | None
    interval_mg_per_g: tuple[float, float] | None

    @property
    def calibration(self) -> str:
        """The name of the calibration."""
        return self.scale.name

    @property
    def t2star_ms(self) -> float | None:
        """T2* in ms, which is 1000 / R2*. Where R2* is a lower bound, this is an upper bound."""
        return 1000 / self.r2star_per_s if self.r2star_per_s else None

    @property
    def lic_umol_per_g(self) -> float | None:
        """The LIC in μmol/g dry weight."""
        return None if self.lic_mg_per_g is None else UMOL_PER_MG * self.lic_mg_per_g

    def summary(self) -> dict[str, Any]:
        """Return the figures as result.json holds them."""
        low, high = self.interval_per_s or (None, None)
        lic_low, lic_high = self.interval_mg_per_g or (None, None)
        return {
            "r2star_per_s": self.r2star_per_s,
            "lic_mg_per_g": self.lic_mg_per_g,
            "is_lower_bound": self.is_lower_bound,
            "t2star_ms": self.t2star_ms,
            "t2star_is_upper_bound": self.is_lower_bound,
            "lic_umol_per_g": self.lic_umol_per_g,
            "grade": self.grade,
            "iqr_mg_per_g": self.iqr_mg_per_g,
            "niqr_percent": self.niqr_percent,
            "r2star_low_per_s": low,
            "r2star_high_per_s": high,
            "lic_low_mg_per_g": lic_low,
            "lic_high_mg_per_g": lic_high,
            "calibration": None if self.lic_mg_per_g is None else self.calibration,
            "pixels": self.pixels,
        }


def _interval(
    roi: Volume, fit: R2StarFit, counted: np.ndarray, values: np.ndarray, median: float
) -> tuple[float, float]:
    """Woodruff's interval for a median, with tiles of pixels as the independent samples."""
    side = min(_INDEPENDENT_MM / roi.spacing_mm[2], (values.size / _FEWEST_TILES) ** 0.5)
    tiles = _tile_numbers(roi.array, max(1, int(side)))[counted]
    count = np.count_nonzero(np.bincount(tiles))
    degrees = max(count - 1, 1)
    excess = np.bincount(tiles, np.sign(values - median) / 2)
    spread = stdtrit(degrees, 0.975) * np.sqrt(np.square(excess).sum() * count / degrees) / values.size
    reach = np.abs(quantile(values, np.clip([0.5 - spread, 0.5 + spread], 0, 1)) - median)
    if fit.confounders:
        fractions = np.hypot(fit.confounders.r2star_error, MODEL_ERROR)
        reach = np.sqrt(reach**2 + (median * fractions) ** 2 + _MODEL_ERROR_PER_S**2)
    return max(median - float(reach[0]), 0.0), median + float(reach[1])


def _measure(
    region: RoiSignal,
    relaxometry: Relaxometry,
    model: Model,
    kept: np.ndarray,
    scale: IronScale,
    bound_per_s: float | None,
) -> Measurement:
    fit, rates = relaxometry[model], relaxometry.pixel_r2star_per_s(model)
    counted = kept & np.isfinite(rates)
    median, quartiles, interval = bound_per_s, None, None
    if bound_per_s is None and counted.any():
        least, is_beyond = rates[counted], np.isfinite(relaxometry.pixel_bounds_per_s[counted])
        low, median, high = quantile(least, [0.25, 0.5, 0.75]).tolist()
        # A slice beyond the range counts at its bound. A figure stands only if a far higher one gives it too.
        most = quantile(least + 1e6 * is_beyond, [0.5, 0.75]) if is_beyond.any() else (median, high)
        if most[0] > (1 + MODEL_ERROR) * median:
            bound_per_s = median
        else:
            interval = _interval(region.mask, fit, counted, least, median)
            quartiles = scale.lic([low, high]) if most[1] <= (1 + MODEL_ERROR) * high else None
    lic, lic_interval = scale.lic(median), scale.lic(interval)
    iqr = quartiles and quartiles[1] - quartiles[0]
    return Measurement(
        model=fit.model,
        scale=scale,
        kept=kept,
        pixels=int(counted.sum()),
        is_lower_bound=bound_per_s is not None,
        r2star_per_s=median,
        lic_mg_per_g=lic,
        grade=scale.grade(lic, bound_per_s is not None),
        iqr_mg_per_g=iqr,
        niqr_percent=100 * iqr / lic if iqr is not None and lic else None,
        interval_per_s=interval,
        interval_mg_per_g=lic_interval and tuple(lic_interval),
    )


def measure_parenchyma(
    region: RoiSignal, relaxometry: Relaxometry, kept: np.ndarray | None, settings: Settings, model: Model
) -> Measurement:
    """Take the median and nIQR of the LIC, as in the paper's section "MRI and interpretation".

    The interval and the lower bound are not in the paper.

    Parameters
    ----------
    region : RoiSignal
        The ROI.
    relaxometry : Relaxometry
        Its fits.
    kept : ndarray of bool, or None
        For each pixel of the ROI, whether to measure it. None measures them all.
    settings : Settings
        Their calibration applies to their own model. Any other model has its paired calibration.
    model : str
        The signal model to measure.

    Returns
    -------
    Measurement
        The figures.
    """
    field_t, is_headline = region.echoes.field_strength_t, model == settings.model
    scale = iron_scale(settings, model, field_t, is_headline=is_headline, not_liver=region.not_liver)
    kept = np.ones(len(region.signal), bool) if kept is None else kept
    return _measure(region, relaxometry, model, kept, scale, relaxometry.lower_bound_per_s)


def measure_slices(region: RoiSignal, relaxometry: Relaxometry, whole: Measurement) -> dict[int, Measurement]:
    """Repeat a measurement on each slice.

    Parameters
    ----------
    region : RoiSignal
        The ROI.
    relaxometry : Relaxometry
        Its fits.
    whole : Measurement
        The measurement of all slices together.

    Returns
    -------
    dict of Measurement
        By upright slice index.
    """
    if len(relaxometry.slice_bounds_per_s) == 1:
        return dict.fromkeys(relaxometry.slice_bounds_per_s, whole)
    slices = np.flatnonzero(region.mask.array) // region.mask.array[0].size
    return {
        index: _measure(region, relaxometry, whole.model, whole.kept & (slices == index), whole.scale, bound)
        for index, bound in relaxometry.slice_bounds_per_s.items()
    }
