import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance
from torch import nn

from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.training.dynacard import augmenters
from liftwatch.training.dynacard.augmenters import Augmenter
from liftwatch.training.dynacard.teacher_wrn import (
    TEACHER_WRN,
    Adversary,
    TeacherOptions,
    adversarial_loss,
)
from liftwatch.training.dynacard.wrn import WideResNet
from liftwatch.training.examples import collect
from liftwatch.training.settings import Settings
from liftwatch.training.task import Context
from liftwatch.training.validation import fit_recipe


@pytest.fixture(scope="module")
def data(simulated_cards, card_spec):
    return collect(simulated_cards, card_spec, ["image"], Settings(), estimates=False).data


@pytest.fixture
def batch(data):
    torch.manual_seed(0)
    arrays = data.tensors | {"y": data.y}
    return {name: torch.tensor(array[:16]) for name, array in arrays.items()}


class Brightness(nn.Module):
    """Sure of class 0 in proportion to a picture's brightness, or its darkness."""

    def __init__(self, sign):
        super().__init__()
        self.sign = sign

    def forward(self, image, features):
        score = 10 * self.sign * (image.mean((1, 2, 3)) - 0.2)
        return torch.stack([score, -score], dim=1)


def brightening(batch, student, teacher, colour_weight=0.0):
    """How much brighter the augmenter learns to make the cards."""
    batch = batch | {"y": 0 * batch["y"]}
    options = TeacherOptions(student_steps=1, colour_weight=colour_weight, smoothing=0)
    adversary = Adversary(student, teacher, Augmenter(2, "edge"), options)
    gains = [float((adversary(batch) - batch["image"]).mean()) for _ in range(25)]
    return np.mean(gains[-5:]), adversary.augmenter


def test_the_augmenter_works_against_the_student_and_for_the_teacher(batch):
    against, augmenter = brightening(batch, Brightness(-1), Brightness(0))
    assert against > 0.02
    assert augmenter.colour_gate.logit != 0 and augmenter.geometry_gate.logit != 0
    assert brightening(batch, Brightness(0), Brightness(1))[0] > 0.02
    assert brightening(batch, Brightness(0), Brightness(-1))[0] < 0.005


def test_the_colour_term_holds_colours_in_place(batch):
    def moved(weight):
        augmenter = brightening(batch, Brightness(-1), Brightness(0), weight)[1]
        return (augmenter(batch["image"], 0 * batch["y"])[1] - batch["image"]).abs().mean()

    assert moved(100.0) < 0.3 * moved(0.0)


@pytest.mark.parametrize("size", ["edge", "paper"])
def test_the_augmenter_starts_as_the_identity(batch, size):
    images, _ = Augmenter(14, size)(batch["image"], batch["y"])
    torch.testing.assert_close(images, batch["image"])


def test_the_triangle_wave_is_the_papers_with_a_finite_gradient():
    x = torch.linspace(-2, 3, 21, dtype=torch.float64, requires_grad=True)
    wave = augmenters.triangle(x)
    torch.testing.assert_close(wave, torch.arccos(torch.cos(torch.pi * x)) / torch.pi)
    assert torch.autograd.grad(wave.sum(), x)[0].abs().max() == 1


def test_sliced_wasserstein_agrees_with_scipy(monkeypatch):
    before, after = torch.rand(2, 50, 3, 1, 1)
    monkeypatch.setattr(torch, "randn", lambda *shape, device: torch.eye(3))
    each = [wasserstein_distance(before[:, c, 0, 0], after[:, c, 0, 0]) for c in range(3)]
    assert float(augmenters.sliced_wasserstein(before, after)) == pytest.approx(np.mean(each), 1e-4)


def test_the_adversarial_loss_is_equation_3():
    loss = adversarial_loss(torch.tensor([[0.7, 0.3]]).log(), torch.tensor([0]), 0.2)
    assert float(loss) == pytest.approx(-0.9 * np.log(0.3) - 0.1 * np.log(0.7), abs=1e-4)


def test_traditional_augmentation_changes_three_cards_in_ten(batch):
    images = batch["image"].repeat(60, 1, 1, 1)
    varied = augmenters.traditional(images)
    assert 0.25 < ((varied - images).abs().amax((1, 2, 3)) > 0.01).float().mean() < 0.35
    assert 0.06 < ((varied - images.flip(3)).abs().amax((1, 2, 3)) < 0.01).float().mean() < 0.14


def test_the_paper_size_is_wrn_28_10():
    with torch.device("meta"):
        network = WideResNet(10, "paper")
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(36.5e6, rel=0.002)


@pytest.mark.parametrize(
    ("size", "cards", "options"),
    [
        ("edge", 96, {"teacher": "pretrained"}),
        ("edge", 96, {"augmentation": "traditional"}),
        pytest.param("paper", 4, {"student_steps": 1}, marks=pytest.mark.full),
    ],
)
def test_pytorch_and_onnx_agree(data, size, cards, options):
    chosen = TeacherOptions(epochs=1, per_epoch=cards, **options)
    part = fit_recipe(TEACHER_WRN, chosen, data, Context(size=size))
    tensors = data.take(np.arange(6)).tensors
    tensors["features"][:3, -2:] = np.nan
    expected = part(tensors)
    assert np.ptp(expected, axis=0).max() > 1e-4
    np.testing.assert_allclose(
        Graph(to_onnx(part, tensors), "cpu").run(tensors), expected, atol=1e-5
    )
