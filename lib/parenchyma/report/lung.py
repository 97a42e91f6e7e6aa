"""The lung report's tables and pictures."""

from dataclasses import replace

import numpy as np

from parenchyma.lung.lobes import LOBES
from parenchyma.lung.methods import TITLES
from parenchyma.lung.result import LungResult
from parenchyma.lung.settings import Method
from parenchyma.plots import layers as colours
from parenchyma.plots import lung as figures
from parenchyma.plots.anatomy import chest_window, gas_edge
from parenchyma.plots.charts import Chart, Series
from parenchyma.plots.layers import ColourScale, Layer
from parenchyma.report.case import Section
from parenchyma.report.charts import Charts
from parenchyma.report.page import Table, number
from parenchyma.report.viewer import Pane, Viewer

_MOST_IN_A_CHECK = 24
_FIELD_SCALE = ColourScale("coil field", ("#2166ac", "#f7f7f7", "#b2182b"), (0.5, 1, 1.5))
_LOBE_COLOURS = ("#56b4e9", "#f0e442", "#009e73", "#cc79a7", "#0072b2")
_ESTIMATED = (
    "MRI shows no fissures, so the lobes are estimated from the lungs' shape. On two real scans they "
    "overlapped the published lobes with a Dice of about 0.9: about a tenth of a lobar defect is counted "
    "in the next lobe, and more if a lobe is collapsed or overinflated."
)


def _defects_are_painted(result: LungResult) -> bool:
    return bool(result.decisions and result.decisions.defect_edit)


def _method_title(result: LungResult, name: Method) -> str:
    role = " (headline, as corrected)" if _defects_are_painted(result) else " (headline)"
    return TITLES[name] + role * (name == result.method)


def _measurements(result: LungResult) -> Table:
    rows = [
        ("Ventilated volume", number(result.ventilated_volume_ml, 0, " mL")),
        ("Airway volume", number(result.airway_volume_ml, 0, " mL")),
        ("Signal-to-noise ratio (SNR)", number(result.snr)),
        ("Heterogeneity index", number(result.heterogeneity_index_percent, 1, "%")),
    ]
    if result.has_cavity:
        largest = number(result.largest_defect_ml, 1, " mL")
        rows[:0] = [
            (
                "Lung in the darkest tenth of the signal (P_L)",
                f"{number(result.p_l_percent, 2, '%')} (option {result.option})",
            ),
            ("Defects", f"{result.defect_count}, the largest {largest}" if result.defect_count else "none"),
            ("Defect distribution index (0 is scattered)", number(result.defect_distribution_index, 2)),
            ("Defect volume", number(result.defect_volume_ml, 0, " mL")),
            ("Lung volume", number(result.lung_volume_ml, 0, " mL")),
        ]
    return Table("Measurements", ("Measure", "Value"), rows)


def _methods(result: LungResult) -> Table:
    readings: list[tuple[str, float | None, str]] = [
        (_method_title(result, name), found.vdp_percent, found.preprocessing)
        for name, found in result.methods.items()
    ]
    if painted := _defects_are_painted(result):
        title = f"{TITLES[result.method]}, before the defects were corrected"
        readings.append((title, result.automatic_vdp_percent, result.segmentation.preprocessing))
    readings.append(("adaptive K-means, by the paper's own rules", result.paper_vdp_percent, "the paper's"))
    if result.alternative_vdp_percent is not None:
        title = f"{TITLES[result.method]}, with shading and disease read the other way"
        readings.append((title, result.alternative_vdp_percent, "another coil field"))
    rows = [(title, number(vdp, 1, "%"), preprocessing) for title, vdp, preprocessing in readings]
    options = ", ".join(f"{vdp:.1f}% under {option}" for option, vdp in result.option_vdp_percent.items())
    corrected = "Only the headline includes the corrections to the defects. Without them, adaptive"
    note = (
        "Compare scans within one method: each defines a defect anew. Set the figure by the paper's own "
        f"rules beside published ones. {corrected if painted else 'Adaptive'} K-means reads {options}."
    )
    return Table("VDP by method", ("Method", "VDP", "Preprocessing"), rows, note)


def _regions(result: LungResult) -> Table:
    is_estimate = result.lobes_source == "estimated"
    rows = [
        (
            name.replace("_", " ") + " (estimated)" * (is_estimate and name in LOBES),
            number(region.vdp_percent, 1, "%"),
            number(region.lung_volume_ml, 0, " mL"),
            number(region.defect_volume_ml, 0, " mL"),
        )
        for name, region in result.regions.items()
    ]
    lobes = _ESTIMATED if is_estimate else result.no_lobes_reason or "The lobes are those that were given."
    note = f"Apical to basal, and anterior to posterior, are thirds of equal volume. {lobes}"
    return Table("VDP by region", ("Region", "VDP", "Lung", "Defect"), rows, note)


def _every_slice(result: LungResult) -> Viewer:
    if result.has_cavity:
        title = "Defects on every slice"
        caption = (
            "The gas image with the lungs outlined and the defects, vessels and airways filled. Something "
            "has failed if an outline leaves the lung, if defects only line its edge, or if a plainly dark "
            "region is not filled."
        )
    else:
        title = "Every slice"
        caption = (
            "The gas image with the network's ventilated lung outlined and its airways filled. It has failed "
            "if the trachea is outlined as lung, or if lung is filled as airway or left out."
        )
    around, indices = figures.extent(result)
    gas = Pane(result.gas, figures.overlay_layers(result), figures.lung_window(result.gas, result.lungs))
    start = figures.telling_slice(result)
    return Viewer(title, {"Gas": gas}, caption, indices=indices, start=start, around=around)


def _signal(result: LungResult) -> Charts:
    bins, classes = figures.p_l_chart(result.histogram), figures.class_chart(result.segmentation)
    return Charts(
        "Signal in the lungs",
        [
            replace(bins, title=f"{bins.title}, option {result.option}"),
            replace(classes, title=f"Classes by {TITLES[result.method]}"),
        ],
        "The first of the ten bins is P_L, which picks the option. The threshold should lie between the "
        "defects' peak and the ventilated one. If it cuts through the main peak, normal lung is being "
        "called defect; a long empty tail on the right points to airways in the mask.",
    )


def _slices(result: LungResult) -> Charts:
    with_lung = figures.lung_slices(result.lungs)
    first, last = with_lung[0], with_lung[-1]
    regions, edges = result.slices[first : last + 1], np.arange(first, last + 2) + 0.5
    vdp = Series("bars", edges, [region.vdp_percent or 0 for region in regions], colours.DEFECT)
    volumes = [
        Series("bars", edges, [region.defect_volume_ml for region in regions], colours.DEFECT, "defect"),
        Series("bars", edges, [region.lung_volume_ml for region in regions], "#d0d0d0", "lung"),
    ]
    return Charts(
        "VDP by slice",
        [Chart("VDP", "slice", "%", [vdp]), Chart("Volume", "slice", "mL", volumes)],
        "VDP and lung volume in each slice, numbered as in the pictures. A high VDP only in the outermost "
        "slices, where there is little lung, points to a mask that overshoots there rather than to disease.",
        whole_x=True,
    )


def _shading(result: LungResult, main: Viewer) -> list[Viewer]:
    if not result.bias.applied:
        return []
    window = main.panes["Gas"].window
    field = result.lungs.with_array(np.where(result.lungs.array > 0, result.bias.field.array, np.nan))
    panes = {
        "As scanned": Pane(
            result.gas, [Layer(result.bias.fitted.array, colours.GREEN, "fitted voxels")], window
        ),
        "Shading": Pane(field, scale=_FIELD_SCALE),
        "Divided out": Pane(result.bias.corrected, (), window),
    }
    caption = (
        f"The shading that was divided out ({result.bias.source}). It should sweep smoothly across both "
        "lungs. If it takes the shape of a lobe or of a dark patch, disease has been taken for shading and "
        "the VDP is too low."
    )
    return [
        replace(
            main, title="Coil shading", panes=panes, caption=caption, indices=[main.opening], opacity=0.25
        )
    ]


def _methods_on_a_slice(result: LungResult, main: Viewer) -> Viewer:
    panes = {
        f"{_method_title(result, name)}: VDP {found.vdp_percent:.1f}%": replace(
            main.panes["Gas"], layers=[Layer(found.defects.array, colours.DEFECT, "defect")]
        )
        for name, found in result.methods.items()
    }
    caption = (
        "Each method's defects on the slice with the most to show, with its VDP for the whole lung. They "
        "should agree on where the large defects are. Those without morphometry also mark vessels and the "
        "lung's edge, which is expected."
    )
    return replace(
        main, title="The methods on one slice", panes=panes, caption=caption, indices=[main.opening]
    )


def _graded(result: LungResult, main: Viewer) -> Viewer:
    return replace(
        main,
        title="Graded ventilation",
        panes={"Classes": replace(main.panes["Gas"], layers=figures.class_layers(result.segmentation))},
        caption="Each voxel's ventilation class. A smooth sweep of classes from one side of the chest to the "
        "other is coil shading that was not removed.",
        indices=figures.lung_slices(result.lungs, _MOST_IN_A_CHECK),
        opacity=0.8,
    )


def _lobes(result: LungResult, main: Viewer) -> list[Viewer]:
    if result.lobes is None:
        return []
    layers = [
        Layer(result.lobes.array == label, colour, name.replace("_", " "))
        for label, (name, colour) in enumerate(zip(LOBES, _LOBE_COLOURS, strict=True), start=1)
    ]
    caption = (
        "The upper lobes should lie above and in front of the lower ones. A defect with a straight edge may "
        "show a true fissure: if a boundary runs beside that edge and not along it, the defect is being "
        "shared between two lobes."
    )
    panes = {"Lobes": replace(main.panes["Gas"], layers=layers)}
    title, indices = f"Lobes, as {result.lobes_source}", figures.lung_slices(result.lungs, _MOST_IN_A_CHECK)
    return [replace(main, title=title, panes=panes, caption=caption, indices=indices, opacity=0.3)]


def _against_normal(result: LungResult) -> str:
    if (limit := result.vdp_upper_limit_percent) is not None:
        verdict = "above" if result.is_above_normal else "not above"
        return f"The VDP is {verdict} this site's upper limit of normal, which is {limit:g}%."
    if result.settings.vdp_upper_limit_percent is None:
        return "None is given. What is normal depends on the method, the gas and the subject's age."
    return (
        "None is given. The site's upper limit of normal was derived for other settings "
        f"({result.settings.vdp_upper_limit_basis}) than these ({result.settings.defect_basis})."
    )


def _registration(result: LungResult, main: Viewer) -> list[Viewer]:
    if result.anatomy.registration is None or result.proton is None:
        return []
    panes = {"Proton": Pane(result.proton, [gas_edge(result.gas)], chest_window(result.proton))}
    caption = (
        "The edge of the gas on the registered proton image. It should line the wall of the dark lungs, and "
        "turn inwards only at defects. If it runs through the chest wall, liver or heart, the registration "
        "has failed."
    )
    indices = figures.lung_slices(result.lungs, _MOST_IN_A_CHECK)
    return [replace(main, title="Registration", panes=panes, caption=caption, indices=indices)]


def about(result: LungResult) -> dict[str, str]:
    """Say what a reader must know to use the headline.

    Parameters
    ----------
    result : LungResult
        An analysis.

    Returns
    -------
    dict of str
        A few sentences under each heading.
    """
    if not result.has_cavity:
        return {
            "What is measured": "The volume of lung that the inhaled gas reached. A ventilation defect "
            "percent (VDP) also needs a proton image or a lung mask, to show what the gas missed.",
            "How far to trust it": "A network drew the outline. It has not been validated against readers.",
        }
    others = [found.vdp_percent for name, found in result.methods.items() if name != result.method]
    uncorrected = ", without the corrections to the defects," * _defects_are_painted(result)
    return {
        "What is measured": "Ventilation defect percent (VDP): the percentage of the lungs' volume that the "
        f"inhaled gas did not reach, here by {TITLES[result.method]}.",
        "Grades": _against_normal(result),
        "How far to trust it": "Compare it only with scans that were analysed in the same way: the other "
        f"methods{uncorrected} read {min(others):.1f}% to {max(others):.1f}% on this scan. Its accuracy is "
        "known from simulated scans, and has not been validated against readers.",
    }


def sections(result: LungResult) -> list[Section]:
    """Lay out a lung report.

    Parameters
    ----------
    result : LungResult
        An analysis.

    Returns
    -------
    list of Section
        Its tables and pictures in order. Each caption says what a failure looks like.
    """
    main = _every_slice(result)
    if not result.has_cavity:
        return [main, _measurements(result)]
    return [
        main,
        _measurements(result),
        _signal(result),
        *_shading(result, main),
        _methods(result),
        _methods_on_a_slice(result, main),
        _graded(result, main),
        _regions(result),
        *_lobes(result, main),
        _slices(result),
        *_registration(result, main),
    ]
