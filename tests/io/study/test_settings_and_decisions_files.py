import pytest

import parenchyma as pa
from parenchyma.decisions import MaskEdit


def read(tmp_path, text, organ="lung", name="settings.yaml", encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding=encoding)
    return pa.io.read_settings(tmp_path / name, organ)


@pytest.mark.parametrize("name", ["tuned.yaml", "tuned.json"])
def test_both_organs_round_trip_in_one_file_and_nothing_is_lost(tmp_path, name):
    lung, liver = (
        pa.lung.Settings.paper().replace(erosion_mm=4.5),
        pa.liver.Settings(membership_threshold=0.8),
    )
    first = pa.io.write_settings(lung, tmp_path / name).read_bytes()
    pa.io.write_settings(liver, tmp_path / name)
    assert pa.io.read_settings(tmp_path / name, "lung") == lung
    assert pa.io.read_settings(tmp_path / name, "liver") == liver
    assert (tmp_path / name.replace(".", ".earlier-1.")).read_bytes() == first


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["lung:\r\n  erosion_mm: 5 # é\r\n", "Erosion_mm: 5e0\nmodel: offset", '{"erosion_mm": "5"}']
)
def test_settings_as_people_type_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding=encoding) == pa.lung.Settings(erosion_mm=5)


def test_a_leading_zero_changes_no_number(tmp_path):
    assert read(tmp_path, "n4_iterations: 050").n4_iterations == 50


def test_the_paper_preset(tmp_path):
    assert read(tmp_path, "preset: paper\nerosion_mm: 5") == pa.lung.Settings.paper().replace(erosion_mm=5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lungs:\n  erosion_mm: 5", "Did you mean 'lung'"),
        ("lung:\n  erosion: 5", "Did you mean 'erosion_mm'"),
        ("erosion_mm: 5\nerosion_mm: 6", "more than once"),
        ("erosion_mm: 5\nErosion_mm: 6", "more than once"),
        ("lung: {erosion_mm: 5, EROSION_MM: 6}", "more than once"),
        ("erosion_mm: five", "erosion_mm cannot be 'five'"),
        ("erosion_mm = 5", "name: value"),
        ("", "is empty"),
        ("lung: [", "not valid YAML"),
        ("lung: 5", "indented"),
        ("preset: papr", "Did you mean 'paper'"),
        ("format_version: 2", "Upgrade"),
    ],
)
def test_a_mistake_in_settings_is_named(tmp_path, text, message):
    with pytest.raises(pa.InputError, match=message):
        read(tmp_path, text)


def test_decisions_round_trip_and_keep_to_their_organ(tmp_path):
    decisions = pa.lung.Decisions(
        scan="a" * 64, settings={"erosion_mm": 5}, defect_edit=MaskEdit(added=((3, 9),))
    )
    path = pa.io.write_decisions(decisions, tmp_path / "decisions.json")
    assert pa.io.read_decisions(path) == decisions
    with pytest.raises(pa.InputError, match="made on a lung scan"):
        pa.io.read_decisions(path, "liver")
    with pytest.raises(pa.InputError, match="not a decisions file"):
        pa.io.read_decisions(pa.io.write_settings(pa.lung.Settings(), tmp_path / "settings.json"))
