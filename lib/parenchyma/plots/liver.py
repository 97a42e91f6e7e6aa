"""Figures of a liver result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from parenchyma.grades import GRADE_EDGES_MG_PER_G, GRADES
from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume
from parenchyma.liver.calibration import CALIBRATIONS, Model, lic_mg_per_g
from parenchyma.liver.r2star.relaxometry import R2StarFit
from parenchyma.liver.result import LiverPreview, LiverResult
from parenchyma.liver.text import r2star_text
from parenchyma.plots.charts import Chart, Series
from parenchyma.plots.layers import BLUE, GREEN, GREY, ORANGE, ROI, VESSEL, ColourScale, Layer
from parenchyma.plots.slices import fullest_slice, montage
from parenchyma.plots.style import new_figure, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MODEL_COLOURS: dict[Model, str] = {"corrected": BLUE, "offset": ORANGE, "truncated": GREEN}
_SAMPLED_PIXELS = 1500
_CONTEXT_MM = 25
_VIRIDIS = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")
# Iron spans two decades, so on a linear scale that held a severe liver every normal one would be flat.
_LIC_SCALE = ColourScale(
    "LIC (mg/g dry weight)", _VIRIDIS, (0.5, *GRADE_EDGES_MG_PER_G, 40), logarithmic=True
)
_R2STAR_SCALE = ColourScale("R2* (1/s)", _VIRIDIS, (10, 30, 100, 300, 1000, 3000), logarithmic=True)


def overlay_layers(result: LiverPreview) -> list[Layer]:
    """List the masks that are drawn over a liver.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    list of Layer
        The traces of blood, the vessels and the ROI's outline.
    """
    traces = result.roi.array & ~result.vessels.array & ~result.parenchyma.array
    return [
        Layer(traces, BLUE, "traces of blood" * bool(traces.any()), outline=True),
        Layer(result.vessels.array, VESSEL, "vessel"),
        Layer(result.roi.array, ROI, "ROI", outline=True),
    ]


def telling_slice(result: LiverPreview) -> int:
    """Choose the slice with the most liver.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    int
        Its upright index.
    """
    return fullest_slice(result.roi.array)


def telling_echo(result: LiverPreview) -> Volume:
    """Choose an echo at which vessels stand out and the anatomy is still there.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    Volume
        The echo nearest to half a T2* after the first.
    """
    times_ms = result.echoes.echo_times_ms
    wanted_ms = min(times_ms[0] + 500 / max(result.r2star_per_s, 1), times_ms[len(times_ms) // 2])
    return result.echoes.echo(int(np.abs(times_ms - wanted_ms).argmin()))


def roi_slices(result: LiverPreview) -> list[int]:
    """List the slices that the ROI reaches.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    list of int
        Their upright indices.
    """
    return np.flatnonzero(result.roi.array.any(axis=(1, 2))).tolist()


def echo_window(result: LiverPreview) -> tuple[float, float]:
    """Choose grey levels from the first echo inside the ROI, since fat next to the coil is far brighter.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    tuple of float
        The black and white levels.
    """
    return 0.0, 1.6 * float(np.percentile(result.region.signal[:, 0], 90))


def roi_surroundings(result: LiverPreview) -> np.ndarray:
    """Choose the part of the scan to show, so that a small ROI is seen with its neighbours.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    ndarray of bool
        A box that reaches 25 mm beyond the ROI.
    """
    box = np.zeros(result.roi.grid.shape, bool)
    box[bounding_box(result.roi.array, round(_CONTEXT_MM / result.roi.spacing_mm[2]))] = True
    return box


def roi_montage(result: LiverPreview) -> Figure:
    """Draw the ROI and the excluded vessels.

    Parameters
    ----------
    result : LiverResult or LiverPreview
        The analysis.

    Returns
    -------
    Figure
        One panel for each slice that the ROI reaches.
    """
    return montage(
        telling_echo(result),
        overlay_layers(result),
        indices=roi_slices(result),
        around=roi_surroundings(result),
        window=echo_window(result),
    )


def iron_map(result: LiverResult) -> tuple[Volume, ColourScale]:
    """Pair the LIC map, or the R2* map where there is no LIC, with the colours that every patient shares.

    Parameters
    ----------
    result : LiverResult
        The analysis.

    Returns
    -------
    volume : Volume
        The map.
    scale : ColourScale
        Its label names any slices that show a lower bound.
    """
    volume, scale = (result.r2star, _R2STAR_SCALE) if result.lic is None else (result.lic, _LIC_SCALE)
    if beyond := [str(index + 1) for index, measured in result.slices.items() if measured.is_lower_bound]:
        where = f" in slice {', '.join(beyond)}" * (len(beyond) < len(result.slices))
        scale = replace(scale, label=f"{scale.label}: at least the value shown{where}")
    return volume, scale


def iron_montage(result: LiverResult) -> Figure:
    """Draw the LIC map, or the R2* map where there is no LIC, on one logarithmic scale for every patient.

    Parameters
    ----------
    result : LiverResult
        The analysis.

    Returns
    -------
    Figure
        One panel for each slice, and a colour bar.
    """
    volume, scale = iron_map(result)
    figure = montage(
        volume.with_array(scale.position(volume.array)),
        indices=roi_slices(result),
        around=result.roi.array,
        window=(0, 1),
        cmap="viridis",
        colour_bar=scale.label,
    )
    figure.axes[-1].set_xticks(scale.position(scale.ticks), [f"{tick:g}" for tick in scale.ticks])
    return figure


def model_curves(
    fits: Mapping[Model, R2StarFit], pixels: np.ndarray
) -> dict[Model, tuple[np.ndarray, np.ndarray]]:
    """Average each model's fitted curves, over the pixels that it could fit.

    Parameters
    ----------
    fits : mapping of R2StarFit
        By model.
    pixels : ndarray of int
        Indices into the ROI's pixels.

    Returns
    -------
    dict
        By model, the times in ms and the mean signal at each.
    """
    curves = {}
    for model, fit in fits.items():
        fitted = pixels[np.isfinite(fit.decay.r2star_per_s[pixels])]
        if fitted.size:
            times_ms = np.linspace(fit.echo_times_ms[0], fit.echo_times_ms[-1], 120)
            curves[model] = times_ms, fit.curves(times_ms, fitted).mean(axis=0)
    return curves


def _decay_chart(result: LiverResult) -> Chart:
    pixels = np.flatnonzero(result.measurement.kept)
    pixels = pixels[:: 1 + len(pixels) // _SAMPLED_PIXELS]
    times_ms, floor = result.echoes.echo_times_ms, result.relaxometry.confounders.floor
    series = [Series("points", times_ms, result.region.signal[pixels].mean(axis=0), "black", "measured")]
    for model, curve in model_curves(result.relaxometry.fits, pixels).items():
        label = f"{model}: {r2star_text(result.models[model])}"
        series.append(
            Series("thick" if model == result.model else "line", *curve, MODEL_COLOURS[model], label)
        )
    series.append(Series("dashed", [0, 1.03 * times_ms[-1]], [floor] * 2, GREY, "noise floor"))
    return Chart("Decay of the parenchyma", "echo time (ms)", "mean signal", series)


def _spread_chart(result: LiverResult) -> Chart:
    volume, scale = iron_map(result)
    values = volume.array[result.roi.array]
    edges = np.linspace(0, 1.15 * np.nanpercentile(values, 99.5) or 1, 61)
    kept, every = (np.histogram(chosen, edges)[0] for chosen in (values[result.measurement.kept], values))
    median = result.r2star_per_s if result.lic_mg_per_g is None else result.lic_mg_per_g
    series = [
        Series("dashed", [median] * 2, [0, every.max()], "black", "median"),
        Series("bars", edges, kept, GREY, "parenchyma"),
        Series("bars", edges, every, VESSEL, "left out"),
    ]
    return Chart("Pixels in the ROI", scale.label, "pixels", series)


def decay_charts(result: LiverResult) -> list[Chart]:
    """Chart the parenchyma's mean decay under each model, and the spread of its pixels.

    Parameters
    ----------
    result : LiverResult
        The analysis.

    Returns
    -------
    list of Chart
        A lower bound has no histogram.
    """
    return [_decay_chart(result), *([] if result.is_lower_bound else [_spread_chart(result)])]


def decay_and_histogram(result: LiverResult) -> Figure:
    """Draw the parenchyma's mean decay under each model, and the spread of its pixels.

    Parameters
    ----------
    result : LiverResult
        The analysis.

    Returns
    -------
    Figure
        A lower bound has no histogram.
    """
    charts = decay_charts(result)
    figure = new_figure(5 * len(charts), 3.5)
    for ax, chart in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        chart.draw(ax)
    return figure


def calibrations(field_strength_t: float = 1.5) -> Figure:
    """Draw every calibration's LIC against R2*, with the grades.

    Parameters
    ----------
    field_strength_t : float, optional
        The field strength in tesla: 1.5, 2.89 or 3.

    Returns
    -------
    Figure
        One line for each calibration.
    """
    figure = new_figure(6.5, 3.8)
    ax, rates = figure.subplots(), np.linspace(0, 550 * field_strength_t, 100)
    for name, calibration in CALIBRATIONS.items():
        lic = lic_mg_per_g(rates, calibration=name, field_strength_t=field_strength_t)
        ax.plot(rates, lic, label=calibration.citation)
    for edge, grade in zip((0, *GRADE_EDGES_MG_PER_G), GRADES, strict=True):
        ax.axhline(edge, color=GREY, linewidth=0.5)
        ax.text(rates[-1], edge + 0.3, grade, color=GREY, ha="right", fontsize=9)
    ax.legend(frameon=False, fontsize=9)
    tidy(ax, xlabel=f"R2* at {field_strength_t:g} T (1/s)", ylabel="LIC (mg/g dry weight)")
    return figure


def model_errors(
    results: Sequence[LiverResult], true_r2star_per_s: Sequence[float], *, title: str = ""
) -> Figure:
    """Draw each model's error against the true R2* of simulated scans.

    Parameters
    ----------
    results : sequence of LiverResult
        The analyses.
    true_r2star_per_s : sequence of float
        The true R2* of each, in 1/s.
    title : str, optional
        The figure's title.

    Returns
    -------
    Figure
        A lower bound is a triangle.
    """
    figure = new_figure(6.5, 3.5)
    ax, truth = figure.subplots(), np.array(true_r2star_per_s)
    is_bound = np.array([result.is_lower_bound for result in results])
    for model, colour in MODEL_COLOURS.items():
        error = 100 * (np.array([result.models[model].r2star_per_s for result in results], float) / truth - 1)
        ax.plot(truth[~is_bound], error[~is_bound], "o-", color=colour, label=model)
        ax.plot(truth[is_bound], error[is_bound], "^", color=colour)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.legend(frameon=False, fontsize=9)
    tidy(ax, xlabel="true R2* (1/s)", ylabel="error (%)", title=title)
    return figure
