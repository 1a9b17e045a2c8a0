"""A torch module as a part, and the one loop that trains networks."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors
from liftwatch.training import gpu, ranks
from liftwatch.training.task import Context

Batch = dict[str, Tensor]
_CHECKPOINT_EVERY_S = 10.0
_PREDICT_VALUES = 2**19  # input values in one batch of predictions, to bound memory


class Network:
    """`module(*inputs)` gives [examples, columns]. `example` names the inputs and their shapes.

    A module whose `heavy` is true answers on a GPU if there is one, in full float32.
    """

    def __init__(self, module: nn.Module, example: Tensors) -> None:
        self.module = module.cpu().eval()
        self.example = {name: np.repeat(tensor[:1], 2, 0) for name, tensor in example.items()}

    def __call__(self, x: Tensors | Array) -> Array:
        inputs = [x[name] for name in self.example] if isinstance(x, dict) else [x]
        size = min(512, max(1, _PREDICT_VALUES // sum(tensor[0].size for tensor in inputs)))
        with gpu.answering(self.module) as device, torch.inference_mode():
            outputs = [
                self.module(*(torch.tensor(a[start : start + size], device=device) for a in inputs))
                for start in range(0, len(inputs[0]), size)
            ]
        return torch.cat(outputs).cpu().numpy()


@dataclass(frozen=True)
class Schedule:
    """AdamW under a short warm-up and a cosine decay."""

    epochs: int
    batch: int = 128
    rate: float = 1e-3
    decay: float = 1e-2
    per_epoch: int | None = None  # examples drawn for an epoch; all of them by default


def train_network(
    module: nn.Module,
    loss: Callable[[Batch], Tensor],
    arrays: Tensors,
    schedule: Schedule,
    context: Context,
    *,
    weights: Array | None = None,
    augment: Callable[[Tensors, np.random.Generator], None] | None = None,
    also_saved: Sequence[Any] = (),
) -> None:
    """Minimise `loss` over batches of `arrays` (inputs and targets alike), on CUDA if present.

    `weights` draws examples with replacement; `augment` changes a numpy batch in place.
    `also_saved` holds other optimisers or modules that a resumed fit needs. A second network
    in one fit needs its own `context.child(...)`. The module ends on the CPU, in eval mode.
    Under torchrun `loss` gets a share of each batch, so it must be a mean over the examples.
    """
    device = gpu.device()
    module.to(device).train()
    for helper in also_saved:  # before resuming: an optimiser's state loads beside its weights
        if isinstance(helper, nn.Module):
            helper.to(device)
    optimiser = torch.optim.AdamW(
        module.parameters(), schedule.rate, weight_decay=schedule.decay, fused=True
    )
    count = len(next(iter(arrays.values())))
    drawn = schedule.per_epoch or count
    batches = max(1, round(drawn / schedule.batch))
    steps = schedule.epochs * batches
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: _rate(done, steps))
    saver = _Saver(context.checkpoint, [module, optimiser, rates, *also_saved])

    def step(batch: Tensors) -> None:
        own, weight = ranks.share(len(next(iter(batch.values()))))
        tensors = {name: torch.as_tensor(a[own], device=device) for name, a in batch.items()}
        optimiser.zero_grad()
        (loss(tensors) * weight).backward()
        ranks.average_gradients(module.parameters())
        nn.utils.clip_grad_norm_(module.parameters(), 5.0, foreach=True)
        optimiser.step()
        rates.step()

    with ranks.in_step(module, also_saved):
        for epoch in range(saver.resume(), schedule.epochs):
            rng = np.random.default_rng([context.seed, epoch])  # Per epoch, so resuming is exact.
            torch.manual_seed(int(rng.integers(2**31)) + ranks.rank())
            for index in np.array_split(_order(count, drawn, weights, rng), batches):
                context.progress(f"epoch {epoch + 1} of {schedule.epochs}")
                batch = {name: array[index] for name, array in arrays.items()}
                if augment:
                    augment(batch, rng)
                step(batch)
            saver.save(epoch + 1)
    module.cpu().eval()


def _order(count: int, drawn: int, weights: Array | None, rng: np.random.Generator) -> Array:
    if weights is not None:
        return rng.choice(count, drawn, p=weights / weights.sum())
    return np.concatenate([rng.permutation(count) for _ in range(-(-drawn // count))])[:drawn]


def _rate(step: int, steps: int) -> float:
    return min(1.0, (step + 1) / (0.1 * steps + 1)) * (1 + math.cos(math.pi * step / steps)) / 2


class _Saver:
    def __init__(self, path: Path | None, things: Sequence[Any]) -> None:
        self._path = path and path.with_name(f"{path.name}.pt")
        self._things, self._saved = things, time.monotonic()

    def resume(self) -> int:
        path = self._path
        saved = ranks.from_first(torch.load(path, "cpu") if path and path.exists() else None)
        if saved is None:
            return 0
        epoch, states = saved
        for thing, state in zip(self._things, states, strict=True):
            thing.load_state_dict(state)
        return int(epoch)

    def save(self, epoch: int) -> None:
        if self._path and time.monotonic() - self._saved >= _CHECKPOINT_EVERY_S:
            partial = self._path.with_suffix(".partial")
            torch.save((epoch, [thing.state_dict() for thing in self._things]), partial)
            partial.replace(self._path)
            self._saved = time.monotonic()
