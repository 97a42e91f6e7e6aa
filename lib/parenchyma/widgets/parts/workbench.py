"""The base of every widget that changes a session: its controls, redrawing, undo and saving."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Self

import ipywidgets

from parenchyma.errors import InputError
from parenchyma.reuse import StageCache
from parenchyma.widgets.files import checked_paths
from parenchyma.widgets.parts.canvas import Backdrop
from parenchyma.widgets.parts.controls import Control, button, controls_row, hint, notice, rounded
from parenchyma.widgets.parts.panel import Panel, Row
from parenchyma.widgets.parts.screen import Screen
from parenchyma.widgets.parts.still import LeavesPicture, at_rest
from parenchyma.widgets.session import Session


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class SaveBar(ipywidgets.VBox):
    """The buttons and file names with which a session is saved.

    A save merges with what the file holds, and keeps that beside it as `<name>.earlier-1` and so on.

    Parameters
    ----------
    session : Session
        What it saves.
    panel : Panel
        Where its widget shows the number. Nothing is saved while an error shows there.
    """

    def __init__(self, session: Session, panel: Panel) -> None:
        self.session, self._panel = session, panel
        self._paths = checked_paths(session.images) | session.files.paths
        self._names = {kind: ipywidgets.Text(_short(path)) for kind, path in self._paths.items()}
        self.settings_file, self.decisions_file = self._names.values()
        self.settings_button = button(
            "Save settings", lambda: self._click("settings"), icon="save", tooltip="For any scan"
        )
        self.decisions_button = button(
            "Save decisions", lambda: self._click("decisions"), icon="save", tooltip="For this scan"
        )
        self.status = hint()
        self._saved: tuple[Any, Any] | None = None
        row = controls_row(
            ipywidgets.HBox([self.settings_button, self.settings_file]),
            ipywidgets.HBox([self.decisions_button, self.decisions_file]),
        )
        super().__init__([row.add_class("pa-save"), self.status])

    def _advice(self, kind: str) -> str:
        if kind == "settings" and self.session.has_picks:
            return "This scan's number also rests on what was picked or painted: save the decisions too."
        if kind == "settings":
            return "Pass it as settings to apply it to any scan."
        names = ", ".join(self.session.decisions.settings)
        held = f" It holds these settings for this scan: {names}." * bool(names)
        short = " The landmarks are too few to use, and were left out." * (
            self.session.picks != self.session.picks.usable()
        )
        return f"Pass it as decisions to get {self.session.preview.headline()} again.{held}{short}"

    def save(self, kind: str, path: str | Path | None = None) -> Path:
        """Write one of the session's files, and say so.

        Parameters
        ----------
        kind : {"settings", "decisions"}
            Which to write.
        path : str or Path, optional
            By default, the name typed beside its button.

        Returns
        -------
        Path
            The file.
        """
        session = self.session
        session.check_replayable()
        if self._panel.message:
            raise InputError(f"Nothing was saved, as this widget shows no result. {self._panel.message}")
        merged = session.files.save(kind, path or self._names[kind].value)
        saved, self._saved = session.files.paths[kind], (session.settings, session.picks)
        others = "It keeps what was already saved from elsewhere, which now shows here too. " * merged
        self.status.value = escape(f"Saved {saved}. {others}{self._advice(kind)}")
        self.refresh()
        return saved

    def _click(self, kind: str) -> None:
        try:
            self.save(kind)
        except InputError as error:
            self.status.value = notice(str(error), "error")

    def refresh(self) -> None:
        """Show where the session was last saved, and say so if it has changed since."""
        for kind, path in self.session.files.paths.items():
            if path != self._paths[kind]:
                self._paths[kind], self._names[kind].value = path, _short(path)
        if self._saved not in (None, (self.session.settings, self.session.picks)):
            self.status.value = "Changed since it was saved."


class Workbench(LeavesPicture):
    """A widget on a session: its controls change the session, and its pictures and figures follow.

    A subclass makes its screens, calls `_assemble`, and draws the session's preview in `_draw`.

    Parameters
    ----------
    session : Session
        The scan, with its settings and picks.
    backdrop : Backdrop
        The image that masks are drawn over, and the view on it.
    """

    def __init__(self, session: Session, backdrop: Backdrop) -> None:
        self.panel = Panel()
        super().__init__([self.panel], layout={"overflow": "visible"})
        self.session, self.backdrop, self.view = session, backdrop, backdrop.view
        self.readout = self.panel.readout
        self.redo_button: Any = None
        self._cache = StageCache(session.preview)
        self.controls: dict[str, Control] = {}
        self.save_bar = SaveBar(session, self.panel)
        self.notices = ipywidgets.HTML()
        self._cautions: list[str] = []
        self._following = self._was_shown = False
        # Setting it to a number makes the browser count this widget's views.
        self._view_count = 0
        self.observe(self._count_views, "_view_count")

    def _assemble(
        self,
        rows: Sequence[Row],
        *,
        advice: str,
        controls: Mapping[str, Control] | None = None,
        tools: Sequence[Any] = (),
        slices: Sequence[Any] = (),
    ) -> None:
        self.controls = dict(controls or {})
        for control in self.controls.values():
            control.widget.observe(lambda _, control=control: self._moved(control), "value")
        above = [*tools]
        if self.controls:
            reset = button("Reset", self.reset, icon="undo", tooltip="Put these controls back as they began")
            above.append(controls_row(*(control.widget for control in self.controls.values()), reset))
        looking = [controls_row(*slices or [self.view.slice]), controls_row(*self.view.look_controls)]
        self.panel.arrange(above, rows, [*looking, self.notices, hint(advice), self.save_bar])
        self.session.listeners.append(self._session_changed)
        self.refresh()

    def _history_buttons(self, clear: Callable[[], object], tooltip: str) -> list[Any]:
        self.undo_button = button("Undo", lambda: self._act(self.undo), icon="undo")
        self.redo_button = button("Redo", lambda: self._act(self.redo), icon="repeat")
        cleared = button("Clear", lambda: self._act(clear), icon="trash", tooltip=tooltip)
        return [self.undo_button, self.redo_button, cleared]

    @property
    def facts(self) -> dict[str, str]:
        """The figures on show, by label."""
        return self.panel.facts

    @property
    def message(self) -> str:
        """The refusal that shows in place of the figures, if there is one."""
        return self.panel.message

    @property
    def screens(self) -> list[Screen]:
        """The slices and charts on show."""
        return self.panel.screens

    @property
    def result(self) -> Any:
        """The full result of what is on show. While the widget shows an error, this raises it."""
        return self.session.result

    @property
    def settings(self) -> Any:
        """The present settings, which "Save settings" writes."""
        return self.session.settings

    @property
    def decisions(self) -> Any:
        """What "Save decisions" writes. `analyze` gives the result on show from these alone."""
        return self.session.decisions

    def tune(self, **settings: Any) -> Self:
        """Change any settings. The controls follow, here and in every widget on the same result.

        Parameters
        ----------
        **settings
            Fields of the organ's `Settings`. A value that no scan could take raises InputError.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        self.session.tune(**settings)
        return self

    def reset(self) -> Self:
        """Put this widget's controls back to the settings that it began with."""
        names = {name for control in self.controls.values() for name in control.write(control.widget.value)}
        return self.tune(**{name: getattr(self.session.first_settings, name) for name in names})

    def undo(self) -> Self:
        """Take back the last pick or stroke, and return the widget."""
        return self._step(self.session.undo)

    def redo(self) -> Self:
        """Make the last undone pick or stroke again, and return the widget."""
        return self._step(self.session.redo)

    def _step(self, step: Callable[[], None]) -> Self:
        before = self.session.picks
        step()
        changed = self.session.picks.changes_from(before)
        if changed and not self._show_change(before):
            what = " and ".join(changed).replace("_", " ")
            self.notices.value += notice(f"That step changed the {what}, which another widget shows.", "flag")
        return self

    def _show_change(self, before: Any) -> bool:
        """Go to where the picks differ from `before`, and say whether this widget shows that."""
        return False

    def show_slice(self, index: int) -> Self:
        """Go to a slice.

        Parameters
        ----------
        index : int
            The slice of the upright scan, from 0.

        Returns
        -------
        Self
            The widget, so that calls can be chained.
        """
        self.view.index = index
        return self

    def save_settings(self, path: str | Path | None = None) -> Path:
        """Write every setting to a file that suits any scan, keeping what others have saved in it.

        Parameters
        ----------
        path : str or Path, optional
            A name that ends in .yaml, .yml or .json. By default, the one typed beside the button.

        Returns
        -------
        Path
            The file.
        """
        return self.save_bar.save("settings", path)

    def save_decisions(self, path: str | Path | None = None) -> Path:
        """Write this scan's picks, paint and changed settings, keeping what others have saved in the file.

        Parameters
        ----------
        path : str or Path, optional
            A name that ends in .json. By default, the one typed beside the button.

        Returns
        -------
        Path
            The file, from which `analyze` gives the number on show.
        """
        return self.save_bar.save("decisions", path)

    def _act(self, change: Callable[[], object], *, slow: bool = True) -> None:
        """Make a change that the user asked for here. A refusal shows in the widget."""
        listeners = self.session.listeners
        # The widget in hand is redrawn before those that share its session.
        listeners.sort(key=lambda listener: listener != self._session_changed)
        if slow:
            self.panel.report({"Working": "…"})
        try:
            change()
        except InputError as error:
            self.refresh()
            self.notices.value = notice(str(error), "error")

    def _moved(self, control: Control) -> None:
        if not self._following:
            changes = control.write(rounded(control.widget.value))
            self._act(lambda: self._slide(changes), slow=not hasattr(control.widget, "continuous_update"))

    def _slide(self, changes: Mapping[str, Any]) -> None:
        """Follow a control. Where the number is slow to come, the picture leads and it waits for a rest."""
        if self._sketch(self.settings.replace(**changes)):
            self.session.tune_later(**changes)
            self.panel.report(dict.fromkeys(self.facts or ["Working"], "…"))
            at_rest(self.session.settle)
        else:
            self.tune(**changes)

    def _sketch(self, settings: Any) -> bool:
        """Draw the one stage that new settings change, if the rest is too slow to follow the mouse."""
        return False

    def _count_views(self, change: Any) -> None:
        if change.new and self._was_shown:
            self.refresh()
        self._was_shown = self._was_shown or bool(change.new)

    def _session_changed(self) -> None:
        # Each rerun of a cell leaves a widget that nobody can see, and that would slow the others.
        if self._view_count or not self._was_shown:
            self.refresh()

    def refresh(self) -> None:
        """Draw the session as it stands, and move the controls to match."""
        self.session.settle()
        preview, self._cautions = self.session.preview, []
        try:
            if self.session.error:
                raise self.session.error
            # Drawing may call stages of its own, such as another method's histogram.
            self.panel.report(self._cache.run(self._draw, preview))
            self._cautions = [*self._warnings(preview), *(flag.message for flag in preview.flags)]
        except InputError as error:
            self.panel.report({}, str(error))
            self._draw_refused()
        self.notices.value = "".join(notice(text, "flag") for text in self._cautions)
        self._following = True
        try:
            for control in self.controls.values():
                control.follow(self.settings)
        finally:
            self._following = False
        self.panel.update_key()
        self.save_bar.refresh()
        if self.redo_button:
            self.redo_button.disabled = not self.session.undone_picks

    def _draw(self, result: Any) -> Mapping[str, str]:
        """Draw the screens, and return the figures to show, the main one first."""
        raise NotImplementedError

    def _draw_refused(self) -> None:
        """Take down whatever came from an earlier result."""
        for screen in self.screens:
            screen.clear()

    def _warnings(self, result: Any) -> list[str]:
        """What this widget has to say, ahead of the result's flags."""
        return []

    def picture(self) -> bytes:
        """Return the widget as it stands, as the bytes of a PNG file."""
        if self._was_shown and not self._view_count:
            self.refresh()
        values = "; ".join(control.text for control in self.controls.values())
        lines = [
            *self._cautions,
            *[f"{values}."] * bool(values),
            "Run this cell in JupyterLab for the live widget.",
        ]
        self.panel.caption = " ".join(lines)
        return self.panel.picture()

    def __repr__(self) -> str:
        return repr(self.panel).replace("Panel", type(self).__name__, 1)

    def close(self) -> None:
        """Free the widget, and stop following the session."""
        if self._session_changed in self.session.listeners:
            self.session.listeners.remove(self._session_changed)
        self.panel.close()
        self.layout.close()
        super().close()
