"""The lung cavity from a proton image alone."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import parenchyma as pa
from parenchyma.image.morphology import bounding_box
from parenchyma.image.network import model_file, open_model
from parenchyma.image.resampling import block_mean, cropped
from parenchyma.lung import CavitySettings, find_cavity
from parenchyma.lung.cavity.fcm import spatial_fuzzy_c_means
from parenchyma.lung.cavity.outline import settle_edge
from parenchyma.reuse import StageCache
from parenchyma.stats.overlap import dice

GROWING = CavitySettings(cavity_method="region_growing")


@pytest.fixture(scope="module")
def chest():
    return pa.phantoms.simulate_lung(61)


def drawn_chest(*, wall_mm=8.0):
    """Two boxes of lung with a trachea and bronchi, and a stomach as dark as lung under the left one."""
    grid = pa.Grid.from_axes((50, 90, 90), (4, 4, 4), "PIL")
    x, y, z = np.moveaxis(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    lungs = (np.abs(np.abs(x) - 75) < 45) & (np.abs(y) < 60) & (z > -50) & (z < 110)
    trachea = (np.hypot(x, y) < 9) & (z > 50)
    bronchi = (np.hypot(z - 52, y) < 7) & (np.abs(x) < 35)
    stomach = (np.hypot(x - 70, y) < 40) & (z < -50 - wall_mm) & (z > -130)
    body = (np.abs(x) < 150) & (np.abs(y) < 85)
    image = 100.0 * body * np.where(lungs | trachea | bronchi | stomach, 0.08, 1)
    return pa.Volume(image, grid), lungs, trachea, stomach


@pytest.mark.parametrize("geometry", ["coronal", "axial", "isotropic"])
def test_the_automatic_cavity_finds_each_lung_and_leaves_out_the_airways(geometry):
    scan = pa.phantoms.simulate_lung(62, geometry=geometry, shading=0.3)
    lungs = find_cavity(scan.proton).lungs.array
    for side in (1, 2):
        assert dice(lungs == side, scan.lungs.array == side) > 0.95
    assert (lungs > 0)[scan.airways.array].mean() < 0.15


@pytest.mark.parametrize("wall_mm", [4, 8])
def test_trachea_and_stomach_stay_out(wall_mm):
    proton, lungs, trachea, stomach = drawn_chest(wall_mm=wall_mm)
    found = find_cavity(proton).mask.array
    assert dice(found, lungs) > 0.98
    assert not (found & trachea).any()
    assert found[stomach].mean() < 0.02


def test_stored_order_scale_and_offset_change_nothing(chest):
    expected = find_cavity(chest.proton).mask
    turned = find_cavity(chest.proton.reoriented("RSA")).mask
    assert turned.grid.axes == "RSA"
    assert np.array_equal(turned.reoriented(expected.grid.axes).array, expected.array)
    for scale, offset in ((1e-6, 0), (1e6, 0), (1, -80)):
        found = find_cavity(chest.proton.with_array(chest.proton.array * scale + offset)).mask
        assert dice(found.array, expected.array) > 0.999


def test_steep_shading_and_bright_lung(chest):
    gain = np.exp(np.linspace(-1, 1, chest.proton.grid.shape[2]))
    shaded = chest.proton.array * gain
    ultrashort_echo = chest.proton.array + 35 * chest.mask.array
    for image in (shaded, ultrashort_echo):
        assert dice(find_cavity(chest.proton.with_array(image)).mask.array, chest.mask.array) > 0.93


@pytest.mark.parametrize("margin", [(-1, -4, -3), (-5, 20, 20)])
def test_lungs_that_the_field_of_view_cuts(chest, margin):
    box = bounding_box(chest.mask.array, np.array(margin))
    assert dice(find_cavity(cropped(chest.proton, box)).mask.array, chest.mask.array[box]) > 0.95


def test_a_single_lung(chest):
    removed = ndimage.binary_dilation(chest.lungs.array == 2)
    lungs = find_cavity(chest.proton.with_array(np.where(removed, 100, chest.proton.array))).lungs.array
    assert dice(lungs == 1, chest.lungs.array == 1) > 0.95
    assert np.count_nonzero(lungs == 2) < 0.01 * np.count_nonzero(lungs)


@pytest.mark.parametrize("kind", ["zeros", "flat", "noise", "solid body"])
def test_an_image_without_lungs_is_refused(chest, kind):
    shape = chest.proton.grid.shape
    images = {
        "zeros": np.zeros(shape),
        "flat": np.ones(shape),
        "noise": np.random.default_rng(0).rayleigh(size=shape),
        "solid body": np.pad(np.ones(np.subtract(shape, 8)), 4),
    }
    with pytest.raises(pa.InputError, match="No lungs were found"):
        find_cavity(chest.proton.with_array(images[kind]))


def test_region_growing_finds_its_own_seeds(chest):
    cavity = find_cavity(chest.proton, GROWING)
    voxels = chest.proton.grid.to_index(cavity.seeds).round().astype(int)
    assert chest.lungs.array[tuple(voxels.T)].tolist() == [1, 2]
    assert dice(cavity.mask.array, chest.mask.array) > 0.93
    looser = find_cavity(chest.proton, GROWING.replace(growing_threshold=0.5))
    assert looser.mask.array.sum() > cavity.mask.array.sum()


def test_a_region_grows_only_from_its_seed():
    proton, lungs, _, stomach = drawn_chest()
    cavity = find_cavity(proton, seeds=[(70, 0, -95)])
    assert cavity.method == "region_growing"
    assert dice(cavity.mask.array, stomach) > 0.9
    assert not (cavity.mask.array & lungs).any()


@pytest.mark.parametrize(
    ("seed", "message"),
    [((0, 0, -20), "Seed 2 is not in a dark region"), ((0, 0, 900), "Seed 2 lies outside the proton image")],
)
def test_a_misplaced_seed_is_refused(seed, message):
    with pytest.raises(pa.InputError, match=message):
        find_cavity(drawn_chest()[0], seeds=[(75, 0, 30), seed])


def test_neighbours_outvote_noise_in_spatial_fuzzy_c_means():
    truth = np.indices((1, 60, 60))[2] >= 30
    noisy = (truth + np.random.default_rng(0).normal(0, 0.3, truth.shape))[None]
    errors = [
        np.mean((spatial_fuzzy_c_means(noisy, np.array([[0.2], [0.8]]), np.array(window))[1] > 0.5) != truth)
        for window in ((1, 1, 1), (1, 5, 5))
    ]
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("name", ["0004", "0011"])
@pytest.mark.parametrize(("axes", "slices", "least"), [("PIL", 1, 0.95), ("PIL", 4, 0.93), ("SPL", 4, 0.93)])
def test_real_chests_match_their_published_masks(real_data, name, axes, slices, least):
    folder = real_data / "lung" / "proton_with_masks"
    proton, mask = (
        pa.read_volume(folder / f"{name}{part}.nii.gz").reoriented(axes) for part in ("H1", "Mask")
    )
    image, share = (block_mean(values, (slices, 1, 1)) for values in (proton.array, mask.array > 0))
    grid = pa.Grid.from_axes(image.shape, proton.spacing_mm * (slices, 1, 1), axes)
    found = find_cavity(pa.Volume(image, grid)).mask.array
    assert dice(found, share >= 0.5) >= least
    # Trachea, heart or stomach would lie well away from the published lungs.
    stray = found & (ndimage.distance_transform_edt(share < 0.25, grid.spacing_mm) > 16)
    assert stray.sum() * grid.voxel_ml < 5


@pytest.mark.parametrize(("radius_mm", "overlap_mm"), [(35, 6), (45, 8)])
def test_a_stomach_without_a_wall_stays_out(chest, radius_mm, overlap_mm):
    left, grid = chest.lungs.array == 2, chest.proton.grid
    index = left.sum(axis=(1, 2)).argmax()
    column = int(np.nonzero(left[index])[1].mean())
    base = (index, np.flatnonzero(left[index, :, column])[-1], column)
    centre = grid.to_patient(base) - (0, 0, radius_mm - overlap_mm)
    places = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    stomach = (np.linalg.norm(places - centre, axis=-1) < radius_mm) & ~chest.mask.array
    proton = np.where(stomach, np.percentile(chest.proton.array[left], 25), chest.proton.array)
    assert find_cavity(chest.proton.with_array(proton)).mask.array[stomach].mean() < 0.15


def test_a_single_slice(chest):
    box = (slice(8, 9), slice(0, None), slice(0, None))
    assert dice(find_cavity(cropped(chest.proton, box)).mask.array, chest.mask.array[box]) > 0.9


@pytest.mark.parametrize("scale", [0.35, 0.6])
def test_a_childs_chest(chest, scale):
    grid = pa.Grid.from_axes(chest.proton.grid.shape, chest.proton.spacing_mm * scale, "PIL")
    assert dice(find_cavity(pa.Volume(chest.proton.array, grid)).mask.array, chest.mask.array) > 0.95


def test_a_voxel_size_in_the_wrong_unit_is_refused(chest):
    grid = pa.Grid.from_axes(chest.proton.grid.shape, chest.proton.spacing_mm * 10, "PIL")
    with pytest.raises(pa.InputError, match="larger than a body"):
        find_cavity(pa.Volume(chest.proton.array, grid))


def test_the_edge_moves_to_a_clear_wall_and_stays_at_a_hidden_one():
    grid = pa.Grid.from_axes((20, 20, 40), (4, 4, 4), "SPL")
    columns = np.broadcast_to(np.arange(40), grid.shape)
    predicted = np.interp(columns, [19, 20, 21], [1, 0.7, 0]).astype(np.float32)
    noise = np.random.default_rng(0).normal(0, 2, grid.shape)
    for wall, lung_columns in ((100, 20), (4, 21)):
        settled = settle_edge(pa.Volume(wall * (columns >= 20) + noise, grid), predicted)
        assert np.array_equal(settled >= 0.5, columns < lung_columns)


def test_a_sites_model_is_named_in_the_result(chest, tmp_path):
    shipped = model_file("cavity").read_bytes()
    assert len(shipped) < 10e6
    (tmp_path / "site.onnx").write_bytes(site := shipped + b"\x32\x04site")
    settings = pa.lung.Settings(cavity_model=str(tmp_path / "site.onnx"))
    result = pa.lung.analyze(chest.gas, chest.proton, settings=settings)
    assert result.digests["cavity_model"] == hashlib.sha256(site).hexdigest()
    assert "site's own" in result.anatomy.methods_text()


@pytest.mark.parametrize(
    ("model", "message"), [("lost.onnx", "not exist"), (model_file("airway"), "not a cavity")]
)
def test_a_wrong_model_is_refused_even_with_a_mask(chest, model, message):
    with pytest.raises(pa.InputError, match=message):
        pa.lung.find_anatomy(
            chest.gas, chest.proton, chest.mask, pa.lung.AnatomySettings(cavity_model=str(model))
        )


def test_the_model_card_names_the_shipped_weights():
    card = Path(__file__).parents[2] / "docs" / "model-card.md"
    assert open_model("cavity").sha256 in card.read_text(encoding="utf-8")


@pytest.mark.parametrize("end", ["", "_128"], ids=["as acquired", "zero-filled"])
def test_a_healthy_subject_at_ultrashort_echo_time_by_each_method(real_data, end):
    gas, proton = (
        pa.read_volume(real_data / "gas" / "with_ute" / f"{name}{end}.nii.gz") for name in ("gas", "proton")
    )
    cache = StageCache()
    for method in ("automatic", "region_growing", "spatial_fcm"):
        result = cache.run(pa.lung.preview, gas, proton, settings=pa.lung.Settings(cavity_method=method))
        assert result.vdp_percent < 3
        assert not result.needs_review
        assert result.anatomy.quality.gas_outside_percent < 2
