"""The content of a liver report."""

from itertools import pairwise

from parenchyma.grades import grade_names
from parenchyma.liver.measurement import Measurement
from parenchyma.liver.result import LiverResult
from parenchyma.liver.text import fat_text, lic_text, molar_lic_text, r2star_text, t2star_text
from parenchyma.plots import liver as plots
from parenchyma.report.case import Section
from parenchyma.report.charts import Charts
from parenchyma.report.page import Table, number
from parenchyma.report.viewer import Pane, Viewer

_COLUMNS = ("R2*", "T2*", "LIC", "95% interval", "Molar LIC", "IQR", "nIQR", "Pixels")


def _interval(measured: Measurement) -> str:
    if measured.interval_mg_per_g:
        return "{:.1f} to {:.1f} mg/g".format(*measured.interval_mg_per_g)
    return "{:.0f} to {:.0f}/s".format(*measured.interval_per_s) if measured.interval_per_s else "none"


def _cells(measured: Measurement) -> list[str]:
    texts = [text(measured) for text in (r2star_text, t2star_text, lic_text, _interval, molar_lic_text)]
    spread = number(measured.iqr_mg_per_g, 1, " mg/g"), number(measured.niqr_percent, 1, "%")
    return [*texts, *spread, str(measured.pixels)]


def _measurements(result: LiverResult) -> Table:
    rows = [
        ["Vessels left out (headline)", *_cells(result.measurement)],
        ["Whole ROI", *_cells(result.without_vessel_exclusion)],
    ]
    note = (
        "T2* is 1/R2*. IQR is the interquartile range of the pixels' LIC, and nIQR is that over the median."
    )
    return Table("Measurements", ("", *_COLUMNS), rows, note)


def _regions(result: LiverResult) -> Table:
    rows = [
        [
            name.replace("_", " ").capitalize(),
            *(_cells(region.measurement) if region.measurement else [""] * len(_COLUMNS)),
            region.error or "; ".join(flag.title for flag in region.flags),
        ]
        for name, region in result.regions.items()
    ]
    note = "Each label has its own fit. Only a label that is liver has an LIC, and has its vessels left out."
    return Table("By region", ("Region", *_COLUMNS, "Remarks"), rows, note)


def _models(result: LiverResult) -> Table:
    roles = {"offset": " (the paper's)", result.model: " (headline)"}
    rows = [
        [
            model + roles.get(model, ""),
            r2star_text(measured),
            lic_text(measured),
            measured.scale.citation if measured.scale.curve else "none",
        ]
        for model, measured in result.models.items()
    ]
    note = "Compare scans within one model. The offset and truncated models do not allow for fat."
    return Table("By model", ("Model", "R2*", "LIC", "Calibration"), rows, note)


def _fit(result: LiverResult) -> Table:
    quality = result.fit_quality
    rows = [
        ["Field strength", number(result.echoes.field_strength_t, 2, " T")],
        ["Signal fat fraction", fat_text(result.relaxometry)],
        ["Highest R2* that this protocol can measure", number(result.highest_r2star_per_s, 0, "/s")],
        ["Median R² of a pixel's fit", number(quality["median_r_squared"], 3)],
        ["Pixels that failed", f"{quality['failed_pixels']} of {len(result.region.signal)}"],
        ["First echo over the noise floor", number(quality["first_echo_over_floor"])],
        ["Noise floor taken from", quality["floor_source"]],
        ["Floor over the background's", number(quality["floor_over_background"], 2)],
    ]
    return Table("Fit", ("Measure", "Value"), rows)


def _slices(result: LiverResult) -> Viewer:
    iron, scale = plots.iron_map(result)
    painted = result.decisions and (result.decisions.roi_edit or result.decisions.vessel_edit)
    how = "Corrected " if painted else "Automatic " * (result.region.source == "automatic")
    anatomy = Pane(plots.telling_echo(result), plots.overlay_layers(result), plots.echo_window(result))
    return Viewer(
        "The measured region, and its iron",
        {f"{how}ROI and vessels": anatomy, "Iron map" if result.lic else "R2* map": Pane(iron, scale=scale)},
        "Something has failed if the outline of the region of interest (ROI) takes in lung, stomach, kidney "
        "or the body wall, or if the excluded pixels form a broad patch or a speckle and not branches and "
        "dots. In the map, parenchyma should be fairly even, with dark vessels. A bright band next to lung "
        "or bowel is an uneven magnetic field and not iron. Black pixels inside the ROI were not measured. "
        "The colours are the same for every patient.",
        indices=plots.roi_slices(result),
        start=plots.telling_slice(result),
        around=plots.roi_surroundings(result),
    )


def _grades(limits_mg_per_g: tuple[float, ...]) -> str:
    lowest, *between, highest = grade_names(limits_mg_per_g)
    ranges = [
        f"{name} {low:g} to {high:g}"
        for name, (low, high) in zip(between, pairwise(limits_mg_per_g), strict=True)
    ]
    first, *_, last = limits_mg_per_g
    return f"{lowest.capitalize()} under {first:g}; {'; '.join(ranges)}; {highest} over {last:g} mg/g."


def about(result: LiverResult) -> dict[str, str]:
    """Say what a reader must know to use the headline.

    Parameters
    ----------
    result : LiverResult
        An analysis.

    Returns
    -------
    dict of str
        A few sentences under each heading.
    """
    measured = result.measurement
    rate = "R2*, the rate at which the MR signal decays, which rises with iron"
    trust = (
        "This is a lower bound. The signal decayed too fast for this scan, and the truth may be far higher."
        if measured.is_lower_bound
        else f"The 95% interval for this scan is {_interval(measured)}."
    )
    if measured.lic_mg_per_g is None:
        return {
            "What is measured": f"The median of {rate}. {measured.scale.remark}",
            "How far to trust it": trust,
        }
    return {
        "What is measured": "Liver iron concentration (LIC), in milligrams of iron to a gram of dry liver. "
        f"It is converted from {rate} (calibration: {measured.scale.citation}).",
        "Grades": _grades(measured.scale.limits_mg_per_g),
        "How far to trust it": f"{trust} The calibration's own scatter between patients comes on top, and "
        "this software has not been validated against biopsy. Follow a patient with one protocol.",
    }


def sections(result: LiverResult) -> list[Section]:
    """Lay out a liver report.

    Parameters
    ----------
    result : LiverResult
        The analysis.

    Returns
    -------
    list of Section
        Its tables and pictures, in order.
    """
    by_slice = [[str(index + 1), *_cells(measured)] for index, measured in result.slices.items()]
    return [
        _slices(result),
        _measurements(result),
        Charts(
            "Decay and spread",
            plots.decay_charts(result),
            "The thick curve should pass through the points, ripples included. If only the first point "
            "stands clear of the noise floor, the scan cannot measure this liver. A second peak in a "
            "histogram means a second tissue.",
        ),
        *[_regions(result)] * bool(result.regions),
        _models(result),
        *[Table("By slice", ("Slice", *_COLUMNS), by_slice)] * (len(by_slice) > 1),
        _fit(result),
    ]
