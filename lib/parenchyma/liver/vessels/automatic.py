"""Vessel memberships that need no reference and no person.

Clustering alone puts its boundary midway between two cluster means, which depends on how many thin vessels
there are and how bright inflow makes them. Here a first clustering only says which pixels are typical of
each class. Their decay curves then split every pixel into liver and blood, and the memberships are taken
again with the centres at pure liver and pure blood, so that 0.5 means half blood.
"""

import numpy as np

from parenchyma.clustering.fcm import fuzzy_c_means, update_memberships
from parenchyma.liver.pixels import evenly_sampled, quantile
from parenchyma.liver.r2star.decay import fit_offset
from parenchyma.liver.vessels.blood import LEAST_SIGNAL, NearbyMean
from parenchyma.liver.vessels.fcm import RoiClusters
from parenchyma.reuse import stage

# Two clusters split even pure noise, so a vessel must also stand this many SDs above the parenchyma.
_LEAST_CONTRAST = 4.0
_FEWEST_VESSEL_PIXELS, _MOST_SAMPLES = 3, 3000
# Flow dephases blood, so it can decay far faster than it would at rest.
_BLOOD_RATES_PER_S = np.linspace(5, 125, 61)
# The fraction of blood in the vessel cluster's pixels, where the decay curves are too alike to tell it.
_USUAL_CORE_FRACTION, _CORE_FRACTION_SD = 0.75, 0.1
# The error in a half-filled pixel's fraction of blood, judged by the blood gained and by the liver lost.
_MODEL_SDS = (0.1, 0.03)


def _without_floor(signals: np.ndarray, sample: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """Noise adds to a magnitude's square, and shows as the level that the parenchyma's square decays to."""
    power = np.square(signals)
    typical = quantile(power.take(sample, axis=1))
    floor_power = float(np.nan_to_num(fit_offset(typical[None], times_ms).baseline[0]).clip(0, typical.min()))
    return np.sqrt(np.maximum(power - floor_power, 0))


def _liver_in(vessel: np.ndarray, liver: np.ndarray, times_ms: np.ndarray) -> float:
    """The fraction of liver in the `vessel` curve, taken as a multiple of `liver` plus a slow decay."""
    blood = np.exp(-np.outer(_BLOOD_RATES_PER_S, times_ms) / 1000)
    blood /= np.linalg.norm(blood, axis=1, keepdims=True)
    fractions = np.linspace(0, 0.7, 71)
    rest = vessel - fractions[:, None] * liver
    misfit = (rest**2).sum(axis=1)[:, None] - (rest @ blood.T) ** 2
    variance = max(misfit.min() / max(len(times_ms) - 3, 1), (0.01 * vessel.mean()) ** 2)
    cost = misfit.min(axis=1) / variance + ((1 - fractions - _USUAL_CORE_FRACTION) / _CORE_FRACTION_SD) ** 2
    return float(fractions[cost.argmin()])


def _pure_curves(
    signals: np.ndarray, sample: np.ndarray, weights: np.ndarray, times_ms: np.ndarray
) -> np.ndarray:
    """The (echo, 2) decay of pure liver and of pure blood. `weights` pick out the vessel cluster."""
    liver = quantile(signals.take(sample, axis=1))
    vessel = signals @ weights / weights.sum()
    fraction = _liver_in(vessel, liver, times_ms)
    return np.stack([liver, (vessel - fraction * liver) / (1 - fraction)], axis=1)


def _blood_fraction(amounts: np.ndarray, usual: np.ndarray, parenchyma: np.ndarray) -> np.ndarray:
    """From the (2, pixel) `amounts` of the two curves, and their `usual` values in the parenchyma nearby.

    The blood gained is precise but depends on inflow. The liver lost does not, but is noisy where the two
    decay alike or the liver is faint. They are weighted for the least variance.
    """
    lost = 1 - amounts[0] / usual[0].clip(LEAST_SIGNAL)
    gained = amounts[1] - usual[1] * (1 - lost)
    covariance = np.cov([gained[parenchyma], lost[parenchyma]], bias=True) + np.diag(_MODEL_SDS) ** 2
    weights = np.linalg.solve(covariance, np.ones(2)).clip(0)
    return (weights @ [gained, lost] / weights.sum()).clip(0, 1)


@stage
def automatic_membership(clusters: RoiClusters) -> np.ndarray:
    """Find each pixel's vessel membership by unmixing its decay. This scheme is not in the paper.

    Parameters
    ----------
    clusters : RoiClusters
        The ROI's pixels and their late-echo contrast.

    Returns
    -------
    ndarray
        A membership from 0 to 1 for each pixel, which is above 0.5 where it is more blood than liver.
    """
    times_ms = clusters.echoes.echo_times_ms
    signals = clusters.signals / (np.abs(clusters.signals[0]).mean() or 1)
    contrast, parenchyma, gain = clusters.contrast.sds, clusters.contrast.parenchyma, clusters.contrast.gain
    distinct = contrast > _LEAST_CONTRAST
    if distinct.sum() < _FEWEST_VESSEL_PIXELS:
        return np.zeros(contrast.shape)
    first_pass = fuzzy_c_means(contrast[None]).memberships[1]
    sample = evenly_sampled(parenchyma, _MOST_SAMPLES)
    signals = _without_floor(signals, sample, times_ms) / gain
    curves = _pure_curves(signals, sample, first_pass**2 * distinct, times_ms)
    amounts = np.linalg.pinv(curves).astype(np.float32) @ signals
    fraction = _blood_fraction(amounts, NearbyMean(clusters.roi)(amounts, parenchyma), parenchyma)
    return update_memberships(fraction[None], np.array([[0.0], [1.0]]))[1] * distinct
