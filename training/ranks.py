"""One fit across the processes that torchrun starts. In a lone process all of this does nothing.

Every rank runs the whole training on the same rows and draws the same batches. A rank computes
only its share of each batch, so adding ranks changes neither the batch nor the schedule.
"""

import atexit
import contextlib
import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def join() -> bool:
    """Meet torchrun's other processes, if any. True in the one that writes and prints."""
    launched = "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1
    if launched and count() == 1:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        )
        atexit.register(lambda: count() > 1 and distributed.destroy_process_group())
    return rank() == 0


def count() -> int:
    joined = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if joined else 1


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


def from_first(value: T) -> T:
    """Rank 0's value. Only it has the checkpoints, and only its clock counts."""
    box = [value]
    if count() > 1:
        distributed.broadcast_object_list(box, 0)
    return box[0]


def share(size: int) -> tuple[slice, float]:
    """This rank's part of a batch, and the weight of its loss in the mean over ranks."""
    if size < count():
        return slice(None), 1.0
    return slice(rank(), None, count()), len(range(rank(), size, count())) * count() / size


def average_gradients(parameters: Iterable[Tensor]) -> None:
    """DistributedDataParallel needs one `forward`; here a loss calls several parts of a module."""
    if count() > 1:
        gradients = [each.grad for each in parameters if each.grad is not None]
        flat = torch.cat([each.flatten() for each in gradients]) / count()
        distributed.all_reduce(flat)
        for each, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            each.copy_(mean.view(each.shape))


@contextlib.contextmanager
def in_step(module: nn.Module, helpers: Iterable[Any]) -> Iterator[None]:
    """Keep the module, and the other optimisers among `helpers`, the same on every rank."""
    with contextlib.ExitStack() as undo:
        if count() > 1:
            for tensor in module.state_dict().values():
                distributed.broadcast(tensor, 0)
            for layer in module.modules():
                if isinstance(layer, _NORMS):
                    layer.forward = partial(_normalised, layer)  # type: ignore[method-assign]
                    undo.callback(delattr, layer, "forward")
            for helper in helpers:
                if isinstance(helper, torch.optim.Optimizer):
                    undo.enter_context(helper.register_step_pre_hook(_before_step))
        yield


def _before_step(optimiser: torch.optim.Optimizer, *_: Any) -> None:
    average_gradients(each for group in optimiser.param_groups for each in group["params"])


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(_: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(None, gradients[0])


def _normalised(layer: Any, x: Tensor) -> Tensor:
    """Batch normalisation over all ranks' shares. torch's SyncBatchNorm runs only on GPUs."""
    if not layer.training:
        return type(layer).forward(layer, x)  # type: ignore[no-any-return]
    spread = (1, -1, *[1] * (x.dim() - 2))
    own = torch.var_mean(x.float(), [0, *range(2, x.dim())], correction=0)
    variance, mean = (each.double() for each in own)  # The squares below nearly cancel.
    moments = torch.stack([torch.ones_like(mean), mean, variance + mean**2])
    moments = moments * (x.numel() // x.shape[1])
    size, total, squares = _Sum.apply(moments)  # type: ignore[no-untyped-call]
    mean = total / size
    variance = (squares / size - mean**2).clamp(min=0)
    with torch.no_grad():
        layer.running_mean.lerp_(mean.float(), layer.momentum)
        layer.running_var.lerp_((variance * size / (size - 1)).float(), layer.momentum)
        layer.num_batches_tracked += 1
    gain = layer.weight * (variance + layer.eps).rsqrt().float()
    result: Tensor = (x - mean.float().view(spread)) * gain.view(spread) + layer.bias.view(spread)
    return result.to(x.dtype)
