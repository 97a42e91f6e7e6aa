from pathlib import Path

import nbformat
import pytest
from filelock import FileLock

import parenchyma as pa
from parenchyma.batch import fingerprints, jobs
from parenchyma.cli import main
from parenchyma.io.study.record import RecordedCase


def test_broken_cases_fail_alone_and_users_text_stays_text(sheet_of, tmp_path, capsys):
    sheet = sheet_of(
        "case,gas,mask,echoes,roi,subject,grade",
        "007,gas.nii.gz,mask.nii.gz,,,<script>alert(1)</script>,=1+1",
        "missing,nowhere.nii.gz,mask.nii.gz,,,s2,",
        "corrupt,corrupt.nii.gz,mask.nii.gz,,,s3,",
        "no scan,,,,,s4,",
        "o'liver #1 {x},,,echoes,roi.nii.gz,s5,",
    )
    (sheet.parent / "corrupt.nii.gz").write_bytes((sheet.parent / "gas.nii.gz").read_bytes()[:2000])
    out = tmp_path / "out"
    assert main(["batch", str(sheet), "--out", str(out), "--jobs", "2"]) == 1
    assert "2 of 5 cases analysed; 3 failed" in capsys.readouterr().out

    table = pa.io.read_results_table(out).set_index("case")
    assert table["status"].tolist() == ["ok", "failed", "failed", "failed", "ok"]
    assert "does not exist" in table.loc["missing", "error"]
    assert "corrupt.nii.gz" in table.loc["corrupt", "error"]
    assert table.loc["007", "vdp_percent"] == pa.io.read_result(out / "007")["vdp_percent"]
    assert table.loc["007", "sheet.grade"] == "=1+1"
    assert "input_used_twice" in table.loc["007", "flags"]
    assert table["needs_review"].tolist()[:4] == [True] * 4
    assert {path.name for path in (out / "corrupt").glob("[!.]*")} == {"error.txt", "executed.ipynb"}

    index = (out / "index.html").read_text(encoding="utf-8")
    assert "<script>alert" not in index
    assert sheet.parent.name not in index
    assert 'href="o%27liver%20%231%20%7Bx%7D/report.html"' in index
    assert index.index("missing") < index.index("007/") < index.index("o%27liver")


@pytest.mark.usefixtures("without_kernels")
def test_a_rerun_redoes_only_what_changed(scans, livers, tmp_path, monkeypatch):
    sheet, out = livers(2), tmp_path / "out"
    first = pa.batch.run_study(sheet, out, jobs=1)
    assert first.ran == ["c0", "c1"]
    assert pa.batch.run_study(sheet, out).ran == []

    def stale(**options):
        return list(pa.batch.Study(sheet, out, **options).failed)

    assert stale(settings=pa.io.write_settings(pa.lung.Settings(erosion_mm=9), tmp_path / "lung.yaml")) == []
    assert stale(
        settings=pa.io.write_settings(
            pa.liver.Settings(fcm_type="1d", vessel_echo=2), tmp_path / "liver.yaml"
        )
    ) == ["c0", "c1"]
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "software", lambda: {"code_sha256": "next release"})
        assert stale() == ["c0", "c1"]
    (out / "c1" / "r2star.nii.gz").unlink()
    assert stale() == ["c1"]

    (sheet.parent / "roi.nii.gz").unlink()
    broken = pa.batch.run_study(sheet, out)
    assert broken.table["status"].tolist() == ["failed", "failed"]
    assert "r2star_per_s" not in broken.table
    assert not (out / "c0" / "result.json").exists()


def test_verdicts_and_corrections_reach_the_table(livers, tmp_path):
    sheet, out = livers(3), tmp_path / "out"
    study = pa.batch.run_study(sheet, out, jobs=1)
    automatic = study.table["r2star_per_s"][0]
    for name, verdict in (("c1", "accepted"), ("c2", "rejected")):
        study.review(name, verdict, note="seen")
    scan = pa.read_echoes(sheet.parent / "echoes").digest
    for name in ("c0", "c1", "c2"):
        pa.io.write_decisions(
            pa.liver.Decisions(scan=scan, settings={"model": "truncated"}), study.decisions_path(name)
        )
    study.run(jobs=1).review("c0", "corrected")

    again = pa.batch.run_study(sheet, out)
    assert again.ran == []
    table = again.table
    assert table["verdict"].tolist() == ["corrected", "", "rejected"]
    assert "model=truncated" in table["changed_settings"][0]
    assert "review_outdated" in table["flags"][1]
    assert table["automatic.r2star_per_s"][0] == automatic != table["r2star_per_s"][0]


def test_results_are_identical_in_any_order_and_for_any_jobs(sheet_of, tmp_path):
    header = "case,gas,proton,mask,echoes,roi,settings.erosion_mm"
    rows = [
        "a,gas.nii.gz,proton.nii.gz,mask.nii.gz,,,9",
        "b,gas.nii.gz,,mask.nii.gz,,,",
        "c,,,,echoes,roi.nii.gz,",
    ]
    pa.batch.run_study(sheet_of(header, *rows), tmp_path / "one", jobs=1)
    pa.batch.run_study(sheet_of(header, *rows[::-1]), tmp_path / "two", jobs=2)
    for name in "abc":
        assert (tmp_path / "one" / name / "result.json").read_bytes() == (
            tmp_path / "two" / name / "result.json"
        ).read_bytes()


def test_a_case_that_hangs_or_kills_its_kernel_fails_alone(sheet_of, tmp_path, monkeypatch):
    source = (
        "import os, pathlib, time\n"
        "assert 'left_over' not in globals()\n"
        "left_over = {'hangs': lambda: time.sleep(600), 'dies': lambda: os._exit(1)}.get(case, int)()\n"
        "pathlib.Path(out).mkdir()\n"
        "pathlib.Path(out, 'result.json').write_text('{\"flags\": []}', encoding='utf-8')"
    )
    metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)], metadata=metadata),
        tmp_path / "t.ipynb",
    )
    monkeypatch.setattr(jobs, "case_notebook", lambda organ: tmp_path / "t.ipynb")
    sheet = sheet_of("case,gas", *(f"{name},gas.nii.gz" for name in ("hangs", "dies", "fine", "also fine")))
    failed = pa.batch.run_study(sheet, tmp_path / "out", jobs=1, timeout_s=5).failed
    assert list(failed) == ["hangs", "dies"]
    assert "timed out after 5 s" in failed["hangs"]
    assert "kernel died" in failed["dies"]


def test_two_batches_cannot_share_a_folder(livers, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(pa.InputError, match="Another batch"):
        pa.batch.run_study(livers(1), tmp_path)


@pytest.mark.usefixtures("without_kernels")
def test_a_grid_gives_a_tidy_table_and_a_plot(livers, tmp_path):
    sheet, out = livers(1), tmp_path / "out"
    with pytest.raises(pa.InputError, match="membership_threshold cannot be 2"):
        pa.batch.run_grid(sheet, out, {"membership_threshold": [0.5, 2]})
    with pytest.raises(pa.InputError, match="a lung setting, but the sheet has no lung"):
        pa.batch.run_grid(sheet, out, {"erosion_mm": [0, 3]})
    assert not out.exists()
    assert main(["batch", str(sheet), "--out", str(out), "--grid", "membership_threshold=0.1,0.9"]) == 0
    table = pa.io.read_results_table(out / "grid.csv")
    assert table["grid.membership_threshold"].tolist() == [0.1, 0.9]
    assert table["niqr_percent"].is_monotonic_increasing
    assert table["niqr_percent"].is_unique
    assert (out / "sensitivity.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("without_kernels")
def test_a_grid_keeps_rejections_and_rows_without_a_scan(sheet_of, tmp_path):
    sheet = sheet_of("case,echoes,roi", "bad,echoes,roi.nii.gz", "good,echoes,roi.nii.gz", "no scan,,")
    pa.batch.run_study(sheet, tmp_path / "out", jobs=1).review("bad", "rejected")
    swept = pa.batch.run_grid(sheet, tmp_path / "out", {"fat_suppressed": [True]}, jobs=1)
    assert swept.table["verdict"].tolist() == ["rejected", "", ""]
    assert swept.table["status"].tolist() == ["ok", "ok", "failed"]
    assert swept.figure.axes[0].get_legend_handles_labels()[1] == ["median (n = 1)"]


@pytest.mark.parametrize("grid", [{}, {"membership_threshold": 0.5}])
def test_a_grid_needs_lists_of_values(livers, tmp_path, grid):
    with pytest.raises(pa.InputError, match="list of values"):
        pa.batch.run_grid(livers(1), tmp_path / "out", grid)


def test_an_open_study_never_writes_the_rows_of_an_older_sheet(sheet_of, tmp_path):
    study = pa.batch.Study(sheet_of("case,gas", "a,nowhere"), tmp_path / "out")
    sheet_of("case,gas", "a,nowhere", "b,nowhere")
    assert study.run(only=["a"]).ran == ["a"]
    assert study.run().table["case"].tolist() == ["a", "b"]


def test_one_name_is_not_taken_letter_by_letter(sheet_of, tmp_path):
    sheet = sheet_of("case,gas", "a,nowhere", "b,nowhere", "ab,nowhere")
    with pytest.raises(pa.InputError, match="only must be a list"):
        pa.batch.Study(sheet, tmp_path / "out", only="ab")
    with pytest.raises(pa.InputError, match="only must be a list"):
        pa.batch.Study(sheet, tmp_path / "out").run(only="ab")


def test_outputs_stay_apart_from_the_sheet_and_the_scans(sheet_of):
    sheet = sheet_of("case,echoes", "echoes,echoes")
    with pytest.raises(pa.InputError, match="inside its echoes input"):
        pa.batch.Study(sheet, sheet.parent)
    with pytest.raises(pa.InputError, match="would be replaced"):
        pa.batch.Study(sheet.rename(sheet.with_name("results.csv")), sheet.parent)


@pytest.mark.parametrize(
    ("role", "doubted"), [("mask", ["a", "b"]), ("bias_map", []), ("flip_angle_map", [])]
)
def test_two_cases_may_share_a_coil_but_not_a_chest(role, doubted):
    cases = {name: RecordedCase({}, inputs={"gas": name, role: "the same"}) for name in "ab"}
    assert list(fingerprints.shared_inputs(cases)) == doubted


def test_a_dicomdir_stands_for_its_whole_folder(tmp_path):
    case = pa.io.Case(echoes=str(tmp_path / "DICOMDIR"))
    (tmp_path / "DICOMDIR").touch()
    before = fingerprints.input_digests(case)
    (tmp_path / "IM0001").touch()
    assert fingerprints.input_digests(case) != before


@pytest.mark.usefixtures("without_kernels")
def test_a_damaged_review_is_named_without_its_folder(livers, tmp_path):
    study = pa.batch.run_study(livers(1), tmp_path / "out")
    (tmp_path / "out" / "c0" / "review.json").write_text('{"verdict": "no"}', encoding="utf-8")
    (row,) = study.rows()
    assert row["status"] == "failed"
    assert "review.json holds no verdict" in row["error"]
    assert tmp_path.name not in row["error"]


def test_a_workbook_held_open_is_named(sheet_of, tmp_path, monkeypatch, capsys):
    replace = Path.replace

    def as_on_windows(source, target):
        if target.name == "results.xlsx":
            raise PermissionError(13, "in use by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    main(["batch", str(sheet_of("case,gas", "a,nowhere")), "--out", str(tmp_path / "out")])
    assert "results.xlsx is open in another program" in capsys.readouterr().out
