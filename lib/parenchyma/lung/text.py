"""The methods paragraph, written from the settings that were used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from parenchyma.lung.kmeans import OPTIONS, option_weights
from parenchyma.lung.morphometry import BODY_LEVELS, BORDER_LEVEL

if TYPE_CHECKING:
    from parenchyma.lung.result import LungResult


def _vessel_sentence(result: "LungResult") -> str:
    settings = result.settings
    if result.vessels is None:
        reason = "there was no proton image" if result.proton is None else "it was switched off"
        return f"The vessel step was skipped, as {reason}."
    image = "standardised proton image" if settings.standardise else "proton image"
    noise, sigma_mm = settings.vessel_noise_sds, settings.scale(result.lungs) * settings.vessel_sigma_mm
    ridges = (
        f", on ridges whose curvature somewhere passed {noise:g} SDs of the lung's noise" if noise else ""
    )
    return (
        f"Vessels were found in the {image} with Frangi's filter (sigma {sigma_mm:.3g} mm, "
        f"alpha {settings.vessel_alpha:g}, beta {settings.vessel_beta:g}, "
        f"threshold {settings.vessel_threshold:g}){ridges}."
    )


def _bias_sentence(result: "LungResult") -> str:
    settings = result.settings
    if not result.bias.applied:
        reason = "" if settings.bias_correction == "none" else ", as too little lung was ventilated to fit it"
        return f"Coil shading was not corrected{reason}."
    if result.bias.source == "coil field":
        return (
            "Coil shading was fitted to ventilated lung as a smooth field, with a polynomial of degree 4 "
            f"for its logarithm (smoothness {settings.coil_smoothness:g}), and divided out."
        )
    if result.bias.source == "bias map":
        return "The image was divided by a supplied bias map."
    if result.bias.source == "flip-angle map":
        return (
            f"The image was divided by a sin(a) cos(a)^{settings.pulses_before_centre:g}, with a from a "
            "supplied flip-angle map."
        )
    where = "ventilated lung" if settings.bias_correction == "ventilated" else "the whole lung"
    return (
        f"Coil shading was estimated in {where} with N4 ({settings.n4_levels} levels of up to "
        f"{settings.n4_iterations} iterations) and divided out."
    )


def _erosion(result: "LungResult") -> str:
    pixels = max(result.refinement.erosion_pixels)
    size_mm = result.settings.scale(result.lungs) * result.settings.erosion_mm
    return f"an erosion of {pixels} pixel{'s' * (pixels > 1)} ({size_mm:.3g} mm, rounded)"


def _refinement_sentences(result: "LungResult") -> Iterator[str]:
    settings = result.settings
    if result.vessel_mask is not None:
        yield "Vessels were excluded."
    if settings.erosion_mm:
        yield f"Defects that only lined the lung's edge, or vanished under {_erosion(result)}, were removed."
    if settings.half_height_borders:
        yield (
            "Unlike in the paper, the clusters seeded the defects, which were grown on a lightly smoothed "
            f"image through voxels below {BODY_LEVELS[0]:.0%} to {BODY_LEVELS[1]:.0%} of the ventilated "
            f"signal, and out to a border at {BORDER_LEVEL:.0%} of it."
        )


def _adaptive_kmeans(result: "LungResult") -> str:
    settings, option = result.settings, result.option
    assert option
    clusters, subclusters = OPTIONS[option]
    lower, upper = settings.p_l_cutoffs_percent
    choice = f"cutoffs {lower:g}% and {upper:g}%" if settings.option == "automatic" else "held fixed"
    top = "a robust estimate of the maximum" if settings.robust_maximum else "the maximum"
    clustering = (
        "Defects were found by adaptive K-means (Zha et al., Academic Radiology 2016). P_L, the percentage "
        f"of the lung in the first of ten bins from the minimum to {top}, was {result.p_l_percent:.2f}%, "
        f"and option {option} was used ({choice}): the lowest {subclusters} of four subclusters of the "
        f"lowest of {clusters} clusters were defect."
    )
    if len(weights := option_weights(result.histogram.p_l_percent, settings)) > 1:
        fractions = " and ".join(f"{weight:.0%} of option {name}'s" for name, weight in weights.items())
        clustering += f" As P_L lay near a cutoff, the defects were blended from {fractions}."
    return " ".join(
        [_vessel_sentence(result), _bias_sentence(result), clustering, *_refinement_sentences(result)]
    )


def _hierarchical_kmeans(result: "LungResult") -> str:
    return (
        "Defects were found by hierarchical K-means (Kirby et al. 2012) as the lowest "
        f"{result.settings.hierarchical_subclusters} of four subclusters of the lowest of four clusters, "
        "with no correction for coil shading, vessels or lung edges."
    )


def _linear_binning(result: "LungResult") -> str:
    reference = result.settings.binning_reference
    bias = _bias_sentence(result) if reference.bias_corrected else "Coil shading was not corrected."
    unit = "mean" if reference.normalised_by == "mean" else "99th percentile"
    return (
        f"{bias} The signal was divided by its {unit} in the lungs and binned at "
        f"{', '.join(f'{edge:g}' for edge in reference.edges)} (reference: {reference.name}); "
        "the first bin was defect."
    )


def _mean_threshold(result: "LungResult") -> str:
    return (
        f"{_bias_sentence(result)} Defects were voxels below "
        f"{100 * result.settings.mean_threshold_fraction:g}% of the lung's mean signal, after a 3 x 3 median "
        "filter of their map within each slice."
    )


def _partial_volume(result: "LungResult") -> str:
    unmixed = result.partial_volume
    assert unmixed
    thick = (
        f" Defects that vanished under {_erosion(result)} were removed." if result.settings.erosion_mm else ""
    )
    return (
        f"{_vessel_sentence(result)} {_bias_sentence(result)} Each voxel was modelled as a mixture of "
        f"ventilated lung, defect with {unmixed.residual:.0%} of its signal, and tissue outside the mask. It "
        f"was defect when at least half of its lung was unventilated, that is below {unmixed.threshold:.0%} "
        f"of the ventilated signal nearby.{thick}"
    )


_SENTENCES = {
    "adaptive_kmeans": _adaptive_kmeans,
    "hierarchical_kmeans": _hierarchical_kmeans,
    "linear_binning": _linear_binning,
    "mean_threshold": _mean_threshold,
    "partial_volume": _partial_volume,
}


def methods_paragraph(result: "LungResult") -> str:
    """Describe how a result was measured, for a paper's methods section.

    Parameters
    ----------
    result : LungResult
        The result, with the settings really used.

    Returns
    -------
    str
        One paragraph.
    """
    sentences = [result.airways.methods_text()]
    if result.has_cavity:
        sentences += [result.anatomy.methods_text()]
        if "mask" not in result.inputs and result.settings.remove_airways:
            sentences += ["The airways were taken out of the cavity."]
        sentences += [_SENTENCES[result.method](result)]
        sentences += ["VDP is the defect volume as a percentage of the lung volume."]
        if result.lobes_source == "estimated":
            sentences += ["Lobes were estimated from the lungs' shape, with average fissures and volumes."]
    else:
        sentences += [_bias_sentence(result), "No VDP was measured, as there was no proton image or mask."]
    masks = ("lung", "airway", "vessel", "defect")
    if painted := [name for name in masks if getattr(result.decisions, f"{name}_edit", None)]:
        sentences += [f"These masks were then edited by the user: {', '.join(painted)}."]
    return " ".join(sentences)
