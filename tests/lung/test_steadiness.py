"""What must not move the headline: a cutoff, a little noise, the size of the chest, or no erosion."""

import numpy as np
import pytest

from parenchyma import Grid, Volume, lung, phantoms, read_volume
from parenchyma.lung.kmeans import option_weights
from parenchyma.lung.vessels import _eigenvalues

PAPER = lung.Settings.paper()


@pytest.fixture(scope="module")
def scan():
    return phantoms.simulate_lung(8, vdp_percent=10, snr=30, shape=(14, 128, 128), spacing_mm=(17, 2.9, 2.9))


@pytest.fixture(scope="module")
def result(scan):
    return lung.analyze(scan.gas, scan.proton, scan.mask)


@pytest.mark.parametrize(
    ("p_l", "weights"),
    [
        (2, {"A": 1}),
        (4, {"A": 0.5, "B": 0.5}),
        (5.8, {"B": 1}),
        (12, {"B": 0.25, "C": 0.75}),
        (14, {"C": 1}),
    ],
)
def test_an_option_counts_for_half_at_its_cutoff(p_l, weights):
    assert option_weights(p_l) == pytest.approx(weights)
    assert option_weights(p_l, PAPER) == {lung.choose_option(p_l): 1}
    assert option_weights(p_l, lung.Settings(option="B")) == {"B": 1}


def test_the_threshold_is_continuous_in_a_cutoff_unless_it_is_the_papers(result):
    histogram, cutoffs = result.histogram, np.linspace(0.3, 3, 100) * result.p_l_percent
    ends = [lung.cluster_with_option(histogram, option).threshold for option in "BA"]
    for settings, largest_step in ((lung.Settings(), (0, 0.07)), (PAPER, (0.999, 1.001))):
        moved = (settings.replace(p_l_cutoffs_percent=(cutoff, 100)) for cutoff in cutoffs)
        thresholds = np.array([lung.cluster_adaptively(histogram, one).threshold for one in moved])
        assert thresholds[[0, -1]] == pytest.approx(ends)
        assert largest_step[0] < np.abs(np.diff(thresholds)).max() / np.ptp(ends) < largest_step[1]


@pytest.mark.parametrize("borders", [True, False])
def test_the_vdp_at_a_cutoff_is_halfway_between_the_options(result, borders):
    settings = lung.Settings(p_l_cutoffs_percent=(result.p_l_percent, 100), half_height_borders=borders)
    halfway = lung.reanalyze(result, settings)
    assert halfway.vdp_percent == pytest.approx(
        np.mean([halfway.option_vdp_percent[one] for one in "AB"]), abs=0.01
    )


def test_the_options_still_order_the_vdp(result):
    assert result.option_vdp_percent["A"] < result.option_vdp_percent["B"] < result.option_vdp_percent["C"]


def test_noise_hardly_moves_the_vdp(result, scan):
    sd = scan.gas.array[scan.mask.array].mean() * np.sqrt(1 / 10**2 - 1 / 30**2)
    real, imaginary = np.random.default_rng(0).normal(0, sd, (2, *scan.gas.grid.shape))
    noisy = lung.analyze(
        scan.gas.with_array(np.hypot(scan.gas.array + real, imaginary)), scan.proton, scan.mask
    )
    assert noisy.vdp_percent == pytest.approx(result.vdp_percent, abs=0.5)


def test_a_child_reads_as_an_adult_does(result, scan):
    grid = Grid(scan.gas.grid.shape, np.diag([0.5, 0.5, 0.5, 1]) @ scan.gas.grid.affine)
    child = lung.analyze(*(Volume(image.array, grid) for image in (scan.gas, scan.proton, scan.mask)))
    for method in ("adaptive_kmeans", "partial_volume"):
        assert child.methods[method].vdp_percent == pytest.approx(result.methods[method].vdp_percent, abs=0.5)
    assert (
        lung.reanalyze(child, lung.Settings(sizes_follow_lung=False)).vdp_percent < result.vdp_percent - 0.5
    )


def test_less_erosion_never_lowers_the_vdp(result):
    readings = [lung.reanalyze(result, lung.Settings(erosion_mm=size)).vdp_percent for size in (0, 3.1, 6, 9)]
    assert readings == sorted(set(readings), reverse=True)


def test_every_result_has_the_figure_by_the_papers_rules(result, scan):
    expected = lung.analyze(scan.gas, scan.proton, scan.mask, PAPER).vdp_percent
    tuned = lung.reanalyze(result, lung.Settings(method="partial_volume", erosion_mm=8))
    assert result.summary()["paper_vdp_percent"] == tuned.paper_vdp_percent == expected < result.vdp_percent


def test_the_mean_threshold_reads_a_shaded_healthy_lung_as_healthy():
    scan = phantoms.simulate_lung(
        4, vdp_percent=0, shading=0.25, shape=(16, 88, 88), spacing_mm=(15, 4.2, 4.2)
    )
    found = lung.analyze(scan.gas, mask=scan.mask).methods["mean_threshold"]
    assert found.vdp_percent < 2
    assert found.preprocessing == "coil field, 3 x 3 median"


@pytest.mark.parametrize("size", [2, 3])
def test_the_hessians_eigenvalues_agree_with_lapack(size):
    halves = np.random.default_rng(0).normal(0, 20, (500, size, size)).astype(np.float32)
    matrices = np.concatenate([halves + halves.swapaxes(1, 2), np.float32([0 * np.eye(size), np.eye(size)])])
    found = _eigenvalues(list(matrices[:, *np.triu_indices(size)].T))
    np.testing.assert_allclose(np.transpose(found), np.linalg.eigvalsh(matrices), atol=0.01)


def test_a_real_childs_thin_defects_survive_the_automatic_cavity(real_data):
    folder, shrink = real_data / "lung" / "xenon_and_proton", np.diag([0.6, 0.6, 0.6, 1])
    adult = [read_volume(folder / name) for name in ("1001_CPIR_Ventilation", "601_CPIR_Anatomical")]
    child = [Volume(image.array, Grid(image.grid.shape, shrink @ image.grid.affine)) for image in adult]
    assert lung.preview(*child).vdp_percent == pytest.approx(lung.preview(*adult).vdp_percent, abs=1.5)
