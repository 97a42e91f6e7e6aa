"""Points picked in the gas and proton images: seeds for the cavity, and landmarks for registration."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from parenchyma import organ
from parenchyma.errors import InputError
from parenchyma.image.grid import Grid
from parenchyma.image.resampling import refined
from parenchyma.image.volume import Volume
from parenchyma.lung.cavity.segmentation import find_cavity
from parenchyma.lung.decisions import FEWEST_LANDMARKS
from parenchyma.lung.inputs import upright_signal
from parenchyma.plots.layers import LUNG, YELLOW, Layer
from parenchyma.plots.lung import side_layers
from parenchyma.reuse import StageCache
from parenchyma.widgets.lung import backdrop, lung_facts
from parenchyma.widgets.parts.canvas import Backdrop, Canvas, Mark, blank, checked_voxels
from parenchyma.widgets.parts.controls import controls_row, for_settings, hint, slider
from parenchyma.widgets.parts.panel import formatted
from parenchyma.widgets.parts.screen import Pointer
from parenchyma.widgets.parts.workbench import Workbench
from parenchyma.widgets.session import Session

_SEED_SIZE = (420, 380)
_LANDMARK_SIZE = (290, 300)
_SIDES = ("gas", "proton")
_PLACES = {
    "coronal": "the apices, the costophrenic angles, the domes of the diaphragm",
    "axial": "the front, back and outermost point of each lung, the main bronchi",
    "sagittal": "the apex, the front and back costophrenic angles, the dome of the diaphragm",
}


def _without(items: Sequence[Any], place: int) -> list[Any]:
    return [*items[:place], *items[place + 1 :]]


def _gas_and_proton(
    session: Session, behind: Backdrop, size: tuple[int, int]
) -> tuple[Canvas, Canvas, Volume]:
    """A canvas for each image, with its own slice slider, and the proton image as it was acquired."""
    given = session.images.get("proton")
    image = given.upright() if given else blank(behind.image)
    gas, proton = (
        Canvas("Gas image", size, behind.view),
        Canvas("Proton image", size, behind.view.companion(image.grid)),
    )
    gas.view.slice.description, proton.view.slice.description = "Gas slice", "Proton slice"
    return gas, proton, image


def _require_proton(session: Session) -> None:
    if "proton" not in session.images:
        raise InputError("This scan has no proton image to pick points in. Give one to analyze.")


def _go_to_marks(gas: Canvas, proton: Canvas) -> None:
    """Show the slices that hold the first marks."""
    for canvas in (gas, proton):
        if canvas.marks and canvas.holds(canvas.marks[0].voxel):
            canvas.view.index = round(canvas.marks[0].voxel[0])
            if not gas.marks:
                gas.view.go_to(canvas.view)


def _go_to(canvas: Canvas, point_mm: ArrayLike) -> None:
    if canvas.holds(voxel := canvas.view.grid.to_index(point_mm)):
        canvas.view.index = round(voxel[0])


def _to_patient(voxel: ArrayLike, canvas: Canvas) -> list[float]:
    grid = canvas.view.grid
    return grid.to_patient(checked_voxels(voxel, grid)[0]).round(2).tolist()


class LungSeeds(Workbench):
    """The widget that `lung_seeds` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.gas, self.proton, self.proton_image = _gas_and_proton(session, self.backdrop, _SEED_SIZE)
        self.proton.set_title("Proton image: click inside each lung")
        self.proton.on_pointer = self._pointed
        self._cavity: Volume | None = None
        self.proton.view.slice.observe(self._paged, "value")
        self.gas.set_title("The cavity on the gas image")
        history = self._history_buttons(lambda: self.set_seeds(()), "Drop every seed")
        threshold = slider("Growing threshold", 0.05, 0.95, 0.01)
        self._assemble(
            [[self.proton, self.gas]],
            controls=for_settings(growing_threshold=threshold),
            tools=[controls_row(*history)],
            slices=[self.proton.view.slice, self.view.slice],
            advice="One seed in each lung is enough. Click a seed to remove it. With seeds, the cavity is "
            "grown from them as far as the threshold allows, as in the paper.",
        )

    def set_seeds(self, seeds_mm: ArrayLike) -> Self:
        """Replace the seeds.

        Parameters
        ----------
        seeds_mm : array_like
            (seed, 3) points, in patient mm.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        self.session.pick(seeds=seeds_mm)
        return self

    def add_seed(self, voxel: ArrayLike) -> Self:
        """Add a seed.

        Parameters
        ----------
        voxel : array_like
            A (slice, row, column) of the upright proton image.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        return self.set_seeds([*self.session.picks.seeds, _to_patient(voxel, self.proton)])

    def _pointed(self, pointer: Pointer, voxel: np.ndarray) -> None:
        if pointer.action != "press" or not self.proton.holds(voxel):
            return
        if (hit := self.proton.mark_under(voxel)) is None:
            self._act(lambda: self.add_seed(voxel))
        else:
            self._act(lambda: self.set_seeds(_without(self.session.picks.seeds, hit)))

    def _draw_proton(self, layers: list[Layer]) -> None:
        to_index = self.proton.view.grid.to_index
        seeds = enumerate(self.session.picks.seeds, start=1)
        self.proton.marks = [Mark(to_index(seed), str(number)) for number, seed in seeds]
        self.proton.display(self.proton_image, layers)

    def _draw_cavity(self, fraction: Volume) -> None:
        """Only the slice on show is resampled, which is what lets the threshold follow the mouse."""
        grid, index = self.proton_image.grid, self.proton.view.index
        affine = grid.affine.copy()
        affine[:3, 3] = grid.to_patient([index, 0, 0])
        inside = refined(fraction, Grid((1, *grid.shape[1:]), affine)) >= 0.5
        self._cavity = fraction
        self._draw_proton([Layer(np.broadcast_to(inside, grid.shape), LUNG, outline=True)])

    def _paged(self, _: object) -> None:
        if self._cavity:
            self._draw_cavity(self._cavity)

    def _draw(self, result: Any) -> Mapping[str, str]:
        _require_proton(self.session)
        cavity = result.anatomy.cavity
        if cavity is None:
            raise InputError(
                "This scan came with a lung mask, so seeds have no effect. Analyse it without one."
            )
        self._draw_cavity(cavity.fraction)
        self.gas.display(result.gas, side_layers(result.lungs), window=self.backdrop.window)
        return lung_facts(result) | {
            "Lung": f"{result.lung_volume_ml / 1000:.2f} L",
            "Cavity": cavity.method.replace("_", " ").replace("fcm", "FCM"),
            "Seeds": str(len(self.session.picks.seeds)),
        }

    def _draw_refused(self) -> None:
        self._cavity = None
        if len(self.session.picks.seeds) == 1 and self._sketch(self.settings):
            # One lung is refused as a chest, but it is only the first of two clicks.
            self.panel.report({"Next": "click inside the other lung", "Seeds": "1"})
        else:
            self._draw_proton([])
        self.gas.display(self.backdrop.image, window=self.backdrop.window)

    def _sketch(self, settings: Any) -> bool:
        session = self.session
        if session.images.keys() & {"proton", "mask"} != {"proton"} or not self._is_growing(settings):
            return False
        proton = session.images["proton"]
        try:
            cavity = StageCache(session.preview).run(
                lambda: find_cavity(upright_signal(proton), settings, seeds=session.picks.seeds)
            )
        except InputError:
            return False
        self._draw_cavity(cavity.fraction)
        return True

    def _is_growing(self, settings: Any) -> bool:
        return bool(self.session.picks.seeds) or settings.cavity_method == "region_growing"

    def _show_change(self, before: Any) -> bool:
        for seed in set(before.seeds) ^ set(self.session.picks.seeds):
            _go_to(self.proton, seed)
        return before.seeds != self.session.picks.seeds

    def _warnings(self, result: Any) -> list[str]:
        return ["The cavity is automatic until there is a seed, so the threshold has no effect yet."] * (
            not self._is_growing(self.settings)
        )


def lung_seeds(result: Any, seeds: ArrayLike | None = None) -> LungSeeds:
    """Click seeds in the proton image, from which the lung cavity is grown.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.
    seeds : array_like, optional
        (seed, 3) points to start with, in patient mm. They never displace picks that were made or saved.

    Returns
    -------
    LungSeeds
        It shows the cavity in both images, its volume and VDP.
    """
    picker = LungSeeds(Session.of(result, organ.LUNG))
    if seeds is not None:
        picker.session.start_with(seeds=seeds)
    _go_to_marks(picker.gas, picker.proton)
    return picker


class LungLandmarks(Workbench):
    """The widget that `lung_landmarks` makes.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    """

    def __init__(self, session: Session) -> None:
        super().__init__(session, backdrop(session))
        self.gas, self.proton, self.proton_image = _gas_and_proton(session, self.backdrop, _LANDMARK_SIZE)
        self.registered = Canvas("Registered proton, with gas", _LANDMARK_SIZE, self.view)
        self.prompt = hint()
        self._pair = (self.gas, self.proton)
        # The first half of a pair: which image it is in, and its voxel there.
        self._waiting: tuple[int, np.ndarray] | None = None
        for side, canvas in enumerate(self._pair):
            canvas.on_pointer = partial(self._pointed, side)
        history = self._history_buttons(lambda: self.set_landmarks(()), "Drop every pair")
        self._assemble(
            [[self.gas, self.proton, self.registered]],
            tools=[controls_row(*history, self.prompt)],
            slices=[self.view.slice, self.proton.view.slice],
            advice=f"Pick {FEWEST_LANDMARKS} to 10 pairs on one slice: {_PLACES[self.view.grid.plane()]}. "
            "Click a landmark to remove its pair.",
        )

    def set_landmarks(self, pairs_mm: ArrayLike) -> Self:
        """Replace the landmarks.

        Parameters
        ----------
        pairs_mm : array_like
            (pair, 2, 3) points in patient mm, with the gas image's first in each pair.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        self._waiting = None
        self.session.pick(landmarks=pairs_mm)
        return self

    def add_pair(self, gas_voxel: ArrayLike, proton_voxel: ArrayLike) -> Self:
        """Add a landmark.

        Parameters
        ----------
        gas_voxel, proton_voxel : array_like
            Its (slice, row, column) in each upright image.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        pair = [_to_patient(gas_voxel, self.gas), _to_patient(proton_voxel, self.proton)]
        return self.set_landmarks([*self.session.picks.landmarks, pair])

    def undo(self) -> Self:
        """Take back half a pair, or else the last change, and return the widget."""
        if self._waiting is None:
            return super().undo()
        self._waiting = None
        self.refresh()
        return self

    def _pointed(self, side: int, pointer: Pointer, voxel: np.ndarray) -> None:
        canvas, pairs, waiting = self._pair[side], self.session.picks.landmarks, self._waiting
        if pointer.action != "press" or not canvas.holds(voxel):
            return
        hit = canvas.mark_under(voxel)
        if waiting and waiting[0] != side:
            voxels = (waiting[1], voxel) if side else (voxel, waiting[1])
            self._act(lambda: self.add_pair(*voxels))
        elif hit is not None and hit < len(pairs):
            self._act(lambda: self.set_landmarks(_without(pairs, hit)))
        else:
            self._waiting = side, voxel
            self._draw_pair()

    def _draw_pair(self) -> None:
        pairs = self.session.picks.landmarks
        for side, canvas in enumerate(self._pair):
            voxels = [canvas.view.grid.to_index(pair[side]) for pair in pairs]
            canvas.marks = [Mark(voxel, str(number)) for number, voxel in enumerate(voxels, start=1)]
            if self._waiting and self._waiting[0] == side:
                canvas.marks = [*canvas.marks, Mark(self._waiting[1], "?", "#ffffff")]
        self.gas.display(self.backdrop.image, window=self.backdrop.window)
        self.proton.display(self.proton_image)
        self.prompt.value = (
            f"Now click the same place in the {_SIDES[1 - self._waiting[0]]} image."
            if self._waiting
            else f"Click landmark {len(pairs) + 1} in either image."
            + f" They take effect from {FEWEST_LANDMARKS} pairs on." * (len(pairs) < FEWEST_LANDMARKS)
        )

    def _draw(self, result: Any) -> Mapping[str, str]:
        _require_proton(self.session)
        self._draw_pair()
        layers = [
            Layer(result.lungs.array, LUNG, "lung cavity", outline=True),
            Layer(result.airways.ventilated.array, YELLOW, "edge of the gas", outline=True),
        ]
        self.registered.display(result.proton, layers)
        registration, count = result.anatomy.registration, len(self.session.picks.landmarks)
        return lung_facts(result) | {
            "Registration": registration.method,
            "Pairs": f"{count} of {FEWEST_LANDMARKS}" if count < FEWEST_LANDMARKS else str(count),
            "Residual": formatted(registration.landmark_residual_mm, ".1f", " mm"),
        }

    def _draw_refused(self) -> None:
        self._draw_pair()
        self.registered.display(blank(self.backdrop.image))

    def _show_change(self, before: Any) -> bool:
        for pair in set(before.landmarks) ^ set(self.session.picks.landmarks):
            for canvas, point in zip(self._pair, pair, strict=True):
                _go_to(canvas, point)
        return before.landmarks != self.session.picks.landmarks


def lung_landmarks(result: Any, landmarks: ArrayLike | None = None) -> LungLandmarks:
    """Register the proton image to the gas image by clicking 6 to 10 pairs of landmarks.

    Parameters
    ----------
    result : LungResult or Session
        What `lung.analyze` gave. Widgets made from one result share their changes.
    landmarks : array_like, optional
        (pair, 2, 3) points to start with, in patient mm, with the gas image's first in each pair. They
        never displace picks that were made or saved.

    Returns
    -------
    LungLandmarks
        It shows the registered proton image, the residual in mm and VDP.
    """
    picker = LungLandmarks(Session.of(result, organ.LUNG))
    if landmarks is not None:
        picker.session.start_with(landmarks=landmarks)
    _go_to_marks(picker.gas, picker.proton)
    return picker
