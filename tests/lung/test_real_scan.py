"""The real gas scan, against figures from a plain SimpleITK and scikit-learn implementation."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from dicom_files import from_itk
from parenchyma import lung

CLUSTERING_ALONE = lung.Settings.paper().replace(
    bias_correction="none", erosion_mm=0, hierarchical_subclusters=2
)


@pytest.fixture(scope="module")
def scan(real_data):
    folder = real_data / "lung" / "gas_with_mask"
    return [
        from_itk(sitk.ReadImage(folder / name)) for name in ("ventilationImage.nii.gz", "lungMask.nii.gz")
    ]


def with_bright_voxel(gas, mask, factor):
    array, inside = gas.array.astype(float), mask.array > 0
    array[tuple(np.argwhere(inside)[5000])] = factor * array[inside].max()
    return gas.with_array(array)


def test_clustering_alone_gives_the_reference_figures(scan):
    result = lung.analyze(scan[0], mask=scan[1], settings=CLUSTERING_ALONE)
    found = {name: method.vdp_percent for name, method in result.methods.items()}
    assert result.p_l_percent == pytest.approx(8.73, abs=0.01)
    assert result.option == "B"
    assert found["adaptive_kmeans"] == pytest.approx(12.23, abs=0.01)
    assert found["hierarchical_kmeans"] == pytest.approx(6.51, abs=0.01)
    assert 100 * np.mean(
        result.gas.array[result.lungs.array > 0] < result.methods["mean_threshold"].edges[0]
    ) == pytest.approx(16.27, abs=0.01)
    assert found["linear_binning"] == pytest.approx(5.01, abs=0.02)


def test_the_literal_p_l_hangs_on_the_brightest_voxel(scan):
    result = lung.analyze(with_bright_voxel(*scan, 1.5), mask=scan[1], settings=CLUSTERING_ALONE)
    assert (result.p_l_percent, result.option) == (pytest.approx(21.6, abs=0.1), "C")


def test_the_papers_n4_gives_the_reference_figures(scan):
    result = lung.analyze(scan[0], mask=scan[1], settings=lung.Settings.paper())
    assert result.p_l_percent == pytest.approx(7.36, abs=0.03)
    assert result.methods["linear_binning"].vdp_percent == pytest.approx(3.83, abs=0.02)
    found, inside = result.methods["mean_threshold"], result.lungs.array > 0
    below = inside & (found.image.array < found.edges[0])
    assert 100 * below[inside].mean() == pytest.approx(12.83, abs=0.05)
    np.testing.assert_array_equal(found.defects.array, ndimage.median_filter(below, (1, 3, 3)) & inside)
    assert result.vdp_percent == result.paper_vdp_percent == pytest.approx(3.9, abs=0.1)


def test_the_default_p_l_keeps_its_meaning_and_ignores_a_bright_voxel(scan):
    settings = lung.Settings(bias_correction="none")
    clean = lung.analyze(scan[0], mask=scan[1], settings=settings)
    assert (clean.p_l_percent, clean.option) == (pytest.approx(8.73, abs=1), "B")
    for factor in (1.2, 1.5, 10):
        moved = lung.analyze(with_bright_voxel(*scan, factor), mask=scan[1], settings=settings)
        assert moved.p_l_percent == pytest.approx(clean.p_l_percent, abs=0.2)
        assert moved.vdp_percent == pytest.approx(clean.vdp_percent, abs=0.1)
