from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy import ndimage

import parenchyma as pa
from parenchyma.image.grid import Grid
from parenchyma.liver.r2star.noise import estimate_noise
from parenchyma.liver.roi.automatic import find_roi
from parenchyma.liver.roi.section import cross_section
from parenchyma.phantoms.liver.anatomy import Abdomen, Tissue
from parenchyma.phantoms.liver.simulation import TEN_ECHO_TIMES_MS, simulate_liver
from parenchyma.phantoms.scanner import magnitude_noise
from parenchyma.stats.overlap import dice


def abdomen(seed=70, **options):
    return simulate_liver(seed, **{"matrix": 192, "echo_times_ms": TEN_ECHO_TIMES_MS, **options})


def assert_is_the_liver(mask, phantom, precision=0.96, recall=0.7):
    assert (mask & phantom.liver.array).sum() > precision * mask.sum()
    assert (mask & phantom.roi.array).sum() > recall * phantom.roi.array.sum()


def doubts(echoes):
    return " ".join(flag.message for flag in find_roi(echoes).flags if flag.name == "roi_doubtful")


@pytest.fixture(scope="module")
def phantom():
    return abdomen()


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 71, "r2star_per_s": 35},
        {"seed": 72, "r2star_per_s": 60, "fat_percent": 20, "field_strength_t": 3},
        {"seed": 73, "r2star_per_s": 200, "snr": 25, "coils": 8},
        {"seed": 74, "r2star_per_s": 500, "fat_suppressed": True, "coils": 1},
        {"seed": 75, "r2star_per_s": 1100, "background": "masked"},
        {
            "seed": 334,
            "r2star_per_s": 210,
            "fat_percent": 35,
            "snr": 200,
            "echo_times_ms": 2.3 * np.arange(1, 7),
        },
        {"seed": 77, "fat_percent": 35, "snr": 200, "echo_times_ms": 2.3 * np.arange(1, 7)},
        {"seed": 76, "echo_times_ms": [1.2, 3.5, 5.8]},
    ],
)
def test_the_roi_is_the_liver_and_nothing_else(options):
    phantom = abdomen(**options)
    found = find_roi(phantom.echoes)
    assert_is_the_liver(found.mask.array, phantom)
    assert not found.flags


def test_a_volume_is_followed_to_the_dome_and_not_into_the_lung():
    phantom = abdomen(slices=10, level_mm=55, matrix=128)
    mask = find_roi(phantom.echoes).mask.array
    assert_is_the_liver(mask, phantom)
    assert mask[:4].any(axis=(1, 2)).all()
    assert not mask[-1].any()


def test_stored_order_and_scale_change_nothing(phantom):
    mask = find_roi(phantom.echoes).mask
    for scale in (2.0**-20, 2.0**20):
        stored = replace(phantom.echoes, array=phantom.echoes.array * scale).reoriented("RAI")
        found = find_roi(stored).mask
        assert found.grid.matches(stored.grid)
        np.testing.assert_array_equal(found.on(mask.grid).array, mask.array)


def test_an_arm_against_the_side_changes_little(phantom):
    images = phantom.echoes.array.copy()
    rows, columns = np.nonzero(phantom.labels.array[0, :, 24:96] > 0)
    side = 24 + columns.min()
    arm = np.hypot(*(np.mgrid[:192, :192] - np.reshape([rows.mean(), side - 18], (2, 1, 1)))) < 20
    images[:, 0, arm] = 500
    found = find_roi(replace(phantom.echoes, array=images)).mask.array
    assert dice(found, find_roi(phantom.echoes).mask.array) > 0.97


def test_air_is_not_taken_for_liver_when_the_noise_is_underestimated():
    phantom = abdomen(r2star_per_s=1200, snr=25, coils=8, background="noise")
    noise = replace(estimate_noise(phantom.echoes), floor=0.0)
    assert_is_the_liver(find_roi(phantom.echoes, noise).mask.array, phantom)


@pytest.mark.parametrize("options", [{"level_mm": -55}, {"level_mm": 45}, {"r2star_per_s": 2200}])
def test_a_small_or_black_section_of_liver_is_not_doubted(options):
    assert not doubts(abdomen(**options).echoes)


def test_a_mirrored_scan_is_refused(phantom):
    with pytest.raises(pa.InputError, match="orientation"):
        find_roi(replace(phantom.echoes, array=phantom.echoes.array[..., ::-1]))


def test_sagittal_slices_are_refused(phantom):
    grid = Grid.from_axes(phantom.roi.grid.shape, phantom.roi.spacing_mm, "RIP")
    with pytest.raises(pa.InputError, match="these are sagittal"):
        find_roi(replace(phantom.echoes, grid=grid))


@pytest.mark.parametrize("half_axes", [(0, 0), (50, 75), (50, 40)], ids=["air", "bottle", "head"])
@pytest.mark.parametrize("sigma", [0, 0.02])
def test_an_image_with_no_liver_is_refused(phantom, half_axes, sigma):
    rows, columns = np.mgrid[-96:96, -96:96]
    inside = np.hypot(rows * half_axes[1], columns * half_axes[0]) < np.prod(half_axes)
    signal = inside * np.exp(-0.05 * phantom.echoes.echo_times_ms).reshape(-1, 1, 1, 1)
    images = magnitude_noise(np.random.default_rng(0), signal, sigma=sigma)
    with pytest.raises(pa.InputError, match="No liver was found"):
        find_roi(replace(phantom.echoes, array=images))


def test_a_slice_through_the_lungs_is_refused():
    chest = abdomen(slices=12, level_mm=70, matrix=96).echoes
    top = replace(chest, array=chest.array[:, -1:], grid=Grid((1, 96, 96), chest.grid.affine))
    with pytest.raises(pa.InputError, match="No liver was found"):
        find_roi(top)


@pytest.mark.parametrize("patient", ["normal", "borderline", "mild", "moderate", "severe"])
def test_a_real_patients_roi_is_whole_and_agrees_with_the_disc(real_data, patient):
    folder = real_data / "liver" / "iron_overload" / patient
    echoes, disc = pa.read_echoes(folder / "echoes"), pa.read_volume(folder / "roi.nii.gz")
    found = find_roi(echoes)
    mask, inside = found.mask.array, disc.on(echoes.grid).array > 0
    areas_cm2 = mask.sum(axis=(1, 2)) * echoes.spacing_mm[1:].prod() / 100
    assert ((areas_cm2 > 60) & (areas_cm2 < 260)).all()
    assert np.array([ndimage.binary_fill_holes(plane) for plane in mask])[inside].mean() > 0.9
    assert not found.flags
    whole, small = pa.liver.analyze(echoes), pa.liver.analyze(echoes, disc)
    assert whole.lic_mg_per_g == pytest.approx(small.lic_mg_per_g, rel=0.15, abs=0.3)
    assert 0.3 < whole.exclusion.vessel_percent < 10


def test_a_real_coronal_liver_is_found_on_the_right(real_data):
    echoes = pa.read_echoes(real_data / "liver" / "philips_nifti").upright()
    mask = find_roi(echoes).mask.array
    _, rows, columns = np.nonzero(mask)
    assert mask.any(axis=(1, 2)).all()
    assert 20 < rows.min() < rows.max() < 68
    assert columns.max() < 58
    assert not doubts(echoes)


def test_a_real_heart_that_touches_the_liver_is_not_a_lobe(real_data):
    mask = find_roi(pa.read_echoes(real_data / "liver" / "four_echoes").upright("axial")).mask.array
    assert np.nonzero(mask)[2].max() < 0.47 * mask.shape[2]


def test_a_wrong_argument_is_named(phantom):
    with pytest.raises(pa.InputError, match="echoes"):
        find_roi(phantom.roi)
    with pytest.raises(pa.InputError, match="noise"):
        find_roi(phantom.echoes, 10.0)


# Each case below fails when the rule that it names is switched off.

ENLARGED = {"spleen": 1.8, "left_lobe": 2.2, "stomach": 0.5}
OBESE = {"skin_fat_mm": 45.0, "inner_fat_mm": 8.0, "half_width_mm": 190.0, "half_depth_mm": 140.0}


def subject(seed, r2star_per_s, build=None, **options):
    """A small phantom, with some of its body's proportions set by `build`."""
    random = Abdomen.random
    with patch.object(Abdomen, "random", lambda rng: replace(random(rng), **(build or {}))):
        return abdomen(seed, r2star_per_s=r2star_per_s, **{"matrix": 128, **options})


def with_images(phantom, images):
    return replace(phantom, echoes=replace(phantom.echoes, array=images))


def with_iron_in_the_spleen(phantom):
    images = phantom.echoes.array.copy()
    images[:, phantom.labels.array == Tissue.SPLEEN] = np.median(images[:, phantom.roi.array], axis=1)[
        :, None
    ]
    return with_images(phantom, images)


def mirrored(phantom):
    return replace(phantom.echoes, array=phantom.echoes.array[..., ::-1])


@pytest.mark.parametrize(
    ("seed", "r2star_per_s", "options", "recall"),
    [
        pytest.param(101, 1200, {"shading": 1.5}, 0.75, id="vessel suppression"),
        pytest.param(124, 600, {"snr": 25, "coils": 8}, 0.9, id="noise in the spread and the edge threshold"),
        pytest.param(108, 35, {}, 0.92, id="field in the spread, and a lobe beyond a fissure"),
        pytest.param(117, 300, {"fat_percent": 25}, 0.92, id="iron and blood in the spread"),
        pytest.param(
            1, 210, {"fat_percent": 40, "echo_times_ms": 1.15 * np.arange(2, 8), "shading": 1.5}, 0.88,
            id="fat in the spread",
        ),
        pytest.param(113, 1200, {}, 0.8, id="wider outlier limit with iron"),
        pytest.param(127, 60, {"background": "masked", "fat_suppressed": True}, 0.8, id="vessel holes"),
        pytest.param(4, 200, {"build": OBESE, "level_mm": -25}, 0.8, id="several candidates"),
    ],
)  # fmt: skip
def test_a_rule_keeps_the_liver_whole(seed, r2star_per_s, options, recall):
    phantom = subject(seed, r2star_per_s, **options)
    assert_is_the_liver(find_roi(phantom.echoes).mask.array, phantom, recall=recall)


@pytest.mark.parametrize(
    ("seed", "r2star_per_s", "options", "precision"),
    [
        pytest.param(105, 150, {"level_mm": -35}, 0.955, id="major vessels"),
        pytest.param(104, 150, {"level_mm": -35}, 0.955, id="fat in fissures"),
        pytest.param(103, 60, {"level_mm": -35}, 0.96, id="weak edges with little iron"),
        pytest.param(102, 35, {"level_mm": 35}, 0.99, id="measured spread"),
    ],
)
def test_a_rule_keeps_other_tissue_out(seed, r2star_per_s, options, precision):
    phantom = subject(seed, r2star_per_s, **options)
    assert_is_the_liver(find_roi(phantom.echoes).mask.array, phantom, precision)


def test_a_large_arm_is_cut_from_the_trunk():
    phantom = subject(105, 300, level_mm=-35)
    parts, _ = ndimage.label(phantom.labels.array[0] > 0)
    rows, columns = np.nonzero(parts == parts[64, 64])
    radius, (row, column) = 45 / phantom.roi.spacing_mm[1], np.mgrid[:128, -32:128]
    arm = np.hypot(row - rows.mean(), column - (columns.min() - radius + 2)) < radius
    images = np.pad(phantom.echoes.array, ((0, 0), (0, 0), (0, 0), (32, 0)))
    images[:, 0, arm] = 500 * np.exp(-0.034 * phantom.echoes.echo_times_ms)[:, None]
    echoes = replace(phantom.echoes, array=images, grid=Grid((1, 128, 160), phantom.roi.grid.affine))
    found = find_roi(echoes, estimate_noise(phantom.echoes))
    assert_is_the_liver(found.mask.array[..., 32:], phantom, recall=0.92)
    assert not found.flags


def test_an_iron_loaded_spleen_that_touches_the_liver_is_left_out():
    phantom = with_iron_in_the_spleen(subject(4, 500, ENLARGED, level_mm=25))
    assert_is_the_liver(find_roi(phantom.echoes).mask.array, phantom, precision=0.97)


def test_a_dark_liver_that_crosses_the_midline_is_not_taken_for_lung():
    phantom = with_iron_in_the_spleen(subject(2, 2300, ENLARGED, level_mm=25))
    assert_is_the_liver(find_roi(phantom.echoes).mask.array, phantom, precision=0.8)


def test_underestimated_noise_neither_shrinks_the_roi_nor_adds_the_spleen():
    phantom = subject(70, 1200, snr=25, coils=8, background="noise")
    noise = replace(estimate_noise(phantom.echoes), floor=0.0)
    assert_is_the_liver(find_roi(phantom.echoes, noise).mask.array, phantom, recall=0.8)


def test_wall_that_resembles_liver_but_holds_a_little_fat_is_an_outlier():
    phantom = subject(110, 60, snr=100)
    roi, images = phantom.roi.array, phantom.echoes.array.copy()
    wall = roi & ~ndimage.binary_erosion(roi, np.ones((1, 3, 3)), 4)
    wall &= np.arange(128) < np.percentile(np.nonzero(roi)[2], 15)
    images[1::2, wall] *= 0.9
    assert find_roi(with_images(phantom, images).echoes).mask.array[wall].mean() < 0.2


def test_a_liver_full_of_nodules_is_doubted_as_ragged():
    phantom = subject(110, 150)
    rows, columns = np.mgrid[:128, :128] % 12 - 5
    nodules = phantom.liver.array & (np.hypot(rows, columns) < 3.2)
    images = phantom.echoes.array.copy()
    images[:, nodules] *= np.exp(0.13 * phantom.echoes.echo_times_ms)[:, None]
    assert "ragged" in doubts(with_images(phantom, images).echoes)


def test_a_mirrored_scan_with_a_large_left_lobe_is_doubted():
    phantom = subject(0, 300, {"left_lobe": 2.2, "stomach": 0.5}, level_mm=20)
    assert "lies on the left" in doubts(mirrored(phantom))


@pytest.mark.parametrize(("seed", "r2star_per_s", "level_mm"), [(20, 50, 0), (21, 200, 20), (23, 900, 0)])
def test_a_very_large_spleen_is_not_the_liver_even_in_a_mirrored_scan(seed, r2star_per_s, level_mm):
    phantom = subject(seed, r2star_per_s, {"spleen": 2.4}, level_mm=level_mm)
    assert not doubts(phantom.echoes)
    assert "lies on the left" in doubts(mirrored(phantom))


def test_thick_fat_under_the_skin_is_not_the_liver():
    phantom = subject(42, 500, OBESE, level_mm=-35)
    assert_is_the_liver(find_roi(phantom.echoes).mask.array, phantom, recall=0.5)


def test_the_body_wall_is_not_searched(phantom):
    section = cross_section(phantom.echoes, 0, estimate_noise(phantom.echoes))
    assert 8 < section.under_skin_mm[section.search_area].min() < 10


def test_with_little_iron_similar_tissue_behind_the_liver_is_not_a_lobe():
    phantom = subject(109, 60, shading=0)
    row, images = int(np.percentile(np.nonzero(phantom.roi.array)[1], 75)), phantom.echoes.array.copy()
    images[:, :, row : row + 2] *= np.where(phantom.liver.array[:, row : row + 2], 0.3, 1)
    assert not find_roi(with_images(phantom, images).echoes).mask.array[:, row + 2 :].any()


def test_the_top_of_the_dome_is_refused():
    with pytest.raises(pa.InputError, match="No liver was found"):
        find_roi(subject(140, 300, level_mm=62).echoes)


def test_a_coronal_liver_as_dark_as_lung_is_refused():
    scan = subject(2, 2200, ENLARGED, slices=36, matrix=80, echo_times_ms=TEN_ECHO_TIMES_MS[:6], level_mm=30)
    images = with_iron_in_the_spleen(scan).echoes.array[:, None, ::-1, 26]
    grid = Grid.from_axes((1, 36, 80), (8, *scan.roi.spacing_mm[[0, 2]]), "PIL")
    with pytest.raises(pa.InputError, match="No liver was found"):
        find_roi(replace(scan.echoes, array=images, grid=grid))


def test_a_real_head_is_refused(real_data):
    with pytest.raises(pa.InputError, match="No liver was found"):
        find_roi(pa.read_echoes(real_data / "dicom" / "philips_enhanced"))


@pytest.mark.parametrize(
    ("folder", "pixels"),
    [
        ("iron_overload/borderline/echoes", 8807),
        ("iron_overload/mild/echoes", 6349),
        ("iron_overload/moderate/echoes", 30392),
        ("iron_overload/severe/echoes", 5393),
        ("bipolar_3t", 3397),
        ("four_echoes", 12480),
        ("philips_nifti", 2039),
    ],
)
def test_a_real_roi_keeps_its_size(real_data, folder, pixels):
    """No reader has outlined these. The sizes are the method's own, and hold the rules that only trim."""
    found = find_roi(pa.read_echoes(real_data / "liver" / folder))
    assert found.mask.array.sum() == pytest.approx(pixels, abs=2)
