"""Inputs that do not belong together are measured rightly, doubted or refused."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import parenchyma as pa
from parenchyma import lung
from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError
from parenchyma.lung.background import imaged_lungs, snr_within_lungs, without_offset
from parenchyma.lung.mask_fit import check_lung_volume, check_mask_fit
from parenchyma.lung.registration.quality import RegistrationQuality
from parenchyma.lung.registration.tracing import gas_fraction
from parenchyma.phantoms.fields import smooth_field
from parenchyma.widgets.session import Session

SMALL = {"shape": (14, 96, 96), "spacing_mm": (16, 4, 4)}
POSSIBLE_L = lung.Settings().possible_volume_l


@pytest.fixture(scope="module")
def own():
    return pa.phantoms.simulate_lung(41, vdp_percent=10, misregistration_mm=6, **SMALL)


@pytest.fixture(scope="module")
def other():
    return pa.phantoms.simulate_lung(42, vdp_percent=55, **SMALL)


@pytest.fixture(scope="module")
def clean(own):
    return lung.preview(own.gas, mask=own.mask)


def doubts(flags):
    return {flag.name: flag.message for flag in flags if flag.kind == "doubt"}


def flipped(image, axis):
    return image.with_array(np.flip(image.array, axis))


def noise_like(gas, sigma=5.0):
    return np.random.default_rng(0).rayleigh(sigma, gas.grid.shape)


def anatomy(scan, proton, gas=None):
    return lung.find_anatomy(gas or scan.gas, proton, airways=scan.airways)


def mask_doubts(scan, mask, gas=None):
    return doubts(check_mask_fit(gas or scan.gas, mask, scan.ventilated, scan.airways, may_refuse=False))


def test_a_subjects_own_scans_raise_no_doubt_however_ill(own, other):
    for scan in (own, other):
        found = anatomy(scan, scan.proton)
        assert not found.flags
        assert found.quality.trachea_match_percent > 60
        assert not mask_doubts(scan, scan.mask)


def test_a_stranger_of_nearly_the_same_shape_is_doubted_or_does_no_harm(own):
    result = lung.preview(own.gas, pa.phantoms.simulate_lung(42, **SMALL).proton)
    assert result.needs_review or abs(result.vdp_percent - own.vdp_percent) < 5


def test_another_subjects_proton_or_mask_is_doubted(own):
    stranger = pa.phantoms.simulate_lung(43, **SMALL)
    assert "poor_registration" in doubts(anatomy(own, stranger.proton).flags)
    assert "mask_mismatch" in mask_doubts(own, stranger.mask)


@pytest.mark.parametrize(("axis", "way"), [(0, "front to back"), (2, "left to right")])
def test_a_flipped_proton_or_mask_is_named(own, axis, way):
    assert f"mirrored {way}" in doubts(anatomy(own, flipped(own.proton, axis)).flags)["poor_registration"]
    assert f"mirrored {way}" in mask_doubts(own, flipped(own.mask, axis))["mask_mismatch"]


def test_a_shifted_mask_is_told_which_way_to_move(own):
    lowered = own.mask.with_array(np.roll(own.mask.array, 2, axis=1))
    assert "moved 8 mm to the patient's top" in mask_doubts(own, lowered)["mask_mismatch"]


@pytest.mark.parametrize("change", [ndimage.binary_dilation, ndimage.binary_erosion])
def test_a_mask_drawn_a_pixel_wide_or_narrow_is_no_misfit(other, change):
    in_slice = ndimage.generate_binary_structure(2, 1)[None]
    assert not mask_doubts(other, other.mask.with_array(change(other.mask.array, in_slice)))


@pytest.mark.parametrize(
    ("on_wall", "distortion", "trachea", "doubted"),
    [
        (30, 0, 100, True),
        (60, 1, 10, False),
        (60, 2, 100, True),
        (72, 2, 10, True),
        (72, 2, 100, False),
        (85, 9, None, False),
    ],
)
def test_distortion_and_the_trachea_decide_a_middling_fit(on_wall, distortion, trachea, doubted):
    quality = RegistrationQuality(0, 0, 0, 50, None, on_wall, distortion, trachea_match_percent=trachea)
    assert bool(quality.flags(headers_agree=True)) == doubted


def test_lungs_that_the_gas_fills_are_not_doubted_for_a_rough_edge():
    assert not RegistrationQuality(0, 0, 0, 90, None, 55, 3).flags(headers_agree=True)


def test_a_header_that_is_far_off_is_no_distortion(own):
    grid = own.proton.grid
    higher_mm = np.add(grid.centre_mm, (0, 0, 150))
    moved = pa.Grid.from_axes(grid.shape, grid.spacing_mm, grid.axes, centre_mm=higher_mm)
    assert anatomy(own, pa.Volume(own.proton.array, moved)).quality.distortion < 1.5


def test_bright_streaks_far_from_the_lungs_are_not_gas_outside_them(own):
    gas = np.hstack([own.gas.array, noise_like(own.gas)[:, :30]])
    gas[:, -8:] = np.median(own.gas.array[own.ventilated.array])
    grid = pa.Grid(gas.shape, own.gas.grid.affine)
    gas = pa.Volume(gas, grid)
    found = lung.find_anatomy(
        gas, own.proton, airways=own.airways.on(grid), ventilated=own.ventilated.on(grid)
    )
    assert found.quality.gas_outside_percent < 1
    assert not found.flags


def test_defects_alone_do_not_make_a_scan_noisy():
    ill = pa.phantoms.simulate_gas(44, vdp_percent=60, snr=5.5, **SMALL)
    result = lung.preview(ill.gas, mask=ill.mask)
    assert result.snr < result.settings.least_snr
    assert "low_snr" not in doubts(result.flags)


def test_a_rind_without_gas_is_not_registered_away(own):
    rind = own.mask.array & (ndimage.distance_transform_edt(own.mask.array, (1000, 4, 4)) <= 8)
    gas = own.gas.with_array(np.where(rind, noise_like(own.gas), own.gas.array))
    found = anatomy(own, own.proton, gas)
    assert doubts(found.flags).keys() == mask_doubts(own, own.mask, gas).keys() == {"unventilated_rind"}
    assert np.count_nonzero(found.lungs.array) == pytest.approx(own.mask.array.sum(), rel=0.05)


def test_real_streaks_are_not_taken_for_gas(real_data):
    fraction = gas_fraction(pa.read_volume(real_data / "gas" / "diseased" / "gas.nii.gz"))
    assert np.count_nonzero(fraction.array > 0.5) * fraction.grid.voxel_ml < 5000


@pytest.mark.parametrize("offset", [-0.25, -0.08, 0.1, 0.5, 10])
def test_an_offset_is_taken_away(own, offset):
    level = own.gas.array[own.mask.array].mean()
    mended = without_offset(own.gas.with_array(own.gas.array + offset * level))
    assert np.abs(mended.array - own.gas.array).max() < 0.005 * level


def test_a_z_scored_scan_reads_the_same(own, clean):
    values = own.gas.array
    result = lung.preview(own.gas.with_array((values - values.mean()) / values.std()), mask=own.mask)
    assert result.vdp_percent == pytest.approx(clean.vdp_percent, abs=0.1)
    assert result.snr == pytest.approx(clean.snr, rel=0.02)


def test_an_offset_is_read_from_a_blank_background(own):
    masked = own.gas.array * own.mask.array
    np.testing.assert_allclose(without_offset(own.gas.with_array(masked + 30)).array, masked, atol=1e-3)


def test_images_without_an_offset_are_left_alone(own):
    rng, values = np.random.default_rng(0), own.gas.array
    phased = values * own.mask.array + rng.normal(0, 8, values.shape)
    no_background = rng.normal(100, 10, values.shape)
    for array in (values, values * own.ventilated.array, phased, no_background):
        gas = own.gas.with_array(array)
        assert without_offset(gas) is gas


def test_zero_filled_bases_read_as_if_the_scan_ended_there(own):
    rows = np.flatnonzero(own.mask.array.any(axis=(0, 2)))[-1] - 14
    grid = replace(own.gas.grid, shape=(14, rows, 96))
    short = lung.preview(own.gas.on(grid), mask=own.mask.on(grid))
    filled = lung.preview(own.gas.on(grid).on(own.gas.grid), mask=own.mask)
    assert filled.lung_volume_ml == short.lung_volume_ml
    assert filled.vdp_percent == pytest.approx(short.vdp_percent, abs=0.3)
    assert "bottom" in {flag.name: flag.message for flag in filled.flags}["lung_cut_off"]
    assert "lung_not_imaged" in doubts(filled.flags)


@pytest.mark.parametrize(
    "where", [lambda k, i, j: i + j / 3 > 72, lambda k, i, j: k == 7], ids=["oblique", "lost slice"]
)
def test_other_parts_that_were_never_imaged_are_left_out(own, where):
    zeros = where(*np.indices(own.gas.grid.shape))
    _, unimaged = imaged_lungs(own.gas.with_array(own.gas.array * ~zeros), own.mask)
    assert np.array_equal(unimaged.array, zeros & own.mask.array)


def test_defects_that_are_exactly_zero_stay_lung(own):
    left_lung_empty = own.gas.array * (own.lungs.array != 2)
    for values in (left_lung_empty, left_lung_empty * own.ventilated.array):
        assert imaged_lungs(own.gas.with_array(values), own.mask) == (own.mask, None)


def test_a_blank_background_leaves_the_noise_guards_on(own, clean):
    def masked(values):
        return lung.preview(own.gas.with_array(values * own.mask.array), mask=own.mask)

    good = masked(own.gas.array)
    assert good.snr is None
    assert {flag.name for flag in good.flags} - {flag.name for flag in clean.flags} == {"snr_unknown"}
    assert "low_snr" in doubts(masked(np.hypot(own.gas.array, noise_like(own.gas, 50))).flags)
    with pytest.raises(InputError, match="noise"):
        masked(noise_like(own.gas))


def test_noise_that_was_interpolated_is_still_seen(own):
    smooth = np.hypot(
        *ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 14, 96, 96)), (0, 0, 2, 2))
    )
    assert snr_within_lungs(own.gas.with_array(smooth * own.mask.array), own.mask) < 7


def scaled(image, factors):
    return pa.Volume(image.array, pa.Grid.from_axes(image.grid.shape, image.spacing_mm * factors, "PIL"))


def test_a_field_of_view_of_metres_is_refused(own):
    with pytest.raises(InputError, match=r"proton image .* field of view of 3\.8 m"):
        lung.analyze(own.gas, scaled(own.proton, 10))


@pytest.mark.parametrize(
    ("factors", "sides", "doubted"),
    [
        (0.4, (), False),
        ((1 / 16, 1, 1), (), True),
        (1.33, (), True),
        ((0.005, 1, 1), ("front", "back"), False),
    ],
    ids=["infant", "slice thickness lost", "too large", "slab"],
)
def test_a_small_volume_is_doubted_only_if_no_child_has_that_shape(own, factors, sides, doubted):
    assert bool(check_lung_volume(scaled(own.mask, factors), sides, POSSIBLE_L)) == doubted


def test_an_impossible_volume_is_refused_until_a_person_corrects_or_allows_it(own, clean):
    swollen = own.mask.with_array(ndimage.binary_dilation(own.mask.array, np.ones((3, 3, 3)), 8))
    session = Session(gas=own.gas, mask=swollen)
    assert "L is possible" in str(session.error)
    editor = pa.widgets.lung_editor(session)
    assert np.array_equal(editor.canvas.layers[0].mask, swollen.array)
    editor.fill(~own.mask.array, mask="lung", erase=True)
    assert session.preview.vdp_percent == clean.vdp_percent

    stroke = lung.Decisions(scan=own.gas.digest, lung_edit=MaskEdit(removed=((0, 10),)))
    with pytest.raises(InputError, match="L is possible"):
        lung.preview(own.gas, mask=swollen, decisions=stroke)
    allowed = lung.Decisions(scan=own.gas.digest, settings={"possible_volume_l": (0, 40)})
    assert "implausible_lung_volume" in doubts(lung.preview(own.gas, mask=swollen, decisions=allowed).flags)


@pytest.mark.parametrize("percent", [15, 40, 60])
def test_the_real_mask_still_fits_when_disease_is_added(real_data, percent):
    folder, rng = real_data / "lung" / "gas_with_mask", np.random.default_rng(percent)
    gas, mask = (pa.read_volume(folder / f"{name}.nii.gz") for name in ("ventilationImage", "lungMask"))
    risk, inside = smooth_field(rng, gas.grid.shape, gas.spacing_mm, sigma_mm=15), mask.array > 0
    defects = inside & (risk > np.percentile(risk[inside], 100 - percent))
    result = lung.preview(gas.with_array(np.where(defects, noise_like(gas, 15), gas.array)), mask=mask)
    assert "mask_mismatch" not in doubts(result.flags)


@pytest.mark.parametrize("percent", [30, 60])
@pytest.mark.parametrize(
    "files",
    [
        ("lung/xenon_and_proton/1001_CPIR_Ventilation", "lung/xenon_and_proton/601_CPIR_Anatomical"),
        ("gas/with_ute/gas.nii.gz", "gas/with_ute/proton.nii.gz"),
    ],
    ids=["thick slices", "ultrashort echo"],
)
def test_a_real_pair_reads_added_disease_without_a_doubt(real_data, files, percent):
    gas, proton = (pa.read_volume(real_data / file).upright() for file in files)
    before, rng = lung.preview(gas, proton), np.random.default_rng(percent)
    risk, inside = smooth_field(rng, gas.grid.shape, gas.spacing_mm, sigma_mm=15), before.lungs.array > 0
    added = ndimage.binary_dilation(inside) & (risk > np.percentile(risk[inside], 100 - percent))
    noise = noise_like(gas, gas.array[inside].mean() / before.snr)
    result = lung.preview(gas.with_array(np.where(added, noise, gas.array)), proton)
    assert not doubts(result.flags)
    assert result.vdp_percent == pytest.approx(100 * (added | before.defects.array)[inside].mean(), abs=3)


@pytest.mark.parametrize("axis", range(3))
def test_the_streaks_of_a_shaded_real_scan_are_not_gas_outside_the_lungs(real_data, axis):
    gas, proton = (
        pa.read_volume(real_data / "gas" / "with_ute" / f"{name}_128.nii.gz").upright()
        for name in ("gas", "proton")
    )
    ramp = np.interp(np.indices(gas.grid.shape)[axis], (35, 90), (2, 1))
    anatomy = lung.preview(gas.with_array(gas.array * ramp), proton).anatomy
    assert anatomy.quality.gas_outside_percent < 1 and not anatomy.flags
