"""How the paper sizes train on a GPU: bfloat16, and long kernels in forms that avoid cuDNN.

Answers, and so validation and export, always come from the plain float32 form.
"""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from liftwatch.edge_runtime.rows import Array

TUNED_ON = {"cuda"}  # kinds of device; tests and benchmarks/gpu.py change it
_LONG = 16  # taps in time. cuDNN is tuned for the short kernels of image networks.
_FRAME = 64  # cells in a frame. A longer one wastes less overlap, but the kernel's spectrum grows.


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def is_tuned(x: Tensor) -> bool:
    return x.device.type in TUNED_ON and not torch.is_inference_mode_enabled()


def half_precision(x: Tensor, wanted: bool) -> contextlib.AbstractContextManager[object]:
    """bfloat16 has float32's range, so gradients need no scaling."""
    if wanted and is_tuned(x) and (x.is_cpu or torch.cuda.is_bf16_supported(False)):
        return torch.autocast(x.device.type, torch.bfloat16)
    return contextlib.nullcontext()


@contextlib.contextmanager
def answering(module: nn.Module) -> Iterator[torch.device]:
    """Where the module's inputs go. Paper-size MCRNet takes half a second a window on a core."""
    if not (getattr(module, "heavy", False) and torch.cuda.is_available()):
        yield torch.device("cpu")
        return
    try:
        module.to(device())
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # It would break parity.
            yield device()
    finally:
        module.cpu()


class TallConv2d(nn.Conv2d):
    """A kernel long in time and three sensors wide, on [batch, maps, time, sensors]."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__(inputs, outputs, (kernel, 3), (stride, 1), (kernel // 2, 1), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        kernel, stride = self.kernel_size[0], self.stride[0]
        first = self.in_channels == 1
        # On a CPU, PyTorch 2.13's backward pass of a first layer corrupts memory on short windows.
        unsafe = first and x.is_cpu and self.training and torch.is_grad_enabled()
        if kernel < _LONG or not (is_tuned(x) or unsafe):
            return super().forward(x)
        if first or x.shape[2] < stride * _FRAME:
            return by_product(x, self.weight, stride)
        return by_spectrum(x, self.weight, stride)


def by_product(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """One matrix product over all patches. It copies the input for each tap: for small inputs."""
    kernel = weight.shape[2]
    padded = functional.pad(x, (1, 1, kernel // 2, kernel // 2))
    patches = padded.unfold(2, kernel, stride).unfold(3, 3, 1).permute(0, 2, 3, 1, 4, 5)
    return functional.linear(patches.flatten(3), weight.flatten(1)).permute(0, 3, 1, 2)


def by_spectrum(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Overlap-save convolution: in each frame's spectrum, all the taps are one product.

    The transforms are matrix products too, so they run in bfloat16 with no copy between them.
    A stride becomes more maps: each phase of the input meets its own phase of the kernel.
    """
    (batch, _, cells, sensors), (maps, _, kernel, _) = x.shape, weight.shape
    length, taps = (cells + kernel // 2 * 2 - kernel) // stride + 1, -(-kernel // stride)
    hop = _FRAME - taps + 1
    frames = -(-length // hop)
    after = stride * (frames * hop + taps - 1) - cells - kernel // 2
    x = functional.pad(x, (0, 0, kernel // 2, after)).unflatten(2, (-1, stride))
    x = x.unfold(2, _FRAME, hop).permute(5, 4, 0, 2, 3, 1).reshape(_FRAME * sensors, -1)
    weight = functional.pad(weight, (0, 0, 0, taps * stride - kernel)).unflatten(2, (taps, stride))
    weight = weight.permute(2, 4, 3, 1, 0).reshape(taps * 3, -1)
    analysis, responses, syntheses = _transforms(sensors, taps, weight.device, weight.dtype)
    bins = len(responses[0])
    spectrum = (analysis @ x).view(bins, 2 * batch * frames, -1)
    real, imaginary = (
        synthesis @ (spectrum @ (response @ weight).view(bins, -1, maps)).view(2 * bins, -1)
        for response, synthesis in zip(responses, syntheses, strict=True)
    )
    found = (real + imaginary).view(hop, sensors, batch, frames, maps).permute(2, 3, 0, 1, 4)
    return found.reshape(batch, -1, sensors, maps)[:, :length].permute(0, 3, 1, 2)


@functools.cache
def _transforms(
    sensors: int, taps: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    """Fourier matrices over time and sensors: of a frame, of the kernel, and back.

    The last two come once for the kernel's cosine part and once for its sine part.
    """
    around = sensors + 1  # One blank sensor pads both edges, since the transform wraps around.
    bins = np.indices((_FRAME // 2 + 1, around)).reshape(2, -1).T / (_FRAME, around)

    def waves(cells: int, width: int, shift: int = 0) -> Array:
        angles = 2 * np.pi * bins @ (np.indices((cells, width)).reshape(2, -1) - [[0], [shift]])
        return np.stack([np.cos(angles), np.sin(angles)], 1)

    def matrix(array: Array) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=device).flatten(0, -2)

    mirrored = np.where(bins[:, 0] % 0.5, 2, 1)  # Negative frequencies repeat the positive ones.
    back = waves(_FRAME - taps + 1, sensors) * mirrored[:, None, None] / (_FRAME * around)
    return (
        matrix(waves(_FRAME, sensors)),
        [matrix(part) for part in waves(taps, 3, 1).swapaxes(0, 1)],
        [matrix(part).T for part in (back, back[:, ::-1] * [[-1], [1]])],
    )
