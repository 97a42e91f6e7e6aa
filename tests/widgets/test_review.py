import shutil

import ipywidgets
import numpy as np
import pytest

import parenchyma as pa

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(scans, tmp_path_factory):
    """A plain liver, a lung with a flag, a scan with no liver to find, and a file that is missing."""
    folder = tmp_path_factory.mktemp("study")
    echoes = scans.liver.echoes.upright("axial")
    _, row, column = np.argwhere(scans.liver.roi.on(echoes.grid).array).mean(axis=0).astype(int)
    array, patch = np.zeros_like(echoes.array), np.s_[..., row - 4 : row + 5, column - 4 : column + 5]
    array[patch] = echoes.array[patch]
    pa.io.write_echoes(pa.EchoSeries(array, echoes.grid, echoes.echo_times_ms, 1.5), folder / "patch")
    shutil.copy(scans.mask, folder / "mask.nii.gz")
    (folder / "study.csv").write_text(
        "case,gas,mask,echoes,roi,erosion_mm\n"
        f"plain,,,{scans.echoes},{scans.roi},\n"
        f"a&b,{scans.gas},mask.nii.gz,,,9\n"
        "patch,,,patch,,\n"
        "missing,nowhere.nii,mask.nii.gz,,,\n",
        encoding="utf-8",
    )
    pa.batch.run_study(folder / "study.csv", folder / "out", jobs=1, progress=False)
    return folder


@pytest.fixture
def review(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "study")
    return pa.widgets.review(pa.batch.Study(folder / "study.csv", folder / "out"))


def row_of(review, name):
    return review.study.table.set_index("case").loc[name]


def test_verdicts_and_notes_reach_the_table_in_order_of_urgency(review):
    assert review.names == ["patch", "missing", "a&b", "plain"]
    review.cases.value = "a&b"
    assert "proton" in " ".join(review.body.flags) and "a&amp;b" in review.body.readout.value
    assert review._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    review.note.value = "motion"
    (reject := review.buttons["Reject"]).click()
    assert reject.comm is None, "a second click must not reach the next case"
    assert (review.name, review.note.value) == ("plain", "")
    review.accept("fine")
    assert row_of(review, "a&b")[["verdict", "note"]].tolist() == ["rejected", "motion"]
    assert row_of(review, "plain")[["verdict", "note"]].tolist() == ["accepted", "fine"]
    assert review.names[-1] == review.name == "plain"


def test_a_next_case_that_changes_while_a_verdict_is_saved_is_opened_again(review, monkeypatch):
    other, save = pa.widgets.review(review.study.out).show("a&b"), review.study.review
    other.correct().fill(other.editor.result.lungs.array == 1, mask="defect")
    monkeypatch.setattr(review.study, "review", lambda *a, **k: (save(*a, **k), other.save_correction()))
    review.show("missing").reject()
    assert (review.name, review.row["status"], review.row["verdict"]) == ("a&b", "ok", "corrected")


def test_a_correction_is_rerun_and_shown_beside_the_automatic_figure(review):
    automatic = review.show("a&b").row["vdp_percent"]
    editor = review.correct()
    with pytest.raises(pa.InputError, match="Nothing has been changed"):
        review.save_correction()
    editor.fill(editor.result.lungs.array == 1, mask="defect")
    with pytest.raises(pa.InputError, match="no saved result"):
        review.accept()
    assert "waiting to be saved" in review.step().show("a&b").status.value
    on_screen = review.correct("Option").tune(option="A").result
    review.save_correction("right lung")
    row = row_of(review, "a&b")
    assert review.study.ran == ["a&b"]
    assert (row["verdict"], row["note"]) == ("corrected", "right lung")
    assert review.row["vdp_percent"] == on_screen.vdp_percent > 50
    assert review.row["automatic.vdp_percent"] == automatic
    assert [screen.title for screen in review.body.screens[:2]] == [
        f"Automatic: VDP {automatic:.1f}%",
        f"Corrected: {on_screen.headline()}",
    ]
    # The study's own settings stay the study's to change.
    assert pa.io.read_decisions(review.study.decisions_path("a&b")).settings == {"option": "A"}
    assert row_of(review.accept(), "a&b")["verdict"] == "corrected"


def test_a_failed_case_shows_its_cause_and_is_corrected_where_its_scan_loads(review):
    assert "does not exist" in review.show("missing").body.message
    assert list(review.buttons) == ["Run", "Reject"]
    with pytest.raises(pa.InputError, match="cannot be corrected"):
        review.correct()
    assert review.study.failed["patch"] in review.show("patch").body.message
    review.buttons["Correct"].click()
    review.editor.fill(review.editor.backdrop.image.array > 0, mask="roi")
    corners = np.argwhere(review.editor.backdrop.image.array)[[0, 8, -1]]
    on_screen = review.editor.polygon(corners).result
    review.buttons["Save and rerun"].click()
    assert (review.row["status"], review.row["verdict"]) == ("ok", "corrected")
    assert review.row["lic_mg_per_g"] == on_screen.lic_mg_per_g
    assert review.body.facts["Automatic"] == "no result"


def test_decisions_from_another_scan_can_be_made_afresh(review):
    path = pa.io.write_decisions(pa.liver.Decisions(scan="another"), review.study.decisions_path("plain"))
    assert "different scan" in review.show("plain").rerun().body.message
    review.correct("Vessel sliders").tune(vessel_scheme="none")
    assert review.save_correction().row["verdict"] == "corrected"
    assert pa.io.read_decisions(path.with_name("decisions.earlier-1.json")).scan == "another"


def test_a_result_whose_input_has_changed_cannot_be_accepted(review, scans):
    smaller = scans.lung.mask.with_array(scans.lung.mask.array & ~scans.lung.defects.array)
    pa.io.write_volume(smaller, review.study.case("a&b").mask)
    assert "changed" in review.show("a&b").body.message and "Accept" not in review.buttons
    assert review.rerun().row["vdp_percent"] < 5 and "Accept" in review.buttons


def test_stepping_frees_the_last_cases_widgets(review):
    def live():
        return len(ipywidgets.widgets.widget._instances)

    review.show("plain").correct()
    review.show("plain")
    before = live()
    review.correct()
    review.show("plain")
    assert live() <= before
