import numpy as np
import pytest

import parenchyma as pa

GRID = pa.Grid.from_axes((1, 6, 6), (10, 2, 2), "SPL")
VOLUME = pa.Volume(np.ones(GRID.shape), GRID)


@pytest.mark.parametrize("given", [None, 7, VOLUME], ids=["None", "number", "Volume"])
@pytest.mark.parametrize(
    "reader",
    [
        "read_volume",
        "read_echoes",
        "list_series",
        "read_decisions",
        "read_result",
        "read_results_table",
        "read_sheet",
    ],
)
def test_a_reader_needs_a_path(reader, given):
    with pytest.raises(pa.InputError, match="A path is needed"):
        getattr(pa.io, reader)(given)


@pytest.mark.parametrize(
    ("writer", "value", "message"),
    [
        (pa.io.write_volume, VOLUME.array, "must be of type Volume"),
        (pa.io.write_settings, {"erosion_mm": 5}, "got a dict"),
        (pa.io.write_settings, pa.liver.Decisions(scan="0"), "must be of type liver.Settings"),
        (pa.io.write_decisions, pa.liver.Settings(), "must be of type liver.Decisions"),
        (pa.io.write_decisions, None, "got a NoneType"),
    ],
)
def test_a_writer_refuses_the_wrong_thing_and_writes_nothing(tmp_path, writer, value, message):
    with pytest.raises(pa.InputError, match=message):
        writer(value, tmp_path / "out.nii")
    assert not list(tmp_path.iterdir())


def test_a_refused_write_leaves_the_earlier_echoes(tmp_path):
    echoes = pa.EchoSeries(np.ones((3, *GRID.shape)), GRID, [1, 2, 3])
    pa.io.write_echoes(echoes, tmp_path)
    with pytest.raises(pa.InputError, match="must be of type EchoSeries"):
        pa.io.write_echoes(VOLUME, tmp_path)
    assert pa.read_echoes(tmp_path).digest == echoes.digest


def test_new_echoes_replace_the_earlier_ones_and_no_other_file(tmp_path):
    own = [pa.io.write_volume(VOLUME, tmp_path / f"echoes_e1_{name}.nii.gz") for name in ("roi", "ph")]
    for count in (4, 3):
        pa.io.write_echoes(pa.EchoSeries(np.ones((count, *GRID.shape)), GRID, range(1, count + 1)), tmp_path)
    assert all(path.exists() for path in own)
    assert not list(tmp_path.glob("echoes_e4*"))


def test_a_path_is_not_a_case():
    with pytest.raises(pa.InputError, match="must be of type Case"):
        pa.io.read_case("scans/007")


def test_a_misspelt_organ_is_named(tmp_path):
    settings = pa.io.write_settings(pa.liver.Settings(), tmp_path / "settings.yaml")
    decisions = pa.io.write_decisions(pa.liver.Decisions(scan="0"), tmp_path / "decisions.json")
    for read, path in ((pa.io.read_settings, settings), (pa.io.read_decisions, decisions)):
        with pytest.raises(pa.InputError, match="Did you mean 'liver'"):
            read(path, "Liver")
