"""`student`: one small dense network that imitates an ensemble's quantiles."""

from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset, mask
from liftwatch.training.efficiency import ensembles
from liftwatch.training.efficiency.blocks import Quantiles
from liftwatch.training.efficiency.front import Front, owners
from liftwatch.training.efficiency.learner import Corrected, Learner, Rows, Whole
from liftwatch.training.efficiency.ridge import fit_line
from liftwatch.training.network import Network, Schedule
from liftwatch.training.parts import Part
from liftwatch.training.task import Context

_WIDTH = 96
_EPOCHS = 25


class StudentOptions(ensembles.MeieOptions, frozen=True):
    """Those that it inherits go to the teacher."""

    teacher: Literal["meie", "epci", "edea"] = "meie"
    lessons: Annotated[int, Meta(ge=100, le=10**6)] = 16_000  # rows that the teacher answers


class Dense(nn.Module):
    """A curve's many columns start with as much weight together as one number."""

    gain: Tensor

    def __init__(self, owner: Array) -> None:
        super().__init__()
        sizes = np.bincount(owner)
        gain = np.sqrt(len(owner) / len(sizes) / sizes[owner])
        self.register_buffer("gain", torch.tensor(gain, dtype=torch.float32))
        self.layers = nn.Sequential(
            nn.Linear(len(owner) + len(sizes) + 1, _WIDTH),
            nn.GELU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.GELU(),
            Quantiles(_WIDTH),
        )

    def forward(self, z: Tensor, gaps: Tensor, prior: Tensor) -> Tensor:
        return torch.stack([self.layers(torch.cat([z * self.gain, gaps, prior], 1))], 1)


def fit(data: Dataset, options: StudentOptions, context: Context) -> Part:
    if options.teacher == "meie":
        teacher = ensembles.fit_meie(data, options, context)
    else:
        teacher = ensembles.fit_strategy(options.teacher, data, options, context)
    return distil(teacher, data, options.lessons, context.child("student"))


def distil(teacher: Part, data: Dataset, lessons: int, context: Context) -> Part:
    rng, front = context.rng(), Front(data.spec, data.features)
    z = front.encode(data.features)[0]
    shortcut = fit_line(z, data.y, data.groups, rng)
    features = _lessons(data, lessons, rng)
    answers = teacher({"features": features})
    rows = Rows(*front.encode(features), answers, np.arange(lessons), np.ones(lessons, bool))
    torch.manual_seed(context.seed)
    learner = Learner(Dense(owners(data.spec)), 1, data.y, shortcut.estimates(z))
    learner.learn(rows, shortcut.estimates(rows.z), Schedule(_EPOCHS, 256, 6e-3), context)
    return Network(Whole(front, Corrected(shortcut, learner)), data.tensors)


def _lessons(data: Dataset, count: int, rng: np.random.Generator) -> Array:
    """Training rows moved part of the way to others, as new wells lie between known ones."""
    near, far = data.features[rng.integers(0, len(data), (2, count))]
    step = rng.random((count, 1), np.float32) ** 3 / 2
    tensors = {"features": near + step * np.nan_to_num(far - near)}
    mask(data.spec, tensors, rng, 0.15)
    return np.asarray(tensors["features"])
