"""Settings learnt from a group of scans: the P_L cutoffs, and a healthy reference."""

from collections.abc import Iterable

import numpy as np

from parenchyma.errors import InputError, as_list
from parenchyma.lung.binning import normalising_signal, reference_edges
from parenchyma.lung.methods import binned_histogram
from parenchyma.lung.normal import upper_limit_percent
from parenchyma.lung.result import LungResult, require_cavity
from parenchyma.lung.settings import Settings

_FEWEST_SCANS = 6


def _otsu(values: np.ndarray) -> float:
    """Otsu's threshold with one bin for each value, placed in the middle of the gap that it picks."""
    from skimage.filters import threshold_otsu

    levels, counts = np.unique(values, return_counts=True)
    gap = np.searchsorted(levels, threshold_otsu(hist=(counts, levels))) if levels.size > 1 else 0
    return float(levels[gap : gap + 2].mean())


def cohort_cutoffs(p_l_percent: Iterable[float], *, lightly_diseased: float = 2 / 3) -> tuple[float, float]:
    """Derive the two P_L cutoffs from a cohort, as Zha et al. 2016 did.

    Parameters
    ----------
    p_l_percent : iterable of float
        The P_L of at least six scans, in percent.
    lightly_diseased : float, optional
        The fraction of the scans that lie below the lower cutoff.

    Returns
    -------
    tuple of float
        That quantile and Otsu's threshold, in percent. Pass them as `p_l_cutoffs_percent`.
    """
    if not 0 < lightly_diseased < 1:
        raise InputError(f"lightly_diseased is {lightly_diseased}. Give a fraction between 0 and 1.")
    try:
        values = np.sort(np.array(as_list(p_l_percent, "p_l_percent"), dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"Each P_L must be a number: {error}") from None
    if values.size < _FEWEST_SCANS or not ((values >= 0) & (values <= 100)).all():
        raise InputError(
            f"Cutoffs need at least {_FEWEST_SCANS} P_L values, each from 0 to 100; got {values.size}, of "
            f"which {np.count_nonzero((values >= 0) & (values <= 100))} are. Leave out failed cases, or add "
            "scans."
        )
    lower, upper = float(np.quantile(values, lightly_diseased)), _otsu(values)
    if lower >= upper:
        raise InputError(
            f"In this cohort the lower cutoff ({lower:.1f}%) is not below Otsu's threshold ({upper:.1f}%), "
            f"so fewer than {lightly_diseased:.0%} of its scans are lightly diseased. Give their true "
            "fraction as lightly_diseased, or keep the paper's cutoffs."
        )
    return lower, upper


def healthy_reference(results: Iterable[LungResult], *, generalised: bool = True) -> Settings:
    """Derive a site's binning edges and its upper limit of normal for VDP from its healthy scans.

    The edges are the mean, and one and two SDs either side, of the normalised signal. Both they and the limit
    hold only under the settings that they were derived with, which is why whole settings are returned.

    Parameters
    ----------
    results : iterable of LungResult
        One scan of each healthy subject, all analysed with the same settings.
    generalised : bool, optional
        Take the mean and SDs after a Box-Cox transform, which allows for the histogram's skew (He et al.
        2020). With False they are taken on the signal itself, and the bins are equally wide (He et al. 2016).

    Returns
    -------
    Settings
        Those settings, with `binning_edges`. From six scans or more they also have `vdp_upper_limit_percent`
        for their method: the VDP that 95% of further healthy scans are expected to stay at or under.
    """
    # Only what is needed is kept, so that a generator of results need not fit in memory.
    used, signals, vdp_percent = set(), [], []
    for result in results:
        require_cavity(result)
        used.add(result.study_settings)
        signals.append(binned_histogram(result).values)
        is_as_the_study = result.settings.defect_basis == result.study_settings.defect_basis
        vdp_percent += [result.segmentation.vdp_percent] * is_as_the_study
    if len(used) != 1:
        raise InputError(
            f"A healthy reference needs results made with one set of settings; got {len(signals)} results "
            f"and {len(used)} sets. Analyse every healthy scan with the same settings."
        )
    settings = used.pop()
    normalised_by = settings.binning_reference.normalised_by
    edges = reference_edges(signals, normalised_by, generalised=generalised)
    settings = settings.replace(binning_edges=edges, vdp_upper_limit_percent=None, vdp_upper_limit_basis=None)
    if settings.method == "linear_binning":
        vdp_percent = [
            100 * float(np.mean(values < edges[0] * normalising_signal(values, normalised_by)))
            for values in signals
        ]
    if len(vdp_percent) < _FEWEST_SCANS:
        return settings
    return settings.replace(
        vdp_upper_limit_percent=upper_limit_percent(vdp_percent), vdp_upper_limit_basis=settings.defect_basis
    )
