"""Comparing each lung scan of a study with its subject's baseline.

A comparison is made from two case folders, into `change/` inside the later one. It depends on their results
alone. Verdicts decide, each time the table is written, whether its figures may be used.
"""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import parenchyma as pa
from parenchyma.batch.baselines import find_baselines
from parenchyma.batch.cases import Snapshot, StudyCase, stamp
from parenchyma.errors import InputError
from parenchyma.flags import needs_review
from parenchyma.io.study import case_folder
from parenchyma.io.study.results import read_result, scalars
from parenchyma.io.study.reviews import Verdict, add_to_history, new_entry, read_history, standing
from parenchyma.report.case import show_verdict
from parenchyma.report.study import DOUBTED_CHANGE

Row = dict[str, Any]
_FIGURES = ("resolved_percent", "new_percent", "persistent_percent")
# A study settles these by the verdicts on the two scans.
_CARRIED_OVER = ("earlier_visit_in_doubt", "later_visit_in_doubt")
BLANK = {"change.baseline": "", "change.note": "", "change.flags": "", "change.headline": ""}


def _compare_folders(before: Path, after: Path, fingerprint: str) -> None:
    """A refusal is published too, so that it is not tried again until a result changes."""
    folder = after / case_folder.CHANGE
    with suppress(InputError, OSError), case_folder.staging(folder) as staged:
        try:
            visits = [pa.io.read_visit(case, verdicts=False) for case in (before, after)]
            pa.write_result(pa.lung.compare(*visits), staged, case=f"{before.name} to {after.name}")
        except ValueError as error:
            cause = str(error).replace(str(before), before.name).replace(str(after), after.name)
            (staged / case_folder.ERROR).write_text(cause + "\n", encoding="utf-8")
        case_folder.publish(staged, folder, fingerprint=fingerprint)


def _row(entry: StudyCase) -> Row:
    return entry.look(afresh=False).row


def _look_at(entries: Mapping[str, StudyCase]) -> dict[str, Snapshot]:
    return {name: entry.look(afresh=False) for name, entry in entries.items()}


def _subject(entry: StudyCase) -> str:
    return unicodedata.normalize("NFC", entry.recorded.columns.get("subject", "")).strip()


def _hold_on(baseline: Row) -> str:
    """Why nothing may be measured from this baseline, or ""."""
    if baseline["verdict"] == "rejected":
        return "The baseline was rejected."
    if baseline["status"] != "ok":
        return "The baseline has no result."
    return "The baseline is in doubt, and not yet accepted." * (
        baseline["needs_review"] and not baseline["verdict"]
    )


def change_cells(
    baseline: Row, later: Row, outcome: Callable[[], tuple[Mapping[str, Any], str | None]]
) -> Row:
    """Make a comparison's cells of results.csv. There are figures only if a statistic may use them.

    Parameters
    ----------
    baseline, later : dict
        The two scans' rows.
    outcome : callable
        Gives the comparison's result.json and its own verdict, or raises InputError to say why there is none.

    Returns
    -------
    dict
        The cells to add to `later`.
    """
    cells: Row = BLANK | {"change.baseline": baseline["case"]}
    if later["status"] != "ok":
        return cells
    if hold := _hold_on(baseline):
        return cells | {"change.note": hold}
    try:
        document, verdict = outcome()
    except InputError as error:
        return cells | {"change.note": str(error)}
    own = [name for name in document["flags"] if name not in _CARRIED_OVER]
    cells |= {"change.flags": " ".join(own), "change.headline": document["headline"]}
    if verdict == "rejected":
        return cells | {"change.note": "The comparison was rejected."}
    if needs_review(own) and not verdict:
        return cells | {"change.note": DOUBTED_CHANGE}
    regions = {
        f"change.{name}": value for name, value in scalars(document).items() if name.startswith("regions.")
    }
    return cells | {name: document[name] for name in _FIGURES} | regions


class _Pair:
    """A later case and its baseline."""

    def __init__(self, before: StudyCase, after: StudyCase) -> None:
        self.before, self.after = before, after
        self.folder = after.folder / case_folder.CHANGE
        self.reviewed_in = after.reviewed_in / case_folder.CHANGE
        self.watched = str(self.folder / case_folder.LEDGER), str(self.reviewed_in / case_folder.REVIEW)

    @property
    def fingerprint(self) -> str | None:
        results = [entry.look(afresh=False).result for entry in (self.before, self.after)]
        return hashlib.sha256(" ".join(map(str, results)).encode()).hexdigest() if all(results) else None

    @property
    def is_current(self) -> bool:
        return case_folder.is_current(self.folder, self.fingerprint or "")

    def document(self) -> dict[str, Any]:
        """Its result.json. InputError says why there is none."""
        if not self.is_current:
            raise InputError("Not compared yet. Run the study again.")
        if (error := self.folder / case_folder.ERROR).is_file():
            raise InputError(error.read_text(encoding="utf-8").strip())
        return read_result(self.folder)

    def _outcome(self) -> tuple[dict[str, Any], str | None]:
        document = self.document()
        try:
            return document, standing(read_history(self.reviewed_in), document)[0].get("verdict")
        except InputError as error:
            raise InputError(str(error).replace(str(self.reviewed_in), case_folder.CHANGE)) from None

    def cells(self) -> Row:
        return change_cells(_row(self.before), _row(self.after), self._outcome)

    def update_report(self) -> None:
        with suppress(InputError):
            document = self.document()
            verdict = standing(read_history(self.reviewed_in), document)[0]
            for entry in (self.before, self.after):
                if _row(entry)["verdict"] == "rejected":
                    verdict = {"verdict": "rejected", "note": f"the scan {entry.name} was rejected."}
            show_verdict(self.folder, document, verdict)


class Changes:
    """A study's comparisons, as its folder holds them. Whoever writes holds the study's lock."""

    def __init__(self) -> None:
        self._design: object = None
        self._rejected: set[str] = set()
        self._paired: dict[str, _Pair] = {}
        self._problems: dict[str, str] = {}
        self._rows: dict[str, tuple[object, Row]] = {}

    def _pairs(self, entries: Mapping[str, StudyCase], seen: Mapping[str, Snapshot]) -> dict[str, _Pair]:
        """The pairs, by the later case. Those of a subject whose cases were all just `seen` are current."""
        lungs = {entry: entry.recorded.columns for entry in entries.values() if "gas" in entry.recorded.case}
        rejected = {name for name, case in seen.items() if case.row["verdict"] == "rejected"}
        self._rejected = self._rejected.difference(seen) | rejected
        if (design := (lungs, self._rejected)) != self._design:
            columns = {entry.name: cells for entry, cells in lungs.items()}
            self._design, (baselines, self._problems) = design, find_baselines(columns, self._rejected)
            self._paired = {name: _Pair(entries[first], entries[name]) for name, first in baselines.items()}
        return self._paired

    def _pairs_of(self, entries: Mapping[str, StudyCase], touched: Iterable[StudyCase]) -> dict[str, _Pair]:
        """The pairs of some cases' subjects."""
        if not (subjects := set(map(_subject, touched)) - {""}):
            return {}
        seen = _look_at({name: entry for name, entry in entries.items() if _subject(entry) in subjects})
        return {name: pair for name, pair in self._pairs(entries, seen).items() if name in seen}

    def cells(self, entries: Mapping[str, StudyCase], name: str) -> Row:
        """Read one comparison's cells of results.csv.

        Parameters
        ----------
        entries : mapping of str to StudyCase
            Every case of the study.
        name : str
            The later case.

        Returns
        -------
        dict
            What `change_cells` gives. They are blank if the case has no baseline.
        """
        pair = self._pairs_of(entries, [entries[name]]).get(name)
        return pair.cells() if pair else dict(BLANK)

    def update(
        self,
        entries: Mapping[str, StudyCase],
        touched: Iterable[StudyCase],
        each: Callable[..., Iterable[None]] = map,
    ) -> list[str]:
        """Make the comparisons that are missing or out of date, and show the verdicts in their reports.

        Parameters
        ----------
        entries : mapping of str to StudyCase
            Every case of the study.
        touched : iterable of StudyCase
            The cases whose subjects to consider.
        each : callable, optional
            Takes the place of `map`, to use several workers.

        Returns
        -------
        list of str
            The later case of each comparison that was made.
        """
        pairs = self._pairs_of(entries, touched).values()
        due = [pair for pair in pairs if pair.fingerprint and not pair.is_current]
        if due:
            jobs = [(pair.before.folder, pair.after.folder, pair.fingerprint) for pair in due]
            # Threads that each set and lift this limit would lift it for one another.
            with threadpool_limits(1, "blas"):
                list(each(_compare_folders, *zip(*jobs, strict=True)))
        for pair in pairs:
            if any(entry.look(afresh=False).history for entry in (pair.before, pair.after)) or stamp(
                pair.reviewed_in / case_folder.REVIEW
            ):
                pair.update_report()
        return [pair.after.name for pair in due]

    def review(
        self, entries: Mapping[str, StudyCase], name: str, verdict: Verdict, note: str, reviewer: str
    ) -> None:
        """Add a verdict to a comparison's own history.

        Parameters
        ----------
        entries : mapping of str to StudyCase
            Every case of the study.
        name : str
            The later case.
        verdict, note, reviewer : str
            As for `Study.review`.
        """
        if (pair := self._pairs(entries, _look_at(entries)).get(name)) is None:
            raise InputError(
                f"The case {name!r} is not compared with a baseline. {self._problems.get(name, '')}".strip()
            )
        add_to_history(pair.reviewed_in, new_entry(verdict, note, reviewer, pair.document()))
        pair.update_report()

    def rows(self, entries: Mapping[str, StudyCase]) -> list[Row]:
        """Add each comparison's cells to the later case's row.

        Parameters
        ----------
        entries : mapping of str to StudyCase
            Every case of the study.

        Returns
        -------
        list of dict
            Every case's row. One that has not changed is the same object as last time.
        """
        seen, rows = _look_at(entries), []
        pairs = self._pairs(entries, seen)
        for name, case in seen.items():
            row, pair, problem = case.row, pairs.get(name), self._problems.get(name)
            if pair or problem:
                state: object = (row, problem)
                if pair:
                    before = seen[pair.before.name]
                    state = (row, case.result, before.row, before.result, *map(stamp, pair.watched))
                if name not in self._rows or self._rows[name][0] != state:
                    self._rows[name] = (
                        state,
                        row | (pair.cells() if pair else BLANK | {"change.note": problem}),
                    )
                row = self._rows[name][1]
            rows.append(row)
        return rows
