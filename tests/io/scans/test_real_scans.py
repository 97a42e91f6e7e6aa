"""The readers and the mask policy on real scans."""

from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk

import parenchyma as pa
from dicom_files import assert_same, from_itk
from parenchyma.masks import place_mask

PATIENTS = ("normal", "borderline", "mild", "moderate", "severe")


def test_every_real_set_of_the_manifest_matches_its_hashes_and_loads(real_data):
    for name, entry in pa.io.read_manifest().items():
        if entry["kind"] == "real":
            scan = pa.io.load_dataset(name)
            assert all(getattr(scan, role).array.any() for role in entry["inputs"])


def test_every_lung_nifti_agrees_with_itk(real_data):
    paths = sorted(real_data.glob("lung/*/*.nii.gz"))
    assert len(paths) == 10
    for path in paths:
        assert_same(pa.read_volume(path), from_itk(sitk.ReadImage(path)))


def test_philips_enhanced_matches_its_reference_conversion(real_data):
    folder = real_data / "dicom/philips_enhanced"
    echoes = pa.read_echoes(folder / "two_echoes_magnitude_phase.dcm")
    assert (echoes.echo_times_ms.tolist(), echoes.field_strength_t) == ([2.3, 4.6], 3.0)
    for index, path in enumerate(sorted(folder.glob("*.nii.gz"))):
        assert_same(echoes.echo(index), from_itk(sitk.ReadImage(path)), rtol=1e-5)


def test_slices_with_a_series_uid_each(real_data):
    folder = real_data / "lung/xenon_and_proton"
    gas, proton = pa.read_volume(folder, series=1001), pa.read_volume(folder, series=601)
    assert (gas.nucleus, proton.nucleus, gas.patient_key) == ("129Xe", "1H", None)
    files = sorted(map(str, folder.glob("1001*/*.dcm")))
    assert_same(gas, from_itk(sitk.ReadImage(files, sitk.sitkFloat32)), rtol=1e-5)
    drawn = proton.with_array(np.pad(np.ones((10, 60, 60)), [(4, 4), (26, 26), (26, 26)]))
    placed = place_mask(drawn, gas.grid, gas=gas)
    centres = [mask.grid.to_patient(np.argwhere(mask.array)).mean(axis=0) for mask in (drawn, placed)]
    np.testing.assert_allclose(*centres, atol=gas.spacing_mm[1] / 2)


def test_a_dcm2niix_folder_with_phase_and_scanner_maps(real_data):
    echoes = pa.read_echoes(real_data / "liver/philips_nifti")
    np.testing.assert_allclose(echoes.echo_times_ms, 4.61 * np.arange(1, 13), atol=0.01)
    assert (np.diff(echoes.array.mean(axis=(1, 2, 3))) < 0).all()
    assert (echoes.fat_suppressed, echoes.field_strength_t) == (True, 3.0)


def test_ge_magnitude_real_and_imaginary_in_each_file(real_data):
    echoes = pa.read_echoes(real_data / "liver/ge_three_volumes")
    np.testing.assert_allclose(echoes.echo_times_ms, 4.61 * np.arange(1, 13), atol=0.02)
    assert (echoes.array.shape, echoes.array.min(), echoes.fat_suppressed) == ((12, 1, 256, 256), 0, False)


def test_each_iron_roi_fits_only_its_own_patient(real_data):
    folder = real_data / "liver/iron_overload"
    scans = {name: pa.read_echoes(folder / name / "echoes") for name in PATIENTS}
    assert {(len(scan.echo_times_ms), scan.field_strength_t) for scan in scans.values()} == {(10, 1.5)}
    for scan, drawn_on in product(PATIENTS, repeat=2):
        roi = pa.read_volume(folder / drawn_on / "roi.nii.gz")
        if scan == drawn_on:
            np.testing.assert_array_equal(place_mask(roi, scans[scan].grid).array, roi.array)
        else:
            with pytest.raises(pa.InputError, match="another scan"):
                place_mask(roi, scans[scan].grid)


def test_each_lung_mask_fits_only_its_own_scan(real_data):
    pairs = {
        "gas_with_mask/ventilationImage.nii.gz": "gas_with_mask/lungMask.nii.gz",
        "proton_with_masks/0004H1.nii.gz": "proton_with_masks/0004Mask.nii.gz",
        "proton_with_masks/0011H1.nii.gz": "proton_with_masks/0011Mask.nii.gz",
        "xenon_and_proton/1001_CPIR_Ventilation": None,
        "xenon_radial_3d/gas.nii.gz": None,
    }
    for scan_name, mask_name in product(pairs, filter(None, pairs.values())):
        scan, mask = (pa.read_volume(real_data / "lung" / name) for name in (scan_name, mask_name))
        if pairs[scan_name] == mask_name:
            np.testing.assert_array_equal(place_mask(mask, scan.grid, gas=scan).array, mask.array > 0)
            with pytest.raises(pa.InputError, match="looks like an image"):
                place_mask(scan, mask.grid)
        else:
            with pytest.raises(pa.InputError, match="another scan"):
                place_mask(mask, scan.grid, gas=scan)
