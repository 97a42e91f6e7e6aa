"""The lung pipeline, from scans to a result, in the order of Zha et al. 2016."""

from dataclasses import replace

from parenchyma.image.volume import Volume
from parenchyma.lung import quality
from parenchyma.lung.airways import AirwaySettings, segment_airways
from parenchyma.lung.anatomy import edited, edited_lungs, locate_lungs
from parenchyma.lung.background import imaged_lungs, without_offset
from parenchyma.lung.bias import BiasSettings, correct_bias
from parenchyma.lung.decisions import Decisions
from parenchyma.lung.distribution import defect_distribution_index
from parenchyma.lung.inputs import check_inputs, upright_signal
from parenchyma.lung.kmeans import OPTIONS, ClusterSettings, cluster_adaptively, lung_histogram
from parenchyma.lung.lobes import find_lobes
from parenchyma.lung.methods import (
    METHODS,
    PaperSteps,
    adaptive_vdp_percent,
    alternative_vdp_percent,
    paper_vdp_percent,
    segment,
    unmixed,
)
from parenchyma.lung.morphometry import MorphometrySettings, refine_defects
from parenchyma.lung.regions import defect_sizes_ml, place_labels, regional_vdp, slice_vdp
from parenchyma.lung.result import LungPreview, LungResult
from parenchyma.lung.settings import Settings
from parenchyma.lung.vessels import edited_vessels, find_vessels
from parenchyma.reuse import pipeline, rerun_of


@pipeline
def preview(
    gas: Volume,
    proton: Volume | None = None,
    mask: Volume | None = None,
    settings: Settings = Settings(),
    decisions: Decisions | None = None,
    *,
    regions: Volume | None = None,
    bias_map: Volume | None = None,
    flip_angle_map: Volume | None = None,
) -> LungPreview:
    """Run the paper's steps as far as the VDP. This is the first part of `analyze`, and all a slider needs.

    Parameters
    ----------
    gas, proton, mask, settings, decisions, regions, bias_map, flip_angle_map
        As for `analyze`.

    Returns
    -------
    LungPreview
        Each step's result, the chosen method's defects and the flags.
    """
    inputs = check_inputs(gas, proton, mask, regions, bias_map=bias_map, flip_angle_map=flip_angle_map)
    study_settings, picks = settings, decisions or Decisions(scan="")
    settings = decisions.settings_for(inputs, settings) if decisions else settings
    has_cavity = proton is not None or mask is not None
    gas, proton = without_offset(upright_signal(gas)), proton and upright_signal(proton)

    # 1. The lung cavity without its airways, and the proton image registered to the gas image.
    airways = segment_airways(gas, AirwaySettings(airway_model=settings.airway_model))
    airway_mask = edited(airways.airways, picks.airway_edit)
    anatomy = locate_lungs(gas, proton, mask, airways, settings, picks)
    imaged, unimaged = imaged_lungs(gas, anatomy.lungs)
    lungs = edited_lungs(imaged, picks.lung_edit, picks.airway_edit, inputs["gas"], inputs.get("proton"))
    is_given_mask = mask is not None and not picks.lung_edit
    checks = quality.check_lungs(
        gas, lungs, unimaged, airways, settings, has_cavity=has_cavity, is_given_mask=is_given_mask
    )
    labels = regions and place_labels(regions, gas, proton, lungs, anatomy.registration)
    # 2. Vessels, from the proton image.
    vessels = (
        find_vessels(anatomy.proton, lungs, settings) if anatomy.proton and settings.exclude_vessels else None
    )
    vessel_mask = edited_vessels(vessels, lungs, picks.vessel_edit)
    # 3. The bias field.
    bias = correct_bias(
        gas, lungs, settings.only(BiasSettings), bias_map=bias_map, flip_angle_map=flip_angle_map
    )
    # 4. P_L, and two rounds of K-means.
    histogram = lung_histogram(bias.corrected, lungs, robust=settings.robust_maximum)
    clusters = cluster_adaptively(histogram, settings.only(ClusterSettings))
    # 5. The morphometric correction.
    refinement = refine_defects(
        clusters, vessel_mask, settings.only(MorphometrySettings), painted=picks.vessel_edit
    )
    # 6. The defects, by the paper's method unless the settings choose another.
    steps = PaperSteps(
        settings, gas, lungs, vessels, vessel_mask, picks.vessel_edit, bias, histogram, clusters, refinement
    )
    found = segment(steps, settings.method) if has_cavity else None

    return LungPreview(
        **vars(steps),
        inputs=inputs,
        study_settings=study_settings,
        decisions=decisions,
        airways=airways,
        airway_mask=airway_mask,
        anatomy=anatomy,
        region_labels=labels,
        snr=checks.snr,
        methods={settings.method: found.edited(picks.defect_edit)} if found else {},
        automatic_vdp_percent=found.vdp_percent if found else None,
        flags=tuple(quality.lung_flags(steps, checks, anatomy, airway_mask, has_cavity=has_cavity)),
    )


@pipeline
def analyze(
    gas: Volume,
    proton: Volume | None = None,
    mask: Volume | None = None,
    settings: Settings = Settings(),
    decisions: Decisions | None = None,
    *,
    regions: Volume | None = None,
    bias_map: Volume | None = None,
    flip_angle_map: Volume | None = None,
) -> LungResult:
    """Measure the ventilation defects in a hyperpolarised-gas image (Zha et al. 2016).

    `preview` runs the paper's steps. The other methods, options and regions are then measured from those.

    Parameters
    ----------
    gas : Volume
        The ventilation image, in any orientation and intensity scale.
    proton : Volume, optional
        The anatomical image, which gives the vessels, and the lung cavity if there is no `mask`.
    mask : Volume, optional
        The lung cavity, used as it is. With neither a mask nor a proton image there is no VDP.
    settings : Settings, optional
        `Settings.paper()` follows the paper to the letter; each step says where the defaults do not.
    decisions : Decisions, optional
        What a person picked or painted on this scan.
    regions : Volume, optional
        Any label image, such as lobes, to report VDP by. Without one, the lobes are estimated.
    bias_map, flip_angle_map : Volume, optional
        The coil's measured field, or its flip angle in degrees, in place of an estimate (see `correct_bias`).

    Returns
    -------
    LungResult
        The VDP by each method and region, the flags, and what each step gave.
    """
    first = preview(
        gas,
        proton,
        mask,
        settings,
        decisions,
        regions=regions,
        bias_map=bias_map,
        flip_angle_map=flip_angle_map,
    )
    heterogeneity = quality.heterogeneity_index(first.bias.corrected, first.ventilated)
    if not first.has_cavity:
        return LungResult(**vars(first), heterogeneity_index_percent=heterogeneity)
    methods = {name: first.methods.get(name) or segment(first, name) for name in METHODS}
    lobes = find_lobes(first.lungs, first.region_labels)
    return LungResult(
        **vars(replace(first, methods=methods)),
        heterogeneity_index_percent=heterogeneity,
        partial_volume=unmixed(first),
        option_vdp_percent={option: adaptive_vdp_percent(first, option) for option in OPTIONS},
        vdp_without_vessel_exclusion_percent=adaptive_vdp_percent(first, exclude_vessels=False),
        paper_vdp_percent=paper_vdp_percent(first.gas, first.lungs, first.proton),
        alternative_vdp_percent=alternative_vdp_percent(first),
        regions=regional_vdp(first.defects, first.lungs, first.region_labels, lobes=lobes.labels),
        lobes=lobes.labels,
        lobes_source=lobes.source,
        no_lobes_reason=lobes.missing_reason,
        defect_distribution_index=defect_distribution_index(first.defects, first.lungs),
        slices=slice_vdp(first.defects, first.lungs),
        defect_sizes_ml=defect_sizes_ml(first.defects, first.lungs),
    )


reanalyze = rerun_of(analyze)
