"""The liver pipeline, from echoes to a result."""

from functools import partial

import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError
from parenchyma.image.volume import EchoSeries, Volume
from parenchyma.liver.calibration import Model
from parenchyma.liver.echoes import leave_out_echoes
from parenchyma.liver.measurement import Measurement, measure_parenchyma, measure_slices
from parenchyma.liver.pixels import quantile
from parenchyma.liver.quality import fit_quality, measurement_flags
from parenchyma.liver.r2star.relaxometry import Relaxometry, fit_models
from parenchyma.liver.regions import measure_regions
from parenchyma.liver.result import LiverPreview, LiverResult
from parenchyma.liver.roi.selection import RoiSignal, choose_region, prepare_scan
from parenchyma.liver.settings import Decisions, Settings
from parenchyma.liver.vessels.exclusion import VesselSettings, exclude_vessels
from parenchyma.liver.vessels.fcm import cluster_roi, roi_map
from parenchyma.reuse import pipeline, rerun_of

_AIR_LEVEL = 0.1  # Of the brightest tissue.


def _refuse_air(region: RoiSignal) -> None:
    """Air would otherwise read as the most severe overload, which is as dark."""
    inside, first_echo = region.mask.array, region.echoes.array[0]
    corners = np.s_[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    surrounds = inside[corners].all() and not inside.all()
    if surrounds and quantile(first_echo[corners].ravel()) < _AIR_LEVEL * quantile(first_echo[inside], 0.95):
        raise InputError(
            "The ROI takes in the air in the image's corners, as if the mask were inverted. "
            "Give one that is 0 outside the liver."
        )
    if region.noise.background[inside].mean() > 0.5:
        raise InputError("The ROI lies in the air outside the body. Check that it was drawn on this scan.")


def _measure(
    region: RoiSignal, relaxometry: Relaxometry, vessels: Volume, edit: MaskEdit, used: Settings, model: Model
) -> Measurement:
    """The paper keeps pixels with traces of blood, so only the default method leaves those out."""
    inside = region.mask.array
    kept = ~vessels.array[inside]
    if model == "corrected" and used.vessel_scheme == "automatic":
        traces = region.contrast.traces
        kept &= ~(edit.apply(roi_map(region.mask, traces).array)[inside] if edit else traces)
    return measure_parenchyma(region, relaxometry, kept, used, model)


@pipeline
def preview(
    echoes: EchoSeries,
    roi: Volume | None = None,
    settings: Settings = Settings(),
    decisions: Decisions | None = None,
    *,
    regions: Volume | None = None,
) -> LiverPreview:
    """Run the pipeline as far as the headline figure, which is all that a slider needs.

    Parameters
    ----------
    echoes, roi, settings, decisions, regions
        As for `analyze`.

    Returns
    -------
    LiverPreview
        The stages' results, the headline measurement and the flags.
    """
    used = decisions.settings_for({"echoes": echoes, "roi": roi}, settings) if decisions else settings
    picks = decisions or Decisions(scan="")

    scan = prepare_scan(leave_out_echoes(echoes, picks.excluded_echoes))
    region = choose_region(
        scan,
        roi,
        polygons=picks.roi_polygons,
        edit=picks.roi_edit,
        regions=regions,
        liver_labels=used.liver_labels,
        check=used.calibration != "none" and not used.roi_is_liver,
    )
    _refuse_air(region)
    relaxometry = fit_models(region, fat_suppressed=used.fat_suppressed)
    # 2D clustering needs the paper's map: in the others, a trace of blood is enough to look like a vessel.
    r2star = relaxometry["offset" if "offset" in relaxometry.models else used.model].upright
    clusters = cluster_roi(scan.echoes, region.mask, r2star, scan.noise.sd_by_echo, contrast=region.contrast)
    exclusion = exclude_vessels(clusters, used.only(VesselSettings))
    vessels = roi_map(region.mask, picks.vessel_edit.apply(exclusion.vessels.array)[region.mask.array])
    measurement = _measure(region, relaxometry, vessels, picks.vessel_edit, used, used.model)
    if not measurement.pixels:
        raise InputError(
            "No pixel of the ROI is left to measure: each is a vessel or shows no decay. "
            "Check the ROI, or raise membership_threshold."
        )

    images = {"roi": roi, "regions": regions}
    return LiverPreview(
        inputs={"echoes": echoes} | {role: image for role, image in images.items() if image},
        study_settings=settings,
        settings=used,
        decisions=decisions,
        flags=(*measurement_flags(region, relaxometry, measurement), *region.flags, *exclusion.flags),
        region=region,
        relaxometry=relaxometry,
        exclusion=exclusion,
        vessels=vessels,
        parenchyma=roi_map(region.mask, measurement.kept),
        measurement=measurement,
    )


@pipeline
def analyze(
    echoes: EchoSeries,
    roi: Volume | None = None,
    settings: Settings = Settings(),
    decisions: Decisions | None = None,
    *,
    regions: Volume | None = None,
) -> LiverResult:
    """Measure liver iron: fit R2* in each pixel of the ROI, leave out the vessels, and take the median.

    The method is that of Saiviroonporn et al., BMC Medical Imaging 2015, 15:52. By default the fit allows for
    fat and the noise floor, and the vessels are found automatically; `Settings.paper()` does neither.

    Parameters
    ----------
    echoes : EchoSeries
        Magnitude images at three or more echo times.
    roi : Volume, optional
        A mask of the liver, drawn on this scan. Without one, the liver is found automatically.
    settings : Settings, optional
        The signal model, calibration and vessel scheme.
    decisions : Decisions, optional
        What a person picked or painted on this scan. Its settings override `settings`.
    regions : Volume, optional
        A label image, such as segments, the spleen or vials. Each label gets its own R2*, and each that is
        liver an LIC. By default, an ROI with several labels serves.

    Returns
    -------
    LiverResult
        R2* in 1/s and LIC in mg/g dry weight under every model, with their maps and flags.
    """
    found = preview(echoes, roi, settings, decisions, regions=regions)
    region, relaxometry, measurement = found.region, found.relaxometry, found.measurement
    used, edit = found.settings, decisions.vessel_edit if decisions else MaskEdit()
    measure = partial(_measure, region, relaxometry, found.vessels, edit, used)
    # In a slice beyond the range a pixel's fit is noise, so only the parenchyma is shown, at the bound.
    is_shown = measurement.kept | np.isnan(relaxometry.pixel_bounds_per_s)
    rates = np.where(is_shown, relaxometry.pixel_r2star_per_s(used.model), np.nan)
    return LiverResult(
        **vars(found),
        models={
            model: measurement if model == used.model else measure(model) for model in relaxometry.models
        },
        without_vessel_exclusion=measure_parenchyma(region, relaxometry, None, used, used.model),
        slices=measure_slices(region, relaxometry, measurement),
        regions=measure_regions(region, used, decisions, partial(preview, echoes)),
        r2star=roi_map(region.mask, rates),
        lic=None if measurement.lic_mg_per_g is None else roi_map(region.mask, measurement.scale.lic(rates)),
        fit_quality=fit_quality(region, relaxometry, measurement),
    )


reanalyze = rerun_of(analyze)
