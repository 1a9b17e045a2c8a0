"""The forms meant for a GPU, run on the CPU beside PyTorch's own convolution."""

import pytest
import torch
from torch.nn import functional

from liftwatch.training import gpu
from liftwatch.training.dynacard.wrn import WideResNet
from liftwatch.training.scada.network import PAPER, Encoder


def relative_gap(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())


@pytest.mark.parametrize("form", [gpu.by_product, gpu.by_spectrum])
@pytest.mark.parametrize(("kernel", "stride"), [(16, 2), (17, 2), (37, 2), (64, 2), (17, 1)])
@pytest.mark.parametrize(("cells", "sensors"), [(5, 2), (92, 1), (131, 4), (300, 6)])
def test_a_form_gives_the_convolution_and_its_gradients(form, kernel, stride, cells, sensors):
    torch.manual_seed(0)
    x = torch.randn(2, 3, cells, sensors, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(4, 3, kernel, 3, dtype=torch.float64, requires_grad=True)
    expected = functional.conv2d(x, weight, None, (stride, 1), (kernel // 2, 1))
    found, pull = form(x, weight, stride), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, (x, weight), pull) for y in (found, expected))
    )


@pytest.fixture(scope="module")
def mcrnet():
    """The paper size, a window long enough for `by_spectrum`, and each branch's plain maps."""
    torch.manual_seed(0)
    branches = Encoder(torch.ones(3, 2), PAPER, attention=True, residual=True).branches
    image = torch.randn(2, 1, 260, 2)
    with torch.no_grad():
        return branches, image, [branch(image) for branch in branches]


def test_paper_mcrnet_has_the_same_outputs_with_no_long_convolution(mcrnet, monkeypatch):
    branches, image, expected = mcrnet
    monkeypatch.setattr(gpu, "TUNED_ON", {"cpu"})
    with torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        found = [branch(image) for branch in branches]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    taps = [e.input_shapes[1][2] for e in profile.events() if e.name == "aten::conv2d"]
    assert max(taps) == 7
    assert any(event.name == "aten::bmm" for event in profile.events())


@pytest.mark.parametrize("cells", [30, 60])
def test_a_kernel_longer_than_the_window_trains_on_a_cpu(cells):
    """PyTorch's float32 convolution ends the process here."""
    layer, x = gpu.TallConv2d(1, 256, 256, 2), torch.randn(2, 6, cells).transpose(1, 2)[:, None]
    exact = layer.weight.double()
    losses = layer(x), functional.conv2d(x.double(), exact, None, (2, 1), (128, 1))
    found, expected = (torch.autograd.grad(y.square().sum(), layer.weight)[0] for y in losses)
    assert relative_gap(found, expected) < 1e-5


def mcrnet_case():
    encoder = Encoder(torch.ones(3, 2), PAPER, attention=True, residual=True)
    return encoder, (torch.randn(2, 2, 260), torch.rand(2, 2, 3))


def wrn_case():
    return WideResNet(4, "paper"), (torch.rand(2, 3, 8, 8), torch.rand(2, 40))


@pytest.mark.parametrize("case", [mcrnet_case, wrn_case])
def test_bfloat16_stays_close_while_training_and_never_answers(case, monkeypatch):
    torch.manual_seed(0)
    module, inputs = case()
    with torch.no_grad():
        expected = module.eval()(*inputs)
    monkeypatch.setattr(gpu, "TUNED_ON", {"cpu"})
    found = module(*inputs)
    found.sum().backward()
    assert found.dtype == torch.float32
    assert 0 < relative_gap(found, expected) < 0.02
    assert all(each.grad.isfinite().all() for each in module.parameters())
    with torch.inference_mode():
        assert torch.equal(module(*inputs), expected)
