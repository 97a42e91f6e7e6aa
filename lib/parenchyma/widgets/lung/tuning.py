"""Sliders for the stages of the lung analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parenchyma import organ
from parenchyma.errors import InputError
from parenchyma.image.volume import Volume, handed_over
from parenchyma.lung.binning import PRESETS, normalising_signal
from parenchyma.lung.inputs import NO_CAVITY
from parenchyma.lung.methods import TITLES, Segmentation, binned_histogram, segment
from parenchyma.lung.result import LungPreview, LungResult
from parenchyma.lung.settings import Method
from parenchyma.lung.vessels import STANDARD_SCALE
from parenchyma.plots.layers import AIRWAY, BLUE, DEFECT, GREY, LUNG, VESSEL, Layer
from parenchyma.plots.lung import class_colours, class_layers, overlay_layers
from parenchyma.reuse import stage
from parenchyma.widgets.lung import backdrop, lung_facts
from parenchyma.widgets.parts.canvas import Backdrop, Canvas, blank
from parenchyma.widgets.parts.chart import Axes, Chart, round_up
from parenchyma.widgets.parts.controls import Control, choice, for_settings, slider, switch, toggles
from parenchyma.widgets.parts.workbench import Workbench
from parenchyma.widgets.session import Session

_PAIR, _TRIPLE = (420, 360), (278, 290)
_OPTION_COLOURS = {"A": "#cdeadf", "B": "#fbefc4", "C": "#f7d5bd"}
_EDGE_STEP = 0.01
_OWN = "own"


def _percentages(ordered: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The percentage of some ascending values in each bin."""
    return 100 * np.diff(np.searchsorted(ordered, edges[1:]), prepend=0) / ordered.size


@stage
def _inside_lungs(image: Volume, lungs: Volume) -> Volume:
    return image.with_array(image.array * (lungs.array > 0))


@stage
def _ordered(image: Volume, lungs: Volume) -> np.ndarray:
    return np.sort(image.array[lungs.array > 0]).astype(float)


def _by_method(result: LungPreview, method: Method) -> tuple[Segmentation, dict[str, str]]:
    """One method's defects, with its VDP ahead of the headline's where they are two methods."""
    found = result.segmentation if method == result.method else segment(result, method)
    return found, {f"VDP, {TITLES[method]}": f"{found.vdp_percent:.1f}%"} | lung_facts(result)


def _gas_canvas(behind: Backdrop, size: tuple[int, int], title: str = "Gas image") -> Canvas:
    canvas = Canvas(title, size, behind.view)
    canvas.display(behind.image, window=behind.window)
    return canvas


def _require_cavity(result: LungPreview) -> None:
    if not result.has_cavity:
        raise InputError(NO_CAVITY)


class LungCutoffs(Workbench):
    """The widget that `lung_cutoffs` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.canvas = _gas_canvas(self.backdrop, _PAIR)
        self.scale = Chart("Where this scan falls", (420, 112))
        self.histogram = Chart("Signal in the lungs", (420, 224))
        widgets = {
            "p_l_cutoffs_percent": slider("P_L cutoffs (%)", 0, 30, 0.1, pair=True),
            "option": toggles("Option", {"By P_L": "automatic", "A": "A", "B": "B", "C": "C"}),
            "erosion_mm": slider("Erosion (mm)", 0, 12, 0.1),
            "blend_options": switch("Blend the options near a cutoff"),
        }
        self._assemble(
            [[self.canvas, [self.scale, self.histogram]]],
            controls=for_settings(**widgets),
            advice="P_L is the fraction of lung in the darkest tenth of the histogram. VDP moves only "
            "while a cutoff is near this scan's P_L: gradually, or in one step without blending.",
        )

    def _draw(self, result: LungPreview) -> Mapping[str, str]:
        _require_cavity(result)
        found, facts = _by_method(result, "adaptive_kmeans")
        layers = [
            Layer(found.defects.array, DEFECT, layer.label) if layer.colour == DEFECT else layer
            for layer in overlay_layers(result)
        ]
        self.canvas.display(result.gas, layers, window=self.backdrop.window)
        self._draw_scale(result)
        self._draw_histogram(result, found.edges[0])
        held = " (held)" * (result.settings.option != "automatic")
        return facts | {"Option": f"{result.option}{held}", "P_L": f"{result.p_l_percent:.1f}%"}

    def _draw_scale(self, result: LungPreview) -> None:
        p_l, cutoffs = result.histogram.p_l_percent, result.settings.p_l_cutoffs_percent
        end = max(30.0, round_up(p_l), cutoffs[1])
        edges = np.array([0, *cutoffs, end])
        with self.scale.plot(Axes((0, end), (0, 1), "$P_L$ (%)")) as plot:
            plot.bars(edges, np.ones(3), list(_OPTION_COLOURS.values()), gap=2)
            for option, low, high in zip(_OPTION_COLOURS, edges[:-1], edges[1:], strict=True):
                if high - low > end / 40:
                    plot.text((low + high) / 2, 0.35, option, bold=option == result.option)
            plot.level(p_l, "this scan")

    def _draw_histogram(self, result: LungPreview, threshold: float) -> None:
        histogram, edges = result.histogram, np.linspace(0, 1, 61)
        low, high = histogram.bin_edges[[0, -1]]
        percents, cut = (
            _percentages(histogram.values, low + edges * (high - low)),
            (threshold - low) / (high - low),
        )
        axes = Axes(
            (0, 1), (0, round_up(1.15 * percents.max())), "signal, as a fraction of its range", "% of lung"
        )
        with self.histogram.plot(axes) as plot:
            plot.bars((0, 0.1), axes.ylim[1:], ["#dcecf7"])
            plot.bars(edges, percents, np.where(edges[1:] - 1 / 120 < cut, DEFECT, GREY).tolist(), gap=1)
            plot.text(0.05, 0.8 * axes.ylim[1], "P_L")
            plot.level(cut, "defect threshold")


class LungVessels(Workbench):
    """The widget that `lung_vessels` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.canvas = _gas_canvas(self.backdrop, _TRIPLE)
        self._nothing = blank(self.backdrop.image)
        self.proton = Canvas("Proton image", _TRIPLE, self.view)
        self.vesselness = Canvas("Vesselness", _TRIPLE, self.view, cmap="magma")
        widgets = {
            "vessel_sigma_mm": slider("Sigma (mm)", 1, 10, 0.1),
            "vessel_threshold": slider("Vesselness threshold", 0.01, 1, 0.01),
            "vessel_noise_sds": slider("Above noise (SDs)", 0, 6, 0.1),
            "erosion_mm": slider("Erosion (mm)", 0, 12, 0.1),
            "exclude_vessels": switch("Exclude vessels"),
            "standardise": switch("Standardise the proton image"),
        }
        self._assemble(
            [[self.proton, self.vesselness, self.canvas]],
            controls=for_settings(**widgets),
            advice="The mask should follow bright branches. Speckle between them is noise, and eats into "
            "real defects.",
        )

    def _draw(self, result: LungPreview) -> Mapping[str, str]:
        _require_cavity(result)
        inside, nothing = result.lungs.array > 0, self._nothing
        vessels, mask = result.vessels, (result.vessel_mask or nothing).array
        layers = [Layer(mask, VESSEL, "vessel"), Layer(inside, LUNG, "lung", outline=True)]
        if vessels:
            lung_only = _inside_lungs(vessels.standardised, result.lungs)
            self.proton.display(lung_only, layers, window=STANDARD_SCALE)
        else:
            self.proton.display(result.proton or nothing, layers)
        self.vesselness.display(vessels.vesselness if vessels else nothing, window=(0, 1))
        dropped = result.refinement.as_rim.array | result.refinement.as_speckle.array
        layers = [
            Layer(dropped & ~result.defects.array, AIRWAY, "dark, but eroded away"),
            Layer(result.defects.array, DEFECT, "defect"),
            Layer(mask & ~result.defects.array, VESSEL, "vessel"),
        ]
        self.canvas.display(result.gas, layers, window=self.backdrop.window)
        return lung_facts(result) | {
            "Vessels": f"{100 * np.count_nonzero(mask) / np.count_nonzero(inside):.1f}% of the lung",
            "Erosion": f"{max(result.refinement.erosion_pixels)} px",
        }

    def _warnings(self, result: LungPreview) -> list[str]:
        return ["This scan has no proton image, so only the erosion has any effect."] * (not result.proton)


class LungBias(Workbench):
    """The widget that `lung_bias` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.canvas = _gas_canvas(self.backdrop, _TRIPLE, "Corrected gas image")
        self.field = Canvas("Coil field", _TRIPLE, self.view, cmap="coolwarm")
        self.histogram = Chart("Signal in the lungs", _TRIPLE)
        kinds = {
            "A coil's field": "coil",
            "N4, ventilated lung": "ventilated",
            "N4, whole lung": "whole_lung",
            "No correction": "none",
        }
        widgets = {
            "bias_correction": choice("Field", kinds),
            "coil_smoothness": slider("Coil smoothness", 0.2, 3, 0.05),
            "n4_levels": slider("N4 levels", 1, 6, 1),
            "n4_iterations": slider("N4 iterations", 1, 50, 1),
            "n4_voxel_mm": slider("N4 sampling (mm)", 4, 24, 0.5),
        }
        self._assemble(
            [[self.field, self.canvas, self.histogram]],
            controls=for_settings(**widgets),
            advice="A coil's field is smooth: if it takes the shape of a defect, it is erasing the defect. "
            "N4's sliders act only on N4.",
        )

    def _draw(self, result: LungPreview) -> Mapping[str, str]:
        _require_cavity(result)
        inside, bias = result.lungs.array > 0, result.bias
        outline, defects = Layer(inside, LUNG, "lung", outline=True), result.defects.array
        field = bias.field.with_array(handed_over(np.where(inside, bias.field.array, np.nan)))
        self.field.display(field, window=(0.5, 1.5))
        self.canvas.display(
            bias.corrected, [Layer(defects, DEFECT, "defect"), outline], window=self.backdrop.window
        )
        edges = np.linspace(0, 2.5, 41)
        before, after = (
            _percentages(values, edges * values.mean())
            for values in (_ordered(result.gas, result.lungs), result.histogram.values)
        )
        top = round_up(1.2 * max(before.max(), after.max()))
        with self.histogram.plot(Axes((0, 2.5), (0, top), "signal / lung mean", "% of lung")) as plot:
            plot.bars(edges, before, ["#c8c8c8"] * len(before))
            plot.line(np.repeat(edges, 2)[1:-1], np.repeat(after, 2), BLUE)
            plot.key({"before": "#c8c8c8", "after": BLUE})
        low, high = np.percentile(bias.field.array[inside], [1, 99])
        return lung_facts(result) | {
            "Option": str(result.option),
            "P_L": f"{result.p_l_percent:.1f}%",
            "Field in the lungs": f"{low:.2f} to {high:.2f}",
        }

    def _warnings(self, result: LungPreview) -> list[str]:
        is_supplied = result.bias.source in ("bias map", "flip-angle map")
        return [
            f"The field comes from this scan's {result.bias.source}, so no slider moves it."
        ] * is_supplied


class LungBinning(Workbench):
    """The widget that `lung_binning` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.canvas = _gas_canvas(self.backdrop, _PAIR)
        self.view.opacity.value = 0.8
        self.histogram = Chart("Signal in the lungs, by bin", _PAIR)
        presets = choice(
            "Reference", {preset.name: name for name, preset in PRESETS.items()} | {"Your own edges": _OWN}
        )
        first = self.session.first_settings.method
        other = "adaptive_kmeans" if first == "linear_binning" else first
        controls = {
            "binning_preset": Control(
                presets,
                lambda settings: _OWN if settings.binning_edges else settings.binning_preset,
                self._reference_chosen,
            ),
            **{f"edge_{place + 1}": self._edge_control(place) for place in range(5)},
            "method": Control(
                switch("Make linear binning the headline method"),
                lambda settings: settings.method == "linear_binning",
                lambda chosen: {"method": "linear_binning" if chosen else other},
            ),
        }
        self._assemble(
            [[self.canvas, self.histogram]],
            controls=controls,
            advice="Only the first edge moves VDP. Edges hold only for the normalisation and bias correction "
            "of their reference.",
        )

    def _reference_chosen(self, name: str) -> dict[str, Any]:
        if name != _OWN:
            return {"binning_preset": name, "binning_edges": None}
        settings = self.settings
        return {"binning_preset": settings.binning_preset, "binning_edges": settings.binning_reference.edges}

    def _edge_control(self, place: int) -> Control:
        def write(edge: float) -> dict[str, Any]:
            # An edge pushes its neighbours ahead of it, so that they stay in order.
            edges, offsets = self.settings.binning_reference.edges, np.arange(5) - place
            limits = (edge + offsets * _EDGE_STEP).round(6)
            moved = np.where(offsets < 0, np.minimum(edges, limits), np.maximum(edges, limits))
            return {"binning_edges": np.where(offsets, moved, edge).tolist()}

        label = "Edge 1 (defect)" if place == 0 else f"Edge {place + 1}"
        widget = slider(label, round((place + 1) * _EDGE_STEP, 2), 2, _EDGE_STEP)
        return Control(widget, lambda settings: settings.binning_reference.edges[place], write)

    def _draw(self, result: LungPreview) -> Mapping[str, str]:
        _require_cavity(result)
        found, facts = _by_method(result, "linear_binning")
        self.canvas.display(found.image, class_layers(found), window=self.backdrop.window)
        reference, values = result.settings.binning_reference, binned_histogram(result).values
        by_mean = reference.normalised_by == "mean"
        end = 2.5 if by_mean else 1.2
        edges = np.linspace(0, end, 101)
        percents = _percentages(values, edges * normalising_signal(values, reference.normalised_by))
        bins = np.searchsorted(reference.edges, (edges[:-1] + edges[1:]) / 2)
        label = "signal / lung mean" if by_mean else "signal / its 99th percentile"
        with self.histogram.plot(Axes((0, end), (0, round_up(percents.max())), label, "% of lung")) as plot:
            plot.bars(edges, percents, np.array(class_colours(found))[bins].tolist())
            for edge in reference.edges:
                plot.level(edge)
        by_bin = list(found.class_percents.values())
        return facts | {"Low": f"{by_bin[1]:.1f}%", "High and very high": f"{sum(by_bin[4:]):.1f}%"}


def lung_cutoffs(result: LungResult | Session) -> LungCutoffs:
    """Tune the two P_L cutoffs that choose adaptive K-means' option, and the erosion.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.

    Returns
    -------
    LungCutoffs
        It shows where P_L falls, the histogram, the defects and VDP.
    """
    return LungCutoffs(Session.of(result, organ.LUNG))


def lung_vessels(result: LungResult | Session) -> LungVessels:
    """Tune the vesselness filter's sigma and threshold, its noise test and the erosion.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.

    Returns
    -------
    LungVessels
        It shows the proton image, its vesselness, what the erosion takes away, and VDP.
    """
    return LungVessels(Session.of(result, organ.LUNG))


def lung_bias(result: LungResult | Session) -> LungBias:
    """Choose the bias field, and tune the coil field's smoothness or N4's levels, iterations and sampling.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.

    Returns
    -------
    LungBias
        It shows the coil field, the corrected image, and the histogram before and after.
    """
    return LungBias(Session.of(result, organ.LUNG))


def lung_binning(result: LungResult | Session) -> LungBinning:
    """Tune the reference of linear binning and its five edges.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.

    Returns
    -------
    LungBinning
        It shows the graded map, the histogram by bin, and VDP.
    """
    return LungBinning(Session.of(result, organ.LUNG))
