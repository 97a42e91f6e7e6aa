"""Each kernel that the library writes itself, beside the library call that it stands in for.

From the top of the clone: python -m benchmarks.kernels
The images are simulated. Times are the least CPU time of several runs, on one thread. The difference is the
largest between the two answers.
"""

from collections.abc import Callable, Iterator
from time import process_time
from timeit import repeat
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.measure import block_reduce
from skimage.morphology import ball, disk
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import parenchyma as pa
from parenchyma.clustering import kmeans_sorted
from parenchyma.image.filters import gaussian
from parenchyma.image.itk import to_itk
from parenchyma.image.morphology import bounding_box, erode
from parenchyma.image.resampling import block_mean, interpolate_points
from parenchyma.liver.pixels import quantile

Comparison = tuple[str, Callable[[], Any], Callable[[], Any]]


def warping(image: pa.Volume) -> Comparison:
    grid, centre = image.grid, image.grid.centre_mm
    registration = pa.lung.Registration.from_function("affine", grid, lambda points: 0.05 * (centre - points))
    lattice = registration.displacement_mm
    field = sitk.GetImageFromArray(lattice, isVector=True)
    source = to_itk(image)
    field.SetOrigin(source.GetOrigin())
    field.SetDirection(source.GetDirection())
    field.SetSpacing((grid.spacing_mm * (np.array(grid.shape) - 1) / (np.array(lattice.shape[:3]) - 1))[::-1])
    transform = sitk.DisplacementFieldTransform(field)
    return (
        "warping | sitk.Resample",
        lambda: registration.apply(image).array,
        lambda: sitk.GetArrayFromImage(sitk.Resample(to_itk(image), transform)),
    )


def comparisons(gas: pa.Volume, mask: np.ndarray) -> Iterator[Comparison]:
    image, grid = gas.array, gas.grid
    radii, element = np.full(3, 2), ball(2)
    if grid.slice_axis is not None:
        radii[0], element = 0, disk(2)[None]
    yield (
        "erode | ndimage.binary_erosion",
        lambda: erode(mask, radii),
        lambda: ndimage.binary_erosion(mask, element, border_value=1),
    )
    yield (
        "bounding_box | ndimage.find_objects",
        lambda: [(side.start, side.stop) for side in bounding_box(mask)],
        lambda: [(side.start, side.stop) for side in ndimage.find_objects(mask.view(np.uint8))[0]],
    )
    yield (
        "block_mean | block_reduce",
        lambda: block_mean(image, (1, 2, 2)),
        lambda: block_reduce(image, (1, 2, 2), np.mean),
    )
    yield (
        "gaussian | ndimage.gaussian_filter",
        lambda: gaussian(image, radii),
        lambda: ndimage.gaussian_filter(image, radii),
    )
    points = np.argwhere(mask)[:10_000].T + np.float32(0.3)
    yield (
        "interpolate_points | ndimage.map_coordinates",
        lambda: interpolate_points(image, points),
        lambda: ndimage.map_coordinates(image, points, order=1, mode="nearest"),
    )
    values = image[mask].astype(float)
    yield "quantile | np.quantile", lambda: quantile(values, 0.25), lambda: np.quantile(values, 0.25)
    start = np.linspace(values.min(), values.max(), 4)[:, None]
    yield (
        "kmeans_sorted, with its sort | KMeans",
        lambda: kmeans_sorted(np.sort(values), 4).centroids,
        lambda: np.sort(KMeans(4, init=start, tol=0).fit(values[:, None]).cluster_centers_[:, 0]),
    )
    yield warping(gas)


def main() -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    for geometry in ("coronal", "isotropic"):
        scan = pa.phantoms.simulate_lung(7, geometry=geometry, vdp_percent=20)
        gas, mask = scan.gas.upright(), scan.mask.upright().array
        gas = gas.with_array(gas.array.astype(np.float32) / np.median(gas.array[mask]))
        print(f"\n{gas.grid}\nKernel | Library call | Ours (ms) | Library (ms) | Difference")
        for names, *calls in comparisons(gas, mask):
            ours, theirs = (np.asarray(call(), dtype=float) for call in calls)
            ms = [1000 * min(repeat(call, timer=process_time, number=1, repeat=5)) for call in calls]
            print(f"{names} | {ms[0]:.1f} | {ms[1]:.1f} | {np.abs(ours - theirs).max():.1g}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
