"""Coil shading against disease, supplied maps, and N4 against SimpleITK's."""

import numpy as np
import pytest
import SimpleITK as sitk

from parenchyma import Grid, InputError, Volume, io, lung, phantoms, read_volume
from parenchyma.cli import main
from parenchyma.lung.n4 import n4_log_field
from parenchyma.phantoms.fields import smooth_field


@pytest.fixture(scope="module")
def scan():
    return phantoms.simulate_lung(3, vdp_percent=0, shape=(16, 88, 88), spacing_mm=(15, 4.2, 4.2))


def ramp(scan, axis, low):
    """From `low` at one end of the lungs to 1 at the other."""
    position = np.indices(scan.gas.grid.shape)[axis]
    ends = position[scan.mask.array].min(), position[scan.mask.array].max()
    return low ** np.interp(position, ends, (1, 0))


def read(scan, gain, **maps):
    return lung.analyze(scan.gas.with_array(scan.gas.array * gain), mask=scan.mask, **maps)


def side_at(scan, side, fraction):
    """The gain that puts one lung's median at this fraction of the other's."""
    own, other = (np.median(scan.gas.array[scan.lungs.array == label]) for label in (side, 3 - side))
    return np.where(scan.lungs.array == side, fraction * other / own, 1)


def percent_of_lung(scan, part):
    return 100 * part[scan.mask.array].mean()


def test_n4_agrees_with_simpleitk():
    shape, rng = (8, 20, 24), np.random.default_rng(0)
    image = rng.choice([0.4, 1, 1, 1], shape) * rng.normal(1, 0.05, shape) * np.linspace(0.7, 1.4, shape[2])
    inside = np.pad(np.ones((6, 16, 20), bool), [(1, 1), (2, 2), (2, 2)])
    n4, itk_image = sitk.N4BiasFieldCorrectionImageFilter(), sitk.GetImageFromArray(image.astype(np.float32))
    n4.SetMaximumNumberOfIterations([20] * 3)
    n4.Execute(itk_image, sitk.GetImageFromArray(inside.view(np.uint8)))
    expected = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(itk_image))
    found = n4_log_field(
        image * inside, list(map(np.arange, shape)), shape, levels=3, iterations=20, fwhm=0.15
    )
    assert np.ptp(expected[inside]) > 0.3
    np.testing.assert_allclose(found[inside], expected[inside], atol=0.003)


@pytest.mark.parametrize("axis", range(3))
def test_a_twofold_ramp_is_shading(scan, axis):
    result = read(scan, ramp(scan, axis, 0.5))
    assert result.vdp_percent < 0.5
    assert not result.needs_review


@pytest.mark.parametrize(("side", "fraction"), [(1, 0.3), (2, 0.3), (2, 0.1), (1, 0.37)])
def test_a_dim_lung_is_disease(scan, side, fraction):
    result = read(scan, side_at(scan, side, fraction))
    assert result.vdp_percent == pytest.approx(percent_of_lung(scan, scan.lungs.array == side), abs=5)
    assert not result.needs_review


@pytest.mark.parametrize("lobes", [(1,), (1, 4), (3, 5)])
def test_dim_lobes_are_disease(scan, lobes):
    dim = np.isin(scan.lobes.array, lobes)
    assert read(scan, np.where(dim, 0.3, 1)).vdp_percent == pytest.approx(percent_of_lung(scan, dim), abs=3)


@pytest.mark.parametrize("cause", ["a lung at nearly half", "a smooth tenfold fall"])
def test_what_could_be_either_gives_both_figures_and_a_doubt(scan, cause):
    result = read(scan, side_at(scan, 1, 0.42) if "half" in cause else ramp(scan, 1, 0.06))
    low, high = sorted([result.vdp_percent, result.summary()["alternative_vdp_percent"]])
    assert high > low + 10
    (doubt,) = (flag for flag in result.flags if flag.kind == "doubt")
    assert doubt.name == "shading_or_disease"
    assert f"{low:.1f}% if it is shading, and {high:.1f}% if it is disease" in doubt.message


def test_a_supplied_map_settles_it_either_way(scan):
    gain = side_at(scan, 1, 0.3)
    as_shading = read(scan, gain, bias_map=scan.gas.with_array(7 * gain * scan.bias_field.array))
    assert as_shading.vdp_percent < 1
    assert as_shading.summary()["bias_source"] == "bias map"
    assert "supplied bias map" in as_shading.methods_text()
    as_disease = read(scan, ramp(scan, 1, 0.06), bias_map=scan.bias_field)
    assert as_disease.vdp_percent > 20
    assert not as_disease.needs_review
    assert lung.reanalyze(as_disease, lung.Settings(erosion_mm=8)).bias is as_disease.bias


def test_a_map_may_be_coarse_in_another_order_and_have_holes(scan):
    affine = scan.gas.grid.affine @ np.diag([1, 2, 2, 1])
    coarse = scan.bias_field.on(Grid((16, 44, 44), affine))
    values = coarse.array.copy()
    values[:, 20:23], values[:, :, 10] = np.nan, 0
    field = lung.correct_bias(scan.gas, scan.mask, bias_map=coarse.with_array(values).reoriented("RAS")).field
    error = (field.array / scan.bias_field.array)[scan.mask.array]
    assert error.std() / error.mean() < 0.02


@pytest.mark.parametrize(("pulses", "ratio"), [(0, 3.985), (64, 1.907)])
def test_a_flip_angle_map_gives_sensitivity_excitation_and_spent_gas(pulses, ratio):
    angles = Volume(np.tile([5.0, 5, 10, 10], (2, 4, 1)), Grid.from_axes((2, 4, 4), (15, 4, 4), "PIL"))
    settings = lung.Settings(pulses_before_centre=pulses)
    field = lung.correct_bias(
        angles.with_array(np.ones(angles.grid.shape)),
        angles.with_array(angles.array > 0),
        settings,
        flip_angle_map=angles,
    ).field
    assert field.array[0, 0, 3] / field.array[0, 0, 0] == pytest.approx(ratio, abs=0.005)


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (lambda s: {"bias_map": s.bias_field, "flip_angle_map": s.bias_field}, "Give one"),
        (lambda s: {"bias_map": s.gas.with_array(s.gas.array / s.bias_field.array)}, "image's own detail"),
        (lambda s: {"bias_map": s.mask}, "as a mask does"),
        (lambda s: {"bias_map": s.gas.with_array(-s.bias_field.array)}, "only 0% of the lungs"),
        (lambda s: {"flip_angle_map": s.gas.with_array(0.17 * s.bias_field.array)}, "Convert it to degrees"),
        (lambda s: {"flip_angle_map": s.gas.with_array(100 * s.bias_field.array)}, "Convert it to degrees"),
    ],
)
def test_a_map_that_cannot_be_right_is_refused(scan, maps, message):
    with pytest.raises(InputError, match=message):
        lung.correct_bias(scan.gas, scan.mask, **maps(scan))


def test_a_map_is_an_input_of_the_command_and_of_a_sheet(scan, tmp_path):
    angles = scan.gas.with_array(10 * np.sqrt(scan.bias_field.array))
    for name, volume in (("gas", scan.gas), ("mask", scan.mask), ("angles", angles)):
        io.write_volume(volume, tmp_path / f"{name}.nii.gz")
    flags = {
        "--gas": "gas.nii.gz",
        "--mask": "mask.nii.gz",
        "--flip-angle-map": "angles.nii.gz",
        "--out": "out",
    }
    assert (
        main(["lung", *(part for flag, name in flags.items() for part in (flag, str(tmp_path / name)))]) == 0
    )
    assert '"bias_source": "flip-angle map"' in (tmp_path / "out" / "result.json").read_text(encoding="utf-8")
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("case,gas,mask,bias_map\none,gas.nii.gz,mask.nii.gz,angles.nii.gz\n", encoding="utf-8")
    (row,) = io.read_sheet(sheet)
    assert io.read_case(row.case).analyze().bias.source == "bias map"


def test_patchy_disease_seldom_fakes_or_hides_a_dim_lung(real_data):
    folder = real_data / "lung" / "xenon_and_proton"
    found = lung.preview(
        *map(read_volume, (folder / "1001_CPIR_Ventilation", folder / "601_CPIR_Anatomical"))
    )
    gas, lungs, left = found.gas, found.lungs, found.lungs.array == 2
    faked = hidden = 0
    for seed in range(30):
        risk = smooth_field(np.random.default_rng(seed), gas.grid.shape, gas.spacing_mm, sigma_mm=15)
        ill = gas.array * np.where(risk > np.percentile(risk[lungs.array > 0], 45), 0.05, 1)
        even, dim = (lung.correct_bias(gas.with_array(ill * np.where(left, k, 1)), lungs) for k in (1, 0.4))
        faked += even.alternative is not None
        hidden += dim.alternative is None and np.median((dim.field.array / even.field.array)[left]) < 0.8
    assert faked <= 1
    assert hidden <= 6
