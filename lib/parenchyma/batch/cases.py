"""One case of a study: planning it, and reading from its folder how it stands."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parenchyma.batch.fingerprints import fingerprint, input_digests
from parenchyma.batch.jobs import Job
from parenchyma.batch.rows import reviewed_row
from parenchyma.errors import InputError
from parenchyma.io.saving import file_digest
from parenchyma.io.study import case_folder
from parenchyma.io.study.case import Case
from parenchyma.io.study.record import RecordedCase
from parenchyma.io.study.results import read_result, software
from parenchyma.io.study.reviews import Entry, read_history
from parenchyma.organ import organ_named
from parenchyma.report.case import show_verdict
from parenchyma.report.study import WAITING


@dataclass(frozen=True)
class Snapshot:
    """A case as it stood on disk at one moment. Two are equal if nothing that a reviewer judges differs.

    Attributes
    ----------
    result, decisions : str or None
        The hashes of its current result.json and of its decisions file.
    history : list of Entry
        Its verdicts, oldest first.
    row : dict
        Its row of the table, without the comparison with its baseline.
    change : dict
        That comparison's cells. Only `Study.look` reads them.
    """

    result: str | None
    decisions: str | None
    history: list[Entry]
    row: dict[str, Any] = field(compare=False)
    change: dict[str, Any] = field(default_factory=dict, compare=False)


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """Tell one saving of a file from the next, without reading it.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    tuple of int or None
        Its time, size and number on the disk, or None if it is not there.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of 10,000 files costs more than the call
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _digest(path: Path) -> str | None:
    return file_digest(path) if path.is_file() else None


class StudyCase:
    """One case of a study's record, with its folders.

    Parameters
    ----------
    name : str
        Its name in the sheet.
    recorded : RecordedCase
        Its part of the record, which is kept up to date.
    out, decisions_in : Path
        The study's output folder, and the one that holds its verdicts and decisions.
    shared_input : str
        Its message from `shared_inputs`, or "".
    """

    def __init__(
        self, name: str, recorded: RecordedCase, out: Path, decisions_in: Path, shared_input: str = ""
    ) -> None:
        self.name, self.recorded, self.shared_input = name, recorded, shared_input
        self.folder, self.reviewed_in = out / name, decisions_in / name
        self.decisions_path = Path(recorded.case.get("decisions") or self.reviewed_in / case_folder.DECISIONS)
        self._watched = str(self.folder / case_folder.LEDGER), str(self.reviewed_in / case_folder.REVIEW)
        self._state: tuple[object, Snapshot] | None = None

    @property
    def case(self) -> Case:
        """Its inputs and settings, with the decisions that are saved now."""
        saved: dict[str, Any] = (
            {"decisions": str(self.decisions_path)} if self.decisions_path.is_file() else {}
        )
        return Case(**self.recorded.case | saved)

    @property
    def job(self) -> Job:
        """What a worker needs to run it."""
        return Job(
            self.case,
            self.folder,
            fingerprint=self.recorded.fingerprint,
            code_sha256=software()["code_sha256"],
            inputs=self.recorded.inputs,
        )

    def plan(self, read_settings: Callable[[str, str], Any]) -> None:
        """Fix its settings, and hash what its result depends on. A file saved later cannot alter the run.

        Parameters
        ----------
        read_settings : callable
            Takes a settings file's path and an organ's name, and returns the settings.
        """
        recorded, case = self.recorded, self.case
        recorded.inputs, recorded.fingerprint, recorded.result, recorded.error = {}, None, None, None
        try:
            if case.settings:
                chosen = read_settings(case.settings, case.organ).replace(**case.overrides)
                recorded.case["overrides"] = dict(
                    chosen.changes_from(organ_named(case.organ).methods.Settings())
                )
                del recorded.case["settings"]
                case = self.case
            case.check_paths()
            recorded.inputs = input_digests(case)
            recorded.fingerprint = fingerprint(case, recorded.inputs)
        except (InputError, OSError) as error:
            recorded.error = " ".join(str(error).split())
        self._state = None

    def look(self, *, afresh: bool = True) -> Snapshot:
        """Read how the case stands.

        Parameters
        ----------
        afresh : bool, default True
            Whether to read its files even if none seems to have been saved since the last look.

        Returns
        -------
        Snapshot
            Its result, decisions and verdicts.
        """
        recorded = self.recorded
        stamps = [*map(stamp, self._watched), recorded.error, self.shared_input]
        if afresh or self._state is None or self._state[0] != stamps:
            result, history = _digest(self.folder / case_folder.RESULT), []
            is_current = result and (
                result == recorded.result or case_folder.is_current(self.folder, str(recorded.fingerprint))
            )
            recorded.result = result if is_current else None
            outcome: Mapping[str, Any] | str
            try:
                history = read_history(self.reviewed_in)
                outcome = (
                    read_result(self.folder) if is_current else self._shareable(recorded.error or WAITING)
                )
            except InputError as error:
                outcome = self._shareable(str(error))
            row = reviewed_row(self.name, outcome, history, self.shared_input) | {"sheet": recorded.columns}
            self._state = stamps, Snapshot(recorded.result, _digest(self.decisions_path), history, row)
        return self._state[1]

    def _shareable(self, cause: str) -> str:
        """The table and index are for sharing, and a folder's name may be a patient's."""
        paths = [] if cause == WAITING else [*self.case.paths().values(), self.folder, self.reviewed_in]
        for path in sorted(map(str, paths), key=len, reverse=True):
            cause = cause.replace(path, Path(path).name)
        return cause

    def update_report(self) -> None:
        """Show the verdict that now applies in its report.html. The caller holds the study's lock."""
        if (seen := self.look(afresh=False)).history:
            with suppress(InputError):
                show_verdict(self.folder, read_result(self.folder), seen.row)
