"""Small DICOM series, written the ways that scanners and exports write them."""

from copy import deepcopy

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid

from parenchyma import EchoSeries, Grid, Volume

TIMES_MS = (1.1, 2.3, 3.5, 4.7)
PERSONAL = {
    "PatientName": "Quillfeather^Zebedee",
    "PatientID": "MRN8675309",
    "PatientBirthDate": "19510314",
    "StudyDate": "20190827",
    "InstitutionName": "Brackenridge Infirmary",
}


def oblique_grid(shape=(3, 6, 8)):
    """Near coronal, with unequal pixel sides, so that a swapped or mirrored axis shows."""
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(0.2), -np.sin(0.2)], [np.sin(0.2), np.cos(0.2)]]
    upright = Grid.from_axes(shape, (10, 2, 3), "PIL", centre_mm=(12, -30, 45))
    return Grid(shape, turn @ upright.affine)


def small_echoes(shape=(3, 6, 8), times_ms=TIMES_MS):
    """Whole numbers that differ from voxel to voxel."""
    proton_density = np.random.default_rng(0).uniform(500, 2000, shape)
    array = np.round([proton_density * np.exp(-0.1 * time) for time in times_ms]).astype(np.float32)
    return EchoSeries(array, oblique_grid(shape), times_ms, 1.5)


def small_volume(shape=(5, 6, 8)):
    return small_echoes(shape).echo(0)


def from_itk(image):
    """SimpleITK's own reading of an image, to check ours against."""
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    return Volume(sitk.GetArrayFromImage(image), Grid(image.GetSize()[::-1], affine))


def assert_same(found, expected, *, scale=1.0, rtol=1e-6):
    """The same values at the same places in the patient."""
    found = found.reoriented(expected.grid.axes)
    np.testing.assert_allclose(found.grid.affine, expected.grid.affine, atol=2e-3)
    np.testing.assert_allclose(found.array, expected.array * scale, rtol=rtol)
    if isinstance(expected, EchoSeries):
        np.testing.assert_allclose(found.echo_times_ms, expected.echo_times_ms)


def set_fields(dataset, **fields):
    """None deletes a field."""
    for name, value in fields.items():
        if value is not None:
            setattr(dataset, name, value)
        elif name in dataset:
            delattr(dataset, name)
    return dataset


def changed(dataset, *, pixels=None, **fields):
    """A copy that is an image of its own."""
    copy = set_fields(deepcopy(dataset), **{"SOPInstanceUID": uid.generate_uid(), **fields})
    if pixels is not None:
        copy.PixelData = np.asarray(pixels).round().astype("<u2").tobytes()
    return copy


def _decimals(values):
    return [round(float(value), 6) for value in values]


def classic(image, **fields):
    """One dataset for each slice of each echo of a `Volume` or `EchoSeries`."""
    grid, series_uid = image.grid, uid.generate_uid()
    echoes = (
        [(1.5, image.array)]
        if isinstance(image, Volume)
        else zip(image.echo_times_ms, image.array, strict=True)
    )
    cosines = grid.affine[:3, :3] / grid.spacing_mm
    datasets = []
    for echo, (time_ms, array) in enumerate(echoes, 1):
        for index, pixels in enumerate(array):
            dataset = Dataset()
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            dataset.set_pixel_data(pixels.round().astype(np.uint16), "MONOCHROME2", 16)
            standard = {
                "SOPClassUID": uid.MRImageStorage,
                "Modality": "MR",
                "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
                "SeriesInstanceUID": series_uid,
                "SeriesNumber": 5,
                "InstanceNumber": len(datasets) + 1,
                "ImagePositionPatient": _decimals(grid.to_patient((index, 0, 0))),
                "ImageOrientationPatient": _decimals([*cosines[:, 2], *cosines[:, 1]]),
                "PixelSpacing": _decimals(grid.spacing_mm[1:]),
                "SliceThickness": round(float(grid.spacing_mm[0]), 6),
                "ScanningSequence": "GR",
                "RepetitionTime": 50,
                "FlipAngle": 20,
                "EchoTime": round(float(time_ms), 6),
                "EchoNumbers": echo,
                "MagneticFieldStrength": 1.5,
            }
            datasets.append(set_fields(dataset, **standard | PERSONAL | fields))
    return datasets


def _item(**fields):
    return [set_fields(Dataset(), **fields)]


def enhanced(frames, *, components=None, scale_slopes=None):
    """Classic datasets as the frames of one enhanced file."""
    first = frames[0]
    moved = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "EchoTime")
    dataset = changed(first, **dict.fromkeys((*moved, "EchoNumbers", "RescaleSlope", "RescaleIntercept")))
    set_fields(dataset, SOPClassUID=uid.EnhancedMRImageStorage, NumberOfFrames=len(frames))
    dataset.PixelData = b"".join(frame.PixelData for frame in frames)
    dataset.SharedFunctionalGroupsSequence = _item(
        PlaneOrientationSequence=_item(ImageOrientationPatient=first.ImageOrientationPatient),
        PixelMeasuresSequence=_item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness),
    )
    dataset.PerFrameFunctionalGroupsSequence = []
    for index, frame in enumerate(frames):
        [group] = _item(
            PlanePositionSequence=_item(ImagePositionPatient=frame.ImagePositionPatient),
            MREchoSequence=_item(EffectiveEchoTime=float(frame.EchoTime)),
            MRImageFrameTypeSequence=_item(
                FrameType=["ORIGINAL", "PRIMARY", "T2_STAR", "NONE"],
                ComplexImageComponent=components[index] if components else "MAGNITUDE",
            ),
            PixelValueTransformationSequence=_item(
                RescaleSlope=frame.get("RescaleSlope", 1), RescaleIntercept=frame.get("RescaleIntercept", 0)
            ),
        )
        if scale_slopes:
            private = Dataset()
            private.add_new(0x2005100E, "FL", scale_slopes[index])
            group.add_new(0x2005140F, "SQ", [private])
        dataset.PerFrameFunctionalGroupsSequence.append(group)
    return dataset


def save(datasets, folder, *, names=None, syntax=None):
    """Returns the folder."""
    for index, dataset in enumerate(datasets):
        path = folder / (names[index] if names else f"IM{index:04}.dcm")
        path.parent.mkdir(parents=True, exist_ok=True)
        if syntax:
            dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(path, enforce_file_format=True)
    return folder
