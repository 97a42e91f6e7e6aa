"""Each stage on small arrays whose answer can be worked out by hand, or against a library."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from skimage.filters import frangi
from skimage.morphology import ball, disk

from parenchyma import Grid, InputError, Volume, lung
from parenchyma.image.morphology import dilate, erode, whole_voxels
from parenchyma.lung.background import measure_snr
from parenchyma.lung.quality import heterogeneity_index
from parenchyma.lung.regions import defect_sizes_ml
from parenchyma.stats.overlap import dice

PAPER, ADULT = lung.Settings.paper(), lung.Settings(sizes_follow_lung=False)


def volume(array, spacing_mm=(15, 1.56, 1.56), axes="PIL"):
    return Volume(np.asarray(array), Grid.from_axes(np.shape(array), spacing_mm, axes))


def boxes(shape, *parts):
    mask = np.zeros(shape, bool)
    for part in parts:
        mask[part] = True
    return mask


@pytest.mark.parametrize(
    ("spacing_mm", "expected"),
    [
        ((15, 1.56, 1.56), [0, 2, 2]),
        ((15, 3.9, 3.9), [0, 1, 1]),
        ((15, 8, 8), [0, 1, 1]),
        ((1, 1, 1), [3, 3, 3]),
    ],
)
def test_erosion_is_rounded_to_whole_pixels_and_stays_in_thick_slices(spacing_mm, expected):
    assert whole_voxels(3.1, Grid.from_axes((9, 9, 9), spacing_mm, "PIL")).tolist() == expected


@pytest.mark.parametrize(("radii", "footprint"), [((0, 2, 2), disk(2)[None]), ((2, 2, 2), ball(2))])
def test_morphology_agrees_with_scipy(radii, footprint):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 30, 30)), 2) > 0
    eroded = ndimage.binary_erosion(mask, footprint, border_value=1)
    np.testing.assert_array_equal(erode(mask, np.array(radii)), eroded)
    np.testing.assert_array_equal(dilate(mask, np.array(radii)), ndimage.binary_dilation(mask, footprint))


def test_standardisation_maps_the_three_landmarks():
    proton = volume([[[4.0, 14.5, 25, 62.5, 100, 900]]])
    lungs = proton.with_array(proton.array < 500)
    assert lung.standardise(proton, lungs).array.ravel().tolist() == [1, 193, 385, 449, 512, 512]
    assert lung.standardise(proton, lungs, landmark=None).array[0, 0, 2] == np.ceil(1 + 511 * 21 / 96)


def test_training_finds_the_authors_landmark_when_the_minimum_is_zero():
    scans = [(volume([[[0.0, 5, top]]]), volume([[[1, 1, 1]]])) for top in (80, 4000)]
    assert lung.train_standard_landmark(scans) == pytest.approx(385, abs=1)
    with pytest.raises(InputError, match="No scans"):
        lung.train_standard_landmark([])


def test_the_papers_vesselness_agrees_with_scikit_image():
    rows, columns = np.indices((96, 96))
    ridge = np.exp(-((rows - 0.5 * columns - 20) ** 2) / 18) + np.exp(
        -((rows - 70) ** 2 + (columns - 30) ** 2) / 18
    )
    proton = volume(ridge[None] + np.random.default_rng(0).normal(0, 0.02, ridge.shape))
    lungs = proton.with_array(boxes((1, 96, 96), np.s_[:, 12:-12, 12:-12]))
    found = lung.find_vessels(proton, lungs, PAPER.replace(standardise=False))
    # scikit-image leaves out the scaling by sigma squared.
    scaled = found.standardised.array[0].astype(float) * 2.5**2
    expected = frangi(scaled, sigmas=[2.5], beta=0.5, gamma=15, black_ridges=False)
    assert dice(found.mask.array[0], (expected >= 0.15) & lungs.array[0]) > 0.95
    assert found.vesselness.array[0, 45, 50] > 0.9 > 0.25 > found.vesselness.array[0, 70, 30]


def test_isotropic_vesselness_finds_a_tube_across_the_slices_and_not_a_plate():
    _, rows, columns = np.indices((30, 60, 60))
    image = np.exp(-((rows - 15) ** 2 + (columns - 30) ** 2) / 8) + np.exp(-((rows - 45) ** 2) / 8)
    proton = volume(image, (2, 2, 2))
    found = lung.find_vessels(proton, proton.with_array(np.ones(image.shape, bool)), PAPER).mask.array
    assert found[:, 15, 30].all()
    assert not found[:, 40:50].any()


def test_p_l_is_the_share_in_the_first_of_ten_bins():
    image = volume([[[10, 12, 19.9, 20.1, 50, 60, 70, 110]]])
    histogram = lung.lung_histogram(image, image.with_array(np.ones((1, 1, 8))), robust=False)
    assert histogram.p_l_percent == 37.5


@pytest.mark.parametrize(
    ("p_l", "option"), [(0, "A"), (3.99, "A"), (4, "B"), (9.99, "B"), (10, "C"), (70, "C")]
)
def test_options_change_at_the_cutoffs(p_l, option):
    assert lung.choose_option(p_l) == option
    assert lung.choose_option(p_l, lung.Settings(option="B")) == "B"


@pytest.mark.parametrize(("option", "clusters", "share"), [("A", 5, 10), ("B", 4, 18.75), ("C", 4, 25)])
def test_each_option_takes_its_share_of_a_flat_histogram(option, clusters, share):
    image = volume(np.linspace(0, 1, 40_000).reshape(1, 200, 200))
    histogram = lung.lung_histogram(image, image.with_array(image.array >= 0), robust=False)
    rounds = lung.cluster_with_option(histogram, option)
    assert rounds.first.centroids.size == clusters
    assert rounds.vdp_percent == pytest.approx(share, abs=0.05)


def dark_voxels(image, lungs, threshold=0.2):
    histogram = lung.lung_histogram(volume(image), volume(lungs))
    return replace(lung.cluster_with_option(histogram, "C"), threshold=threshold)


def test_a_defect_reaches_its_half_height_border_and_keeps_a_vessel_that_crosses_it():
    image = np.ones((1, 70, 70))
    image[:, 18:42], image[:, 20:40], image[:, 55:60] = 0.4, 0.05, 0.4
    vessel = volume(boxes(image.shape, np.s_[:, :, 30:33]))
    refined = lung.refine_defects(dark_voxels(image, image > 0), vessel, ADULT).defects.array
    np.testing.assert_array_equal(
        refined & ~vessel.array, boxes(image.shape, np.s_[:, 18:42]) & ~vessel.array
    )
    assert refined[:, 19:41].all()


def test_mild_unevenness_in_a_healthy_lung_is_not_a_defect_although_k_means_splits_it():
    image = np.random.default_rng(0).normal(1, 0.02, (1, 70, 70))
    image[:, 10:40] *= np.linspace(0.7, 1, 30)[:, None]
    rounds = lung.cluster_with_option(lung.lung_histogram(volume(image), volume(image > 0)), "C")
    assert lung.refine_defects(rounds, settings=PAPER).defects.array.sum() > 100
    assert not lung.refine_defects(rounds).defects.array.any()


def test_the_three_constraints_each_take_their_own():
    shape = (1, 70, 70)
    lungs = boxes(shape, np.s_[:, 5:65, 5:65])
    vessel, rim, speckle = np.s_[:, 30:36, 20:40], np.s_[:, 5:7, 10:60], np.s_[:, 20:23, 20:40]
    peripheral = np.s_[:, 53:65, 20:40]
    rounds = dark_voxels(1.0 - boxes(shape, vessel, rim, speckle, peripheral), lungs)
    refined = lung.refine_defects(rounds, volume(boxes(shape, vessel)), PAPER)
    for found, part in zip(
        (refined.as_vessel, refined.as_rim, refined.as_speckle, refined.defects),
        (vessel, rim, speckle, peripheral),
        strict=True,
    ):
        np.testing.assert_array_equal(found.array, boxes(shape, part))
    assert refined.erosion_pixels == (0, 2, 2)


@pytest.mark.parametrize("axes", ["PIL", "RAS", "IRP"])
def test_touching_lungs_are_parted_at_their_junction(axes):
    shape = (20, 40, 64)
    right, left = boxes(shape, np.s_[2:18, 4:36, 4:34]), boxes(shape, np.s_[2:18, 4:36, 38:60])
    mask = volume(right | left | boxes(shape, np.s_[3:5, 10:14, 34:38]), (4, 4, 4)).reoriented(axes)
    sides = lung.split_sides(mask).reoriented("PIL").array
    assert (sides[right] == 1).all()
    assert (sides[left] == 2).all()


@pytest.mark.parametrize(("columns", "side"), [(np.s_[4:34], 1), (np.s_[36:60], 2)])
def test_a_single_lung_is_not_cut_in_two(columns, side):
    mask = boxes((20, 40, 64), np.s_[2:18, 4:36, columns])
    assert np.unique(lung.split_sides(volume(mask, (4, 4, 4))).array[mask]).tolist() == [side]


@pytest.mark.parametrize("axes", ["PIL", "SPL", "RAI"])
def test_regions_follow_the_patients_axes_with_equal_volumes(axes):
    lungs = np.ones((4, 9, 10), np.uint8)
    lungs[..., 5:] = 2
    top_front_right = boxes(lungs.shape, np.s_[:1, :3, :5])
    defects, labelled = (volume(a, (20, 5, 5)).reoriented(axes) for a in (top_front_right, lungs))
    regions = lung.regional_vdp(defects, labelled, labelled.with_array((labelled.array == 1) * 7))
    expected = {"right": 100 / 12, "apical": 12.5, "anterior": 12.5, "label_7": 100 / 12}
    for name, region in regions.items():
        assert region.vdp_percent == pytest.approx(expected.get(name, 0)), name
    assert regions["middle"].lung_volume_ml == pytest.approx(60)
    assert regions["unlabelled"].lung_volume_ml == pytest.approx(90)


@pytest.mark.parametrize("value", [True, np.uint8(1), np.float32(1), np.uint8(255)])
def test_a_mask_as_a_file_holds_it_is_split_into_sides(value):
    shape, spacing_mm = (3, 10, 24), (10, 10, 10)
    lungs, defects = boxes(shape, np.s_[..., 1:9], np.s_[..., 15:23]), boxes(shape, np.s_[..., 15:19])
    regions = lung.regional_vdp(volume(defects, spacing_mm), volume(lungs * value, spacing_mm))
    assert (regions["right"].vdp_percent, regions["left"].vdp_percent) == (0, 50)


def test_defects_are_counted_in_3d_and_by_lung():
    lungs = np.ones((3, 10, 10), np.uint8)
    lungs[..., 5:] = 2
    defects = boxes(lungs.shape, np.s_[:2, :2, :2], np.s_[0, 8, 3:6])
    sizes = defect_sizes_ml(volume(defects, (10, 10, 10)), volume(lungs, (10, 10, 10)))
    np.testing.assert_allclose(sizes, [8, 2, 1])


def test_noise_ignores_padding_and_the_trachea():
    image = np.random.default_rng(0).rayleigh(7, (6, 100, 100))
    lungs = boxes(image.shape, np.s_[2:4, 40:80, 30:70])
    image[lungs], image[:, :20], image[:, 22:30, 45:55] = 200, 0, 400
    assert measure_snr(volume(image), volume(lungs)) == pytest.approx(200 / 7, rel=0.02)
    assert measure_snr(volume(image * lungs), volume(lungs)) is None


def test_lungs_that_hold_only_noise_are_refused():
    image = np.random.default_rng(0).rayleigh(7, (6, 100, 100))
    with pytest.raises(InputError, match="only noise"):
        measure_snr(volume(image), volume(boxes(image.shape, np.s_[2:4, 40:80, 30:70])))


def test_heterogeneity_agrees_with_a_plain_loop():
    image = np.random.default_rng(0).gamma(20, 5, (2, 14, 14))
    ventilated = boxes(image.shape, np.s_[:, 2:12, 3:11])
    local = ndimage.generic_filter(
        np.where(ventilated, image, np.nan),
        lambda near: np.nanstd(near) / np.nanmean(near) if np.isfinite(near[4]) else 0,
        (1, 3, 3),
    )
    expected = 100 * np.ptp(np.percentile(local[ventilated], [25, 75]))
    assert heterogeneity_index(volume(image), volume(ventilated)) == pytest.approx(expected, rel=1e-3)
    assert heterogeneity_index(volume(image), volume(ventilated & False)) is None


def test_cohort_cutoffs_are_the_two_thirds_point_and_otsus_threshold():
    lower, upper = lung.cohort_cutoffs([20, 1, 2, 2.5, 3, 3.5, 3.8, 4, 5, 16])
    assert (lower, upper) == (pytest.approx(4), pytest.approx(10.5))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3], "at least 6"),
        ([1, 2, 3, 4, 5, np.nan], "of which 5"),
        ([1, 2, 3, 4, 5, "failed"], "must be a number.*failed"),
        ([1, 2, 30, 31, 32, 33], "not below"),
    ],
)
def test_a_cohort_that_cannot_give_cutoffs_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        lung.cohort_cutoffs(values)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"p_l_cutoffs_percent": (10, 4)}, "lower cutoff first"),
        ({"binning_edges": (0.1, 0.3, 0.2, 0.5, 0.6)}, "ascending"),
        ({"standard_landmark": 600}, "standard_landmark"),
        ({"method": "adaptive_kmean"}, "Did you mean 'adaptive_kmeans'"),
    ],
)
def test_impossible_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        lung.Settings(**changes)
