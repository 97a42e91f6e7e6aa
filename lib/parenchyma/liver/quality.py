"""How far a liver measurement can be trusted: the quality of its fit, and its flags."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from parenchyma.flags import Flag, flag
from parenchyma.liver.measurement import Measurement
from parenchyma.liver.pixels import evenly_sampled, quantile
from parenchyma.liver.r2star.relaxometry import Relaxometry
from parenchyma.liver.roi.selection import RoiSignal

_MOST_SAMPLES = 1000
_SMALLEST_ROI_PIXELS = 50
_MOST_FAILED_FRACTION = 0.05
_LARGEST_MISFIT = 0.015
_WIDEST_INTERVAL_FRACTION, _WIDEST_INTERVAL_PER_S = 0.4, 20.0
_NOTABLE_DEPHASING = 0.3
_FLOOR_RATIOS = (0.7, 1.4)
_FAT_THAT_BIASES_PERCENT = 5.0


def fit_quality(region: RoiSignal, relaxometry: Relaxometry, measured: Measurement) -> dict[str, Any]:
    """Describe how well the measured model fits.

    Parameters
    ----------
    region : RoiSignal
        The ROI.
    relaxometry : Relaxometry
        Its fits.
    measured : Measurement
        The headline measurement.

    Returns
    -------
    dict
        The "fit" entry of result.json.
    """
    fit, shared, background = relaxometry[measured.model], relaxometry.confounders, region.noise.floor
    sample = evenly_sampled(measured.kept, _MOST_SAMPLES)
    signal = region.signal[sample, : len(fit.echo_times_ms)].astype(float)
    residual = signal - fit.curves(fit.echo_times_ms, sample)
    with np.errstate(divide="ignore"):
        r_squared = 1 - np.square(residual).mean(axis=1) / signal.var(axis=1)
    fitted = np.isfinite(r_squared)
    return {
        "median_r_squared": float(quantile(r_squared[fitted])) if fitted.any() else None,
        "misfit_percent": 100 * shared.misfit,
        "slow_percent": 100 * shared.slow_fraction / (1 + shared.slow_fraction),
        "bipolar_percent": 100 * shared.bipolar_fraction,
        "dephasing_per_s": None if measured.is_lower_bound else shared.dephasing_per_s,
        "failed_pixels": fit.failed_pixels,
        "first_echo_over_floor": float(quantile(region.signal[:, 0])) / shared.floor,
        "floor_source": shared.floor_source,
        "floor_over_background": shared.floor / background if background else None,
    }


def _is_wide(measured: Measurement) -> bool:
    """A wide interval is no doubt about the iron if even its top is normal."""
    if measured.interval_mg_per_g and measured.interval_mg_per_g[1] < measured.scale.limits_mg_per_g[0]:
        return False
    low, high = measured.interval_per_s or (0.0, 0.0)
    return high - low > max(_WIDEST_INTERVAL_FRACTION * (measured.r2star_per_s or 0), _WIDEST_INTERVAL_PER_S)


def measurement_flags(region: RoiSignal, relaxometry: Relaxometry, measured: Measurement) -> Iterator[Flag]:
    """Raise the notes and doubts that a measurement calls for.

    Parameters
    ----------
    region : RoiSignal
        The ROI.
    relaxometry : Relaxometry
        Its fits.
    measured : Measurement
        The headline measurement.

    Yields
    ------
    Flag
        Each one that applies.
    """
    echoes, shared, background = region.echoes, relaxometry.confounders, region.noise.floor
    beyond = [str(index + 1) for index, bound in relaxometry.slice_bounds_per_s.items() if bound is not None]
    if measured.is_lower_bound:
        yield flag("lower_bound", echo_time_ms=echoes.echo_times_ms[1])
    elif beyond:
        yield flag("slice_beyond_range", slices=", ".join(beyond))
    if relaxometry.range.is_dark:
        yield flag("liver_dark", echo_time_ms=echoes.echo_times_ms[0])
    if measured.lic_mg_per_g is None:
        yield flag("no_lic", reason=measured.scale.remark)
    if _is_wide(measured) and measured.interval_per_s:
        low, high = measured.interval_per_s
        yield flag("wide_interval", low_per_s=low, high_per_s=high)
    dephased = shared.dephasing_per_s / max(shared.dephasing_per_s + shared.r2star_per_s, 1)
    if dephased > _NOTABLE_DEPHASING and not measured.is_lower_bound:
        yield flag("field_gradient", dephasing_per_s=shared.dephasing_per_s)
    if shared.misfit > _LARGEST_MISFIT:
        worst_ms = echoes.echo_times_ms[np.abs(shared.residual).argmax()]
        yield flag("poor_fit", misfit=shared.misfit, echo_time_ms=worst_ms)
    if relaxometry[measured.model].offset_is_held and not measured.is_lower_bound:
        yield flag("offset_not_determined")
    if background and not _FLOOR_RATIOS[0] < shared.floor / background < _FLOOR_RATIOS[1]:
        yield flag("floor_mismatch", ratio=shared.floor / background)
    if measured.model != "corrected" and (shared.fat_percent or 0) > _FAT_THAT_BIASES_PERCENT:
        yield flag("fat_not_corrected", fat_percent=shared.fat_percent, model=measured.model)
    failed = relaxometry[measured.model].failed_pixels
    if failed > _MOST_FAILED_FRACTION * measured.kept.size and not measured.is_lower_bound:
        yield flag("failed_pixels", failed=failed, pixels=measured.kept.size)
    if measured.pixels < _SMALLEST_ROI_PIXELS:
        yield flag("small_roi", pixels=measured.pixels)
