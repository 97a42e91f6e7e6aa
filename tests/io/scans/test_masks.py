"""A mask lands where it was drawn, however it was stored, and another scan's mask is refused."""

from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import parenchyma as pa
from dicom_files import from_itk
from parenchyma.image.itk import to_itk
from parenchyma.masks import place_mask

GRID = pa.Grid.from_axes((9, 128, 128), (15, 3.125, 3.125), "PIL", centre_mm=(7.3, -41.2, 20.6))
CENTRES_MM = np.array([(-60, -41.2, 30), (80, -30, 0)])


def labels_on(grid):
    """Two balls at fixed places in the patient."""
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    balls = [np.linalg.norm(points - centre, axis=-1) < 50 for centre in CENTRES_MM]
    return pa.Volume(balls[0] + 2 * balls[1], grid)


LABELS = labels_on(GRID)
TRUTH = LABELS.array > 0
GAS = LABELS.with_array(TRUTH * 100.0 + 1)


def moved(grid, *, by_mm=(0, 0, 0), spacing_mm=None, shape=None, axes="PIL"):
    centre = grid.to_patient((np.array(grid.shape) - 1) / 2) + by_mm
    return pa.Grid.from_axes(shape or grid.shape, spacing_mm or grid.spacing_mm, axes, centre_mm=centre)


@pytest.mark.parametrize(
    "array",
    [
        TRUTH,
        TRUTH.astype(np.uint8) * 255,
        TRUTH * 1e-6,
        TRUTH * np.float32(0.9999999) + 1e-8,
        np.where(TRUTH, 1, np.nan),
        LABELS.array,
        np.choose(LABELS.array, [0, 1, 255]),
        np.choose(LABELS.array, [-1, 101.0, 2000.0]),
    ],
    ids=["bool", "255", "tiny", "float noise", "nan outside", "labels", "far labels", "float labels"],
)
def test_any_way_of_marking_voxels(array):
    placed = place_mask(pa.Volume(array, GRID), GRID)
    assert placed.array.dtype == bool
    np.testing.assert_array_equal(placed.array, TRUTH)


@pytest.mark.parametrize("kind", ["probability", "bytes", "labels"])
def test_soft_edges_are_cut_at_half_height(kind):
    soft = ndimage.gaussian_filter((LABELS.array if kind == "labels" else TRUTH) * 1.0, (0, 1, 1))
    placed = place_mask(pa.Volume((soft * 255).round() if kind == "bytes" else soft, GRID), GRID)
    assert pa.stats.dice(placed.array, TRUTH) > 0.96


def test_every_axis_order_and_direction():
    for order in permutations(["AP", "SI", "RL"]):
        for side in (0, 1):
            stored = LABELS.reoriented("".join(pair[side] for pair in order))
            np.testing.assert_array_equal(place_mask(stored, GRID).array, TRUTH)


@pytest.mark.parametrize("axes", ["PIL", "RSA"])
@pytest.mark.parametrize("decimals", [1, 2])
def test_rounded_spacing_and_origin(axes, decimals):
    stored = LABELS.reoriented(axes)
    affine = stored.grid.affine.round(decimals)
    affine[:, 3] = affine[:, 3].round()
    np.testing.assert_array_equal(
        place_mask(pa.Volume(stored.array, pa.Grid(stored.grid.shape, affine)), GRID).array, TRUTH
    )


def test_a_crop_and_a_single_slice():
    crop = from_itk(to_itk(LABELS)[20:120, 30:100, 1:])
    np.testing.assert_array_equal(place_mask(crop, GRID).array, TRUTH)
    one = place_mask(from_itk(to_itk(LABELS)[:, :, 5:6]), GRID).array
    np.testing.assert_array_equal(one[5], TRUTH[5])
    assert one.sum() == TRUTH[5].sum() > 0


@pytest.mark.parametrize("name", ["roi.nii.gz", "roi.mha"])
def test_an_axial_roi_saved_as_2d(tmp_path, name):
    grid = moved(GRID, shape=(1, 64, 64), spacing_mm=(8, 5, 5), axes="SPL")
    sitk.WriteImage(sitk.Cast(to_itk(labels_on(grid)), sitk.sitkUInt8)[:, :, 0], tmp_path / name)
    np.testing.assert_array_equal(
        place_mask(pa.read_volume(tmp_path / name), grid).array, labels_on(grid).array > 0
    )


def test_an_array_with_stated_geometry_takes_the_position_of_the_other():
    stated = pa.read_volume(LABELS.reoriented("ILP").array, spacing_mm=(3.1, 3.1, 15), orientation="ILP")
    np.testing.assert_array_equal(place_mask(stated, GRID).array, TRUTH)
    np.testing.assert_array_equal(place_mask(LABELS, stated.upright().grid).array, TRUTH)
    with pytest.raises(pa.InputError, match="another scan"):
        place_mask(pa.read_volume(TRUTH[1:], spacing_mm=GRID.spacing_mm, orientation="PIL"), GRID)


SAME_VIEW = moved(GRID, shape=(27, 256, 256), spacing_mm=(5, 1.5625, 1.5625))
SAME_SLICES = moved(GRID, by_mm=(0, 0, 8.6))
OWN_PLAN = moved(GRID, by_mm=(11, -9, 23), shape=(70, 80, 96), spacing_mm=(4, 4, 4), axes="SPL")


@pytest.mark.parametrize(
    ("grid", "evidence"),
    [
        (SAME_VIEW, {}),
        (SAME_SLICES, {"gas": GAS.with_array(np.ones(GRID.shape))}),
        (OWN_PLAN, {"proton": OWN_PLAN.reoriented("RAI")}),
        (OWN_PLAN, {"gas": GAS}),
    ],
    ids=["same field of view", "same slices", "proton given", "holds the gas"],
)
def test_drawn_on_the_proton_grid(grid, evidence):
    placed = place_mask(labels_on(grid), GRID, **evidence).array
    assert pa.stats.dice(placed, TRUTH) > 0.95
    apart = np.subtract(ndimage.center_of_mass(placed), ndimage.center_of_mass(TRUTH)) * GRID.spacing_mm
    assert np.abs(apart).max() < 1.5


@pytest.mark.parametrize(
    "grid",
    [
        moved(GRID, by_mm=(25, 0, 0)),
        moved(GRID, by_mm=(0, 15, 0)),
        moved(GRID, by_mm=(9, 7, -22)),
        moved(GRID, spacing_mm=(15, 2.5, 2.5)),
    ],
    ids=["whole voxels aside", "a slice deeper", "table moved", "other pixels"],
)
def test_the_same_matrix_from_another_scan(grid):
    for evidence in ({}, {"gas": GAS}, {"gas": GAS, "proton": OWN_PLAN}):
        with pytest.raises(pa.InputError, match="another scan"):
            place_mask(pa.Volume(TRUTH, grid), GRID, **evidence)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (LABELS.with_array(np.zeros(GRID.shape)), "ROI is empty"),
        (LABELS.with_array(np.full(GRID.shape, np.nan)), "ROI is empty"),
        (pa.Volume(TRUTH, moved(GRID, by_mm=(0, 500, 0))), "off the image: 100%"),
        (
            LABELS.with_array(np.random.default_rng(0).rayleigh(100, GRID.shape).round()),
            "looks like an image",
        ),
        (LABELS.with_array(np.random.default_rng(0).rayleigh(1, GRID.shape)), "looks like an image"),
    ],
)
def test_unusable_masks(mask, cause):
    with pytest.raises(pa.InputError, match=cause):
        place_mask(mask, GRID, name="ROI")


def test_a_mask_with_slices_that_the_scan_lacks():
    with pytest.raises(pa.InputError, match="off the image"):
        place_mask(LABELS, pa.Grid((5, 128, 128), GRID.affine))
