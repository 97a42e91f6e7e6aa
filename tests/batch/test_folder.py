"""A study's folder knows its study, and every write checks what is on disk."""

import shutil
from dataclasses import replace

import openpyxl
import pytest
from filelock import FileLock

import parenchyma as pa
from parenchyma.batch import fingerprints, jobs
from parenchyma.batch import study as study_module
from parenchyma.io.study import results
from parenchyma.report.study import urgency
from parenchyma.widgets import lung as lung_widgets

pytestmark = pytest.mark.usefixtures("without_kernels")
SMALL = {"matrix": 48, "echo_times_ms": (1.0, 2.2, 3.4, 4.6, 5.8, 7.0)}


@pytest.fixture(scope="module")
def two_livers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for number in (1, 2):
        liver = pa.phantoms.simulate_liver(number, r2star_per_s=200 * number, **SMALL)
        pa.io.write_echoes(liver.echoes, folder / f"e{number}")
        pa.io.write_volume(liver.roi, folder / f"roi{number}.nii.gz")
    (folder / "tuned.yaml").write_text("model: offset\n", encoding="utf-8")
    return folder


@pytest.fixture
def folder(two_livers, tmp_path):
    return shutil.copytree(two_livers, tmp_path / "study")


def run(folder, scans=None, sheet="study.csv", **options):
    rows = [
        f"{name},e{number},roi{number}.nii.gz" for name, number in (scans or {"007": 1, "008": 2}).items()
    ]
    (folder / sheet).write_text("\n".join(["case,echoes,roi", *rows]), encoding="utf-8")
    return pa.batch.run_study(folder / sheet, folder / "out", jobs=1, progress=False, **options)


def cells(study, *names):
    return study.table[list(names)].to_numpy().tolist()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tuned(review, name):
    review.show(name).correct("Vessel sliders").tune(vessel_scheme="none")
    return review


def test_accept_never_signs_a_number_that_was_not_on_show(folder):
    study = run(folder)
    review = pa.widgets.review(study).show("008")
    review.note.value = "fine"
    new = run(folder, settings=folder / "tuned.yaml").rows()[1]["headline"]
    for accept in (review.accept, lambda: study.review("007", "accepted")):
        with pytest.raises(pa.InputError, match="run again since you saw it"):
            accept()
    assert cells(study, "verdict") == [[""], [""]]
    assert (review.row["headline"], review.note.value) == (new, "fine")
    review.accept()
    assert cells(study, "verdict", "note", "headline")[1] == ["accepted", "fine", new]


def test_two_reviewers_see_each_others_work_before_they_replace_it(folder):
    run(folder)
    first, second = (pa.widgets.review(folder / "out", who).show("007") for who in "AB")
    first.reject("motion")
    with pytest.raises(pa.InputError, match="another verdict"):
        second.accept()
    assert "Rejected by A" in second.body.history[0] and "motion" in second.body.history[0]

    second.show("008")
    tuned(first, "008").save_correction()
    assert second.correct("Vessel sliders").session.settings.vessel_scheme == "none"
    second.editor.tune(model="truncated")
    first.correct("Vessel sliders").tune(model="offset")
    first.save_correction()
    with pytest.raises(pa.InputError, match=r"kept in decisions\.unsaved-1\.json"):
        second.save_correction()
    assert pa.io.read_decisions(folder / "out/008/decisions.unsaved-1.json").settings["model"] == "truncated"
    second.show("007").accept("slight")
    assert cells(first.study, "status", "verdict", "reviewed_by", "model") == [
        ["ok", "accepted", "B", "corrected"],
        ["ok", "corrected", "A", "offset"],
    ]
    assert [entry.note for entry in first.study.look("007").history] == ["motion", "slight"]


def test_a_refused_correction_saves_nothing_and_can_be_tried_again(folder, monkeypatch):
    review = tuned(pa.widgets.review(run(folder)), "007")
    monkeypatch.setattr(study_module, "_REVIEWER_WAITS_S", 0)
    with FileLock(folder / "out/.lock"), pytest.raises(pa.InputError, match="Another batch"):
        review.save_correction()
    run(folder, settings=folder / "tuned.yaml")
    with pytest.raises(pa.InputError, match="waiting to be saved"):
        review.save_correction()
    assert not list(folder.glob("out/*/decisions*"))
    assert review.correct("Vessel sliders").session.settings.model == "offset"
    assert review.save_correction("no vessels").row["verdict"] == "corrected"
    assert pa.io.read_decisions(folder / "out/007/decisions.json").settings == {"vessel_scheme": "none"}


def test_corrected_means_that_there_are_edits(folder):
    review = tuned(pa.widgets.review(run(folder)), "007").save_correction("no vessels")
    study = run(folder, settings=folder / "tuned.yaml")
    assert cells(study, "verdict", "note")[0] == ["", ""] and "review_outdated" in study.table["flags"][0]
    assert "no vessels" in review.show("007").body.history[0] and not review.note.value
    assert review.accept().show("007").row["verdict"] == "corrected"
    review.correct("Vessel sliders").tune(vessel_scheme=pa.liver.Settings().vessel_scheme)
    assert review.save_correction().row["verdict"] == "accepted"
    assert not (folder / "out/007/decisions.json").exists()


def test_a_failed_case_can_be_rejected_and_a_typed_note_waits(folder):
    review = pa.widgets.review(run(folder, {"007": 1, "lost": 9}))
    review.note.value = "never scanned"
    assert review.step().note.value == ""
    review.step().buttons["Reject"].click()
    assert cells(run(folder, {"007": 1, "gone": 9}), "status", "verdict", "note")[1] == [
        "failed",
        "rejected",
        "never scanned",
    ]


def test_a_verdict_reaches_the_report_the_workbook_and_the_index(folder):
    study = run(folder)
    study.review("007", "rejected", "<b>motion</b>", reviewer="Zoë")
    assert run(folder).ran == []
    for settings in (None, folder / "tuned.yaml"):
        headline = run(folder, settings=settings).rows()[0]["headline"]
        report = (folder / "out/007/report.html").read_text(encoding="utf-8")
        assert "Rejected by Zoë: &lt;b&gt;motion" in report
        assert headline not in report and "No flags" not in report
    study.look("007")
    study.review("007", "accepted", "=1+1")
    report = (folder / "out/007/report.html").read_text(encoding="utf-8")
    assert headline in report and "Rejected" not in report
    row = [cell.value for cell in openpyxl.load_workbook(folder / "out/results.xlsx").active[2]]
    assert row[:5] == ["007", "ok", None, "accepted", "=1+1"] and study.rows()[0]["r2star_per_s"] in row
    assert "1 accepted" in study.index_path.read_text(encoding="utf-8")
    assert not list(folder.rglob("*edited*"))


def test_verdicts_follow_a_renamed_case_and_outlast_a_new_export(folder):
    study = run(folder)
    study.review("007", "rejected", "motion")
    tuned(pa.widgets.review(study), "008").save_correction("checked")
    with pytest.raises(pa.InputError, match="007 is now 008, 008 is now 007"):
        run(folder, {"007": 2, "008": 1})
    echoes = pa.read_echoes(folder / "e1")
    pa.io.write_echoes(replace(echoes, array=echoes.array.round()), folder / "e1")
    renamed = run(folder, {"7": 1, "8": 2})
    assert "007 is now named 7" in renamed.notices[0]
    assert cells(renamed, "case", "verdict", "note") == [
        ["7", "rejected", "motion"],
        ["8", "corrected", "checked"],
    ]
    assert renamed.table["flags"].str.contains("review_outdated").tolist() == [True, False]


@pytest.mark.parametrize("scans", [{"007": 2}, {"other": 2}])
def test_a_second_study_is_refused_and_a_longer_sheet_is_not(folder, scans):
    run(folder, {"007": 1}).review("007", "accepted", "first patient")
    before = contents(folder / "out")
    with pytest.raises(pa.InputError, match="holds another study"):
        run(folder, scans, "other.csv")
    assert contents(folder / "out") == before
    assert run(folder, sheet="longer.csv").ran == ["008"]


def test_a_study_opens_from_a_copy_of_its_folder_and_keeps_its_settings(folder, tmp_path):
    run(folder, settings=folder / "tuned.yaml").review("007", "accepted")
    assert run(folder).ran == []
    copy = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    shutil.rmtree(folder)
    before = contents(copy)
    review = pa.widgets.review(copy / "out").show("007")
    assert (review.row["model"], review.row["verdict"]) == ("offset", "accepted")
    assert contents(copy) == before
    assert cells(review.study.run(), "status", "verdict", "model") == [
        ["ok", "accepted", "offset"],
        ["ok", "", "offset"],
    ]
    (copy / "tuned.yaml").unlink()
    with pytest.raises(pa.InputError, match=r"tuned\.yaml is gone"):
        run(copy)
    with pytest.raises(pa.InputError, match="holds no study"):
        pa.batch.Study(tmp_path)


def test_files_saved_during_a_run_leave_no_mixed_result(folder, monkeypatch):
    analyse = jobs.run_notebook

    def save_meanwhile(template, parameters, *, timeout_s):
        (folder / "tuned.yaml").write_text("model: truncated\n", encoding="utf-8")
        if parameters["case"] == "008":
            roi = pa.read_volume(folder / "roi2.nii.gz")
            pa.io.write_volume(roi.with_array(roi.array * 2), folder / "roi2.nii.gz")
        return analyse(template, parameters, timeout_s=timeout_s)

    monkeypatch.setattr(jobs, "run_notebook", save_meanwhile)
    study = run(folder, settings=folder / "tuned.yaml")
    assert study.rows()[0]["model"] == "offset"
    assert "changed during the run" in study.failed["008"]


def test_damaged_outputs_are_redone_and_an_edited_table_is_named(folder, caplog):
    run(folder)
    (folder / "out/007/report.html").write_bytes(b"")
    cut = folder / "out/008/r2star.nii.gz"
    cut.write_bytes(cut.read_bytes()[:100])
    (folder / "out/results.csv").write_text("case,verdict\n007,rejected\n", encoding="utf-8")
    assert run(folder).ran == ["007", "008"]
    assert "kept as results.edited-1.csv" in caplog.text


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("renamed.mhd", "NDims = 3\r\nElementDataFile = old name1.raw\r\n"),
        ("listed.mhd", "ElementDataFile = LIST\nother.raw\nold name1.raw\n"),
        ("renamed.nhdr", "NRRD0004\ndata file: old name%d.raw 1 1 1\nencoding: raw\n"),
    ],
)
def test_the_voxels_behind_a_header_count_whatever_their_name(tmp_path, name, header):
    (tmp_path / name).write_bytes(header.encode())
    digests = []
    for voxels in (b"1", b"2"):
        (tmp_path / "old name1.raw").write_bytes(voxels)
        digests.append(fingerprints.input_digests(pa.io.Case(gas=str(tmp_path / name))))
    assert digests[0] != digests[1]


@pytest.mark.parametrize(("edited", "counts"), [("widgets/viewer.py", False), ("lung/bias.py", True)])
def test_only_code_that_makes_a_result_is_hashed(tmp_path, monkeypatch, edited, counts):
    monkeypatch.setattr(pa, "__file__", str(tmp_path / "__init__.py"))
    before = results.software.__wrapped__()
    (tmp_path / edited).parent.mkdir()
    (tmp_path / edited).write_text("edited", encoding="utf-8")
    assert (results.software.__wrapped__() != before) is counts


def test_waiting_is_not_failed_and_doubts_come_before_notes(folder):
    run(folder, {"007": 1})
    (folder / "study.csv").write_text(
        "case,echoes,roi\n007,e1,roi1.nii.gz\n008,e2,roi2.nii.gz", encoding="utf-8"
    )
    study = pa.batch.Study(folder / "study.csv", folder / "out").run(only=["007"])
    index = study.index_path.read_text(encoding="utf-8")
    assert "1 of 2 cases analysed; 1 waiting" in index and "<b>Failed" not in index
    plain, waiting = study.rows()
    plain |= {"flags": "", "needs_review": False}
    noted, doubted = plain | {"flags": "no_lic"}, plain | {"flags": "poor_fit", "needs_review": True}
    assert sorted([waiting, plain, noted, doubted], key=urgency) == [doubted, noted, plain, waiting]


def test_a_correction_after_an_upgrade_leaves_no_figure_of_the_old_methods(folder, monkeypatch):
    review = tuned(pa.widgets.review(run(folder)), "007")
    monkeypatch.setitem(results.software(), "numpy", "next")
    review.save_correction()
    assert cells(review.study, "status", "verdict") == [["ok", "corrected"], ["failed", ""]]
    assert "software has changed" in review.status.value


def test_a_lung_that_is_refused_for_its_volume_can_be_rescued(scans, tmp_path):
    sheet = tmp_path / "study.csv"
    sheet.write_text(
        f"case,gas,mask,possible_volume_l\nlarge,{scans.gas},{scans.mask},0.1 0.5", encoding="utf-8"
    )
    review = pa.widgets.review(pa.batch.run_study(sheet, tmp_path / "out"))
    assert list(review.buttons) == ["Run", "Reject", "The volume is right", "Correct"]
    review.buttons["The volume is right"].click()
    row = review.save_correction("an adult").row
    assert (row["status"], row["verdict"]) == ("ok", "corrected")
    assert row["lung_volume_ml"] > 500


def test_the_review_shows_slices_that_the_mask_misses(scans, monkeypatch):
    mask = scans.lung.mask.upright()
    missed = int(mask.array.any(axis=(1, 2)).argmax())
    array = mask.array.copy()
    array[missed] = False
    monkeypatch.setattr(lung_widgets, "defect_montage", lambda result, indices: indices)
    assert missed in lung_widgets.overview(
        pa.widgets.Session(gas=scans.lung.gas, mask=mask.with_array(array)).preview
    )


def test_the_tally_on_show_follows_another_reviewer(livers, tmp_path):
    mine = pa.batch.run_study(livers(2), tmp_path / "out", progress=False)
    first, second, *_ = (row["case"] for row in mine.open_for_review())
    mine.review(first, "accepted")
    assert mine.last_tally.endswith("1 accepted")
    pa.batch.Study(tmp_path / "out").review(second, "rejected")
    assert mine.last_tally.endswith("1 accepted; 1 rejected")
