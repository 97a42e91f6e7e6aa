"""Opening image files: the shape and geometry now, the voxels when they are asked for."""

import math
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from parenchyma.errors import InputError
from parenchyma.io.scans.arrays import open_variables
from parenchyma.io.scans.headers import StoredArray, damaged, refusing_unreadable
from parenchyma.io.scans.segments import merge_segments

# NIfTI's first two patient axes run opposite to DICOM's.
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # NIfTI's metres and micrometres
_SAME_PLACE_MM = 0.5  # above the rounding of a qform
_LONGEST_HEADER_BYTES = 2**20
_MOST_DEFLATION = 1032  # the limit of the deflate format


def suffix_of(path: Path) -> str | None:
    """Tell an image or array file's format from its name.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    str or None
        A suffix in lower case, such as ".nii.gz", or None if it is not one of these formats.
    """
    return next((suffix for suffix in _OPENERS if path.name.lower().endswith(suffix)), None)


def open_arrays(path: Path) -> list[StoredArray]:
    """Read the header of an image or array file.

    Parameters
    ----------
    path : Path
        A file whose format `suffix_of` knows.

    Returns
    -------
    list of StoredArray
        Its one image, or each variable that could be an image.
    """
    with refusing_unreadable(path):
        if (voxels := other_half(path)) and not voxels.is_file():
            raise InputError(
                f"{path.name} is only a header, and {voxels.name} is missing. Keep them together."
            )
        return _OPENERS[str(suffix_of(path))](path)


def _image(
    shape: tuple[int, ...], read: Callable[[], np.ndarray], affine: np.ndarray, *, placed: bool = True
) -> StoredArray:
    """A header of 1 mm voxels at the origin is what libraries write when they are given no geometry."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    sized = not np.allclose(spacing, 1)
    placed = placed and (sized or bool(affine[:3, 3].any()))
    return StoredArray(
        shape, lambda: read().reshape(shape), affine if placed else None, spacing if sized else None
    )


def other_half(path: Path) -> Path | None:
    """Find the file that holds a detached header's voxels, or a pair's header.

    Parameters
    ----------
    path : Path
        Any file.

    Returns
    -------
    Path or None
        None if the format is one file. The path need not exist.
    """
    if pair := re.fullmatch(r"(.*\.)(hdr|img)(\.gz)?", path.name, re.IGNORECASE):
        other = {"hdr": "img", "img": "hdr"}[pair[2].lower()]
        return path.with_name(pair[1] + (other.upper() if pair[2].isupper() else other) + (pair[3] or ""))
    if suffix_of(path) not in (".mhd", ".nhdr"):
        return None
    named = re.search(
        rb"(?im)^(?:ElementDataFile\s*=|data ?file:) *(?!LOCAL|LIST)([^%\s][^%\r\n]*?) *\r?$",
        _text_header(path),
    )
    return path.parent / os.fsdecode(named[1]) if named else None


def header_of(path: Path) -> Path:
    """Let a pair's .img file stand for its header.

    Parameters
    ----------
    path : Path
        Any file.

    Returns
    -------
    Path
        The .hdr file beside it, if there is one, and otherwise `path`.
    """
    header = None if suffix_of(path) else other_half(path)
    return header if header and header.is_file() else path


def _text_header(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    return re.split(rb"\r?\n\r?\n" if start.startswith(b"NRRD") else rb"(?<=LOCAL)", start, maxsplit=1)[0]


def _open_nifti(path: Path) -> list[StoredArray]:
    """NIfTI, in one file or two, and Analyze, whose orientation cannot be trusted."""
    import nibabel

    image: Any = nibabel.load(path)
    header, size = image.header, (*image.shape, 1, 1)
    if np.count_nonzero(np.array(size[3:]) > 1) > 1:
        raise InputError(f"{path.name} has axes of {image.shape}, which is more than four. Save one series.")
    is_nifti = isinstance(header, nibabel.Nifti1Header)
    coded = [header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]] if is_nifti else []
    affine = RAS_TO_LPS @ header.get_best_affine()[:, [2, 1, 0, 3]]
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0) if is_nifti else 1
    # Viewers differ over which form to follow. If that changes a side or a size, neither is believed.
    forms = [form[:3] for form in coded if form is not None]
    sizes = [np.linalg.norm(form[:, :3], axis=0) for form in forms]
    sides = {nibabel.aff2axcodes(form) for form in coded if form is not None}
    placed = len(sides) == 1 and np.allclose(sizes[0], sizes[-1], rtol=0.02)
    corners = [(0, 0, 0, 1), (*size[:3], 1)]
    moved = placed and np.abs((forms[0] - forms[-1]) @ np.transpose(corners)).max() > _SAME_PLACE_MM
    shape = (int(np.prod(size[3:])), *size[2::-1])
    stored = _image(shape, partial(_nifti_voxels, image.dataobj, path), affine, placed=placed)
    return [replace(stored, two_positions=bool(moved))]


def _nifti_voxels(proxy: Any, path: Path) -> np.ndarray:
    from nibabel.arrayproxy import ArrayProxy
    from nibabel.openers import Opener

    # In pieces, so that a header alone reserves no memory, and past the end, where gzip compares checksums.
    needed, content = proxy.offset + math.prod(proxy.shape) * proxy.dtype.itemsize, BytesIO()
    with Opener(proxy.file_like) as opened:
        while content.tell() <= needed and (piece := opened.read(2**22)):
            content.write(piece)
    if content.tell() < needed:
        raise damaged(other_half(path) or path)
    layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    array = np.asarray(ArrayProxy(content, layout, mmap=False)).T
    # nibabel stretches labels over an integer type's whole range, and 2 comes back as 1.99998.
    is_stretched = proxy.dtype.kind in "iu" and 0 < proxy.slope < 0.1
    if is_stretched and np.abs(array - array.round()).max() < proxy.slope:
        return array.round() + 0.0  # adding 0.0 turns -0.0 into 0.0
    return array


@contextmanager
def _itk_reader(path: Path) -> Iterator[Any]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    with TemporaryDirectory() as folder:
        # ITK fails on ".MHA" and, on Windows, on letters outside ASCII. A detached header cannot be moved.
        movable = not (str(path).isascii() and path.suffix.islower()) and suffix_of(path) in (".nrrd", ".mha")
        reader.SetFileName(
            str(shutil.copyfile(path, Path(folder, f"copy{suffix_of(path)}")) if movable else path)
        )
        yield reader


def _open_itk(path: Path) -> list[StoredArray]:
    import SimpleITK as sitk

    with _itk_reader(path) as header:
        try:
            header.ReadImageInformation()
        except RuntimeError:
            path.open("rb").close()  # raises if permission is the cause
            raise InputError(
                f"The header of {path.name} is truncated, or has a malformed or unsupported field. Save it "
                "again, raw or with gzip compression."
            ) from None
    size, components, axes = (*header.GetSize(), 1), header.GetNumberOfComponents(), header.GetDimension()
    steps = np.reshape(header.GetDirection(), (axes, axes)) * header.GetSpacing()
    affine, spatial = np.eye(4), min(axes, 3)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = header.GetOrigin()[:spatial]

    def read() -> np.ndarray:
        voxel = sitk.Image([1, 1], header.GetPixelID(), components)
        _check_voxels_are_there(path, math.prod(size) * sitk.GetArrayFromImage(voxel).nbytes)
        with _itk_reader(path) as reader:
            array = sitk.GetArrayFromImage(reader.Execute())
        return np.moveaxis(array, -1, 0) if components > 1 else array

    # ITK takes an image whose header gives no directions for an axial one.
    placed = re.search(
        rb"(?im)^(space directions:|(TransformMatrix|Orientation|Rotation)\s*=)", _text_header(path)
    )
    shape = (int(np.prod(size[3:])) * components, *size[2::-1])
    stored = _image(shape, read, affine[:, [2, 1, 0, 3]], placed=bool(placed))
    if path.name.lower().endswith(".seg.nrrd") or header.HasMetaDataKey("Segment0_ID"):
        return _slicer_segments(stored, {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()})
    return [stored]


def _check_voxels_are_there(path: Path, needed_bytes: int) -> None:
    """ITK reserves what the header claims, and passes off a MetaImage that failed to inflate as an image."""
    header, voxels = _text_header(path), other_half(path) or path
    if voxels == path and suffix_of(path) in (".mhd", ".nhdr"):
        return  # a list of slice files
    if needed_bytes > _MOST_DEFLATION * voxels.stat().st_size:
        raise damaged(voxels)
    if re.search(rb"(?im)^CompressedData\s*=\s*True", header):
        inflater, found = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
        with voxels.open("rb") as file:
            if voxels == path:
                file.seek(len(header))
                file.readline()
            while found <= needed_bytes and (piece := file.read(2**16)):
                found += len(inflater.decompress(piece))
        if found < needed_bytes:
            raise damaged(voxels)


def _slicer_segments(layers: StoredArray, notes: dict[str, str]) -> list[StoredArray]:
    """The whole segmentation, then each segment by name. Segments that overlap lie in different layers."""
    keys = takewhile(lambda key: f"{key}ID" in notes, (f"Segment{n}_" for n in count()))
    # Before Slicer 4.11 each segment had a layer of its own.
    segments = [
        (
            notes.get(f"{key}Name", key),
            int(notes.get(f"{key}Layer", n)),
            int(notes.get(f"{key}LabelValue", 1)),
        )
        for n, key in enumerate(keys)
    ]

    def read(name: str) -> np.ndarray:
        array = layers.read()
        held = [("", n, value) for n, layer in enumerate(array) for value in np.unique(layer[layer > 0])]
        values = [value for *_, value in segments or held]
        labels = values if len(set(values)) == len(values) else range(1, len(values) + 1)
        chosen = (
            (label, array[layer] == value)
            for label, (own, layer, value) in zip(labels, segments or held, strict=True)
            if name in ("", own)
        )
        return merge_segments(chosen, array.shape[1:])[None]

    return [
        replace(layers, shape=(1, *layers.shape[1:]), read=partial(read, name), variable=name)
        for name in dict.fromkeys(("", *(name for name, *_ in segments)))
    ]


_OPENERS = {
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz"), _open_nifti),
    **dict.fromkeys((".nrrd", ".nhdr", ".mha", ".mhd"), _open_itk),
    **dict.fromkeys((".npy", ".npz", ".mat"), open_variables),
}
