"""Writing volumes and echo series. Only voxels, geometry and acquisition values are written."""

import re
import zlib
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from parenchyma.errors import InputError, check_type
from parenchyma.image.volume import EchoSeries, Volume
from parenchyma.io.saving import as_path, json_bytes, write_atomically
from parenchyma.io.scans.formats import RAS_TO_LPS, suffix_of

_GZIP_WBITS = 16 + zlib.MAX_WBITS


def write_volume(volume: Volume, path: str | PathLike[str]) -> Path:
    """Write an image, mask or map. Masks are written as bytes of 0 and 1.

    Parameters
    ----------
    volume : Volume
        What to write.
    path : str or path-like
        A name that ends in .nii.gz, .nii, .nrrd or .mha. A file of that name is replaced.

    Returns
    -------
    Path
        The file.
    """
    check_type("volume", volume, Volume)
    path = as_path(path)
    suffix = suffix_of(path)
    if suffix == ".nii.gz":
        # Masks are long runs and noise never repeats, so seeking only runs is quicker and loses nothing.
        packer = zlib.compressobj(1, wbits=_GZIP_WBITS, strategy=zlib.Z_RLE)
        content = packer.compress(nifti_bytes(volume)) + packer.flush()
    elif suffix == ".nii":
        content = nifti_bytes(volume)
    elif suffix in (".nrrd", ".mha"):
        content = _itk_bytes(volume, suffix)
    else:
        raise InputError(f"Cannot write {path.name}. End its name in .nii.gz, .nii, .nrrd or .mha.")
    write_atomically(path, content)
    return path


def _itk_bytes(volume: Volume, suffix: str) -> bytes:
    import SimpleITK as sitk

    from parenchyma.image.itk import to_itk

    with TemporaryDirectory() as folder:
        file = Path(folder, f"volume{suffix}")
        sitk.WriteImage(to_itk(volume), file, useCompression=True)
        return file.read_bytes()


def nifti_bytes(volume: Volume) -> bytes:
    """Encode a volume as an uncompressed NIfTI-1 file.

    Parameters
    ----------
    volume : Volume
        What to encode.

    Returns
    -------
    bytes
        The file's content.
    """
    import nibabel

    array = volume.array
    # Many viewers cannot open 64-bit integers.
    kind = {"bool": np.uint8, "int64": np.int32, "uint64": np.uint32, "float16": np.float32}
    affine = RAS_TO_LPS @ volume.grid.affine[:, [2, 1, 0, 3]]
    image = nibabel.Nifti1Image(array.astype(kind.get(array.dtype.name, array.dtype), copy=False).T, affine)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    return image.to_bytes()


def write_echoes(echoes: EchoSeries, folder: str | PathLike[str]) -> Path:
    """Write `echoes_e1.nii.gz`, `echoes_e1.json` and so on, as dcm2niix would.

    Parameters
    ----------
    echoes : EchoSeries
        What to write.
    folder : str or path-like
        Where to write. An earlier set of those files there is replaced.

    Returns
    -------
    Path
        The folder, which `read_echoes` reads.
    """
    check_type("echoes", echoes, EchoSeries)
    folder = as_path(folder)
    for earlier in folder.glob("echoes_e*"):
        if re.fullmatch(r"echoes_e\d+\.(nii\.gz|json)", earlier.name):
            earlier.unlink()
    for index, time_ms in enumerate(echoes.echo_times_ms):
        write_volume(echoes.echo(index), folder / f"echoes_e{index + 1}.nii.gz")
        sidecar = {
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "EchoNumber": index + 1,
            "EchoTime": round(time_ms / 1000, 12),
            "MagneticFieldStrength": echoes.field_strength_t,
            "ScanOptions": "FS" if echoes.fat_suppressed else None,
        }
        content = json_bytes({name: value for name, value in sidecar.items() if value is not None})
        write_atomically(folder / f"echoes_e{index + 1}.json", content)
    return folder
