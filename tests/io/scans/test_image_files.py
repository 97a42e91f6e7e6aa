"""NIfTI, NRRD, MHA, NumPy and MATLAB files, checked against what other libraries write and read."""

import gzip
import tracemalloc

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import SimpleITK as sitk

import parenchyma as pa
from dicom_files import TIMES_MS, assert_same, from_itk, small_echoes, small_volume
from parenchyma.image.itk import to_itk
from parenchyma.io.scans.folders import companions
from parenchyma.io.scans.image_files import lacks_geometry
from parenchyma.io.scans.writing import nifti_bytes
from parenchyma.masks import place_mask

ECHOES, VOLUME = small_echoes(), small_volume()
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha"]
STATED = {"spacing_mm": (10, 2, 3), "orientation": "PIL"}


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".mhd", ".nhdr"])
def test_reads_what_itk_writes(tmp_path, suffix):
    sitk.WriteImage(to_itk(VOLUME), tmp_path / f"gas{suffix}")
    assert_same(pa.read_volume(tmp_path / f"gas{suffix}"), VOLUME)
    assert_same(pa.read_volume(tmp_path), VOLUME)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_itk_reads_what_is_written(tmp_path, suffix):
    path = pa.io.write_volume(VOLUME, tmp_path / f"gas{suffix}")
    assert_same(from_itk(sitk.ReadImage(path)), VOLUME)
    assert pa.io.write_volume(VOLUME, tmp_path / f"again{suffix}").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nan_and_masks_survive_a_path_outside_ascii(tmp_path, suffix):
    folder = tmp_path / "Müller 肺"
    for array in (np.where(VOLUME.array > 1000, np.nan, VOLUME.array), VOLUME.array > 1000):
        volume = VOLUME.with_array(array)
        assert_same(pa.read_volume(pa.io.write_volume(volume, folder / f"é{suffix.upper()}")), volume)


def test_an_unknown_format_is_not_written(tmp_path):
    with pytest.raises(pa.InputError, match=r"\.nii\.gz"):
        pa.io.write_volume(VOLUME, tmp_path / "gas.png")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.98])
def test_a_truncated_file(tmp_path, suffix, kept, compressed):
    path = tmp_path / f"gas{suffix}"
    sitk.WriteImage(to_itk(small_volume((5, 32, 32))), path, useCompression=compressed)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(pa.InputError, match="truncated"):
        pa.read_volume(path)


def test_a_changed_byte_in_a_gzip_stream(tmp_path):
    content = bytearray(gzip.compress(nifti_bytes(small_volume((9, 64, 64))), 0))
    content[-100] ^= 1
    (tmp_path / "gas.nii.gz").write_bytes(content)
    with pytest.raises(pa.InputError, match="damaged"):
        pa.read_volume(tmp_path / "gas.nii.gz")


def test_oversized_headers_are_refused_before_any_voxel_is_read(tmp_path):
    header = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.float32), np.diag([2, 2, 2, 1])).header
    header.set_data_shape((3000, 3000, 3000))
    header.set_data_offset(352)
    (tmp_path / "big.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "big.mha").write_bytes(
        b"NDims = 3\nDimSize = 3000 3000 3000\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    with (tmp_path / "big.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"shape": (3000,) * 3, "descr": "<f4", "fortran_order": False}
        )
    for path in tmp_path.iterdir():
        with pytest.raises(pa.InputError, match=r"too large: its header gives .*3000 x 3000 x 3000"):
            pa.read_volume(path, **STATED)


def nifti(tmp_path, array=None):
    """`VOLUME` as a nibabel image, to be changed and saved."""
    affine = nibabel.load(pa.io.write_volume(VOLUME, tmp_path / "gas.nii")).affine
    return nibabel.Nifti1Image(VOLUME.array.T if array is None else array, affine)


def saved(image, tmp_path):
    image.to_filename(tmp_path / "changed.nii")
    return tmp_path / "changed.nii"


def test_nifti_in_metres_big_endian_and_scaled(tmp_path):
    in_metres = np.diag([1e-3, 1e-3, 1e-3, 1]) @ nifti(tmp_path).affine
    image = nibabel.Nifti2Image(
        VOLUME.array.T, in_metres, nibabel.Nifti2Header(endianness=">"), dtype="int16"
    )
    with pytest.raises(pa.InputError, match="its unit is wrong"):
        pa.read_volume(saved(image, tmp_path))
    image.header.set_xyzt_units("meter")
    volume = pa.read_volume(saved(image, tmp_path))
    assert volume.array.dtype.isnative
    assert_same(volume, VOLUME, rtol=1e-3)


@pytest.mark.parametrize("fault", ["identity", "no codes", "mirrored forms"])
def test_nifti_without_real_geometry_needs_it_stated(tmp_path, fault):
    image = nifti(tmp_path)
    if fault == "identity":
        image = nibabel.Nifti1Image(VOLUME.array.T, np.eye(4))
    elif fault == "no codes":
        image.set_sform(None, code=0)
        image.set_qform(None, code=0)
    else:
        image.set_qform(np.diag([-1, 1, 1, 1]) @ image.affine, code=1, update_affine=False)
    path = saved(image, tmp_path)
    assert lacks_geometry(path)
    with pytest.raises(pa.InputError, match=r"5 x 6 x 8 voxels.*spacing_mm and orientation"):
        pa.read_volume(path)
    volume = pa.read_volume(path, **STATED)
    assert (volume.grid.axes, volume.spacing_mm.tolist()) == ("PIL", [10, 2, 3])
    np.testing.assert_array_equal(volume.array, VOLUME.array)


def test_stated_geometry_corrects_a_header_and_changes_nothing_when_it_agrees(tmp_path):
    path = pa.io.write_volume(VOLUME, tmp_path / "gas.nii")
    assert not lacks_geometry(path)
    assert_same(pa.read_volume(path, **STATED), VOLUME)
    mirrored = pa.read_volume(path, orientation="pir")
    assert mirrored.grid.axes == "PIR"
    np.testing.assert_allclose(mirrored.spacing_mm, VOLUME.spacing_mm, rtol=1e-6)


def test_a_2d_slice_and_colour(tmp_path):
    assert pa.read_volume(saved(nifti(tmp_path, VOLUME.array[0].T), tmp_path)).array.shape == (1, 6, 8)
    colour = np.zeros((8, 6, 5), [(band, "u1") for band in "RGB"])
    with pytest.raises(pa.InputError, match="colours"):
        pa.read_volume(saved(nifti(tmp_path, colour), tmp_path))
    with pytest.raises(pa.InputError, match="more than four"):
        pa.read_volume(saved(nifti(tmp_path, np.ones((8, 6, 5, 2, 2))), tmp_path))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
def test_4d_files_with_echo_times_in_any_order(tmp_path, suffix, join):
    order, path = [2, 0, 3, 1], tmp_path / f"echoes{suffix}"
    sitk.WriteImage(join([to_itk(ECHOES.echo(index)) for index in order]), path)
    echoes = pa.read_echoes(path, echo_times_ms=np.take(TIMES_MS, order))
    assert_same(echoes, ECHOES)
    assert echoes.field_strength_t is None
    with pytest.raises(pa.InputError, match="absent"):
        pa.read_echoes(path)
    with pytest.raises(pa.InputError, match="4 volumes in one file"):
        pa.read_volume(path)


def save_hdf5_mat(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            array = np.atleast_2d(value).T
            file[name] = (
                np.rec.fromarrays([array.real, array.imag], names="real,imag")
                if np.iscomplexobj(array)
                else array
            )
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".mat", scipy.io.savemat),
        (".mat", save_hdf5_mat),
        (".npz", lambda path, held: np.savez(path, **held)),
    ],
    ids=["mat", "mat 7.3", "npz"],
)
def test_files_of_several_variables(tmp_path, suffix, save):
    path = tmp_path / f"scan{suffix}"
    save(path, {"gas": VOLUME.array * np.exp(1j), "te": np.array(TIMES_MS), "affine": np.eye(4)})
    np.testing.assert_allclose(pa.read_volume(path, **STATED).array, VOLUME.array, rtol=1e-6)
    save(path, {"gas": VOLUME.array, "stack": np.moveaxis(ECHOES.array, 0, -1)})
    with pytest.raises(pa.InputError, match=r"gas \(5 x 6 x 8\); stack \(3 x 6 x 8 x 4\).*series='gas'"):
        pa.read_volume(path, **STATED)
    np.testing.assert_array_equal(pa.read_volume(path, series="gas", **STATED).array, VOLUME.array)
    np.testing.assert_array_equal(pa.read_echoes(path, echo_times_ms=TIMES_MS, **STATED).array, ECHOES.array)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(pa.InputError, match="truncated"):
        pa.read_echoes(path, echo_times_ms=TIMES_MS, **STATED)


def test_arrays_in_memory_and_on_disk(tmp_path):
    np.save(tmp_path / "gas.npy", np.asfortranarray(VOLUME.array))
    for source in (tmp_path / "gas.npy", VOLUME.array):
        volume = pa.read_volume(source, **STATED)
        assert (volume.grid.axes, volume.spacing_mm.tolist()) == ("PIL", [10, 2, 3])
        np.testing.assert_array_equal(volume.array, VOLUME.array)
    one_slice = np.moveaxis(ECHOES.array[:, 0], 0, -1)
    np.testing.assert_array_equal(
        pa.read_echoes(one_slice, echo_times_ms=TIMES_MS, **STATED).array, ECHOES.array[:, :1]
    )


def test_an_ambiguous_echo_axis_must_be_marked():
    array = small_echoes((4, 6, 8)).array
    with pytest.raises(pa.InputError, match="Mark the echo axis"):
        pa.read_echoes(array, echo_times_ms=TIMES_MS, **STATED)
    marked = pa.read_echoes(
        array.swapaxes(0, 1), echo_times_ms=TIMES_MS, spacing_mm=(10, 2, 3), orientation="PEIL"
    )
    np.testing.assert_array_equal(marked.array, array)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "state spacing_mm and orientation"),
        ({"spacing_mm": (10, 2, 3)}, "state spacing_mm and orientation"),
        (STATED | {"orientation": "coronal"}, "not valid"),
        (STATED | {"spacing_mm": (2, 3)}, "three sizes"),
        (STATED | {"spacing_mm": (0.01, 0.002, 0.003)}, "three sizes"),
    ],
)
def test_arrays_need_their_geometry(options, cause):
    with pytest.raises(pa.InputError, match=cause):
        pa.read_volume(VOLUME.array, **options)


def test_an_array_with_the_wrong_axes():
    with pytest.raises(pa.InputError, match="2 or 3 axes"):
        pa.read_volume(ECHOES.array, **STATED)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "gas.npy", VOLUME.array.astype(object))
    with pytest.raises(pa.InputError, match="cannot be read"):
        pa.read_volume(tmp_path / "gas.npy", **STATED)


@pytest.mark.parametrize("drawn_with", ["qform", "sform"])
def test_a_mask_fits_a_scan_with_two_positions_whichever_its_viewer_followed(tmp_path, drawn_with):
    image = nifti(tmp_path)
    forms = {"qform": image.affine.copy(), "sform": image.affine + np.eye(4, k=3) * 6}
    image.set_qform(forms["qform"], 1)
    image.set_sform(forms["sform"], 2)
    inside = VOLUME.array > 1000
    nibabel.Nifti1Image(inside.T.astype("u1"), forms[drawn_with]).to_filename(tmp_path / "mask.nii")
    gas = pa.read_volume(saved(image, tmp_path))
    np.testing.assert_array_equal(place_mask(pa.read_volume(tmp_path / "mask.nii"), gas.grid).array, inside)


@pytest.mark.parametrize("change", [np.diag([-1, -1, 1, 1]), np.diag([1.2, 1.2, 1.2, 1])])
def test_two_forms_that_differ_in_side_or_size_settle_nothing(tmp_path, change):
    image = nifti(tmp_path)
    image.set_qform(change @ image.affine, code=1, update_affine=False)
    with pytest.raises(pa.InputError, match="state spacing_mm and orientation"):
        pa.read_volume(saved(image, tmp_path))


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.nrrd",
            "NRRD0004|type: float|dimension: 3|sizes: 8 6 5|spacings: 3 2 10|endian: little|encoding: raw||",
        ),
        (
            "a.mha",
            "NDims = 3|DimSize = 8 6 5|ElementSpacing = 3 2 10|ElementType = MET_FLOAT|"
            "ElementDataFile = LOCAL|",
        ),
    ],
)
def test_a_header_with_no_directions_is_not_taken_for_axial(tmp_path, name, header):
    (tmp_path / name).write_bytes(header.replace("|", "\n").encode() + VOLUME.array.astype("<f4").tobytes())
    with pytest.raises(pa.InputError, match="orientation"):
        pa.read_volume(tmp_path / name)
    volume = pa.read_volume(tmp_path / name, orientation="PIL")
    assert (volume.grid.axes, volume.spacing_mm.tolist()) == ("PIL", [10, 2, 3])
    np.testing.assert_array_equal(volume.array, VOLUME.array)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2"])
def test_labels_that_nibabel_rescaled_are_whole_again(tmp_path, dtype):
    labels = VOLUME.array % 8
    for values, error in ((labels, 0), (labels + 0.3, 0.03)):
        image = nibabel.Nifti1Image(values.T, nifti(tmp_path).affine, dtype=dtype)
        np.testing.assert_allclose(pa.read_volume(saved(image, tmp_path)).array, values, rtol=0, atol=error)


@pytest.mark.parametrize("given", ["gas.hdr", "gas.img", "."])
def test_a_header_and_image_pair(tmp_path, given):
    affine, folder = nifti(tmp_path).affine, tmp_path / "pair"
    folder.mkdir()
    nibabel.Nifti1Pair(VOLUME.array.T, affine).to_filename(folder / "gas.img")
    assert_same(pa.read_volume(folder / given), VOLUME)
    nibabel.AnalyzeImage(VOLUME.array.T, affine).to_filename(folder / "gas.img")
    assert lacks_geometry(folder / given)
    np.testing.assert_array_equal(pa.read_volume(folder / given, orientation="PIL").array, VOLUME.array)


@pytest.mark.parametrize(
    ("suffix", "voxels"), [(".hdr", "gas.img"), (".mhd", "gas.raw"), (".nhdr", "gas.raw")]
)
def test_a_detached_header_names_its_voxels(tmp_path, suffix, voxels):
    sitk.WriteImage(to_itk(VOLUME), path := tmp_path / f"gas{suffix}")
    if suffix != ".hdr":
        path = path.rename(path.with_stem("renamed"))
    assert companions(path) == [tmp_path / voxels]
    (tmp_path / voxels).unlink()
    with pytest.raises(pa.InputError, match=f"{voxels} is missing"):
        pa.read_volume(path)


def test_a_header_alone_reserves_no_memory(tmp_path):
    header = nifti(tmp_path).header
    header.set_data_shape((400, 400, 400))
    header.set_data_offset(352)
    (tmp_path / "gas.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    tracemalloc.start()
    try:
        with pytest.raises(pa.InputError, match="truncated"):
            pa.read_volume(tmp_path / "gas.nii.gz")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("version", [5, 7.3])
def test_arrays_in_matlab_structs(tmp_path, version):
    def save(name, struct):
        if version == 5:
            scipy.io.savemat(tmp_path / "a.mat", {name: struct | {"note": "text"}})
        else:
            save_hdf5_mat(tmp_path / "a.mat", {f"{name}/{field}": value for field, value in struct.items()})
        return tmp_path / "a.mat"

    coils = np.moveaxis(ECHOES.array, 0, -1)[:, :, :, None] * np.array([[0.6], [0.8j]])
    path = save("imDataParams", {"images": coils, "TE": np.divide(TIMES_MS, 1000), "FieldStrength": 1.494})
    for options in ({}, {"series": "imDataParams"}, {"echo_times_ms": TIMES_MS}):
        echoes = pa.read_echoes(path, **STATED, **options)
        np.testing.assert_allclose(echoes.array, ECHOES.array, rtol=1e-6)
        assert (tuple(echoes.echo_times_ms), echoes.field_strength_t) == (TIMES_MS, 1.49)
    path = save("exam", {"gas": VOLUME.array, "mask": 1.0 * (VOLUME.array > 1000)})
    with pytest.raises(pa.InputError, match=r"exam\.gas .*; exam\.mask"):
        pa.read_volume(path, **STATED)
    np.testing.assert_array_equal(pa.read_volume(path, series="exam.gas", **STATED).array, VOLUME.array)


@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd"])
def test_a_changed_byte_in_compressed_voxels(tmp_path, suffix):
    volume, path = small_volume((5, 32, 32)), tmp_path / f"gas{suffix}"
    sitk.WriteImage(to_itk(volume), path, useCompression=True)
    assert_same(pa.read_volume(path), volume)
    voxels = (companions(path) or [path])[0]
    content = bytearray(voxels.read_bytes())
    content[-2000] ^= 1
    voxels.write_bytes(content)
    with pytest.raises(pa.InputError, match="damaged"):
        pa.read_volume(path)
