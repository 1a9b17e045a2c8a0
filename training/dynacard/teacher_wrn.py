"""`teacher-wrn`: a wide residual network on pictures of cards, with teacher-guided augmentation.

The augmenter learns to make cards that the student gets wrong and the teacher still gets right.
Only the student is exported.
"""

from typing import Annotated, Literal

import torch
from msgspec import Meta, structs
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from liftwatch.training.dataset import Dataset
from liftwatch.training.dynacard.augmenters import Augmenter, sliced_wasserstein, traditional
from liftwatch.training.dynacard.weights import well_weights
from liftwatch.training.dynacard.wrn import WideResNet
from liftwatch.training.network import Batch, Network, Schedule, train_network
from liftwatch.training.parts import Chain, Part, Softmax
from liftwatch.training.task import Context, Options, Recipe

INPUTS = ("image", "features")
_SCHEDULES = {"edge": (50, 32, 5e-3), "paper": (100, 128, 1e-3)}  # epochs, batch, learning rate


class TeacherOptions(Options, frozen=True):
    augmentation: Literal["teacher", "traditional", "none"] = "teacher"
    teacher: Literal["ema", "pretrained"] = "ema"
    colour_weight: Annotated[float, Meta(ge=0)] = 10.0  # λ of equation 2
    smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    student_steps: Annotated[int, Meta(ge=1)] = 3  # between two steps of the augmenter
    epochs: Annotated[int, Meta(ge=1)] | None = None  # by default the size decides
    per_epoch: Annotated[int, Meta(ge=2)] | None = None  # cards drawn for an epoch; all by default


def adversarial_loss(logits: Tensor, y: Tensor, smoothing: float) -> Tensor:
    """Equation 3, negated: unlike a negated cross-entropy, it fades once the student is fooled."""
    classes = logits.shape[1]
    labels = (1 - smoothing) * functional.one_hot(y, classes) + smoothing / classes
    return -(labels * torch.log(1 - logits.softmax(dim=1) + 1e-6)).sum(dim=1).mean()


class Adversary(nn.Module):
    """The augmenter, its teacher, and their half of each training step."""

    steps: Tensor

    def __init__(
        self, student: nn.Module, teacher: nn.Module, augmenter: Augmenter, options: TeacherOptions
    ) -> None:
        super().__init__()
        self.augmenter, self.teacher = augmenter, teacher.requires_grad_(False).eval()
        self._student, self._options = [student], options  # in a list, to keep it out of the state
        self.optimiser = torch.optim.AdamW(augmenter.parameters(), 1e-3, weight_decay=1e-2)
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def forward(self, batch: Batch) -> Tensor:
        """The batch's cards, augmented for the student."""
        self.to(batch["y"].device)
        self.steps += 1
        if isinstance(self.teacher, AveragedModel):
            self.teacher.update_parameters(self._student[0])
        learning = bool(self.steps % self._options.student_steps == 0)
        with torch.set_grad_enabled(learning):
            images, coloured = self.augmenter(batch["image"], batch["y"])
        if learning:
            self.optimiser.zero_grad()
            self.loss(batch, images, coloured).backward(inputs=list(self.augmenter.parameters()))
            self.optimiser.step()
        detached: Tensor = images.detach()
        return detached

    def loss(self, batch: Batch, images: Tensor, coloured: Tensor) -> Tensor:
        """Equation 2, negated."""
        options, features, y = self._options, batch["features"], batch["y"]
        return (
            adversarial_loss(self._student[0](images, features), y, options.smoothing)
            + functional.cross_entropy(self.teacher(images, features), y)
            + options.colour_weight * sliced_wasserstein(batch["image"], coloured)
        )


def fit(data: Dataset, options: TeacherOptions, context: Context) -> Part:
    example = {name: data.tensors[name] for name in INPUTS}
    return Chain(Network(_trained(data, options, context), example), Softmax())


def _trained(data: Dataset, options: TeacherOptions, context: Context) -> WideResNet:
    student = WideResNet(len(data.classes), context.size)
    student.level.limit_to(data.features)
    epochs, size, rate = _SCHEDULES[context.size]
    schedule = Schedule(options.epochs or epochs, size, rate, 0.05, options.per_epoch)
    adversary = None
    if options.augmentation == "teacher":
        teacher = _teacher(student, data, options, schedule, context)
        adversary = Adversary(student, teacher, Augmenter(len(data.classes), context.size), options)

    def loss(batch: Batch) -> Tensor:
        images = adversary(batch) if adversary else batch["image"]
        if options.augmentation == "traditional":
            images = traditional(images)
        logits = student(images, batch["features"])
        return functional.cross_entropy(logits, batch["y"], label_smoothing=options.smoothing)

    arrays, weights = data.tensors | {"y": data.y}, well_weights(data)
    saved = [adversary, adversary.optimiser] if adversary else []
    train_network(student, loss, arrays, schedule, context, weights=weights, also_saved=saved)
    return student


def _teacher(
    student: nn.Module, data: Dataset, options: TeacherOptions, schedule: Schedule, context: Context
) -> nn.Module:
    if options.teacher == "pretrained":
        plain = structs.replace(options, augmentation="none")
        return _trained(data, plain, context.child("teacher"))
    # A memory of a twentieth of the fit: the usual 0.999 would outlast a small set's whole fit.
    steps = schedule.epochs * (schedule.per_epoch or len(data)) / schedule.batch
    decay = min(0.999, max(0.5, 1 - 20 / steps))
    return AveragedModel(student, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True)


TEACHER_WRN = Recipe(fit, TeacherOptions, ("image",), quick={"epochs": 2, "per_epoch": 256})
