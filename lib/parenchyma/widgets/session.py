"""One scan being worked on: its settings, what was picked or painted on it, and the result of both."""

from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any
from weakref import WeakSet

from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.organ import Organ, organ_of, organ_with_inputs
from parenchyma.result import Result
from parenchyma.reuse import StageCache
from parenchyma.widgets.files import SessionFiles, checked_paths

_open_sessions: WeakSet["Session"] = WeakSet()


class Session:
    """The state behind the widgets. Those made from one result share it, so they all show one number.

    `open_session` makes one that resumes from files. Make one yourself, with the arguments of `analyze`, to
    start from values instead. Either serves for a scan that `analyze` refuses.

    Parameters
    ----------
    settings : Settings, optional
        The settings to begin with. By default, the organ's defaults.
    decisions : Decisions, optional
        What has already been picked or painted on this scan.
    in_study : bool
        Whether a study supplies `settings` at every replay, so that the decisions need hold only what differs
        from them.
    **images : Volume or EchoSeries
        `gas`, with any of `proton`, `mask` and `regions`; or `echoes`, with or without `roi`.

    Attributes
    ----------
    settings : Settings
        The present settings.
    picks : Decisions
        The present picks and paint, without any settings.
    preview : LungPreview, LiverPreview or None
        The first part of the latest analysis that succeeded. It is all that a change runs, and all that the
        widgets draw. While `error` is set, it is out of date.
    error : InputError or None
        Why the analysis refuses the present settings and picks.
    files : SessionFiles
        Where it is saved.
    """

    def __init__(
        self, *, settings: Any = None, decisions: Any = None, in_study: bool = False, **images: Any
    ) -> None:
        self._begin(images, settings, decisions, in_study=in_study)
        self._analyze()

    def _begin(self, images: Mapping[str, Any], settings: Any, decisions: Any, *, in_study: bool) -> None:
        self.images = {role: image for role, image in images.items() if image is not None}
        organ = organ_with_inputs(self.images)
        self.organ, self._package = organ.name, organ.methods
        for role, image in self.images.items():
            if role not in organ.inputs:
                raise unknown_name("image", role, organ.inputs)
            check_type(role, image, signature(self._package.analyze).parameters[role].annotation)
        check_type("settings", settings, self._package.Settings | None)
        check_type("decisions", decisions, self._package.Decisions | None)
        self._no_picks = self._package.Decisions(scan=self.images[organ.scan].digest).tied_to(self.images)
        decisions, settings = decisions or self._no_picks, settings or self._package.Settings()
        self.settings = self.first_settings = decisions.settings_for(self.images, settings)
        self.picks = decisions.replace(settings={}).tied_to(self.images)
        self._first_picks = self.picks
        self._overridden = set(decisions.settings)
        self._replayed_over = [settings] if in_study else [settings, self._package.Settings()]
        self.preview: Any = None
        self._result: Any = None
        self._is_settled = True
        self.error: InputError | None = None
        self.listeners: list[Callable[[], None]] = []
        self.earlier_picks: list[Any] = []
        self.undone_picks: list[Any] = []
        self.files = SessionFiles(self)
        self._results: WeakSet[Result] = WeakSet()
        self._opened_as: object = None
        self._offered: dict[str, Any] = {}
        _open_sessions.add(self)

    @classmethod
    def of(cls, source: Any, organ: Organ) -> "Session":
        """Find the session that began with a result or has arrived at it, or else start one.

        Parameters
        ----------
        source : Result or Session
            What a widget was given.
        organ : Organ
            The organ that the widget is for.

        Returns
        -------
        Session
            `source` itself, if it is one.
        """
        if not isinstance(source, Result | Session) or organ_of(source) is not organ:
            raise InputError(
                f"This widget needs the result of {organ.name}.analyze, but got a {type(source).__name__}."
            )
        if isinstance(source, Session):
            return source
        for session in list(_open_sessions):
            if source in session._results:
                return session
        session = cls.__new__(cls)
        session._begin(source.inputs, source.study_settings, source.decisions, in_study=False)
        session.preview = session._result = source
        session._results.add(source)
        return session

    @property
    def result(self) -> Any:
        """The full result of the present settings and picks, or their refusal. It is made when asked for."""
        self.settle()
        if self.error:
            raise self.error
        if self._result is None:
            known = self.preview
            self._result = self._run(self._package.analyze, known.study_settings, known.decisions)
            self._results.add(self._result)
        return self._result

    @property
    def has_picks(self) -> bool:
        """Whether anything has been picked or painted."""
        return self.picks.usable() != self._no_picks

    @property
    def is_changed(self) -> bool:
        """Whether the settings or picks differ from those that the session began with."""
        return (self.settings, self.picks) != (self.first_settings, self._first_picks)

    def check_replayable(self) -> None:
        """Raise an InputError unless the whole analysis accepts the present settings and picks."""
        try:
            _ = self.result
        except InputError as error:
            raise InputError(f"Nothing was saved, as there is no result to replay. {error}") from None

    @property
    def decisions(self) -> Any:
        """The picks, with every setting that a replay would otherwise get wrong."""
        names = self._overridden.union(*(self.settings.changes_from(base) for base in self._replayed_over))
        values = self.settings.to_dict()
        return self.picks.usable().replace(settings={name: values[name] for name in sorted(names)})

    def tune(self, **settings: Any) -> None:
        """Change some settings, and rerun the stages that they reach.

        Parameters
        ----------
        **settings
            Fields of the organ's `Settings`. A value that no scan could take raises InputError, and changes
            nothing.
        """
        self.settings = self.settings.replace(**settings)
        self._analyze()

    def tune_later(self, **settings: Any) -> None:
        """Change some settings, and leave the analysis to `settle` or to whoever next asks for the result.

        Parameters
        ----------
        **settings
            Fields of the organ's `Settings`.
        """
        self.settings, self._is_settled = self.settings.replace(**settings), False

    def settle(self) -> None:
        """Run any analysis that `tune_later` left."""
        if not self._is_settled:
            self._analyze()

    def pick(self, **picks: Any) -> None:
        """Change some picks, as one step that can be undone.

        Parameters
        ----------
        **picks
            Fields of the organ's `Decisions`.
        """
        changed = self.picks.replace(**picks)
        if changed != self.picks:
            self.earlier_picks.append(self.picks)
            self.picks, self.undone_picks = changed, []
        self._analyze()

    def start_with(self, **picks: Any) -> None:
        """Offer some first picks. They displace neither saved ones nor, when a cell is rerun, a person's.

        Parameters
        ----------
        **picks
            Fields of the organ's `Decisions`.
        """
        offer = self.picks.replace(**picks)
        for name in picks:
            value, is_resumed = getattr(offer, name), self.files.paths and getattr(self._first_picks, name)
            if self._offered.get(name) != value and not is_resumed:
                self._offered[name] = value
                self.pick(**{name: value})

    def merge(self, seen: Mapping[str, Any], found: Mapping[str, Any]) -> bool:
        """Take up what others have changed in the session's files. Its own unsaved changes win.

        Parameters
        ----------
        seen, found : mapping
            The files' "settings" and "decisions", as the session last saw them (or None) and now.

        Returns
        -------
        bool
            Whether the settings or picks changed.
        """
        (base_settings, base), (settings, theirs) = self._held_in(seen), self._held_in(found)
        own = dict(self.settings.changes_from(base_settings))
        if None in seen.values() and not self.files.paths:
            own |= self.settings.changes_from(self.first_settings)
        self._overridden |= set(theirs.settings)
        if "settings" in found and found["settings"] not in self._replayed_over:
            self._replayed_over.append(found["settings"])
        before = self.settings, self.picks
        self.settings, self.picks = settings.replace(**own), self.picks.merged(base, theirs)
        # Undo takes back this session's own steps, and not the other's.
        for history in (self.earlier_picks, self.undone_picks):
            history[:] = [picks.merged(base, theirs) for picks in history]
        changed = before != (self.settings, self.picks)
        if changed or not (self.preview or self.error):
            self._analyze()
        return changed

    def _held_in(self, files: Mapping[str, Any]) -> tuple[Any, Any]:
        """The settings and decisions that a replay of these files would use."""
        decisions = files.get("decisions") or self._no_picks
        return (files.get("settings") or self._package.Settings()).replace(**decisions.settings), decisions

    def undo(self) -> None:
        """Take back the last change of picks."""
        self._step(self.earlier_picks, self.undone_picks)

    def redo(self) -> None:
        """Make the last undone change of picks again."""
        self._step(self.undone_picks, self.earlier_picks)

    def _step(self, source: list[Any], destination: list[Any]) -> None:
        if source:
            destination.append(self.picks)
            self.picks = source.pop()
        self._analyze()

    def variant(self, **settings: Any) -> Any:
        """Find what other settings would give. The session stays as it is.

        Parameters
        ----------
        **settings
            Fields of the organ's `Settings`.

        Returns
        -------
        LungPreview or LiverPreview
            The preview under those settings.
        """
        changed = self.settings.replace(**settings)
        return self.preview if changed == self.settings and not self.error else self._preview(changed)

    def _run(self, steps: Callable[..., Any], settings: Any, decisions: Any) -> Any:
        return StageCache(self.preview).run(steps, **self.images, settings=settings, decisions=decisions)

    def _preview(self, settings: Any) -> Any:
        has_decisions = self.has_picks or self.preview is None or self.preview.decisions
        return self._run(self._package.preview, settings, self.picks.usable() if has_decisions else None)

    def _analyze(self) -> None:
        self._is_settled = True
        try:
            self.preview, self._result, self.error = self._preview(self.settings), None, None
        except InputError as error:
            self.error = error
        except BaseException as error:
            self.error = InputError(f"The analysis stopped with {type(error).__name__}: {error}")
            raise
        finally:
            for listener in list(self.listeners):
                listener()

    def __repr__(self) -> str:
        picked = [
            name for name in self.picks.names() if getattr(self.picks, name) != getattr(self._no_picks, name)
        ]
        changes = self.settings.changes_from(self._package.Settings())
        tuned = [f"{name} = {value}" for name, value in changes.items()]
        lines = [
            str(self.error or self.preview.headline()),
            str(self.files),
            f"Changed from the defaults: {', '.join(tuned) or 'nothing'}.",
            f"Picked or painted: {', '.join(picked).replace('_', ' ') or 'nothing'}.",
        ]
        return "\n".join(filter(None, lines))


def open_session(
    *, settings: str | Path | None = None, decisions: str | Path | None = None, **images: Any
) -> Session:
    """Pick up work on a scan where it was left. Give the session to every widget in the notebook.

    Calling this again with the same images and files gives the same session, with its unsaved work and
    anything that another notebook has saved meanwhile.

    Parameters
    ----------
    settings : str or Path, optional
        The settings file, which need not exist yet. By default, `settings.yaml` in the working folder.
    decisions : str or Path, optional
        The decisions file, likewise. By default, a name in the working folder that is these images' own.
    **images : Volume or EchoSeries
        The images that `analyze` takes, by name. Any may be None.

    Returns
    -------
    Session
        Its `result` is the analysis as it stands. Displayed, it says what was resumed and from where.
    """
    new = Session.__new__(Session)
    new._begin(images, None, None, in_study=False)
    paths = checked_paths(new.images, settings, decisions)
    new._opened_as = {role: image.digest for role, image in new.images.items()}, paths
    session = next(
        (one for one in _open_sessions if one is not new and one._opened_as == new._opened_as), new
    )
    try:
        session.files.open(paths)
    finally:
        if session is not new or not new.files.paths:
            _open_sessions.discard(new)
    if session is new:
        new.first_settings, new._first_picks = new.settings, new.picks
    return session
