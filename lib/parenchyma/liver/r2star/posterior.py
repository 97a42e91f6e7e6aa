"""Everything that one nearly noise-free decay says about R2*, and about what can be mistaken for it.

The decay's root mean square is modelled as the hypotenuse of the noise floor and

    S0 (|1 - f + f c(t) exp((i shift - R_fat) t)| exp(-R2* t) + slow exp(-R_slow t))
        exp(+-bipolar - dephasing t^2).

Few protocols determine all ten unknowns, so each has a prior, which is a sum of Gaussians. Each combination
of those is one hypothesis. It is fitted by Gauss-Newton steps and weighted by its evidence, in Laplace's
approximation. So an effect that the echoes rule out drops away, and one that they cannot see widens R2*.
"""

import numpy as np
from scipy.special import log_softmax, ndtr, softmax

from parenchyma.liver.r2star.decay import PROTON_MHZ_PER_T, fat_signal, fit_corrected
from parenchyma.liver.r2star.noise import Noise

# The unknowns. Rates are in 1/ms, the shift in ppm and dephasing in 1/ms^2.
LOG_S0, RATE, FAT, SHIFT, FAT_RATE, SLOW, SLOW_RATE, BIPOLAR, DEPHASING, LOG_FLOOR = _UNKNOWNS = range(10)
_Prior = list[tuple[float, float, float]]  # The weight, mean and SD of each Gaussian.

_NONE = (1.0, 0.0, 1e-9)
# Most livers are lean. Magnitudes cannot tell a fat fraction f from 1 - f, so all are mostly water.
_FAT_PRIOR = [
    (0.22, 0.0, 0.003),
    (0.25, 0.02, 0.01),
    (0.16, 0.05, 0.018),
    (0.12, 0.095, 0.025),
    (0.10, 0.15, 0.03),
    (0.07, 0.215, 0.035),
    (0.05, 0.29, 0.04),
    (0.02, 0.37, 0.04),
]
_SHIFT_PRIOR = [(1.0, 0.0, 0.07)]
# Each of fat's six peaks is really several, which drift apart, so fat fades a little faster than water.
_FAT_RATE_PRIOR = [(1.0, 0.005, 0.005)]
_SLOW_PRIOR = [(0.4, 0.0, 0.003), (0.3, 0.025, 0.012), (0.25, 0.065, 0.022), (0.05, 0.13, 0.04)]
_SLOW_RATE_PRIOR = [(1.0, 0.03, 0.012)]
_BIPOLAR_PRIOR = [(0.7, 0.0, 0.001), (0.3, 0.0, 0.03)]
# At 1.5 T, these are about 0, 13, 27 and 50 Hz across the slice.
_DEPHASING_PRIOR = [(0.5, 0.0, 3e-5), (0.35, 3e-4, 1.5e-4), (0.12, 1.2e-3, 5e-4), (0.03, 4e-3, 1.7e-3)]
# However many pixels are pooled, an echo is not trusted beyond these fractions of itself and of the first.
_ECHO_ERRORS = (0.0025, 0.0005)
# Six peaks stand for nine or more. Their sum strays by about this much for each ms and tesla, up to a limit.
_SPECTRUM_ERROR, _MOST_SPECTRUM_ERROR = 0.003, 0.14
# The fall from the first echo to the second, over the next one, that a plain exponential is no start for.
_STEEP_FIRST_FALL = 1.15
# A hypothesis may yet gain this multiple of the log evidence that its next step promises. It is dropped if
# it would still be hopelessly behind the best, and the fit is settled when a step promises almost nothing.
_OPTIMISM, _HOPELESS, _SETTLED, _MOST_STEPS = 2.0, 7.0, 0.02, 12


def _quantiles(weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Of a sum of Gaussians, by bisection. Their means and SDs have axes (unknown, hypothesis)."""
    low, high = (means - 2 * sds).min(axis=1), (means + 2 * sds).max(axis=1)
    points, levels = np.tile((low + high) / 2, (3, 1)), np.array([[0.025], [0.5], [0.975]])
    for halving in range(2, 15):
        below = ndtr((points[..., None] - means) / sds) @ weights
        points += np.copysign((high - low) / 2**halving, levels - below)
    return points


def readout_signs(echo_times_ms: np.ndarray) -> np.ndarray:
    """Tell the two directions of a bipolar readout apart, even where an echo has been left out.

    Parameters
    ----------
    echo_times_ms : ndarray
        The echo times, in ms.

    Returns
    -------
    ndarray
        1 or -1 for each echo.
    """
    gaps = np.diff(echo_times_ms)
    steps = np.round(gaps / np.sort(gaps)[(len(gaps) - 1) // 2]).clip(1)
    return (-1.0) ** np.append(0, steps.cumsum())


class _Model:
    """The decay as (echo, hypothesis), and its derivative by each unknown as (unknown, echo, hypothesis)."""

    def __init__(self, times_ms: np.ndarray, fat_field_t: float) -> None:
        self.times_ms, self.signs = times_ms[:, None], readout_signs(times_ms)[:, None]
        fat = fat_signal(self.times_ms, fat_field_t)
        self.fat_size, self.fat_phase = np.abs(fat), np.angle(fat)
        self.radians_per_ppm = 2 * np.pi * PROTON_MHZ_PER_T * fat_field_t * self.times_ms / 1000

    def __call__(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_s0, rate, f, shift, fat_rate, slow, slow_rate, bipolar, dephasing, log_floor = unknowns.T.copy()
        t, last_ms = self.times_ms, self.times_ms[-1, 0]
        # Sines are many times quicker in single precision.
        phase = (self.fat_phase + shift * self.radians_per_ppm).astype(np.float32)
        fat = self.fat_size * np.exp(-np.maximum(fat_rate, -1 / last_ms) * t)
        in_phase, fat_power = fat * np.cos(phase), fat * fat
        along_fat = (1 - f) * in_phase + f * fat_power
        along_water = (1 - f) + f * in_phase
        beat = np.sqrt(np.abs((1 - f) * along_water + f * along_fat)) + 1e-9
        shared = log_s0 + bipolar * self.signs - np.maximum(dephasing, -1 / last_ms**2) * (t * t)
        fast = np.exp(shared - np.maximum(rate, -1 / last_ms) * t)
        lasting = np.exp(shared - np.maximum(slow_rate, 0) * t)
        clean, floor_power = beat * fast + slow * lasting, np.exp(2 * log_floor)
        curve = np.sqrt(clean * clean + floor_power)
        by, by_beat = np.empty((len(_UNKNOWNS), *curve.shape)), fast / beat
        by[LOG_S0], by[RATE] = clean, -t * beat * fast
        by[FAT], by[FAT_RATE] = by_beat * (along_fat - along_water), by_beat * f * -t * along_fat
        by[SHIFT] = by_beat * (f * (f - 1)) * fat * np.sin(phase) * self.radians_per_ppm
        by[SLOW], by[SLOW_RATE] = lasting, -t * slow * lasting
        by[BIPOLAR], by[DEPHASING] = clean * self.signs, -t * t * clean
        by[:LOG_FLOOR] *= clean / curve
        by[LOG_FLOOR] = floor_power / curve
        return curve, by


def _floor_prior(noise: Noise) -> _Prior:
    """Near the darkest that the scan shows, unless that is still signal, or the liver's noise is scaled."""
    least, most = np.log(noise.floor_range)
    spread = (most - least) / 3.5
    near = (0.95 - spread, most - spread / 4, 0.07 + spread / 8)
    return [near, (0.05 + spread, (least + most) / 2, np.hypot(spread, 0.4))]


def _hypotheses(priors: list[_Prior]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log weight, means and SDs of every combination of one Gaussian from each prior."""
    choices = np.indices([len(prior) for prior in priors]).reshape(len(priors), -1)
    weights, means, sds = np.array([np.array(p)[chosen] for p, chosen in zip(priors, choices, strict=True)]).T
    return np.log(weights).sum(axis=1), means, sds


def _starts(centres: np.ndarray, signal: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """Where only the first echo stands above a slow tail, a large slow component starts as that tail."""
    starts, large = centres.copy(), centres[:, SLOW] > 0.05
    if signal[-1] > 0 and signal[0] * signal[2] > _STEEP_FIRST_FALL * signal[1] ** 2:
        tail = centres[large, SLOW, None] * np.exp(-centres[large, SLOW_RATE, None] * times_ms)
        s0 = signal[-1] / tail[:, -1]
        rate = -np.log((signal[0] / s0 - tail[:, 0]).clip(0.01)) / times_ms[0]
        is_faster = rate > centres[large, RATE]
        large[large] = is_faster
        starts[large, LOG_S0], starts[large, RATE] = np.log(s0[is_faster]), rate[is_faster]
    return starts


def fit_posterior(
    curve: np.ndarray, echo_times_ms: np.ndarray, noise_sd: float, noise: Noise, field_t: float, fit_fat: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the full model to one pooled decay.

    Parameters
    ----------
    curve : ndarray
        The root mean square signal at each echo, in image units.
    echo_times_ms : ndarray
        The echo times, in ms.
    noise_sd : float
        The noise SD of each of the curve's points.
    noise : Noise
        The scan's noise, which gives the floor's prior.
    field_t : float
        The field strength, in tesla.
    fit_fat : bool
        Whether the signal may hold fat.

    Returns
    -------
    quantiles : ndarray
        The 2.5, 50 and 97.5% points of each unknown, with axes (point, unknown).
    residual : ndarray
        The decay less the most probable hypothesis's fit, in image units.
    """
    floor_prior = _floor_prior(noise)
    floor = min(np.exp(floor_prior[0][1]), curve.min() or np.inf)
    plain = fit_corrected(curve[None], echo_times_ms, np.ones(len(curve)), floor=floor, sigma=0)
    rate = float(np.nan_to_num(plain.r2star_per_s[0])) / 1000
    log_s0 = np.log(np.fmax(plain.amplitude[0], 0.1 * curve[0] + 0.1 * floor)) + rate * echo_times_ms[0]
    log_prior, centres, scales = _hypotheses(
        [
            [(1.0, log_s0, 3.0)],
            [(1.0, rate, 2 * rate + 0.5)],
            _FAT_PRIOR if fit_fat else [_NONE],
            _SHIFT_PRIOR,
            _FAT_RATE_PRIOR,
            _SLOW_PRIOR,
            _SLOW_RATE_PRIOR,
            _BIPOLAR_PRIOR,
            [(weight, mean * field_t / 1.5, sd * field_t / 1.5) for weight, mean, sd in _DEPHASING_PRIOR],
            floor_prior,
        ]
    )
    strays = np.minimum(_SPECTRUM_ERROR * field_t * echo_times_ms, _MOST_SPECTRUM_ERROR)
    signal = np.sqrt(np.maximum(curve**2 - floor**2, 0))
    model, unknowns = _Model(echo_times_ms, field_t), _starts(centres, signal, echo_times_ms)
    variances = noise_sd**2 + (_ECHO_ERRORS[0] * curve) ** 2 + (_ECHO_ERRORS[1] * curve[0]) ** 2
    errors = np.sqrt(variances + np.outer(centres[:, FAT], strays * signal) ** 2)
    log_prior -= np.log(errors).sum(axis=1)
    for step in range(_MOST_STEPS):
        fitted, slopes = model(unknowns)
        misfit, strayed = (curve - fitted.T) / errors, (unknowns - centres) / scales
        squares = np.vecdot(misfit, misfit)
        # A decay that no hypothesis fits is trusted less, so that it cannot rule any out by chance.
        excess = max(squares.min() / max(len(curve) - 4, 1), 1.0) if step else 1.0
        slopes *= scales.T.copy()[:, None]
        slopes *= np.divide(excess**-0.5, errors.T, order="C")
        precision = np.einsum("ieh,jeh->ijh", slopes, slopes).T
        # The prior adds 1 to the diagonal, or more where rounding would lose that and leave no inverse.
        precision[:, _UNKNOWNS, _UNKNOWNS] += 1 + 1e-12 * precision.diagonal(axis1=1, axis2=2)
        pull = np.einsum("ieh,eh->hi", slopes, misfit.T.copy()) / excess**0.5 - strayed
        move = np.linalg.solve(precision, pull[..., None])[..., 0]
        if step:
            cost = squares / excess + np.vecdot(strayed, strayed) + np.linalg.slogdet(precision)[1]
            evidence = log_softmax(log_prior - cost / 2)
            gain = np.vecdot(pull, move) / 2
            if step == _MOST_STEPS - 1 or np.logaddexp.reduce(evidence + gain) < _SETTLED:
                break
            kept = np.flatnonzero(evidence + _OPTIMISM * gain > evidence.max() - _HOPELESS)
            log_prior, centres, scales, errors, unknowns, move = (
                part[kept] for part in (log_prior, centres, scales, errors, unknowns, move)
            )
        # A long step is shortened as a whole, since its parts only make sense together.
        move *= scales
        length = np.abs(move[:, [LOG_S0, RATE, FAT, LOG_FLOOR]]) / (1.0, 1.0, 0.1, 0.5)
        length[:, 1] /= np.abs(unknowns[:, RATE]) + 0.05
        unknowns = unknowns + move / np.maximum(length.max(axis=1, keepdims=True), 1)
    kept = np.flatnonzero(evidence > evidence.max() - _HOPELESS)
    sds = scales[kept] * np.sqrt(np.linalg.inv(precision[kept]).diagonal(axis1=1, axis2=2))
    return _quantiles(softmax(evidence[kept]), unknowns[kept].T, sds.T), curve - fitted[:, evidence.argmax()]
