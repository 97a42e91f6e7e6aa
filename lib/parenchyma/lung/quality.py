"""How far a scan can be trusted: its checks, its flags and its heterogeneity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from parenchyma.flags import Flag, flag
from parenchyma.image.filters import box_sum
from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.airways import AirwaySegmentation
from parenchyma.lung.anatomy import Anatomy
from parenchyma.lung.background import cut_off_sides, measure_snr, snr_within_lungs
from parenchyma.lung.inputs import NO_CAVITY
from parenchyma.lung.mask_fit import check_lung_volume, check_mask_fit
from parenchyma.lung.methods import PaperSteps, alternative_vdp_percent, segment
from parenchyma.lung.settings import Settings

# As a fraction of the cutoff.
_NEAR_CUTOFF = 0.125
# In points of VDP: two readings of the shading that differ by less are no cause for doubt.
_MOST_SHADING_DOUBT = 5.0
# As a fraction of the mask: about 10 mL in an adult, where the trachea alone holds three times that.
_MOST_AIRWAY = 0.003
_MOST_UNIMAGED = 0.05
_NO_VESSELS = "There is no proton image, so the vessel step was skipped. Large vessels may count as defects."


def heterogeneity_index(image: Volume, ventilated: Volume) -> float | None:
    """Measure the IQR of the coefficient of variation over 3 x 3 pixels of ventilated lung.

    Only ventilated neighbours in the slice count, so the edges of lungs and defects add nothing.

    Parameters
    ----------
    image : Volume
        The bias-corrected gas image.
    ventilated : Volume
        The mask of ventilated lung, on the same voxels in any order.

    Returns
    -------
    float or None
        The index, in percent. None when too little lung is ventilated.
    """
    image = image.upright()
    ventilated = on_grid(ventilated, image.grid, "mask of ventilated lung")
    if not ventilated.array.any():
        return None
    box, margin = bounding_box(ventilated.array), ((0, 0), (1, 1), (1, 1))
    inside, signal = (np.pad(part.array[box], margin) for part in (ventilated, image))
    inside = inside > 0
    signal = signal * inside / signal[inside].mean()
    count, total, squares = (
        box_sum(part, (1, 2))[inside].astype(float) for part in (inside.view(np.uint8), signal, signal**2)
    )
    usable = (count >= 3) & (total > 0)
    if not usable.any():
        return None
    variation = np.sqrt(np.maximum(squares[usable] * count[usable] / total[usable] ** 2 - 1, 0))
    return 100 * float(np.ptp(np.percentile(variation, [25, 75])))


class Checks(NamedTuple):
    """What `check_lungs` found.

    Attributes
    ----------
    snr : float or None
        None when the image has no background.
    flags : tuple of Flag
        The notes and doubts.
    """

    snr: float | None
    flags: tuple[Flag, ...]


def _ventilated_gain(gas: Volume, lungs: Volume, airways: AirwaySegmentation) -> float:
    """The ventilated lung's mean signal over the whole lung's, which defects lower but make no noisier."""
    signal, ventilated = gas.array[lungs.array > 0], airways.ventilated.array[lungs.array > 0]
    return float(signal[ventilated].mean() / signal.mean()) if ventilated.any() else 1.0


def check_lungs(
    gas: Volume,
    lungs: Volume,
    unimaged: Volume | None,
    airways: AirwaySegmentation,
    settings: Settings,
    *,
    has_cavity: bool,
    is_given_mask: bool,
) -> Checks:
    """Refuse lungs that cannot be measured, before any time is spent on them, and doubt those that may not.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    lungs : Volume
        The lungs that are to be measured.
    unimaged : Volume or None
        The lung that `imaged_lungs` left out.
    airways : AirwaySegmentation
        The network's labels.
    settings : Settings
        The settings in use.
    has_cavity : bool
        False for a gas image alone.
    is_given_mask : bool
        Whether the lungs are a supplied mask that nobody has edited.

    Returns
    -------
    Checks
        The SNR and the flags.
    """
    sides = cut_off_sides(lungs, unimaged)
    flags = list(check_lung_volume(lungs, sides, settings.possible_volume_l))
    if has_cavity:
        flags += check_mask_fit(gas, lungs, airways.ventilated, airways.airways, may_refuse=is_given_mask)
    snr = measure_snr(gas, lungs, airways.labels)
    estimate = snr or snr_within_lungs(gas, lungs)
    if estimate and (ventilated_snr := estimate * _ventilated_gain(gas, lungs, airways)) < settings.least_snr:
        flags.insert(0, flag("low_snr", snr=ventilated_snr, least_snr=settings.least_snr))
    if snr is None:
        seen = (
            f"The lungs' roughness suggests about {estimate:.0f}" if estimate else "The lungs do not show it"
        )
        flags.append(flag("snr_unknown", seen=seen))
    if sides:
        flags.append(flag("lung_cut_off", sides=" and ".join(sides)))
    lost = np.count_nonzero(unimaged.array) if unimaged else 0
    if lost and (fraction := lost / (lost + np.count_nonzero(lungs.array))) > _MOST_UNIMAGED:
        flags.append(flag("lung_not_imaged", fraction=fraction))
    return Checks(snr, tuple(flags))


def lung_flags(
    steps: PaperSteps, checks: Checks, anatomy: Anatomy, airways: Volume, *, has_cavity: bool
) -> Iterator[Flag]:
    """Raise the notes and doubts of one analysis.

    Parameters
    ----------
    steps : PaperSteps
        What the paper's steps gave.
    checks : Checks
        What `check_lungs` gave.
    anatomy : Anatomy
        The registration, with its doubts.
    airways : Volume
        The airway mask.
    has_cavity : bool
        False for a gas image alone.

    Returns
    -------
    iterator of Flag
        In the order that a report lists them.
    """
    settings, lungs, p_l_percent = steps.settings, steps.lungs, steps.histogram.p_l_percent
    # The registration and the mask may both show a rind.
    yield from {one.name: one for one in anatomy.flags + checks.flags}.values()
    lung_ml = steps.histogram.values.size * lungs.grid.voxel_ml
    airway_ml = (
        np.count_nonzero(lungs.array[on_grid(airways, lungs.grid, "airway mask").array]) * lungs.grid.voxel_ml
    )
    if has_cavity and airway_ml > _MOST_AIRWAY * lung_ml:
        yield flag("airway_in_mask", airway_ml=airway_ml)
    near = [c for c in settings.p_l_cutoffs_percent if abs(p_l_percent - c) < _NEAR_CUTOFF * c]
    is_switched = settings.option == "automatic" and not settings.blend_options
    if has_cavity and near and is_switched and settings.method == "adaptive_kmeans":
        yield flag("p_l_near_cutoff", p_l_percent=p_l_percent, cutoff_percent=near[0])
    if has_cavity and (other := alternative_vdp_percent(steps)) is not None:
        vdp_percent = segment(steps, settings.method).vdp_percent
        if abs(other - vdp_percent) > _MOST_SHADING_DOUBT:
            yield flag("shading_or_disease", low=min(other, vdp_percent), high=max(other, vdp_percent))
    if anatomy.proton is None:
        yield flag("no_proton_image", consequence=_NO_VESSELS if has_cavity else NO_CAVITY)
