"""The signal models, and least-squares fits of many decay curves at once."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log1p

import numpy as np
from numpy.typing import ArrayLike

from parenchyma.liver.r2star.noise import expected_magnitude

_SLOWEST_PER_S = 1.0
# A signal that falls by e^7, a thousandfold, between the first two echoes looks like any faster one.
_LARGEST_FIRST_DROP = 7.0
_SEARCH_RATES = 32
# From five scores around the best one to the coefficients of the slope of the quartic through them.
_AROUND = np.arange(-2, 3)[:, None]
_TO_SLOPE = (np.arange(5)[:, None] * np.linalg.inv(_AROUND ** np.arange(5)))[1:].astype(np.float32)
# Few enough pixels for their working arrays to stay in the processor's cache.
_CHUNK_PIXELS = 2048
# With more of its pixels than this on the slowest rate, the offset fit's median follows the search's limit.
_MOST_AT_LIMIT = 1 / 3
# A pixel is settled after a step of under this fraction, since its next would be about a tenth of that.
_MOST_STEPS, _SETTLED = 6, 0.01
# The six-peak spectrum of liver fat, as shifts from water.
_SHIFTS_PPM = np.array([-3.80, -3.40, -2.60, -1.94, -0.39, 0.60])
_WEIGHTS = np.array([0.087, 0.693, 0.128, 0.004, 0.039, 0.048])
PROTON_MHZ_PER_T = 42.577


@dataclass(frozen=True, eq=False)
class Decay:
    """Fitted parameters, with one value for each pixel and NaN where its signal does not decay.

    Attributes
    ----------
    r2star_per_s : ndarray
        R2* in 1/s.
    amplitude : ndarray
        The exponential's value at the first echo, in image units.
    baseline : ndarray
        The offset or noise floor under it, in image units.
    """

    r2star_per_s: np.ndarray
    amplitude: np.ndarray
    baseline: np.ndarray


def fat_signal(echo_times_ms: ArrayLike, field_strength_t: float) -> np.ndarray:
    """Evaluate c(TE), the signal of pure liver fat relative to water's, from a six-peak spectrum.

    Parameters
    ----------
    echo_times_ms : array_like
        The echo times, in ms.
    field_strength_t : float
        The field strength, in tesla.

    Returns
    -------
    ndarray of complex
        One value for each echo. It is 1 at time zero.
    """
    cycles = np.multiply.outer(echo_times_ms, _SHIFTS_PPM * PROTON_MHZ_PER_T * field_strength_t / 1000)
    return np.exp(2j * np.pi * cycles) @ (_WEIGHTS / _WEIGHTS.sum())


def fat_modulation(
    echo_times_ms: ArrayLike,
    field_strength_t: float,
    fraction: ArrayLike,
    shift_ppm: float = 0.0,
    fading_per_s: float = 0.0,
) -> np.ndarray:
    """Evaluate |1 - f + f c(TE)|, the factor by which fat changes the magnitude at each echo.

    Parameters
    ----------
    echo_times_ms : array_like
        The echo times, in ms.
    field_strength_t : float
        The field strength, in tesla.
    fraction : array_like
        The signal fat fraction f, from 0 to 1.
    shift_ppm : float, optional
        How far fat's whole spectrum lies nearer to water than usual, in ppm.
    fading_per_s : float, optional
        How much faster than water it decays, in 1/s.

    Returns
    -------
    ndarray
        The shape of `fraction`, with an axis of echoes added.
    """
    per_s = 2j * np.pi * shift_ppm * PROTON_MHZ_PER_T * field_strength_t - fading_per_s
    fat = fat_signal(echo_times_ms, field_strength_t) * np.exp(np.multiply(echo_times_ms, per_s / 1000))
    return np.abs(1 + np.multiply.outer(fraction, fat - 1))


def _in_chunks(fit: Callable[[np.ndarray], tuple[np.ndarray, ...]], signal: np.ndarray) -> Decay:
    """Each chunk has axes (echo, pixel) and single precision, which NumPy works through fastest."""
    values = np.empty((3, len(signal)))
    for start in range(0, len(signal), _CHUNK_PIXELS):
        chunk = signal[start : start + _CHUNK_PIXELS].T.astype(np.float32, order="C")
        decays = (chunk != chunk[0]).any(axis=0)
        rate, amplitude, baseline = fit(chunk)
        decays &= (rate > 0) & (amplitude > 0)
        values[:, start : start + _CHUNK_PIXELS] = np.where(decays, (rate, amplitude, baseline), np.nan)
    return Decay(*values)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ep,ep->p", first, second)


def _column(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, np.float32).reshape(-1, 1)


def _decays(rates: np.ndarray, elapsed_s: np.ndarray) -> np.ndarray:
    """The limit keeps powers of the result clear of subnormal numbers, which are slow."""
    exponents = -elapsed_s * rates
    return np.exp(exponents.clip(-20, 0, out=exponents), out=exponents)


class _Search:
    """The best multiple of `shape(exp(-R2* t))`. One matrix product scores each pixel against every rate."""

    def __init__(self, echo_times_ms: np.ndarray, shape: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.elapsed_s = shape, _column(echo_times_ms - echo_times_ms[0]) / 1000
        # A decay's shape changes evenly with log(R2* + 1 / duration), so the rates are spaced by that.
        self.first = _SLOWEST_PER_S + 1 / float(self.elapsed_s[-1, 0])
        self.fastest = _LARGEST_FIRST_DROP / float(self.elapsed_s[1, 0])
        self.step = log1p((self.fastest - _SLOWEST_PER_S) / self.first) / (_SEARCH_RATES - 1)
        shapes = shape(_decays(self._rates(np.arange(_SEARCH_RATES)), self.elapsed_s))
        self.units = (shapes / np.sqrt(_dot(shapes, shapes))).astype(np.float32)

    def _rates(self, places: np.ndarray) -> np.ndarray:
        return _SLOWEST_PER_S + self.first * np.expm1(self.step * places)

    def __call__(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rates that score best, with their amplitudes and decays."""
        scores = signal.T @ self.units
        best = scores.argmax(axis=1)
        middle = np.minimum(np.maximum(best, 2), _SEARCH_RATES - 3)
        around = scores.take(np.arange(0, scores.size, _SEARCH_RATES) + middle + _AROUND)
        (a, b, c, d), x = _TO_SLOPE @ (around - around[2]), (best - middle).astype(np.float32)
        for _ in range(2):  # Newton's method finds the quartic's peak, in steps of under one rate.
            slope, bend = a + x * (b + x * (c + x * d)), b + x * (2 * c + 3 * x * d)
            x += slope / np.maximum(-bend, 1.5 * np.abs(slope) + 1e-30)
        rates = self._rates((middle + x).clip(0, _SEARCH_RATES - 1).astype(np.float32))
        decays = _decays(rates, self.elapsed_s)
        shapes = self.shape(decays)
        return rates, _dot(signal, shapes) / _dot(shapes, shapes), decays


def _project(signal: np.ndarray, echo_times_ms: np.ndarray, *, offset: bool) -> Decay:
    """A free constant is the same as taking its mean off each curve, which leaves a model linear in S0."""
    to_level = np.full(len(echo_times_ms), offset / len(echo_times_ms), np.float32)
    search = _Search(echo_times_ms, lambda decays: decays - to_level @ decays if offset else decays)

    def fit(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
        level = to_level @ chunk
        chunk -= level
        rates, amplitudes, decays = search(chunk)
        return rates, amplitudes, level - amplitudes * (to_level @ decays)

    return _in_chunks(fit, signal)


def fit_offset(signal: np.ndarray, echo_times_ms: np.ndarray) -> Decay:
    """Fit the paper's C-EXP model, S0 exp(-R2* TE) + C, with C free to be negative.

    A rate beyond the search stays at its limit, since dropping the pixel would move the median. A
    decay that is straight or bends downwards has no best fit: R2* runs to 0 and C to minus infinity. Where
    over a third of the pixels do that, C is held at 0 in all, which the paper does not provide for.

    Parameters
    ----------
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    echo_times_ms : ndarray
        The echo times, in ms.

    Returns
    -------
    Decay
        Each pixel's parameters.
    """
    free = _project(signal, echo_times_ms, offset=True)
    at_limit = np.mean(free.r2star_per_s <= _SLOWEST_PER_S)
    return fit_exponential(signal, echo_times_ms) if at_limit > _MOST_AT_LIMIT else free


def fit_exponential(signal: np.ndarray, echo_times_ms: np.ndarray) -> Decay:
    """Fit S0 exp(-R2* TE), which takes the noise floor for signal unless late echoes are left out.

    Parameters
    ----------
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    echo_times_ms : ndarray
        The echo times, in ms.

    Returns
    -------
    Decay
        Each pixel's parameters.
    """
    return _project(signal, echo_times_ms, offset=False)


def fit_corrected(
    signal: np.ndarray,
    echo_times_ms: np.ndarray,
    modulation: np.ndarray,
    residue: np.ndarray | float = 0.0,
    *,
    floor: float,
    sigma: float,
) -> Decay:
    """Fit `expected_magnitude(A (modulation exp(-R2* t) + residue))` for A and R2*, by Gauss-Newton steps.

    The time t is counted from the first echo.

    Parameters
    ----------
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    echo_times_ms : ndarray
        The echo times, in ms.
    modulation : ndarray
        The factor at each echo from fat and the readout.
    residue : ndarray or float, optional
        The slow component at each echo, as a fraction of A.
    floor : float
        The root mean square noise, in image units.
    sigma : float
        One receiver channel's noise SD, in image units. With 0, the curves are taken as root mean squares.

    Returns
    -------
    Decay
        Each pixel's parameters.
    """
    scale = 1 + float(np.max(residue))
    modulation, residue = _column(modulation / scale), _column(residue / scale)
    # The power above the floor needs no noise model, so the search can fit it for a start.
    search = _Search(echo_times_ms, lambda decays: np.square(modulation * decays + residue))

    def fit(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
        scaled = np.abs(chunk) / np.float32(floor)
        rates, powers, fast = search(scaled * scaled - 1)
        amplitudes, active = np.sqrt(np.maximum(powers, 0.01)), np.arange(len(rates))
        for _ in range(_MOST_STEPS):
            rate, amplitude = rates[active], amplitudes[active]
            fast *= modulation
            clean = (fast + residue) * amplitude
            expected = expected_magnitude(clean, 1.0, float(sigma / floor))
            # The slopes are worked out in place, which keeps a chunk in the cache.
            residual, slope = scaled - expected, np.divide(clean, expected, out=expected)
            by_size, by_rate = np.multiply(clean, slope, out=clean), np.multiply(fast, slope, out=fast)
            by_rate *= -search.elapsed_s
            by_rate *= amplitude
            # Slight damping keeps a curve that says nothing about its rate solvable.
            size, cross, pull = _dot(by_size, by_size) + 1e-9, _dot(by_size, by_rate), _dot(by_size, residual)
            bend = np.maximum(_dot(by_rate, by_rate) - cross * (cross / size), 1e-15)
            step, reach = (_dot(by_rate, residual) - cross * (pull / size)) / bend, 0.5 * rate + 20
            rates[active] = (rate + step.clip(-reach, reach)).clip(0, search.fastest)
            # The amplitude follows the step that the rate really took, and not the one that it was refused.
            step = rates[active] - rate
            growth = ((pull - cross * step) / size).clip(-0.5, 0.5)
            amplitudes[active] = amplitude * np.exp(growth)
            moving = np.maximum(np.abs(step) / (rate + 1), np.abs(growth)) > _SETTLED
            if not moving.any():
                break
            active, scaled = active[moving], scaled.compress(moving, axis=1)
            fast = _decays(rates[active], search.elapsed_s)
        return rates, amplitudes * (floor / scale), np.full(len(rates), floor)

    return _in_chunks(fit, signal)
