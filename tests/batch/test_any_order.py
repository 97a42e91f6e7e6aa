"""Two reviewers, reruns, renames, new settings, new exports and kills, in any order, on simulated livers."""

import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import parenchyma as pa
from parenchyma.batch.study import CaseChanged
from parenchyma.io.study.case_inputs import CaseInputs
from parenchyma.io.study.reviews import read_history

SCANS, REVIEWERS = st.sampled_from([0, 1]), st.sampled_from("AB")
SMALL = {"matrix": 48, "echo_times_ms": (1.0, 2.2, 3.4, 4.6, 5.8, 7.0)}
KILLS = st.none() | st.integers(0, 3) | st.integers(4, 20)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """After so many files have been put in place or removed, nothing more reaches the disk."""
    done = count()

    def mortal(name):
        real = getattr(Path, name)

        def step(path, *args, **kwargs):
            if steps is not None and not kwargs and next(done) >= steps:
                raise Killed
            return real(path, *args, **kwargs)

        return patch.object(Path, name, step)

    with mortal("replace"), mortal("rename"), mortal("unlink"), suppress(Killed):
        yield


@dataclass
class Truth:
    """What people have done to one scan. Each verdict is (verdict, note, reviewer, the figure seen)."""

    name: str
    verdicts: list = field(default_factory=list)
    edits: list = field(default_factory=list)


class TwoReviewers(RuleBasedStateMachine):
    def __init__(self, first_run, folder):
        super().__init__()
        self.folder = shutil.copytree(first_run, folder)
        self.out, self.numbers = self.folder / "out", count()
        self.truths = [Truth("007"), Truth("008")]
        self.studies = {who: pa.batch.Study(self.out) for who in "AB"}
        self.screens = {}
        for who in "AB":
            self.look(who, 0)
        self.is_table_due = False

    def name_of(self, scan):
        study = pa.batch.Study(self.out)
        return next(row["case"] for row in study.rows() if row["scan_number"] == str(scan))

    @rule(who=REVIEWERS, scan=SCANS)
    def look(self, who, scan):
        study, name = self.studies[who], self.name_of(scan)
        self.screens[who] = scan, name, study.look(name), study.case(name)

    def write(self, who, kill, action, verdict, headline):
        """Whatever was acknowledged must be saved, and whatever was refused must leave no trace."""
        scan, name, seen, _ = self.screens[who]
        truth, note, before = self.truths[scan], f"note {next(self.numbers)}", self.work()
        self.is_table_due, was_due, acknowledged = True, self.is_table_due, False
        try:
            with killed_after(kill):
                action(note, reviewer=who, seen=seen)
                self.is_table_due, acknowledged = False, True
        except pa.InputError as error:
            assert isinstance(error, CaseChanged) or name != self.name_of(scan) or seen.row["status"] != "ok"
            assert self.work() == before
            self.is_table_due = was_due
            self.look(who, scan)
            return False
        if acknowledged or any(entry.note == note for entry in read_history(self.out / name)):
            assert len(seen.history) == len(truth.verdicts), "it overrode a verdict that its author never saw"
            truth.verdicts.append((verdict, note, who, headline))
        self.studies[who] = self.studies[who] if acknowledged else pa.batch.Study(self.out)
        self.look(who, scan)
        return acknowledged

    def work(self):
        return {
            path: path.read_bytes()
            for name in ("review", "decisions")
            for path in self.out.glob(f"*/{name}*")
        }

    @rule(who=REVIEWERS, verdict=st.sampled_from(["accepted", "rejected"]), kill=KILLS)
    def judge(self, who, verdict, kill):
        _, name, seen, _ = self.screens[who]

        def action(note, **keywords):
            self.studies[who].review(name, verdict, note, **keywords)

        self.write(who, kill, action, verdict, seen.row.get("headline", ""))

    @rule(who=REVIEWERS, kill=KILLS)
    def correct(self, who, kill):
        scan, name, _, case = self.screens[who]
        inputs, truth = pa.io.read_case(case.replace(decisions=None)), self.truths[scan]
        edit = {"model": "truncated", "membership_threshold": 0.3 + next(self.numbers) / 1000}
        decisions = pa.liver.Decisions(scan=inputs.images["echoes"].digest, settings=edit)
        result = replace(inputs, decisions=decisions).analyze()

        def action(note, **keywords):
            self.studies[who].correct(name, result, note, **keywords)

        saved = self.out / name / "decisions.json"
        if self.write(who, kill, action, "accepted", result.headline()) or (
            saved.exists() and pa.io.read_decisions(saved) == decisions
        ):
            truth.edits.append(decisions)

    @rule(model=st.sampled_from([None, "corrected", "offset"]), renamed=st.none() | SCANS, kill=KILLS)
    def rerun(self, model, renamed, kill):
        if model:
            (self.folder / "tuned.yaml").write_text(f"model: {model}\n", encoding="utf-8")
        if renamed is not None:
            self.truths[renamed].name = f"case {next(self.numbers)}"
        write_sheet(self.folder, [truth.name for truth in self.truths])
        self.is_table_due = True
        with killed_after(kill):
            study = pa.batch.run_study(self.folder / "study.csv", self.out, jobs=1, progress=False)
            self.is_table_due = False
            for row, truth in zip(study.rows(), self.truths, strict=True):
                assert row["case"] == truth.name
                assert row["status"] == "ok" or "different scan" in row["error"]
                if row["status"] == "ok" and truth.edits:
                    assert (
                        pa.io.read_result(self.out / truth.name)["decisions"]["settings"]
                        == truth.edits[-1].settings
                    )

    @rule(scan=SCANS)
    def export_again(self, scan):
        echoes = pa.read_echoes(self.folder / f"echoes{scan}")
        pa.io.write_echoes(replace(echoes, array=echoes.array + 1), self.folder / f"echoes{scan}")

    @invariant()
    def nothing_is_lost_and_nothing_unseen_is_signed(self):
        rows = pa.batch.Study(self.out).rows()
        table = pa.io.read_results_table(self.out, as_text=True).to_dict("records")
        for row, written, truth in zip(rows, table, self.truths, strict=True):
            folder = self.out / row["case"]
            history = [
                (entry.verdict.replace("corrected", "accepted"), entry.note, entry.reviewer, entry.headline)
                for entry in read_history(folder)
            ]
            assert history == truth.verdicts
            kept = [pa.io.read_decisions(path) for path in folder.glob("decisions*.json")]
            assert all(edit in kept for edit in truth.edits)
            assert not truth.edits or pa.io.read_decisions(folder / "decisions.json") == truth.edits[-1]
            verdict, note, who, headline = truth.verdicts[-1] if truth.verdicts else ("", "", "", "")
            assert (row["verdict"] == "rejected") == (verdict == "rejected")
            assert (row["note"], row["reviewed_by"]) == ((note, who) if row["verdict"] else ("", ""))
            if verdict == "accepted" and row["verdict"]:
                assert row["headline"] == headline
            if written["verdict"] in ("accepted", "corrected"):
                assert (
                    "accepted",
                    written["note"],
                    written["reviewed_by"],
                    written["headline"],
                ) in truth.verdicts
            if not self.is_table_due:
                for name in ("case", "status", "verdict", "note", "headline"):
                    assert written.get(name, "") == row.get(name, "")


def write_sheet(folder, names):
    rows = [f"{name},echoes{scan},roi{scan}.nii.gz,{scan}" for scan, name in enumerate(names)]
    (folder / "study.csv").write_text("\n".join(["case,echoes,roi,scan_number", *rows]), encoding="utf-8")


def test_no_verdict_or_edit_is_lost_and_none_signs_an_unseen_number(tmp_path, without_kernels, monkeypatch):
    first, analyze, results = tmp_path / "first", CaseInputs.analyze, {}

    def analyze_once(inputs):
        key = repr([inputs.images["echoes"].digest, inputs.settings, inputs.decisions])
        return results.get(key) or results.setdefault(key, analyze(inputs))

    monkeypatch.setattr(CaseInputs, "analyze", analyze_once)
    for scan in (0, 1):
        liver = pa.phantoms.simulate_liver(scan, r2star_per_s=200 + 200 * scan, **SMALL)
        pa.io.write_echoes(liver.echoes, first / f"echoes{scan}")
        pa.io.write_volume(liver.roi, first / f"roi{scan}.nii.gz")
    write_sheet(first, ["007", "008"])
    (first / "tuned.yaml").write_text("model: corrected\n", encoding="utf-8")
    assert not pa.batch.run_study(first / "study.csv", first / "out", settings=first / "tuned.yaml").failed
    folders = (tmp_path / str(number) for number in count())
    for kill in range(4):
        # A search this short seldom kills a run just as it moves a reviewed case.
        machine = TwoReviewers(first, next(folders))
        machine.judge("A", "rejected", None)
        for renamed, when in ((0, kill), (None, None)):
            machine.rerun(None, renamed, when)
            machine.nothing_is_lost_and_nothing_unseen_is_signed()
    run_state_machine_as_test(
        lambda: TwoReviewers(first, next(folders)), settings=settings(max_examples=12, stateful_step_count=15)
    )
