import numpy as np
import pytest

import parenchyma as pa
from parenchyma.batch.baselines import find_baselines

GRID = {"shape": (14, 64, 64), "spacing_mm": (17, 5.5, 5.5)}


def sheet_cells(columns, *rows):
    return {name: dict(zip(columns, cells, strict=True)) for name, *cells in map(str.split, rows)}


@pytest.mark.parametrize(
    ("columns", "rows", "rejected", "expected"),
    [
        (("subject", "visit"), ["a S w12", "b S w4", "c S w0", "d T w4"], [], {"a": "c", "b": "c"}),
        (("subject", "visit"), ["a S 1", "b S 2", "c T 2", "d T 3"], [], {"b": "a"}),
        (("subject", "visit"), ["a S 1", "b S 2", "c S 3"], ["a"], {"b": "a", "c": "a"}),
        (("subject", "visit"), ["a S 1", "again S 1", "c S 2"], [], {}),
        (("subject", "visit"), ["a S 1", "again S 1", "c S 2"], ["a"], {"c": "again"}),
        (("subject", "visit"), ["a S spring", "b S autumn"], [], {}),
        (("subject", "date"), ["a S 2024-05-01", "b S 2023-12-30"], [], {"a": "b"}),
        (("subject", "date"), ["a S 2024-05-01T11:00", "b S 2024-05-01T09:30"], [], {"a": "b"}),
        (("subject", "date"), ["a S 2024-05-01", "b S 2024-05-01T09:30"], [], {}),
        (("subject", "date"), ["a S 01/05/2024", "b S 02/04/2024"], [], {}),
        (
            ("subject", "visit", "timepoint"),
            ["a S 1 post", "b S 1 pre", "c S 2 pre", "d S 2 post"],
            [],
            {"a": "b", "d": "c"},
        ),
    ],
)
def test_each_scan_finds_its_own_baseline(columns, rows, rejected, expected):
    assert find_baselines(sheet_cells(columns, *rows), rejected)[0] == expected


@pytest.mark.usefixtures("without_kernels")
def test_a_study_compares_with_the_baseline_and_honours_its_reviewers(tmp_path):
    visits = pa.phantoms.simulate_visits(44, {"vdp_percent": 24, "inflation": 0.1}, vdp_percent=10, **GRID)
    scans = {"pre": visits[0].scan, "post": visits[1].scan, "mixup": pa.phantoms.simulate_gas(43, **GRID)}
    lines = ["case,subject,timepoint,gas,mask"]
    for name, scan in scans.items():
        for role in ("gas", "mask"):
            pa.io.write_volume(getattr(scan, role), tmp_path / f"{name}-{role}.nii.gz")
        lines.append(f"{name},S1,{name},{name}-gas.nii.gz,{name}-mask.nii.gz")
    sheet, out = tmp_path / "study.csv", tmp_path / "out"
    sheet.write_text("\n".join(lines), encoding="utf-8")
    study = pa.batch.run_study(sheet, out, jobs=1)

    def row(name):
        return pa.io.read_results_table(out).set_index("case").loc[name]

    new_percent = row("post")["new_percent"]
    assert new_percent == pytest.approx(visits[1].change_percent["new_percent"], abs=2.5)
    assert new_percent == pa.io.read_result(out / "post" / "change")["new_percent"]
    assert row("post")["change.baseline"] == "pre"
    assert "post/change/report.html" in (out / "index.html").read_text(encoding="utf-8")
    assert pa.batch.run_study(sheet, out).compared == []
    table = study.table
    assert pa.stats.defect_change(table).parts["new", "post"].values.tolist() == [new_percent]
    table.loc[table["case"] == "pre", "verdict"] = "rejected"
    with pytest.raises(pa.stats.NotEnoughData, match="without a usable baseline"):
        pa.stats.describe(table, "new_percent")

    assert np.isnan(row("mixup")["new_percent"])
    assert "visits_do_not_match" in row("mixup")["change.flags"]
    review = pa.widgets.review(out)
    assert review.name == "mixup" and "Compared with pre" in review.body.flags[-1]
    assert review.body.screens[0].title == "Change since pre"
    review.buttons["Reject comparison"].click()
    assert row("mixup")["change.note"] == "The comparison was rejected."
    study.review_change("mixup", "accepted")
    assert row("mixup")["new_percent"] > 0
    review.buttons["Reject comparison"].click()
    assert "changed since you saw it" in review.status.value and row("mixup")["new_percent"] > 0
    assert "Accept comparison" not in review.show("post").buttons

    study.review("pre", "rejected")
    assert row("post")["change.note"] == "The baseline was rejected."
    assert "new_percent" not in row("post")
    assert "Do not use" in (out / "post" / "change" / "report.html").read_text(encoding="utf-8")
    with pytest.raises(pa.InputError, match="rejected"):
        pa.io.read_visit(out / "pre")
    study.review("pre", "accepted")
    assert row("post")["new_percent"] == new_percent

    # A correction, here a mask without the left apex, redoes only the comparison that it reaches.
    mask = scans["post"].mask.array.copy()
    mask[:, :22, 32:] = False
    pa.io.write_volume(scans["post"].mask.with_array(mask), tmp_path / "post-mask.nii.gz")
    assert pa.batch.run_study(sheet, out, jobs=1).compared == ["post"]
    assert row("post")["new_percent"] != new_percent


def test_a_simulated_trial_shows_its_treatment_as_resolved_defect():
    cases = pa.phantoms.treatment_study(treated=1, placebo=0)
    table = pa.batch.analyze_simulated(cases).set_index("visit")
    fall = table["true_vdp_percent"]["baseline"] - table["true_vdp_percent"]["week 12"]
    assert table["resolved_percent"]["week 12"] == pytest.approx(fall, abs=2.5)


@pytest.mark.usefixtures("without_kernels")
def test_a_doubted_baseline_gives_no_figures_until_it_is_accepted(tmp_path):
    lines = ["case,subject,visit,gas,mask,settings.least_snr"]
    for number, visit in enumerate(pa.phantoms.simulate_visits(44, {}, **GRID), 1):
        for role in ("gas", "mask"):
            pa.io.write_volume(getattr(visit.scan, role), tmp_path / f"{role}{number}.nii.gz")
        lines.append(
            f"v{number},S1,{number},gas{number}.nii.gz,mask{number}.nii.gz,{500 if number == 1 else 7}"
        )
    (tmp_path / "study.csv").write_text("\n".join(lines), encoding="utf-8")
    study = pa.batch.run_study(tmp_path / "study.csv", tmp_path / "out", jobs=1)
    assert "new_percent" not in study.table
    study.review("v1", "accepted")
    assert study.table["persistent_percent"][1] > 10
