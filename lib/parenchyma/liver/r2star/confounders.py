"""What all of a region's pixels share: the noise floor, fat, a slow component and the readout's alternation.

One pixel cannot tell these from R2*. They are fitted to the region's typical decay, and then held fixed while
each pixel is fitted.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from parenchyma.image.volume import EchoSeries
from parenchyma.liver.pixels import quantile
from parenchyma.liver.r2star import posterior as unknown
from parenchyma.liver.r2star.decay import Decay, fat_modulation, fit_corrected
from parenchyma.liver.r2star.noise import Noise
from parenchyma.liver.r2star.posterior import fit_posterior, readout_signs

MOST_FAT = 0.45
_MOST_TILES, _FEWEST_POOLED = 1500, 12
_WIDEST_REPORTED_FAT_RANGE = 0.08
# With fewer, a wrong fat fraction can fit perfectly.
_FEWEST_ECHOES_FOR_FAT = 5
# Interpolation and filtering leave about this many pixels to each independent sample of the noise.
_PIXELS_PER_SAMPLE = 2
# An uneven field's decay is only roughly a Gaussian, and may add this much more to R2* than the fit finds.
_DEPHASING_ERROR = 0.05

FloorSource = Literal["late echoes", "background", "curvature"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Confounders:
    """What could be mistaken for iron in a whole ROI.

    Attributes
    ----------
    echo_times_ms : ndarray
        The echo times that were fitted.
    floor, sigma : float
        The root mean square noise in the liver, and one channel's noise SD, in image units.
    floor_source : {"late echoes", "background", "curvature"}
        What the floor mainly rests on.
    fat_field_t : float or None
        The field strength in tesla that fat was modelled at, or None if no fat was fitted.
    fat_fraction, fat_shift_ppm : float
        The signal fat fraction, from 0 to 0.45, and how much nearer to water than usual its spectrum lies.
    fat_fading_per_s : float
        How much faster than water it decays, in 1/s.
    fat_range : tuple of float, or None
        The fat fraction's 95% range.
    slow_fraction, slow_r2star_per_s : float
        The slow component's signal at TE 0 as a fraction of the rest, and its R2* in 1/s.
    bipolar_fraction : float
        How far the readout raises the odd echoes and lowers the even ones.
    dephasing_per_s : float
        About how much of the fitted R2* is due to field gradients, in 1/s. It is not taken off.
    r2star_per_s, amplitude : float
        The typical decay's R2* in 1/s, and its exponential's value at the first echo in image units.
    r2star_error : tuple of float
        How far the truth may lie below and above that R2*, with 95% probability, as fractions of it.
    residual : ndarray
        The typical decay less the full model's fit, as a fraction of its highest echo.
    misfit : float
        The root mean square of that residual, less what noise explains.
    """

    echo_times_ms: np.ndarray
    floor: float
    sigma: float
    floor_source: FloorSource
    fat_field_t: float | None
    fat_fraction: float
    fat_shift_ppm: float
    fat_fading_per_s: float
    fat_range: tuple[float, float] | None
    slow_fraction: float
    slow_r2star_per_s: float
    bipolar_fraction: float
    r2star_per_s: float
    residual: np.ndarray
    misfit: float
    amplitude: float = 0.0
    dephasing_per_s: float = 0.0
    r2star_error: tuple[float, float] = (0.0, 0.0)

    @property
    def fat_percent(self) -> float | None:
        """The signal fat fraction, where the echoes determine it. It is not corrected for T1 weighting."""
        if self.fat_range is None or len(self.echo_times_ms) < _FEWEST_ECHOES_FOR_FAT:
            return None
        determined = self.fat_range[1] - self.fat_range[0] <= _WIDEST_REPORTED_FAT_RANGE
        return 100 * self.fat_fraction if determined else None

    def factors(self, times_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate what each pixel's fit holds fixed.

        Parameters
        ----------
        times_ms : ndarray
            Any echo times, in ms.

        Returns
        -------
        modulation, residue : ndarray
            The exponential's factor, and the slow component as a fraction of its value at the first echo.
        """
        signs = np.interp(times_ms, self.echo_times_ms, readout_signs(self.echo_times_ms))
        readout = np.exp(self.bipolar_fraction * signs)
        beat = fat_modulation(
            times_ms, self.fat_field_t or 0, self.fat_fraction, self.fat_shift_ppm, self.fat_fading_per_s
        )
        slow = self.slow_fraction * np.exp(-self.slow_r2star_per_s * times_ms / 1000)
        return readout * beat, readout * slow * np.exp(self.r2star_per_s * self.echo_times_ms[0] / 1000)

    def fit(self, signal: np.ndarray, *, is_rms: bool = False) -> Decay:
        """Fit the corrected model with these confounders held fixed.

        Parameters
        ----------
        signal : ndarray
            Magnitudes with axes (pixel, echo).
        is_rms : bool, optional
            Whether each row is the root mean square of many pixels.

        Returns
        -------
        Decay
            Each row's parameters.
        """
        times_ms, sigma = self.echo_times_ms, 0 if is_rms else self.sigma
        return fit_corrected(signal, times_ms, *self.factors(times_ms), floor=self.floor, sigma=sigma)


def _typical_decay(
    power: np.ndarray, counts: np.ndarray, times_ms: np.ndarray, noise: Noise
) -> tuple[np.ndarray, int]:
    """Pool the half of the tiles whose R2* is nearest the median, as mixed rates mimic a slow component."""
    floor = max(min(float(quantile(power.T).min()) ** 0.5, noise.floor_range[1]), noise.sigma)
    every = slice(None, None, -(-len(power) // _MOST_TILES))
    power, counts = power[every], counts[every]
    plain = fit_corrected(np.sqrt(power), times_ms, np.ones(len(times_ms)), floor=floor, sigma=0)
    rates = np.nan_to_num(plain.r2star_per_s)
    nearest = np.argsort(np.abs(rates - np.sort(rates)[(len(rates) - 1) // 2]))
    pooled = nearest[: max(round(len(rates) / 2), _FEWEST_POOLED)]
    return np.sqrt(np.average(power[pooled], axis=0, weights=counts[pooled])), int(counts[pooled].sum())


def estimate_confounders(
    power: np.ndarray, counts: np.ndarray, echoes: EchoSeries, noise: Noise, fat_suppressed: bool
) -> Confounders:
    """Fit the confounders to the decay of an ROI's typical tiles. The paper fits none of them.

    Parameters
    ----------
    power, counts : ndarray
        What `tile_power` returned for the blood-free pixels.
    echoes : EchoSeries
        The scan. No fat is fitted if its field strength is unknown, or its fat was suppressed.
    noise : Noise
        Its noise.
    fat_suppressed : bool
        Fit no fat, whatever the header says.

    Returns
    -------
    Confounders
        Each one's posterior median, and the doubt that they leave about R2*.
    """
    echo_times_ms, field_t = echoes.echo_times_ms, echoes.field_strength_t
    fat_field_t = None if fat_suppressed or echoes.fat_suppressed else field_t
    curve, pixels = _typical_decay(power, counts, echo_times_ms, noise)
    noise_sd = noise.sigma * (_PIXELS_PER_SAMPLE / pixels) ** 0.5
    points, residual = fit_posterior(curve, echo_times_ms, noise_sd, noise, field_t or 1.5, bool(fat_field_t))
    low, median, high = points.tolist()
    floor = float(np.exp(median[unknown.LOG_FLOOR]))
    least_fat, fat, most_fat = (min(max(end[unknown.FAT], 0.0), MOST_FAT) for end in (low, median, high))
    shown: FloorSource = "background" if noise.floor else "curvature"
    held = Confounders(
        echo_times_ms=echo_times_ms,
        floor=floor,
        # Intensity correction and parallel imaging scale the floor and sigma alike.
        sigma=noise.sigma * floor / noise.floor if noise.floor else min(noise.sigma, floor / 2**0.5),
        floor_source="late echoes" if curve[-1] < 1.2 * floor else shown,
        fat_field_t=fat_field_t,
        fat_fraction=fat if fat_field_t else 0.0,
        fat_shift_ppm=median[unknown.SHIFT],
        fat_fading_per_s=1000 * median[unknown.FAT_RATE],
        fat_range=(least_fat, most_fat) if fat_field_t else None,
        slow_fraction=max(median[unknown.SLOW], 0.0),
        slow_r2star_per_s=1000 * max(median[unknown.SLOW_RATE], 0.0),
        bipolar_fraction=median[unknown.BIPOLAR],
        r2star_per_s=1000 * median[unknown.RATE],
        residual=residual / curve.max(),
        misfit=float(np.sqrt(max(np.mean(residual**2) - noise_sd**2, 0)) / curve.max()),
    )
    # The pixels' fit leaves dephasing in, as the calibrations did, so the error is counted from such a fit.
    typical = held.fit(curve[None], is_rms=True)
    rate = float(np.fmax(typical.r2star_per_s[0], 1.0))
    dephasing_per_s = max(rate - held.r2star_per_s, 0.0)
    least, most = 1000 * low[unknown.RATE] - _DEPHASING_ERROR * dephasing_per_s, 1000 * high[unknown.RATE]
    error = (max(1 - least / rate, 0.0), max(most / rate - 1, 0.0))
    amplitude = float(np.nan_to_num(typical.amplitude[0]))
    return replace(held, amplitude=amplitude, dephasing_per_s=dephasing_per_s, r2star_error=error)
