"""Conversion of a `Volume` to SimpleITK's images, whose axes run (column, row, slice)."""

import numpy as np
import SimpleITK as sitk

from parenchyma.image.volume import Volume


def to_itk(volume: Volume) -> sitk.Image:
    """Convert a volume for SimpleITK.

    Parameters
    ----------
    volume : Volume
        An image or mask. Booleans become 8-bit integers.

    Returns
    -------
    SimpleITK.Image
        The same voxels, at the same places in the patient.
    """
    array, grid = volume.array, volume.grid
    image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm)[:, ::-1].ravel().tolist())
    return image
