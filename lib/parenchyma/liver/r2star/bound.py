"""The edge of the range: what can still be said when the liver's signal is gone by the second echo."""

from dataclasses import dataclass

import numpy as np

from parenchyma.image.volume import EchoSeries
from parenchyma.liver.pixels import quantile
from parenchyma.liver.r2star.confounders import MOST_FAT, Confounders
from parenchyma.liver.r2star.decay import fat_modulation

# What the corrected model still gets wrong where the confounders are known, as a fraction of R2*.
MODEL_ERROR = 0.02
# The floor may be this much lower than it was fitted, so a signal under a third of it is never ruled out.
_FLOOR_MARGIN = 0.95
# Before it decays, a liver is at least this bright beside the tissue around it.
_DARKEST_LIVER = 0.5
# A decay that starts under this fraction of that tissue is only what was left when the liver had gone.
_RESIDUE_LEVEL = 0.3
# Muscle is brighter than this fraction of the brightest tissue. Lung and a black liver are not.
_DIMMEST_TISSUE = 0.15


@dataclass(frozen=True)
class Range:
    """How a decay lies in the range that its echoes can measure.

    Attributes
    ----------
    highest_per_s : float
        The R2* in 1/s at which this liver would be lost by the second echo.
    lower_bound_per_s : float or None
        What R2* is at least, in 1/s, or None if it can be measured.
    is_dark : bool
        Whether the decay that is seen starts far too low to be the liver's own.
    """

    highest_per_s: float
    lower_bound_per_s: float | None
    is_dark: bool


def surrounding_signal(echoes: EchoSeries, roi: np.ndarray, floor: float) -> float:
    """Measure the first echo of the muscle and organs around an ROI.

    The nearer half of the bright tissue is taken, since fat and the skin beside the coils are brighter still.

    Parameters
    ----------
    echoes : EchoSeries
        The whole scan.
    roi : ndarray of bool
        The ROI on that scan. It may be a small part of a dark liver.
    floor : float
        The root mean square noise, in image units.

    Returns
    -------
    float
        The median true signal in the ROI's slices, in image units, or 0 if nothing stands above the noise.
    """
    slices = roi.any(axis=(1, 2))
    first = np.nan_to_num(echoes.array[0, slices, ::2, ::2], posinf=0)
    bright = (first > 2 * floor) & ~roi[slices, ::2, ::2]
    if not bright.any():
        return 0.0
    bright &= first >= _DIMMEST_TISSUE * quantile(first[bright], 0.95)
    _, rows, columns = np.unravel_index(np.flatnonzero(bright), bright.shape)
    _, roi_rows, roi_columns = np.unravel_index(np.flatnonzero(roi), roi.shape)
    distance = (rows - roi_rows.mean() / 2) ** 2 + (columns - roi_columns.mean() / 2) ** 2
    return float(np.sqrt(quantile(first[bright][distance <= quantile(distance)]) ** 2 - floor**2))


def _lower_bound_per_s(typical: np.ndarray, pixels: int, shared: Confounders, around: float) -> float:
    """Take the floor low, the later echoes high, no slow component and the least favourable fat fraction."""
    floor, times_ms = shared.floor, shared.echo_times_ms
    doubt = 5 * shared.sigma * np.sqrt(typical / pixels)
    least_floor = (_FLOOR_MARGIN * floor) ** 2
    least, most = (
        np.sqrt(np.maximum(typical - least_floor + side * doubt, floor**2 - least_floor)) for side in (-1, 1)
    )
    modulation = fat_modulation(times_ms, shared.fat_field_t or 0, np.linspace(0, MOST_FAT, 46))
    # Each echo gives a bound, for each fat fraction; the best echo's stands, at the worst fraction.
    per_ms = np.log(least[0] / modulation[:, :1] / (most / modulation)[:, 1:]) / (times_ms[1:] - times_ms[0])
    if around:
        per_ms = np.hstack([per_ms, np.log(_DARKEST_LIVER * around * modulation / most) / times_ms])
    return float((1 - MODEL_ERROR) * 1000 * max(per_ms.max(axis=1).min(), 0))


def find_range(power: np.ndarray, counts: np.ndarray, shared: Confounders, around: float) -> Range:
    """Tell whether a decay can be measured, and bound it if not. The paper has no such check.

    Parameters
    ----------
    power, counts : ndarray
        What `tile_power` returned for the blood-free pixels.
    shared : Confounders
        Those of the ROI.
    around : float
        What `surrounding_signal` returned.

    Returns
    -------
    Range
        The highest measurable R2*, and any lower bound.
    """
    times_ms, typical = shared.echo_times_ms, quantile(power.T)
    modulation, residue = shared.factors(times_ms)
    residue = shared.amplitude * residue
    signal = np.sqrt(np.maximum(typical - shared.floor**2, 0))
    # Under this, the liver's own signal cannot be told from noise, or from an error in the slow component.
    faintest = np.maximum(shared.floor, residue / 2)
    is_gone = bool((signal - residue < faintest)[1:].all())
    decay = shared.fit(np.sqrt(typical)[None], is_rms=True)
    start = float(np.nan_to_num(decay.amplitude * np.exp(decay.r2star_per_s * times_ms[0] / 1000))[0])
    is_dark = not is_gone and start < _RESIDUE_LEVEL * around
    bound = None
    if is_gone or is_dark:
        # The tissue around is only needed where the first echo is itself mostly gone.
        is_faint = signal[0] < _RESIDUE_LEVEL * around
        bound = _lower_bound_per_s(typical, int(counts.sum()), shared, around * is_faint)
        start = max(around if is_faint else signal[0] * np.exp(bound * times_ms[0] / 1000), shared.floor)
        faintest = np.maximum(faintest, is_dark * signal / 2)
    highest = 1000 * (np.log(np.maximum(start * modulation / faintest, 1)) / times_ms)[1:].max()
    return Range(float(highest), bound, is_dark)
