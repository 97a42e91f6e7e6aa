"""Running a segmentation network over an image of any size. Training and analysis both go through here."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from parenchyma.errors import InputError
from parenchyma.image.resampling import block_mean, from_blocks
from parenchyma.image.volume import Volume
from parenchyma.resources import shipped

# The entry in an exported model's metadata that lists its channels. It also marks the file as one of ours.
CHANNELS_KEY = "parenchyma.channels"
# From a (slice, row, column) window to its (class, slice, row, column) scores.
Network = Callable[[np.ndarray], np.ndarray]
# The image that each network reads. It names the model's input, which tells their files apart.
IMAGES = {"airway": "gas", "cavity": "proton"}

# The airway network halves the image three times.
SIZE_MULTIPLE = 8
_WINDOW = (64, 128, 128)
_OVERLAP, _FEWEST_VOXELS = 16, 16
_WORKING_VOXEL_MM, _THICKEST_VOXEL_MM = 3.3, 8.0


@dataclass(frozen=True)
class Model:
    """A trained network, ready to run.

    Attributes
    ----------
    network : callable
        From a (slice, row, column) window to its (class, slice, row, column) scores.
    channels : tuple of int
        The width of each level of the U-Net.
    sha256 : str
        The digest of its ONNX file.
    """

    network: Network
    channels: tuple[int, ...]
    sha256: str


@lru_cache(maxsize=4)
def _opened(content: bytes, image: str) -> Model | None:
    """Cached by content, so a retrained file is seen. None when it is not our model for this image."""
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as failures

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # onnxruntime does not read this variable itself, and would take every core in each batch worker.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except (failures.InvalidProtobuf, failures.InvalidArgument, failures.InvalidGraph, failures.Fail):
        return None
    channels = session.get_modelmeta().custom_metadata_map.get(CHANNELS_KEY)
    if not channels or session.get_inputs()[0].name != image:
        return None

    def network(window: np.ndarray) -> np.ndarray:
        return session.run(None, {image: np.ascontiguousarray(window[None, None])})[0][0]

    return Model(network, tuple(map(int, channels.split(","))), hashlib.sha256(content).hexdigest())


def model_file(name: str, model: str | Path | None = None) -> Path:
    """Locate a network's file.

    Parameters
    ----------
    name : {"airway", "cavity"}
        Which network.
    model : str or Path, optional
        A site's ONNX file. None means the shipped one.

    Returns
    -------
    Path
        Where it should be.
    """
    return Path(model).expanduser() if model else shipped("lung") / f"{name}_unet.onnx"


def open_model(name: str, model: str | Path | None = None) -> Model:
    """Load a network, and refuse a file that holds anything else.

    Parameters
    ----------
    name : {"airway", "cavity"}
        Which network.
    model : str or Path, optional
        A site's ONNX file. None means the shipped one.

    Returns
    -------
    Model
        The network and its digest.
    """
    path = model_file(name, model)
    if not path.is_file():
        raise InputError(f"The {name} model {path} does not exist. Check the {name}_model setting.")
    if opened := _opened(path.read_bytes(), IMAGES[name]):
        return opened
    raise InputError(
        f"{path} is not {'an' if name == 'airway' else 'a'} {name} model. "
        f"Give the {name}_unet.onnx file that `parenchyma train` wrote."
    )


@dataclass(frozen=True, eq=False)
class WorkingVoxels:
    """The voxels that the network sees: small ones merged in whole blocks, and thick slices repeated.

    Nothing is interpolated on the way in, so the network sees the edges that the scanner saw.

    Attributes
    ----------
    shape : tuple of int
        The scan's own shape.
    blocks, repeats : list of int
        Along each axis, how many voxels are merged into one, and how many times each is repeated.
    """

    shape: tuple[int, ...]
    blocks: list[int]
    repeats: list[int]

    @classmethod
    def of(cls, volume: Volume) -> "WorkingVoxels":
        """Choose working voxels of about 3.3 mm, and no thicker than 8 mm.

        Parameters
        ----------
        volume : Volume
            The upright scan.

        Returns
        -------
        WorkingVoxels
            The choice for its grid.
        """
        # Rounding keeps a header's last digits from changing the choice.
        spacing_mm = volume.spacing_mm.round(3)
        blocks = np.maximum(np.round(_WORKING_VOXEL_MM / spacing_mm), 1)
        repeats = np.ceil(spacing_mm / _THICKEST_VOXEL_MM)
        return cls(volume.grid.shape, blocks.astype(int).tolist(), repeats.astype(int).tolist())

    def from_scan(self, values: np.ndarray) -> np.ndarray:
        """Move an array from the scan's voxels to the working voxels.

        Parameters
        ----------
        values : ndarray
            An image or mask of the scan's shape.

        Returns
        -------
        ndarray
            Its block means.
        """
        values = block_mean(values, self.blocks)
        for axis, repeats in enumerate(self.repeats):
            values = np.repeat(values, repeats, axis)
        return values

    def to_scan(self, values: np.ndarray) -> np.ndarray:
        """Move an array from the working voxels back to the scan's.

        Parameters
        ----------
        values : ndarray
            A map on the working voxels.

        Returns
        -------
        ndarray
            It, interpolated linearly to the scan's shape.
        """
        values = block_mean(values, self.repeats)
        return values if max(self.blocks) == 1 else from_blocks(values, self.blocks, self.shape)


def _spans(size: int, window: int) -> list[slice]:
    """The fewest equal, overlapping windows that cover an axis."""
    count = 1 if size <= window else -(-(size - _OVERLAP) // (window - _OVERLAP))
    length = SIZE_MULTIPLE * -(-(size + (count - 1) * _OVERLAP) // (count * SIZE_MULTIPLE))
    starts = np.linspace(0, (size - length) // SIZE_MULTIPLE, count).round().astype(int) * SIZE_MULTIPLE
    return [slice(start, start + length) for start in starts]


def sliding_window(network: Network, image: np.ndarray, window: Sequence[int] = _WINDOW) -> np.ndarray:
    """Score an image of any size. Where windows overlap, each counts most at its centre.

    Parameters
    ----------
    network : callable
        From a (slice, row, column) window to its (class, slice, row, column) scores.
    image : ndarray
        The network's input, on the working voxels.
    window : sequence of int, optional
        The largest window, in voxels.

    Returns
    -------
    ndarray
        The scores, with axes (class, slice, row, column).
    """
    # A slice with nothing before or behind it does not look like lung, so a thin stack is extended.
    extra = np.subtract(_FEWEST_VOXELS, image.shape).clip(0)
    padded = np.pad(image, np.transpose([start := extra // 2, extra - start]), "edge")
    padded = np.pad(padded, [(0, -n % SIZE_MULTIPLE) for n in padded.shape])
    scores = np.zeros(0, np.float32)
    total = np.zeros(padded.shape, np.float32)
    for box in product(*map(_spans, padded.shape, window)):
        a, b, c = np.ix_(*[np.hanning(n + 2)[1:-1].astype(np.float32) for n in padded[box].shape])
        weight = a * b * c
        part = network(padded[box])
        scores = scores if scores.size else np.zeros((len(part), *padded.shape), np.float32)
        scores[:, *box] += weight * part
        total[box] += weight
    return (scores / total)[:, *map(slice, start, start + image.shape)]


def label_voxels(network: Network, image: np.ndarray, voxels: WorkingVoxels) -> np.ndarray:
    """Give each of a scan's voxels the class with the highest score.

    Parameters
    ----------
    network : callable
        From a (slice, row, column) window to its (class, slice, row, column) scores.
    image : ndarray
        The network's input, on the working voxels.
    voxels : WorkingVoxels
        How those relate to the scan's.

    Returns
    -------
    ndarray
        The class of each of the scan's own voxels, with 0 for background.
    """
    background, *others = sliding_window(network, image)
    labels, best = np.zeros(voxels.shape, np.uint8), np.zeros(voxels.shape, np.float32)
    for label, scores in enumerate(others, start=1):
        margin = voxels.to_scan(scores - background)
        labels[margin > best] = label
        best = np.maximum(best, margin)
    return labels


def box_weights(edges: np.ndarray, count: int) -> np.ndarray:
    """Weigh a row of voxels for new ones: by overlap where those are larger, and linearly where smaller.

    Parameters
    ----------
    edges : ndarray
        The boundaries of the new voxels. Old voxel `i` runs from `i` to `i + 1`.
    count : int
        The number of old voxels. The outermost extend beyond the row.

    Returns
    -------
    ndarray, shape (new, old)
        The weights. Each row adds up to 1.
    """
    centres, widths = (edges[1:, None] + edges[:-1, None]) / 2, np.abs(np.diff(edges))[:, None].clip(1)
    passed = ((np.arange(1, count) - centres) / widths + 0.5).clip(0, 1)
    return np.diff(passed, prepend=0, append=1).astype(np.float32)


def resized(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Fill the same field of view with another number of voxels.

    Parameters
    ----------
    values : ndarray
        An array whose last three axes are those of an image.
    shape : sequence of int
        Their new lengths.

    Returns
    -------
    ndarray
        The float32 array, averaged where its voxels grow and interpolated where they shrink.
    """
    values = values.astype(np.float32, copy=False)
    for axis, count in enumerate(shape, start=values.ndim - 3):
        if count != (old := values.shape[axis]):
            # A dense product's last digits would depend on the number of threads.
            weights, rows = (
                csr_array(box_weights(np.linspace(0, old, count + 1), old)),
                np.moveaxis(values, axis, 0),
            )
            values = np.moveaxis((weights @ rows.reshape(old, -1)).reshape(count, *rows.shape[1:]), 0, axis)
    return values
