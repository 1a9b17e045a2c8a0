"""How the paper sizes train on a GPU: bfloat16, and long kernels in forms that avoid cuDNN.

Answers, and so validation and export, always come from the plain float32 form.
"""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

TUNED_ON = {"cuda"}  # kinds of device; tests and benchmarks/gpu.py change it
_LONG = 16  # taps in time. cuDNN is tuned for the short kernels of image networks.
_FRAME = 64  # cells in one FFT. A longer one wastes less overlap, but the kernel's spectrum grows.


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
def tensor_cores(wanted: bool) -> Iterator[None]:
    """TF32 for matrix products, which PyTorch by default allows only to convolutions."""
    if not (wanted and torch.cuda.is_available() and "cuda" in TUNED_ON):
        yield
        return
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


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
        if kernel < _LONG or not is_tuned(x):
            return super().forward(x)
        if self.in_channels == 1 or x.shape[2] < stride * _FRAME or kernel > stride * _FRAME // 2:
            return by_product(x, self.weight, stride)
        with torch.autocast(x.device.type, enabled=False):  # There is no FFT of bfloat16.
            return by_spectrum(x.float(), self.weight, stride).to(x.dtype)


def by_product(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """One matrix product over all patches. It copies the input for each tap: for small inputs."""
    kernel = weight.shape[2]
    padded = functional.pad(x, (1, 1, kernel // 2, kernel // 2))
    patches = padded.unfold(2, kernel, stride).unfold(3, 3, 1).permute(0, 2, 3, 1, 4, 5)
    return functional.linear(patches.flatten(3), weight.flatten(1)).permute(0, 3, 1, 2)


def by_spectrum(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Overlap-save FFT convolution: all the taps become one complex product for each frequency."""
    (batch, _, cells, sensors), (maps, _, kernel, _) = x.shape, weight.shape
    length, taps = (cells + kernel // 2 * 2 - kernel) // stride + 1, -(-kernel // stride)
    hop = _FRAME - taps + 1
    frames = -(-length // hop)
    # One blank sensor pads both edges, since the transform wraps around.
    size = (max(sensors + 1, 3), _FRAME)
    after = stride * (frames * hop + taps - 1) - cells - kernel // 2
    x = _phases(functional.pad(x, (1, 0, kernel // 2, after)), stride).unfold(3, _FRAME, hop)
    weight = _phases(functional.pad(weight, (0, 0, 0, taps * stride - kernel)), stride)
    signal = torch.fft.rfftn(x, size, (2, 4)).permute(2, 4, 0, 3, 1).flatten(2, 3)
    response = torch.fft.rfft2(weight, size).permute(2, 3, 1, 0).conj()
    product = (signal @ response).unflatten(2, (batch, frames))
    found: Tensor = torch.fft.irfftn(product, size, (0, 1))[:sensors, :hop]
    found = found.permute(2, 3, 1, 0, 4).reshape(batch, frames * hop, sensors, maps)
    return found[:, :length].permute(0, 3, 1, 2)


def _phases(x: Tensor, stride: int) -> Tensor:
    """[n, maps * stride, sensors, time / stride]: a stride becomes more maps, at a stride of 1."""
    return x.unflatten(2, (-1, stride)).permute(0, 1, 3, 4, 2).flatten(1, 2)
