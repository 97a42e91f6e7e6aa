"""Stepping through a study's cases to accept, reject or correct each."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, Self

import ipywidgets
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from parenchyma import plots
from parenchyma.batch.cases import Snapshot
from parenchyma.batch.study import CaseChanged, Study
from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.flags import FLAGS, needs_review
from parenchyma.image.filters import one_thread
from parenchyma.io.saving import unused_name
from parenchyma.io.study.case import Case
from parenchyma.io.study.case_folder import CHANGE, REPORT, THUMBNAIL
from parenchyma.io.study.case_inputs import CaseInputs, read_case
from parenchyma.io.study.results import read_result
from parenchyma.io.study.reviews import Entry, Verdict, edits_digest
from parenchyma.io.study.settings_and_decisions import write_decisions
from parenchyma.organ import LIVER, LUNG, Organ, organ_of
from parenchyma.plots.layers import LUNG as LUNG_COLOUR
from parenchyma.plots.layers import Layer
from parenchyma.plots.liver import roi_montage
from parenchyma.report.study import WAITING, state_of, urgency
from parenchyma.widgets import liver, lung
from parenchyma.widgets.liver.editor import liver_editor
from parenchyma.widgets.liver.fcm import liver_fcm
from parenchyma.widgets.lung.editor import lung_editor
from parenchyma.widgets.lung.picking import lung_landmarks, lung_seeds
from parenchyma.widgets.lung.tuning import lung_cutoffs
from parenchyma.widgets.parts.canvas import Canvas
from parenchyma.widgets.parts.controls import button, controls_row, hint, notice, toggles
from parenchyma.widgets.parts.panel import Panel
from parenchyma.widgets.parts.screen import Screen, free
from parenchyma.widgets.parts.workbench import Workbench
from parenchyma.widgets.session import Session

_WIDTH_PX, _MOST_SLICES = 880, 20
_MOST_LISTED = 200
_ANY_VOLUME_L = (0.0, 1000.0)
_DISPLAY: dict[Organ, Any] = {LUNG: lung, LIVER: liver}
_OVERVIEWS = {LUNG: lung.overview, LIVER: roi_montage}
_TOOLS: dict[Organ, dict[str, Callable[[Session], Workbench]]] = {
    LUNG: {"Masks": lung_editor, "Seeds": lung_seeds, "Landmarks": lung_landmarks, "Option": lung_cutoffs},
    LIVER: {"Masks": liver_editor, "Vessel sliders": liver_fcm},
}


_Opened = tuple[CaseInputs | None, Session | None]


def _session(inputs: CaseInputs) -> Session:
    return Session(**inputs.images, settings=inputs.settings, decisions=inputs.decisions, in_study=True)


def _open(case: Case, folder: Path) -> _Opened:
    """Read and analyse a case. This writes nothing, so it can run while a verdict is being saved."""
    # Decisions that are refused can be made afresh, unless their file may be another case's.
    is_own = bool(case.decisions and Path(case.decisions).parent == folder)
    inputs = None
    for attempt in [case, *[case.replace(decisions=None)] * is_own]:
        with suppress(InputError):
            return (inputs := read_case(attempt)), _session(inputs)
    return inputs, None


def _screen(title: str, picture: Image.Image) -> Screen:
    width = min(picture.width, _WIDTH_PX)
    screen = Screen(title, (width, round(picture.height * width / picture.width)))
    screen.show(picture.convert("RGB"))
    return screen


def _overview(session: Session) -> Screen:
    result, organ = session.preview, organ_of(session)
    if result is None:
        image = _DISPLAY[organ].backdrop(session).image
        indices = np.unique(np.linspace(0, len(image.array) - 1, _MOST_SLICES).round().astype(int))
        # A mask that was refused is what the reviewer must see, to mend it.
        lungs = session.error and session.error.lungs
        layers = [Layer(lungs.array, LUNG_COLOUR, "The refused mask", outline=True)] if lungs else []
        figure = plots.montage(image, layers, indices=indices.tolist())
    else:
        figure = _OVERVIEWS[organ](result)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return _screen("", Image.fromarray(np.asarray(canvas.buffer_rgba())))


def _before_and_after(session: Session, automatic: Any) -> list[Canvas]:
    organ = organ_of(session)
    behind, results = (
        _DISPLAY[organ].backdrop(session),
        {"Automatic": automatic, "Corrected": session.preview},
    )
    canvases = []
    for name, result in results.items():
        canvases.append(Canvas(f"{name}: {result.headline()}", (_WIDTH_PX // 2 - 4, 340), behind.view))
        canvases[-1].display(behind.image, organ.plots().overlay_layers(result), window=behind.window)
    before, after = (sum(layer.mask.astype(int) for layer in canvas.layers) for canvas in canvases)
    if (changed := np.count_nonzero(before != after, axis=(1, 2))).any():
        behind.view.index = int(changed.argmax())
    return canvases


def _history_line(entry: Entry) -> str:
    who, when = f" by {entry.reviewer}" * bool(entry.reviewer), f" on {entry.time[:10]}" * bool(entry.time)
    seen = f"at {entry.headline}" if entry.headline else "with no result"
    return f"{entry.verdict.capitalize()}{who}{when}, {seen}" + f": {entry.note}" * bool(entry.note)


class _CaseView(Panel):
    """`row` is the case's row of results.csv. There is no `session` when its scans cannot be read."""

    def __init__(
        self, row: Mapping[str, Any], history: Sequence[Entry], opened: _Opened, folder: Path
    ) -> None:
        inputs, session = opened
        super().__init__()
        result = None if row["status"] != "ok" or session is None else session.preview
        automatic = inputs.analyze_without_decisions() if inputs and result else None
        pair = _before_and_after(session, automatic) if session and automatic else []
        messages = {flag.name: flag.message for flag in result.flags} if result else {}
        titles = {name: flag.title for name, flag in FLAGS.items()}
        self.flags = [(titles | messages).get(name, name) for name in row["flags"].split()]
        doubts, compared = row["change.flags"].split(), []
        if needs_review(doubts):
            self.flags.append(
                f"Compared with {row['change.baseline']}: {'; '.join(titles.get(n, n) for n in doubts)}. "
                f"{row['change.note'] or 'The comparison is accepted.'} See {folder.name}/{CHANGE}/{REPORT}."
            )
            with suppress(OSError), Image.open(folder / CHANGE / THUMBNAIL) as picture:
                compared = [_screen(f"Change since {row['change.baseline']}", picture)]
        self.history = [_history_line(entry) for entry in reversed(history)]
        above = [
            ipywidgets.HTML("".join(notice(text, "flag") for text in self.flags)),
            ipywidgets.HTML("".join(f"<div>{escape(line)}</div>" for line in self.history)),
        ]
        if pair:
            above.append(controls_row(pair[0].view.slice, pair[0].view.opacity, pair[0].view.overlays))
        self.arrange(
            above, [row for row in (compared, pair, [_overview(session)] if session else []) if row], []
        )
        facts = {f"Case {row['case']}": row.get("headline", "")}
        if inputs and inputs.decisions:
            facts["Automatic"] = row.get("automatic.headline") or "no result"
        if row["change.headline"]:
            facts["Change, held back" if row["change.note"] else "Change"] = row["change.headline"]
        facts["Verdict"] = row["verdict"] or ("lapsed" if history else "none yet")
        outcome = f"Case {row['case']}{' failed' * (state_of(row) == 'failed')}: {row['error']}"
        self.report(facts, outcome * (row["status"] != "ok"))
        self.caption = " ".join([*self.flags, "Run this cell in JupyterLab to review the study."])


def _label(row: Mapping[str, Any]) -> str:
    state = row["verdict"] or state_of(row)
    return row["case"] + f" ({state})" * (state != "ok")


@dataclass
class _Draft:
    """A correction that is not saved yet, with the saved decisions and the inputs that it started from."""

    session: Session
    decisions: str | None
    inputs: CaseInputs


def _basis(inputs: CaseInputs) -> tuple[Any, dict[str, str]]:
    return inputs.settings, {role: image.digest for role, image in inputs.images.items()}


class Review(Panel):
    """The widget that `review` makes.

    `name` is the case on show. While it is being corrected, `editor` is the widget in hand.

    Parameters
    ----------
    study : Study
        A study that has been run.
    reviewer : str
        The reviewer's name, which is kept with each verdict.
    """

    def __init__(self, study: Study, reviewer: str = "") -> None:
        super().__init__()
        self.study, self.name = study, ""
        self.reviewer = ipywidgets.Text(reviewer, placeholder="Your name", layout={"width": "130px"})
        # The order is fixed here, so that a verdict does not move its case in the list.
        rows = sorted(study.open_for_review(), key=urgency)
        self.names, self._labels = [row["case"] for row in rows], {row["case"]: _label(row) for row in rows}
        self.editor: Any = None
        self.body: Panel | Workbench | None = None
        # Corrections and notes that are not saved yet wait here while other cases are looked at.
        self._drafts: dict[str, _Draft] = {}
        self._notes: dict[str, str] = {}
        self.cases = ipywidgets.Dropdown(layout={"width": "280px"})
        self.cases.observe(self._case_chosen, "value")
        finder = ipywidgets.Text(placeholder="Go to case", continuous_update=False, layout={"width": "130px"})
        finder.observe(self._case_chosen, "value")
        self.note = ipywidgets.Text(placeholder="Note, kept with the verdict", layout={"width": "280px"})
        self.tool = toggles("Correct", {})
        self.tool.observe(self._tool_chosen, "value")
        self.progress, self.status = hint(), hint()
        previous = button("Previous", partial(self._click, partial(self.step, -1)), icon="chevron-left")
        following = button("Next", partial(self._click, self.step), icon="chevron-right")
        self.buttons: dict[str, Any] = {}
        self._actions = controls_row()
        self._head = [
            controls_row(
                previous, self.cases, following, *[finder] * (len(rows) > _MOST_LISTED), self.progress
            ),
            self._actions,
            self.status,
        ]
        self.show(self.names[0])

    def show(self, name: str) -> Self:
        """Go to a case, as it was last run.

        Parameters
        ----------
        name : str
            Its name in the sheet.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        return self._show(name, self.study.look(name), _open(self.study.case(name), self.study.out / name))

    def _show(self, name: str, seen: Snapshot, opened: _Opened) -> Self:
        self._notes[self.name] = self.note.value
        self.name, self._seen, (self._inputs, self._stored), self.editor = name, seen, opened, None
        self.row = self._checked(seen.row | seen.change)
        if name not in self._labels:
            self.names.append(name)
        self._labels[name], place = _label(self.row), self.names.index(name)
        first = max(0, min(place - _MOST_LISTED // 2, len(self.names) - _MOST_LISTED))
        self.cases.unobserve(self._case_chosen, "value")
        self.cases.options = [(self._labels[other], other) for other in self.names[first:][:_MOST_LISTED]]
        self.cases.value, self.note.value = name, self._notes.get(name, "")
        self.cases.observe(self._case_chosen, "value")
        self.progress.value = escape(f"{place + 1} of {len(self.names)}. {self.study.last_tally}.")
        self.status.value = escape(self._review_draft())
        view = _CaseView(self.row, seen.history, opened, self.study.out / name)
        offered = ["Accept" if self.row["status"] == "ok" else "Run", "Reject"]
        if self._stored and "possible_volume_l" in str(self._stored.error):
            offered.append("The volume is right")
        if self.row["status"] == "ok" and needs_review(self.row["change.flags"].split()):
            offered += ["Accept comparison", "Reject comparison"]
        self._set_body(view, offered)
        return self

    def _review_draft(self) -> str:
        """Bring an unsaved correction up to date with its case, and say what became of it."""
        if not self._has_draft() or self._inputs is None:
            return ""
        draft, session = self._drafts[self.name], self._drafts[self.name].session
        (settings, images), (settings_now, images_now) = _basis(draft.inputs), _basis(self._inputs)
        if (draft.decisions, images) != (self._seen.decisions, images_now):
            path = write_decisions(
                session.decisions, unused_name(self.study.decisions_path(self.name), "unsaved")
            )
            del self._drafts[self.name]
            return f"The case changed while you corrected it. Your unused edits are kept in {path.name}."
        if settings != settings_now:
            draft.session, draft.inputs = _session(self._inputs), self._inputs
            draft.session.tune(**session.settings.changes_from(session.first_settings))
            draft.session.pick(**session.picks.to_dict())
        return "A correction is waiting to be saved: see Correct."

    def _checked(self, row: dict[str, Any]) -> dict[str, Any]:
        """The pictures are drawn afresh, so they must not pass for those of a result that has gone stale."""
        result = self._stored and self._stored.preview
        if row["status"] != "ok":
            return row
        if result and self._inputs and result.headline() == row["headline"]:
            stored, decisions = read_result(self.study.out / self.name), self._inputs.decisions
            has_inputs = _basis(self._inputs)[1].items() <= stored["provenance"]["inputs_sha256"].items()
            if has_inputs and bool(edits_digest(stored["decisions"])) == bool(
                decisions and edits_digest(decisions.to_dict())
            ):
                return row
        cause = "Its files or the software have changed" if self._inputs else "Its files cannot be read"
        error = f"{WAITING} {cause} since it gave {row['headline']}."
        return row | {"status": "failed", "error": error}

    def _has_draft(self) -> bool:
        return self.name in self._drafts and self._drafts[self.name].session.is_changed

    def _set_body(self, body: Panel | Workbench, offered: list[str]) -> None:
        actions: dict[str, tuple[Callable[[], object], str]] = {
            "Accept": (self.accept, "check"),
            "Run": (self.rerun, "play"),
            "Reject": (self.reject, "times"),
            "Accept comparison": (partial(self._judge_change, "accepted"), "check"),
            "Reject comparison": (partial(self._judge_change, "rejected"), "times"),
            "The volume is right": (self.allow_volume, "unlock"),
            "Correct": (self.correct, "pencil"),
            "Save and rerun": (self.save_correction, "save"),
            "Back": (partial(self.show, self.name), "arrow-left"),
        }
        # Each view has buttons of its own, so that a double click cannot accept the next case unseen.
        spent, self.buttons = (
            self.buttons,
            {
                label: button(label, partial(self._click, action), icon=icon)
                for label, (action, icon) in actions.items()
                if label in offered or (label == "Correct" and self._stored and not self.editor)
            },
        )
        self._actions.children = [
            self.reviewer,
            self.note,
            *self.buttons.values(),
            *[self.tool] * bool(self.editor),
        ]
        for made in spent.values():
            free(made)
        earlier, self.body = self.body, body
        self.children = [self._style, *self._head, body]
        if earlier:
            earlier.close()

    def step(self, by: int = 1) -> Self:
        """Go to another case, in order of urgency. After the last comes the first.

        Parameters
        ----------
        by : int
            How many cases to go on, or back if it is negative.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        return self.show(self.names[(self.names.index(self.name) + by) % len(self.names)])

    def accept(self, note: str | None = None) -> Self:
        """Accept the case's result and go on to the next. A corrected case stays marked as corrected.

        Parameters
        ----------
        note : str, optional
            Kept with the verdict. By default, what is typed in the note box.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        return self._judge("accepted", note)

    def reject(self, note: str | None = None) -> Self:
        """Reject the case, even one that failed, and go on to the next.

        Parameters
        ----------
        note : str, optional
            Kept with the verdict. By default, what is typed in the note box.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        return self._judge("rejected", note)

    def _judge(self, verdict: Verdict, note: str | None) -> Self:
        if self.editor or (self.row["status"] != "ok" and verdict != "rejected"):
            raise InputError(f"The case {self.name!r} shows no saved result to judge. Save or run it first.")
        study, following = self.study, self.names[min(self.names.index(self.name) + 1, len(self.names) - 1)]
        # A large study's tables take a while to write, so the next case is analysed meanwhile. Two threads
        # that each set the limit on threads would lift it for one another.
        with one_thread(), ThreadPoolExecutor(1) as pool:
            with suppress(InputError):
                before, case = study.look(following), study.case(following)
                opening = pool.submit(_open, case, study.out / following)
            self._save(partial(study.review, self.name, verdict), note)
        now = study.look(following)
        if (now.result, now.decisions, study.case(following)) != (before.result, before.decisions, case):
            return self.show(following)._with_notices()
        return self._show(following, now, opening.result())._with_notices()

    def _judge_change(self, verdict: Verdict) -> Self:
        self._save(partial(self.study.review_change, self.name, verdict), None)
        return self.show(self.name)._with_notices()

    def _save(self, write: Callable[..., None], note: str | None) -> None:
        try:
            write(
                self.note.value if note is None else note,
                reviewer=self.reviewer.value.strip(),
                seen=self._seen,
            )
        except CaseChanged as error:
            raise CaseChanged(f"{error} {self.show(self.name).status.value}".strip()) from None
        self.note.value, self._labels[self.name] = "", _label(self.study.look(self.name).row)

    def _with_notices(self) -> Self:
        stale = [
            f"{name} is open in another program, and is now out of date." for name in self.study.held_open
        ]
        self.status.value += "".join(notice(text, "flag") for text in [*self.study.notices, *stale])
        return self

    def correct(self, tool: str = "Masks") -> Any:
        """Open one of the organ's widgets on this case.

        Parameters
        ----------
        tool : str
            "Masks", or for a lung "Seeds", "Landmarks" or "Option", or for a liver "Vessel sliders".

        Returns
        -------
        Workbench
            The widget. Its changes wait until `save_correction`.
        """
        if not self.editor and self.study.look(self.name) != self._seen:
            self.show(self.name)
        if self._stored is None or self._inputs is None:
            raise InputError(f"The case {self.name!r} cannot be corrected here. {self.row['error']}")
        tools = self._tools(self._stored)
        if tool not in tools:
            raise unknown_name("tool", tool, tools)
        if not self._has_draft() and not self.editor:
            self._drafts = {name: draft for name, draft in self._drafts.items() if draft.session.is_changed}
            self._drafts[self.name] = _Draft(_session(self._inputs), self._seen.decisions, self._inputs)
        editor = _TOOLS[organ_of(self._stored)][tool](self._drafts[self.name].session)
        editor.save_bar.layout.display = "none"
        self.editor = None
        self.tool.options, self.tool.value = tools, tool
        self.editor = editor
        self.status.value = "".join(escape(_history_line(entry)) for entry in self._seen.history[-1:])
        self._set_body(editor, ["Save and rerun", "Back"])
        return editor

    def allow_volume(self) -> Any:
        """Lift the limits on lung volume for this scan, and return the editor that shows its result."""
        return self.correct().tune(possible_volume_l=_ANY_VOLUME_L)

    @staticmethod
    def _tools(session: Session) -> list[str]:
        given = session.images.keys()
        needs = {"Seeds": "proton" in given and "mask" not in given, "Landmarks": "proton" in given}
        return [tool for tool in _TOOLS[organ_of(session)] if needs.get(tool, True)]

    def save_correction(self, note: str | None = None) -> Self:
        """Save the decisions where the study reads them, rerun this case, and mark it as corrected.

        Parameters
        ----------
        note : str, optional
            Kept with the verdict. By default, what is typed in the note box.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        if not self._has_draft():
            raise InputError("Nothing has been changed. Correct the case, or go back and accept it.")
        draft = self._drafts[self.name]
        draft.session.check_replayable()
        decisions = draft.session.decisions
        if not draft.session.has_picks and draft.session.settings == draft.inputs.settings:
            decisions = decisions.replace(settings={})
        result = replace(draft.session.result, decisions=decisions)
        self._save(partial(self.study.correct, self.name, result), note)
        del self._drafts[self.name]
        return self.show(self.name)._with_notices()

    def rerun(self) -> Self:
        """Run a case that failed or has changed."""
        self.study.run(jobs=1, only=[self.name], progress=False)
        return self.show(self.name)._with_notices()

    def _click(self, action: Callable[[], object]) -> None:
        self.status.value = "Working…"
        try:
            action()
        except (InputError, OSError) as error:
            self.status.value = notice(str(error), "error")

    def _case_chosen(self, change: Any) -> None:
        self._click(lambda: self.show(change.new))

    def _tool_chosen(self, change: Any) -> None:
        if self.editor:
            self._click(lambda: self.correct(change.new))

    def picture(self) -> bytes:
        """Return the case on show, as the bytes of a PNG file."""
        assert self.body is not None
        return self.body.picture()

    def __repr__(self) -> str:
        return f"Review({self.name!r} of {self.study})"


def review(study: Study | str | Path, reviewer: str = "") -> Review:
    """Step through a study's cases, failed and doubted ones first, to accept, reject or correct each.

    Parameters
    ----------
    study : Study, str or Path
        A study that has been run, or its output folder.
    reviewer : str, optional
        Your name, which is kept with each verdict.

    Returns
    -------
    Review
        Each verdict is written to results.csv at once.
    """
    check_type("study", study, Study | str | Path)
    return Review(study if isinstance(study, Study) else Study(study), reviewer)
