import numpy as np
import pytest
from scipy import ndimage

import parenchyma as pa
from parenchyma.image.grid import Grid
from parenchyma.image.network import WorkingVoxels, model_file, sliding_window
from parenchyma.image.resampling import cropped
from parenchyma.lung.airways import (
    AirwaySettings,
    clean_labels,
    predict_labels,
    relative_signal,
    segment_airways,
)
from parenchyma.phantoms import simulate_gas
from parenchyma.stats import dice


@pytest.fixture(scope="module")
def phantom():
    return simulate_gas(11)


@pytest.fixture(scope="module")
def found(phantom):
    return segment_airways(phantom.gas)


@pytest.mark.parametrize(
    "options",
    [
        {"geometry": "coronal"},
        {"geometry": "axial", "vdp_percent": 45},
        {"geometry": "isotropic", "size": 0.65},
        {"shape": (16, 225, 193), "spacing_mm": (15, 1.56, 1.56)},
    ],
    ids=["coronal", "axial and severe", "isotropic child", "fine pixels"],
)
def test_lung_and_airways_of_unseen_subjects(options):
    scan = simulate_gas(12, **options)
    labelled = segment_airways(scan.gas)
    assert dice(labelled.ventilated.array, scan.ventilated.array) > 0.95
    assert dice(labelled.airways.array, scan.airways.array) > 0.8


@pytest.mark.parametrize("axes", ["RAS", "ILA"])
def test_stored_order_changes_nothing(phantom, found, axes):
    turned = segment_airways(phantom.gas.reoriented(axes)).labels
    assert turned.grid.axes == axes
    assert np.array_equal(turned.on(phantom.gas.grid).array, found.labels.array)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_intensity_scale_changes_nothing(phantom, found, scale):
    scaled = segment_airways(phantom.gas.with_array(phantom.gas.array * scale))
    assert np.array_equal(scaled.labels.array, found.labels.array)


def test_a_hot_voxel_nan_and_zero_padding_barely_matter(phantom, found):
    image = np.pad(phantom.gas.array, [(0, 0), (64, 64), (64, 64)])
    image[8, 128, 100], image[0, 70, 70] = 1e9, np.nan
    grid = Grid.from_axes(image.shape, phantom.gas.spacing_mm, "PIL")
    ventilated = segment_airways(pa.Volume(image, grid)).ventilated.array
    assert dice(ventilated[:, 64:-64, 64:-64], found.ventilated.array) > 0.99


def test_the_network_is_spared_the_empty_field_of_view(phantom):
    seen = []

    def network(window):
        seen.append(window.size)
        return np.stack([0 * window, 1 + 0 * window, 0 * window])

    shown = predict_labels(network, phantom.gas).array > 0
    assert shown[phantom.ventilated.array | phantom.airways.array].all()
    assert sum(seen) < 0.75 * 2 * shown.size


def test_ventilated_lung_is_scaled_to_about_one(phantom):
    lung = WorkingVoxels.of(phantom.gas).from_scan(phantom.ventilated.array) > 0.5
    assert np.median(relative_signal(phantom.gas)[lung]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("shape", [(1, 5, 9), (33, 40, 150), (70, 64, 65)])
def test_windows_cover_every_voxel(shape):
    image, sizes = np.random.default_rng(0).random(shape, np.float32), set()

    def network(window):
        sizes.update(window.shape)
        return np.stack([window, 2 * window, -window])

    scores = sliding_window(network, image, (32, 32, 32))
    assert np.allclose(scores, [image, 2 * image, -image], atol=1e-5)
    assert sizes <= {8, 16, 24, 32}


def test_cleaning_mends_strays_and_keeps_the_rest():
    right = np.zeros((4, 110, 60), np.uint8)
    right[:, 60:100, 5:25] = right[:, 60:100, 35:55] = 1
    right[1, 104, 10] = 1  # a scrap of lung
    right[1, 45:70, 29:32] = right[1, 70, 25:31] = right[1, 72, 34] = 2  # a tree with a gap
    right[1, 30, 30] = 2  # the pharynx
    wrong = right.copy()
    wrong[3, 96:99, 5], wrong[0, 2:5, 28:31] = 2, 1
    cleaned = clean_labels(pa.Volume(wrong, Grid.from_axes(wrong.shape, (15, 4, 4), "PIL")))
    assert np.array_equal(cleaned.array, right)
    assert not clean_labels(cleaned.with_array(0 * right)).array.any()


def test_a_site_model_is_used_and_named(phantom, found, tmp_path):
    # Appending a doc string, field 6 of the ONNX message, makes another file with the same weights.
    (tmp_path / "site.onnx").write_bytes(model_file("airway").read_bytes() + b"\x32\x04site")
    site = segment_airways(phantom.gas, AirwaySettings(airway_model=str(tmp_path / "site.onnx")))
    assert np.array_equal(site.labels.array, found.labels.array)
    assert site.model_sha256 != found.model_sha256
    assert "site's own" in site.methods_text()
    assert "simulated scans only" in found.methods_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), (b"", "not an airway model"), (b"notes", "not an airway model")],
)
def test_a_wrong_model_file_is_refused(phantom, tmp_path, content, message):
    if content is not None:
        (tmp_path / "site.onnx").write_bytes(content)
    with pytest.raises(pa.InputError, match=message):
        segment_airways(phantom.gas, AirwaySettings(airway_model=str(tmp_path / "site.onnx")))


def test_an_image_without_signal_is_refused(phantom):
    with pytest.raises(pa.InputError, match="no signal"):
        segment_airways(phantom.gas.with_array(np.zeros(phantom.gas.grid.shape)))


def test_the_shipped_weights_are_small():
    assert model_file("airway").stat().st_size < 10e6


def test_real_scan_against_its_published_mask(real_data):
    gas = pa.read_volume(real_data / "lung/gas_with_mask/ventilationImage.nii.gz")
    mask = pa.read_volume(real_data / "lung/gas_with_mask/lungMask.nii.gz").on(gas.grid).array > 0
    labelled = segment_airways(gas)
    assert labelled.ventilated.array[mask].mean() >= 0.90
    assert dice(labelled.ventilated.array, mask) >= 0.83
    assert labelled.airways.array[mask].mean() < 0.03


@pytest.mark.parametrize("geometry", ["coronal", "axial", "isotropic"])
@pytest.mark.parametrize("slices", [1, 2, 3])
def test_a_thin_stack_is_labelled_like_the_same_slices_of_a_whole_scan(geometry, slices):
    gas = simulate_gas(5, geometry=geometry).gas.upright()
    whole = segment_airways(gas).ventilated.array
    first = whole.sum(axis=(1, 2)).argmax()
    box = (slice(first, first + slices), slice(0, None), slice(0, None))
    assert dice(segment_airways(cropped(gas, box)).ventilated.array, whole[box]) > 0.93


def test_real_single_slices_against_their_published_classes(real_data):
    overlaps = []
    for file in sorted((real_data / "gas" / "slices").glob("*_gas.nii.gz")):
        classes = pa.read_volume(file.with_name(file.name.replace("gas", "classes")))
        overlaps.append(dice(segment_airways(pa.read_volume(file)).ventilated.array, classes.array > 1))
    assert min(overlaps) > 0.8 and np.median(overlaps) > 0.93


@pytest.mark.parametrize(
    "path",
    [
        "gas_with_mask/ventilationImage.nii.gz",
        "xenon_and_proton/1001_CPIR_Ventilation",
        "xenon_radial_3d/gas.nii.gz",
    ],
)
def test_real_airways_are_one_central_tree(real_data, path):
    gas = pa.read_volume(real_data / "lung" / path)
    labelled = segment_airways(gas)
    airways, lung = (
        gas.grid.to_patient(np.argwhere(v.array)) for v in (labelled.airways, labelled.ventilated)
    )
    parts = ndimage.label(labelled.airways.array, np.ones((3, 3, 3)))[0]
    assert 15 < len(airways) * gas.grid.voxel_ml < 120
    assert np.bincount(parts[parts > 0]).max() > 0.9 * len(airways)
    assert abs(airways[:, 0].mean() - lung[:, 0].mean()) < 20
    # Both main bronchi widen it, and the trachea reaches the apex.
    assert 45 < np.ptp(airways[:, 0]) < 130
    assert airways[:, 2].max() > np.percentile(lung[:, 2], 99.5)


def test_a_real_trachea_at_20_mm_resolution_is_not_lung(real_data):
    gas = pa.read_volume(real_data / "gas/low_resolution/gas.nii.gz")
    labelled = segment_airways(gas)
    airways, lung = (
        gas.grid.to_patient(np.argwhere(v.array)) for v in (labelled.airways, labelled.ventilated)
    )
    assert 15 < len(airways) * gas.grid.voxel_ml < 120
    assert abs(airways[:, 0].mean() - lung[:, 0].mean()) < 20
    assert airways[:, 2].max() > lung[:, 2].max()
