"""A study and its output folder: what is up to date, running the rest, and reviewing it.

The folder is the truth. Every write takes its lock, reads what is there, and only then changes it.
"""

import logging
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from parenchyma.batch import DEFAULT_TIMEOUT_S
from parenchyma.batch.cases import Snapshot, StudyCase, stamp
from parenchyma.batch.changes import Changes
from parenchyma.batch.fingerprints import folder_read, shared_inputs
from parenchyma.batch.identity import check_same_study, follow_renames
from parenchyma.batch.jobs import Failure, as_failure, record_failure, run_job
from parenchyma.batch.kernels import open_executor
from parenchyma.batch.summary import Summary
from parenchyma.errors import InputError, as_list, unknown_name
from parenchyma.io.saving import as_path, unused_name
from parenchyma.io.study import case_folder
from parenchyma.io.study.case import Case
from parenchyma.io.study.record import RECORD, Record, RecordedCase, read_record, write_record
from parenchyma.io.study.results import read_result, result_document, software
from parenchyma.io.study.results_table import read_results_table
from parenchyma.io.study.reviews import Verdict, add_to_history, new_entry
from parenchyma.io.study.settings_and_decisions import read_settings, write_decisions
from parenchyma.io.study.sheet import STUDY_FILES, SheetRow, read_sheet
from parenchyma.report.study import tally
from parenchyma.result import Result

if TYPE_CHECKING:
    import pandas as pd

_REFRESH_S = 20
# A batch waits out a reviewer's click, and a reviewer waits out another's rerun of one case.
_BATCH_WAITS_S, _REVIEWER_WAITS_S = 2, 20
_log = logging.getLogger(__name__)


class CaseChanged(InputError):
    """A case is no longer as it was when a person looked at it, so their verdict was not saved."""


class Study:
    """A study's cases, and the state of their results. Making one runs nothing and writes nothing.

    `Study(out)` opens a study as it was last run, from its folder alone. `Study(sheet, out)` checks the
    sheet, and finds which results are up to date with it.

    Parameters
    ----------
    sheet : str or Path
        A CSV, TSV or XLSX study sheet, with a row for each scan.
    out : str or Path
        The study's output folder.
    settings : str or Path, optional
        A YAML or JSON settings file for every case. By default, the one that the folder was last run with.
    overrides : mapping, optional
        Settings that win over the file's and the sheet's.
    only : sequence of str, optional
        The names of the cases to keep. By default, all.
    decisions_in : str or Path, optional
        Another output folder, to take decisions and verdicts from.
    timeout_s : float, default 900
        The longest that one case may run, in seconds.

    Attributes
    ----------
    out, table_path, index_path
        The paths of the output folder, its results.csv and its index.html.
    ran
        The names of the cases that the last `run` attempted.
    compared
        The names of the later lung scans that it compared with their baselines.
    held_open
        The names of the tables that another program kept from being updated.
    notices
        What the last write had to say, such as that a case was renamed. Each is also logged as a warning.
    """

    def __init__(
        self,
        sheet: str | Path | None = None,
        out: str | Path | None = None,
        *,
        settings: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        only: Sequence[str] | None = None,
        decisions_in: str | Path | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        sheet, out = (None, sheet) if out is None else (sheet, out)
        self.out = as_path(out).absolute()  # type: ignore[arg-type]
        self.timeout_s = timeout_s
        self.ran: list[str] = []
        self.compared: list[str] = []
        self.held_open: list[str] = []
        self.notices: list[str] = []
        self.table_path, self.index_path = self.out / "results.csv", self.out / "index.html"
        paths = {"sheet": sheet, "settings": settings, "decisions_in": decisions_in}
        self._given: dict[str, Any] = {
            name: str(as_path(path).absolute()) for name, path in paths.items() if path
        }
        self._given |= {"overrides": dict(overrides or {})} if sheet or overrides else {}
        self._only = None if only is None else set(as_list(only, "only"))
        self._summary, self._changes = Summary(), Changes()
        self._entries: dict[str, StudyCase] = {}
        self._counted: tuple[object, str] | None = None
        # The stamp of the folder's record when it was last read or written, or "plan" before then.
        self._version: object = "plan"
        if self._given:
            self._plan(read_record(self.out))
        elif not self._follow_folder():
            raise InputError(
                f"{self.out} holds no study. Give a study's output folder, or a sheet and a folder."
            )
        self._mark_seen()

    def _adopt(self, record: Record) -> None:
        self._record, shared = record, shared_inputs(record.cases)
        home, before, self._entries = Path(record.decisions_in or self.out), self._entries, {}
        for name, recorded in record.cases.items():
            entry = before.get(name)
            if entry is None or entry.recorded != recorded or entry.reviewed_in.parent != home:
                entry = StudyCase(name, recorded, self.out, home)
            entry.recorded, entry.shared_input = recorded, shared.get(name, "")
            self._entries[name] = entry

    def _plan(self, before: Record | None) -> None:
        """Read the sheet and settings as they are now. What was not given is as in the last run."""
        known = before or Record(str(self.out))
        options = {name: getattr(known, name) for name in ("sheet", "settings", "overrides", "decisions_in")}
        if "sheet" in self._given:
            options["decisions_in"] = None
        record = Record(str(self.out), software=dict(software()), **options | self._given)
        if not record.sheet:
            raise InputError(f"{self.out} does not record its sheet. Run the study once with its sheet.")
        if record.settings and "settings" not in self._given and not Path(record.settings).is_file():
            raise InputError(
                f"The study's settings file {record.settings} is gone. Put it back, or give another."
            )
        rows = read_sheet(record.sheet, settings=record.settings)
        _check_apart(Path(record.sheet), rows, self.out)
        read_once, nothing = cache(read_settings), Case()
        for row in rows:
            if self._only is None or row.case.name in self._only:
                case = row.case.replace(overrides=row.case.overrides | record.overrides)
                recorded = record.cases[case.name] = RecordedCase(
                    dict(case.changes_from(nothing)), row.columns
                )
                StudyCase(case.name, recorded, self.out, Path(record.decisions_in or self.out)).plan(
                    read_once
                )
                if (last := known.cases.get(case.name)) and last.fingerprint == recorded.fingerprint:
                    recorded.error = recorded.error or last.error
        self._entries, self._version = {}, "plan"
        self._adopt(record)

    def _plan_again(self, names: Sequence[str]) -> None:
        """Hash some cases afresh, with the settings of the last run."""
        entries = [self._entry(name) for name in names]
        if self._record.software != software():
            self._tell("The software has changed since this study was run. Run all of it again.")
            # One table must not hold figures from two versions of the methods.
            entries, self._record.software = list(self._entries.values()), dict(software())
        for entry in entries:
            entry.plan(read_settings)

    def _follow_folder(self) -> bool:
        """Take up the study as it was last run, by anyone. False if the folder holds none."""
        if (version := stamp(self.out / RECORD)) != self._version:
            if (record := read_record(self.out)) is None:
                return False
            if record.sheet is None:
                # Format version 1 may have lost a case's paths, which the sheet has.
                for name in record.cases.keys() & self._entries.keys():
                    record.cases[name].case = self._entries[name].recorded.case
            self._adopt(record)
            self._version = version
        return True

    def _commit_plan(self) -> None:
        """Make the sheet and settings, as they are now, the folder's study."""
        before = read_record(self.out)
        self._plan(before)
        if before:
            check_same_study(before, self._record)
        home = Path(self._record.decisions_in or self.out)
        reviewed = before if home == self.out else read_record(home)
        for notice in follow_renames(home, reviewed or Record(str(home)), self._record):
            self._tell(notice)
        if self.notices:
            self._plan(before)

    def _entry(self, name: str) -> StudyCase:
        if name not in self._entries:
            raise unknown_name("case", name, self._entries)
        return self._entries[name]

    def _tell(self, notice: str) -> None:
        self.notices.append(notice)
        _log.warning(notice)

    def decisions_path(self, name: str) -> Path:
        """Find where a case's decisions are read from.

        Parameters
        ----------
        name : str
            The case's name in the sheet.

        Returns
        -------
        Path
            The file that the sheet names, or else the one in the case's folder. It may not exist yet.
        """
        return self._entry(name).decisions_path

    def case(self, name: str) -> Case:
        """Look up a case as it is run.

        Parameters
        ----------
        name : str
            The case's name in the sheet.

        Returns
        -------
        Case
            Its inputs, settings and decisions, with absolute paths.
        """
        return self._entry(name).case

    def run(
        self,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        only: Sequence[str] | None = None,
        progress: bool = True,
    ) -> "Study":
        """Run the cases that failed, changed or were never run; then write the tables and the index.

        Parameters
        ----------
        jobs : int, optional
            How many cases run at a time. By default, one for each core, as far as memory allows.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then run the cases.
        only : sequence of str, optional
            The names of the cases to consider. By default all, with the sheet and settings read again.
        progress : bool, default True
            Whether to show a progress bar.

        Returns
        -------
        Study
            This study. A case that fails does not stop the others: see `failed`.
        """
        only = only and as_list(only, "only")
        with _locked(self.out, _BATCH_WAITS_S):
            self.notices = []
            _clear_abandoned(self.out)
            if only and self._version != "plan" and self._follow_folder():
                self._plan_again(only)
            else:
                self._commit_plan()
            self._run([self._entry(name) for name in only or self._entries], jobs, scheduler, progress)
        self._mark_seen()
        return self

    def _run(
        self, entries: Sequence[StudyCase], jobs: int | None, scheduler: str | None, progress: bool
    ) -> None:
        self._adopt(self._record)
        due = [entry for entry in entries if not entry.look().result]
        self.ran = [entry.name for entry in due]
        for entry in due:
            if entry.recorded.fingerprint:
                entry.recorded.error = None
            else:
                _note_failure(entry, Failure(str(entry.recorded.error)))
        try:
            self._save()
            written = time.monotonic()
            with open_executor(jobs, scheduler) as executor:
                futures = {
                    executor.submit(run_job, replace(entry.job, timeout_s=self.timeout_s)): entry
                    for entry in due
                    if entry.recorded.fingerprint
                }
                hidden = not (progress and futures)
                for future in tqdm(
                    as_completed(futures), total=len(futures), unit="case", smoothing=0.1, disable=hidden
                ):
                    if future.cancelled():
                        raise ConnectionError(
                            "The Dask scheduler went away. Finished cases are kept; run this again."
                        )
                    entry = futures[future]
                    if error := future.exception():
                        _note_failure(entry, as_failure(error, self.timeout_s))
                    elif failure := future.result():
                        entry.recorded.error = failure.cause
                    entry.update_report()
                    if time.monotonic() - written > _REFRESH_S:
                        self._save()
                        written = time.monotonic()
                self.compared = self._changes.update(self._entries, entries, executor.map)
        finally:
            for entry in entries:
                entry.update_report()
            self._save()

    def _save(self) -> None:
        self._rows()  # notes each finished result in the record
        write_record(self._record)
        self._version = stamp(self.out / RECORD)
        self._write_summary()

    def _summary_files(self, rows: Sequence[dict[str, Any]]) -> dict[str, bytes]:
        return self._summary.files(rows, Path(self._record.sheet or self.out).stem)

    def _write_summary(self) -> None:
        rows = self._rows()
        written = {
            name: case_folder.write_summary_file(self.out / name, content, self._tell)
            for name, content in self._summary_files(rows).items()
        }
        self._counted = stamp(self.out / case_folder.STUDY_LEDGER), tally(rows)
        self.table_path, self.index_path = written["results.csv"], written["index.html"]
        self.held_open = [name for name, path in written.items() if path.name != name]

    def open_for_review(self) -> list[dict[str, Any]]:
        """Take up the study as it was last run, and return its rows, laid out ready for the first verdict."""
        self._follow_folder()
        self._summary_files(self._rows())
        return self.rows()

    def look(self, name: str) -> Snapshot:
        """Read one case from the folder, as it stands now.

        Parameters
        ----------
        name : str
            The case's name in the sheet.

        Returns
        -------
        Snapshot
            Its `row` of the table, and its `history`: every verdict, with its note, author and figure.
        """
        self._follow_folder()
        self._seen[name] = self._entry(name).look()
        return replace(self._seen[name], change=self._changes.cells(self._entries, name))

    @contextmanager
    def _unchanged(self, name: str, seen: Snapshot | None) -> Iterator[StudyCase]:
        """Hold the lock for a write to one case, provided that it is as a person saw it."""
        with _locked(self.out, _REVIEWER_WAITS_S):
            self.notices = []
            self._follow_folder()
            entry = self._entry(name)
            seen, now = seen or self._seen.get(name), entry.look()
            if now != seen:
                is_judged = now.history and (seen is None or now.history != seen.history)
                what = "been given another verdict" if is_judged else "been corrected or run again"
                raise CaseChanged(
                    f"The case {name!r} has {what} since you saw it, so nothing was saved. Look at it again."
                )
            if stamp(self.out / RECORD) is None:
                write_record(self._record)
                self._version = stamp(self.out / RECORD)
            yield entry
            self._seen[name] = entry.look()

    def review(
        self, name: str, verdict: Verdict, note: str = "", *, reviewer: str = "", seen: Snapshot | None = None
    ) -> None:
        """Add a person's verdict to a case's history, and show it in the report, the tables and the index.

        It is refused if the case has been run again, corrected or judged by someone else since it was seen.

        Parameters
        ----------
        name : str
            The case's name in the sheet.
        verdict : {"accepted", "corrected", "rejected"}
            A case without a result can only be rejected.
        note : str, default ''
            The reason, for the table's `note` column.
        reviewer : str, default ''
            The person's name, for its `reviewed_by` column.
        seen : Snapshot, optional
            What `look` gave. By default, the case as this object last gave it, in `run`, `rows` or `table`.
        """
        with self._unchanged(name, seen) as entry:
            row = entry.look(afresh=False).row
            if row["status"] != "ok" and verdict != "rejected":
                raise InputError(f"The case {name!r} has no result to review: {row['error']}")
            result = read_result(entry.folder) if row["status"] == "ok" else None
            add_to_history(entry.reviewed_in, new_entry(verdict, note, reviewer, result))
            entry.update_report()
            self._changes.update(self._entries, [entry])
            self._write_summary()

    def review_change(
        self, name: str, verdict: Verdict, note: str = "", *, reviewer: str = "", seen: Snapshot | None = None
    ) -> None:
        """Accept or reject a scan's comparison with its baseline. The scans' own verdicts are not affected.

        A comparison that is in doubt has no figures in the table until it is accepted. The acceptance lapses
        when either scan's lungs or defects change.

        Parameters
        ----------
        name : str
            The later case's name in the sheet.
        verdict, note, reviewer, seen
            As for `review`.
        """
        with self._unchanged(name, seen):
            if seen and seen.change != self._changes.cells(self._entries, name):
                raise CaseChanged("The comparison has changed since you saw it, so nothing was saved.")
            self._changes.review(self._entries, name, verdict, note, reviewer)
            self._write_summary()

    def correct(
        self, name: str, result: Result, note: str = "", *, reviewer: str = "", seen: Snapshot | None = None
    ) -> None:
        """Save a person's decisions and their verdict, and run the case again. If refused, it saves nothing.

        Parameters
        ----------
        name : str
            The case's name in the sheet.
        result : Result
            What the person saw, with their decisions. The verdict stands only if the run gives this figure.
        note, reviewer, seen
            As for `review`.
        """
        verdict = new_entry("accepted", note, reviewer, result_document(result, case=name))
        with self._unchanged(name, seen) as entry:
            if result.decisions and (verdict.edits or "decisions" in entry.recorded.case):
                write_decisions(result.decisions, entry.decisions_path)
            elif entry.decisions_path.is_file():
                entry.decisions_path.rename(unused_name(entry.decisions_path, "earlier"))
            add_to_history(entry.reviewed_in, verdict)
            self._plan_again([name])
            self._run([entry], 1, None, progress=False)

    def _rows(self) -> list[dict[str, Any]]:
        if self._version != "plan":
            self._follow_folder()
        return self._summary.spread(self._changes.rows(self._entries))

    def _mark_seen(self) -> None:
        self._seen = {name: entry.look(afresh=False) for name, entry in self._entries.items()}

    def rows(self) -> list[dict[str, Any]]:
        """The rows of results.csv as the folder stands now, in the sheet's order."""
        rows = [dict(row) for row in self._rows()]
        self._mark_seen()
        return rows

    @property
    def table(self) -> "pd.DataFrame":
        """results.csv as it was last written."""
        self.rows()
        return read_results_table(self.out)

    @property
    def failed(self) -> dict[str, str]:
        """Why each case that has no current result has none, by case."""
        return {row["case"]: row["error"] for row in self._rows() if row["status"] != "ok"}

    @property
    def settings(self) -> Path | None:
        """The study's settings file, if it has one."""
        return Path(self._record.settings) if self._record.settings else None

    @property
    def tally(self) -> str:
        """The cases, counted by what became of them."""
        if self._version != "plan":
            self._follow_folder()
        return tally([entry.look(afresh=False).row for entry in self._entries.values()])

    @property
    def last_tally(self) -> str:
        """The `tally`, counted again only if someone has written the tables since."""
        written = stamp(self.out / case_folder.STUDY_LEDGER)
        if self._counted is None or self._counted[0] != written:
            self._counted = written, self.tally
        return self._counted[1]

    def __repr__(self) -> str:
        return f"Study({self.tally})"


def _note_failure(entry: StudyCase, failure: Failure) -> None:
    entry.recorded.error = failure.cause
    # The table carries the cause even when the case's folder cannot.
    with suppress(InputError, OSError):
        case_folder.check_inputs_are_safe(entry.case.paths(), entry.folder)
        record_failure(entry.folder, failure)


def run_study(
    sheet: str | Path,
    out: str | Path,
    *,
    settings: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: bool = True,
) -> Study:
    """Run a study sheet through the case notebooks. A rerun redoes only what failed or changed.

    Parameters
    ----------
    sheet : str or Path
        A CSV, TSV or XLSX study sheet, with a row for each scan.
    out : str or Path
        The study's output folder.
    settings : str or Path, optional
        A YAML or JSON settings file for every case. By default, the one that the folder was last run with.
    jobs : int, optional
        How many cases run at a time. By default, one for each core, as far as memory allows.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the cases.
    timeout_s : float, default 900
        The longest that one case may run, in seconds.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Study
        Its `table` holds the results, and its `failed` the cause of each failure.
    """
    study = Study(sheet, out, settings=settings, timeout_s=timeout_s)
    return study.run(jobs=jobs, scheduler=scheduler, progress=progress)


def _check_apart(sheet: Path, rows: Sequence[SheetRow], out: Path) -> None:
    """Refuse an output folder whose files would replace the sheet, or become part of a scan."""
    if sheet.name.lower() in STUDY_FILES and sheet.resolve().parent == out.resolve():
        raise InputError(f"The sheet {sheet} would be replaced by an output. Rename it.")
    for row in rows:
        for role, path in row.case.paths().items():
            if (read := folder_read(path)) and (out / row.case.name).resolve().is_relative_to(read.resolve()):
                raise InputError(
                    f"The results of row {row.number} would be written inside its {role} input {read}. "
                    "Choose an output folder apart from the scans."
                )


@contextmanager
def _locked(out: Path, wait_s: float) -> Iterator[None]:
    """Hold the folder for one writer."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock", timeout=wait_s).acquire()
    except Timeout:
        raise InputError(f"Another batch is writing to {out}. Wait for it, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from None
    with lock:
        yield


def _clear_abandoned(out: Path) -> None:
    """Remove what a killed run left half made."""
    staging = f"{case_folder.STAGING_PREFIX}*"
    for abandoned in [
        *out.glob(staging),
        *out.glob(f"*/{staging}"),
        *out.glob(f"*/{case_folder.CHANGE}/{staging}"),
    ]:
        shutil.rmtree(abandoned, ignore_errors=True)
