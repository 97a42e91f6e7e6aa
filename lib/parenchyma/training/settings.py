"""How the networks are trained."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta

from parenchyma.image.network import SIZE_MULTIPLE
from parenchyma.lung.cavity.network import CAVITY_SIZE_MULTIPLE
from parenchyma.settings import CheckedValues, Count, Index, NonNegative, Positive, setting

PAPER_CHANNELS = (32, 64, 128, 512)
# Two cells at the deepest level, which batch normalisation needs.
PatchSide = Annotated[int, Meta(ge=2 * SIZE_MULTIPLE, multiple_of=SIZE_MULTIPLE)]
CavitySide = Annotated[int, Meta(ge=2 * CAVITY_SIZE_MULTIPLE, multiple_of=CAVITY_SIZE_MULTIPLE)]


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(CheckedValues):
    """How the airway U-Net is trained. The defaults made the shipped weights."""

    network: ClassVar[str] = "airway"

    start: str = setting(
        "random",
        "Where the weights start: 'random', 'shipped', or the path of an ONNX file from an earlier run.",
    )
    channels: tuple[Count, Count, Count, Count] = setting(
        (16, 32, 64, 96), "The width of each of the four levels, for a random start."
    )
    steps: Count = setting(14000, "The number of optimiser steps.")
    batch_size: Count = setting(4, "The number of patches in each step.")
    patch: tuple[PatchSide, PatchSide, PatchSide] = setting(
        (32, 64, 64), "The size of a patch, in working voxels along (slice, row, column)."
    )
    learning_rate: Positive = setting(
        4e-3, "The rate at the end of the warm-up. It then falls to zero along a cosine."
    )
    penalty_weight: NonNegative = setting(
        5.0, "The weight of the mean airway probability in true lung. 0 turns the paper's penalty off."
    )
    subjects: Annotated[int, Meta(ge=2)] = setting(
        1000, "How many subjects are simulated, when no sheet of labelled scans is given."
    )
    validation_share: Annotated[float, Meta(gt=0, lt=1)] = setting(
        0.04, "The fraction of subjects held out to choose the best checkpoint."
    )
    checkpoint_steps: Count = setting(2000, "Steps between checkpoints. Each is validated.")
    seed: Index = setting(0, "The seed of the starting weights, the subjects, the split and the patches.")
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "'cpu', 'cuda', or 'auto' for a CUDA GPU when there is one."
    )
    bfloat16: bool = setting(
        False, "Compute in bfloat16. It is faster on recent GPUs and CPUs, and far slower on older CPUs."
    )

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Choose the network of Bertin et al. 2021, with 32, 64, 128 and 512 channels.

        Parameters
        ----------
        **changes
            Other fields to set.

        Returns
        -------
        TrainingSettings
            The defaults, with that wider network.
        """
        return cls(channels=PAPER_CHANNELS).replace(**changes)

    @classmethod
    def fine_tuning(cls, **changes: Any) -> Self:
        """Choose a short run at a low learning rate, from the shipped weights.

        Parameters
        ----------
        **changes
            Other fields to set.

        Returns
        -------
        TrainingSettings
            Settings for a few labelled scans.
        """
        short = cls(
            start="shipped", steps=1000, learning_rate=3e-4, validation_share=0.2, checkpoint_steps=100
        )
        return short.replace(**changes)


@dataclass(frozen=True, kw_only=True)
class CavityTrainingSettings(TrainingSettings):
    """How the cavity U-Net is trained. The defaults made the shipped weights."""

    network: ClassVar[str] = "cavity"

    channels: tuple[Count, Count, Count, Count] = setting(
        (16, 48, 64, 96), "The width of each of the four levels, for a random start."
    )
    steps: Count = setting(18000, "The number of optimiser steps.")
    batch_size: Count = setting(2, "The number of patches in each step.")
    patch: tuple[CavitySide, CavitySide, CavitySide] = setting(
        (80, 64, 80),
        "The size of a patch in voxels of 4 mm, from foot to head, front to back and right to left. It "
        "should hold a chest. One batch in eight is larger.",
    )
    penalty_weight: NonNegative = setting(0.0, "It has no effect, since this network labels no airways.")
    subjects: Annotated[int, Meta(ge=2)] = setting(
        600, "How many subjects are simulated, when no sheet of labelled scans is given."
    )
    validation_share: Annotated[float, Meta(gt=0, lt=1)] = setting(
        0.07, "The fraction of subjects held out to choose the best checkpoint."
    )
    checkpoint_steps: Count = setting(2000, "Steps between checkpoints. Each is validated.")
