"""The training loop, with checkpoints that resume exactly."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from parenchyma.errors import InputError
from parenchyma.io.saving import write_atomically
from parenchyma.training import cavity, scans
from parenchyma.training.evaluation import score_network
from parenchyma.training.muon import Muon
from parenchyma.training.network import (
    as_network,
    build_unet,
    cavity_loss_terms,
    from_onnx,
    loss_terms,
    to_onnx,
)
from parenchyma.training.scans import Labelled
from parenchyma.training.settings import TrainingSettings

_WARM_UP_FRACTION = 0.03
_FREE_STATISTICS_FRACTION = 0.7
_LARGEST_GRADIENT = 2.0
# For each network: how a scan is made ready, how a batch is drawn from those, and the terms of the loss.
_RECIPES: dict[str, tuple[Callable[..., Any], ...]] = {
    "airway": (scans.PatchSource.of, scans.draw_batch, loss_terms),
    "cavity": (cavity.source_of, cavity.draw_batch, cavity_loss_terms),
}


def _device(choice: str) -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("The device 'cuda' was asked for, but torch finds no GPU. Use 'cpu' or 'auto'.")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def _rate_factor(step: int, steps: int) -> float:
    return min(1, (step + 1) / (_WARM_UP_FRACTION * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Trainer:
    """A training run in progress.

    Parameters
    ----------
    settings : TrainingSettings
        How to train.
    checkpoint : Path
        The file that its state is saved to. The run resumes from it if it exists.

    Attributes
    ----------
    history
        A row of losses and scores for each checkpoint.
    best_model
        The ONNX bytes of the checkpoint with the best mean Dice.
    """

    def __init__(self, settings: TrainingSettings, checkpoint: Path) -> None:
        self.settings, self.checkpoint, self.device = settings, checkpoint, _device(settings.device)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            if settings.start == "random":
                self.unet = build_unet(settings.channels, settings.network)
            else:
                self.unet = from_onnx(
                    None if settings.start == "shipped" else settings.start, settings.network
                )
        self.unet.to(self.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload, unused-ignore]
        self.optimiser = Muon(self.unet.parameters())
        self.source_of, self.draw_batch, self.loss_terms = _RECIPES[settings.network]
        self.history: list[dict[str, Any]] = []
        self.best_model = b""
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location=self.device, weights_only=True)
            self.unet.load_state_dict(state["unet"])
            self.optimiser.load_state_dict(state["optimiser"])
            self.history, self.best_model = state["history"], state["best_model"].cpu().numpy().tobytes()

    @property
    def steps_done(self) -> int:
        """The step of the last checkpoint."""
        return self.history[-1]["step"] if self.history else 0

    def step(self, step: int, sources: Sequence[Any]) -> dict[str, float]:
        """Take one optimiser step on a random batch.

        Parameters
        ----------
        step : int
            Its number from 0, which sets the batch and the learning rate.
        sources : sequence
            The training scans, ready to have patches cut from them.

        Returns
        -------
        dict
            The loss and its terms.
        """
        settings = self.settings
        # Each step has its own seed, so a resumed run sees the batches that an unbroken one would.
        rng = np.random.default_rng([settings.seed, step])
        batch = self.draw_batch(rng, sources, size=settings.batch_size, patch=settings.patch)
        images, labels = (torch.from_numpy(array).to(self.device) for array in batch)
        # A few patches give noisy batch statistics. Fine-tuning and the end of a run therefore hold them
        # fixed, so that the weights settle on the very statistics that inference uses.
        self.unet.train(settings.start == "random" and step < _FREE_STATISTICS_FRACTION * settings.steps)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=settings.bfloat16):
            scores = self.unet(images.contiguous(memory_format=torch.channels_last_3d))
        terms = self.loss_terms(scores, labels)
        weights = {"penalty": settings.penalty_weight}
        loss = torch.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum()
        if not loss.isfinite():
            raise InputError(f"Training diverged at step {step + 1}. Start again with a lower learning_rate.")
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.unet.parameters(), _LARGEST_GRADIENT)
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * _rate_factor(step, settings.steps)
        self.optimiser.step()
        return {name: value.item() for name, value in {"loss": loss, **terms}.items()}

    def save(self, step: int, losses: Mapping[str, float], validation: Sequence[Labelled]) -> None:
        """Validate, keep the model if its mean Dice is the best so far, and write the checkpoint.

        Parameters
        ----------
        step : int
            The number of steps taken.
        losses : mapping
            The mean losses since the last checkpoint.
        validation : sequence of LabelledScan or LabelledProton
            The held-out scans.
        """
        scores = score_network(as_network(self.unet), validation, cleaned=False)
        mean_dice = float(scores.filter(like="dice").mean().mean())
        if all(mean_dice > row["mean_dice"] for row in self.history):
            self.best_model = to_onnx(self.unet)
        self.history.append({"step": step, **losses, **scores.median().to_dict(), "mean_dice": mean_dice})
        state = {
            "unet": self.unet.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": self.history,
            "best_model": torch.frombuffer(bytearray(self.best_model), dtype=torch.uint8),
        }
        torch.save(state, buffer := BytesIO())
        write_atomically(self.checkpoint, buffer.getvalue())

    def run(
        self, training: Sequence[Labelled], validation: Sequence[Labelled], *, progress: bool
    ) -> Iterator[pd.DataFrame]:
        """Train to the last step.

        Parameters
        ----------
        training : sequence of LabelledScan or LabelledProton
            The scans that patches are cut from.
        validation : sequence of LabelledScan or LabelledProton
            The held-out scans.
        progress : bool
            Whether to show a progress bar.

        Yields
        ------
        pandas.DataFrame
            The history so far, at the start and after each checkpoint.
        """
        steps, sources, losses = self.settings.steps, [self.source_of(scan) for scan in training], []
        if not self.history:
            # The starting weights compete too, so fine-tuning never ends worse than it began.
            self.save(0, {}, validation)
        yield pd.DataFrame(self.history)
        with tqdm(
            desc="Training", total=steps, initial=self.steps_done, unit="step", disable=not progress
        ) as bar:
            for step in range(self.steps_done + 1, steps + 1):
                losses.append(self.step(step - 1, sources))
                bar.update()
                if step % self.settings.checkpoint_steps == 0 or step == steps:
                    self.save(step, pd.DataFrame(losses).mean().to_dict(), validation)
                    bar.set_postfix(dice=self.history[-1]["mean_dice"])
                    losses.clear()
                    yield pd.DataFrame(self.history)
