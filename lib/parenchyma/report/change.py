"""The report of a comparison of two lung visits."""

from dataclasses import replace

import numpy as np

from parenchyma.lung.change.comparison import Comparison
from parenchyma.plots import change as figures
from parenchyma.plots.layers import YELLOW, ColourScale, Layer
from parenchyma.plots.lung import lung_slices
from parenchyma.report.case import Section
from parenchyma.report.page import Table, number
from parenchyma.report.viewer import Pane, Viewer

_MOST_SLICES, _MOST_IN_A_CHECK = 40, 16
_RESPONSE = ColourScale(
    "change in ventilation, where 1 is that of ventilated lung",
    ("#8c510a", "#f5f5f5", "#01665e"),
    (-1, -0.5, 0, 0.5, 1),
)


def _side_by_side(result: Comparison) -> Viewer:
    before, later = result.before, result.alignment

    def visit(image: np.ndarray, defects: np.ndarray) -> Pane:
        return Pane(before.lungs.with_array(image), [Layer(defects, YELLOW, "defect", True)], figures.WINDOW)

    return Viewer(
        "The visits side by side",
        {
            "Change": Pane(before.ventilation, figures.change_layers(result.change), figures.WINDOW),
            "Earlier": visit(before.ventilation.array, before.defects.array),
            "Later, registered": visit(later.ventilation.array, later.defects.array),
        },
        "Both visits on the earlier one's slices, each divided by its own ventilated signal. Resolved lung "
        "should be dark and then bright, and new defect the reverse. Thin bands of resolved and new on "
        "opposite sides of one defect, or along the diaphragm, mean that the visits are out of line.",
        indices=lung_slices(before.lungs, _MOST_SLICES),
        start=figures.busiest_slice(result.change),
        around=before.lungs.array,
        opacity=0.6,
    )


def _visits(result: Comparison) -> Table:
    rows = [
        (when, f"{visit.vdp_percent:.1f}%", f"{visit.lung_volume_ml:.0f} mL", str(visit.lungs.grid))
        for when, visit in (("Earlier", result.before), ("Later", result.after))
    ]
    note = (
        "Resolved and persistent add up to the earlier VDP. New and persistent come close to the later one, "
        "which is a percentage of lungs at another depth of breath."
    )
    return Table("The two visits", ("Visit", "VDP", "Lung", "Grid"), rows, note)


def _regions(result: Comparison) -> Table:
    rows = [
        (
            name.replace("_", " "),
            *(number(region[f"{kind}_percent"], 1, "%") for kind in figures.COLOURS),
            number(region["lung_volume_ml"], 0, " mL"),
        )
        for name, region in result.regions.items()
    ]
    note = (
        "Each is a percentage of its own region at the earlier visit. Thirds are of equal volume. Lobes, "
        "unless you gave them, are estimates from the lungs' shape."
    )
    return Table("Change by region", ("Region", "Resolved", "New", "Persistent", "Lung"), rows, note)


def about(result: Comparison) -> dict[str, str]:
    """Say what a reader must know to use the headline.

    Parameters
    ----------
    result : Comparison
        A comparison of two visits.

    Returns
    -------
    dict of str
        A few sentences under each heading.
    """
    return {
        "What is measured": "The percentage of the lung that was a ventilation defect at the earlier visit "
        "only (resolved), at the later visit only (new), and at both (persistent). The ventilation defect "
        f"percent (VDP) went from {result.before.vdp_percent:.1f}% to {result.after.vdp_percent:.1f}%.",
        "How far to trust it": "Two scans with no change can give up to about 2 points of resolved and new "
        "together. Its accuracy is known from simulated scans, and has not been validated against readers.",
    }


def sections(result: Comparison) -> list[Section]:
    """Lay out the report of a comparison.

    Parameters
    ----------
    result : Comparison
        A comparison of two visits.

    Returns
    -------
    list of Section
        Its tables and pictures in order. Each caption says what a failure looks like.
    """
    main, fit = _side_by_side(result), result.alignment
    response = result.response.with_array(np.where(fit.compared.array > 0, result.response.array, np.nan))
    return [
        main,
        _visits(result),
        _regions(result),
        replace(
            main,
            title="Treatment-response map",
            panes={"Response": Pane(response, scale=_RESPONSE)},
            caption="The later visit's ventilation minus the earlier's: green gained, and brown lost. A "
            "smooth sweep across the whole chest is a change in coil shading, not in the lungs.",
        ),
        replace(
            main,
            title="Registration",
            panes={"Later, registered": Pane(fit.ventilation, figures.cavity_layers(result), figures.WINDOW)},
            caption=f"The two cavities overlap with a Dice of {fit.dice:.2f}, and "
            f"{fit.compared_percent:.0f}% of the earlier lungs was compared. "
            "The outlines should run together. Where they part by more "
            "than a voxel or two, the registration or one of the masks has failed.",
            indices=lung_slices(result.before.lungs, _MOST_IN_A_CHECK),
        ),
    ]
