import pickle
from dataclasses import dataclass
from itertools import permutations, product
from typing import Literal

import numpy as np
import pytest

from dicom_files import from_itk
from parenchyma import EchoSeries, Grid, InputError, Volume
from parenchyma.decisions import MaskEdit
from parenchyma.image.itk import to_itk
from parenchyma.lung.decisions import Decisions
from parenchyma.settings import CheckedValues, Positive
from parenchyma.stats import dice, xor_error

ALL_AXES = ["".join(p) for sides in product("LR", "AP", "SI") for p in permutations(sides)]


@pytest.fixture
def volume():
    values = np.random.default_rng(0).random((3, 4, 5))
    return Volume(values, Grid.from_axes(values.shape, (15, 2, 2), "PIL", centre_mm=(3, -8, 40)))


def brightest_point(volume):
    return volume.grid.to_patient(np.unravel_index(volume.array.argmax(), volume.array.shape))


def test_any_axis_order_keeps_each_voxel_in_its_place(volume):
    for axes in ALL_AXES:
        stored = from_itk(to_itk(volume.reoriented(axes)))
        assert stored.grid.axes == axes
        assert brightest_point(stored) == pytest.approx(brightest_point(volume))
        assert stored.digest == volume.digest
        assert np.array_equal(stored.upright().array, volume.array)
        assert np.array_equal(stored.on(volume.grid).array, volume.array)


def test_digest_follows_voxels_and_geometry(volume):
    moved = Volume(volume.array, Grid.from_axes((3, 4, 5), (15, 2, 2), "PIL"))
    assert len({volume.digest, moved.digest, volume.with_array(volume.array * 2).digest}) == 3


def test_resampling_fills_the_field_of_view_and_no_more(volume):
    fine = Grid.from_axes((3, 12, 10), (15, 1, 1), "PIL", centre_mm=(3, -8, 40))
    ones = volume.with_array(np.ones(volume.grid.shape))
    assert ones.on(fine).array.sum() == 3 * 8 * 10
    assert ones.with_array(ones.array > 0).on(fine).array.sum() == 3 * 8 * 10


def test_a_volume_cannot_be_changed_through_its_source(volume):
    source = np.zeros(volume.grid.shape)
    frozen = volume.with_array(source)
    source += 1
    assert not frozen.array.any()
    assert not frozen.array.flags.writeable


def test_bad_geometry_and_echo_times_are_refused(volume):
    with pytest.raises(InputError, match="orientation"):
        Grid.from_axes((1, 2, 3), (1, 1, 1), "LRS")
    with pytest.raises(InputError, match="geometry"):
        Grid.from_axes((1, 2, 3), (0, 1, 1), "LPS")
    with pytest.raises(InputError, match="does not fit"):
        volume.with_array(np.zeros((2, 2, 2)))
    with pytest.raises(InputError, match="ascending"):
        EchoSeries(np.stack([volume.array] * 2), volume.grid, [2, 2])


@dataclass(frozen=True, kw_only=True)
class Example(CheckedValues):
    sigma_mm: Positive = 3.9
    method: Literal["otsu", "mean"] = "otsu"
    edit: MaskEdit = MaskEdit()


def test_options_convert_and_round_trip():
    options = Example(sigma_mm=np.float32(2), edit=MaskEdit(added=((1, 3),)))
    assert options == Example(**options.to_dict()) == pickle.loads(pickle.dumps(options))
    assert Example(sigma_mm="2.5").changes_from(Example()) == {"sigma_mm": 2.5}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sigma": 1}, "Did you mean 'sigma_mm'"),
        ({"method": "otsy"}, "Did you mean 'otsu'"),
        ({"sigma_mm": -1}, "sigma_mm cannot be -1"),
        ({"sigma_mm": float("nan")}, "sigma_mm cannot be nan"),
    ],
)
def test_options_name_what_is_wrong(values, message):
    with pytest.raises(InputError, match=message):
        Example(**values)


def test_an_edit_replays_exactly(volume):
    before, after = volume.array > 0.5, volume.array < 0.7
    edit = MaskEdit.from_masks(added=after & ~before, removed=before & ~after)
    assert np.array_equal(edit.apply(before), after)
    with pytest.raises(InputError, match="outside the scan"):
        edit.apply(before[:1])


def test_decisions_override_settings_only_on_their_own_scan(volume):
    decisions = Decisions(scan=volume.digest, settings={"sigma_mm": 1})
    combined = decisions.settings_for({"gas": volume}, Example(method="mean"))
    assert combined == Example(sigma_mm=1, method="mean")
    with pytest.raises(InputError, match="different scan"):
        decisions.settings_for({"gas": volume.with_array(volume.array + 1)}, Example())


def test_overlap():
    found, reference = np.array([1, 1, 1, 0, 0]), np.array([0, 0, 1, 1, 0])
    assert dice(found, reference) == 0.4
    assert xor_error(found, reference) == 1.5
    assert np.isnan(dice(found * 0, reference * 0))
