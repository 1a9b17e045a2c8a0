"""`gp`: a Gaussian process that learns which inputs matter, with an offset for each well.

The kernel is linear plus Matérn 3/2. Each training well also gets a private offset, which no new
well shares: without it, a well's many near-identical rows would pass for strong evidence.
"""

from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from scipy.linalg import solve_triangular
from torch import Tensor, nn

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency.front import Front, owners
from liftwatch.training.efficiency.ridge import fit_line
from liftwatch.training.efficiency.splits import thinned
from liftwatch.training.network import Network
from liftwatch.training.parts import Part
from liftwatch.training.task import Context, Options

_BATCH = 400  # rows in one step of learning the kernel, whose cost grows with their cube
_MOST_ROWS = 12_000  # in the final solve; memory grows with rows times centres
_GUARDS = 96  # the centres whose reach sets the interval's width
_Z90 = 1.645


class ProcessOptions(Options, frozen=True):
    centres: Annotated[int, Meta(ge=1, le=4096)] = 512  # training rows kept in the graph
    steps: Annotated[int, Meta(ge=0)] | None = None  # of learning the kernel; more for more wells
    well_offsets: bool = True
    logarithms: bool = True


class Kernel(nn.Module):
    """Parameters are logarithms. `error` is a first guess at the noise.

    A field starts with the root of its column count as its weight, so curves do not drown numbers.
    """

    start: Tensor

    def __init__(self, owner: Array, error: float, well_offsets: bool) -> None:
        super().__init__()
        shares, noise = np.bincount(owner)[owner] ** -0.5, 2 * np.log(error) - 0.5
        self.register_buffer("start", torch.tensor(np.sqrt(shares / shares.sum())))
        self.columns = nn.Parameter(torch.zeros(2, len(owner), dtype=torch.float64))
        self.overall = nn.Parameter(torch.tensor([[-0.8], [0.0]], dtype=torch.float64))
        self.sizes = nn.Parameter(torch.tensor([-1.0, noise, noise - 1], dtype=torch.float64))
        self.well_offsets = well_offsets

    def scales(self) -> Tensor:
        """Of each column: in the curved term, and in the linear one."""
        return (self.columns + self.overall).exp() * self.start

    def variances(self) -> Tensor:
        """Of the curved term, of a row's noise, and of a well's offset."""
        return (self.sizes.exp() + 1e-6) * torch.tensor([1, 1, self.well_offsets])

    def forward(self, z: Tensor, wells: Tensor) -> Tensor:
        curved, straight = (z * scale for scale in self.scales())
        height, noise, offset = self.variances()
        shared = height * _bumps(curved, curved) + straight @ straight.T + 1
        private: Tensor = noise * torch.eye(len(z)) + offset * (wells[:, None] == wells)
        return private.add(shared)


def _bumps(a: Tensor, b: Tensor) -> Tensor:
    return _matern((a * a).sum(1, keepdim=True) + (b * b).sum(1) - 2 * (a @ b.T))


def _matern(squared_distance: Tensor) -> Tensor:
    distance = (3 * squared_distance.abs() + 1e-12).sqrt()
    return (1 + distance) * (-distance).exp()


class Process(nn.Module):
    """The interval grows with the part of a row that the first centres cannot express."""

    scale: Tensor
    centres: Tensor
    weights: Tensor
    slopes: Tensor
    whitener: Tensor
    bias: Tensor
    variances: Tensor  # at a centre, the gain on what is unexpressed, and the most

    def __init__(self, front: Front, **arrays: Array) -> None:
        super().__init__()
        self.front = front
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, features: Tensor) -> Tensor:
        z = self.front(features)[0]
        # Centres are on the left, where onnxruntime does not repack them at every call.
        bumps = _bumps(self.centres, z * self.scale).T
        estimate = (bumps * self.weights).sum(1) + (z * self.slopes).sum(1) + self.bias
        unexpressed = 1 - ((bumps[:, : len(self.whitener)] @ self.whitener) ** 2).sum(1)
        least, gain, most = self.variances
        variance = torch.minimum(least + gain * unexpressed.abs(), most)
        reach = variance.sqrt()[:, None] * torch.tensor([-_Z90, 0, _Z90], dtype=torch.float64)
        answer: Tensor = estimate[:, None] + reach
        return answer.float()


def fit(data: Dataset, options: ProcessOptions, context: Context) -> Part:
    data = data.take(thinned(data.groups, _MOST_ROWS // 100, _MOST_ROWS, context.rng()))
    front = Front(data.spec, data.features, options.logarithms)
    z = front.encode(data.features)[0]
    mean, unit = data.y.mean(), data.y.std() or 1e-9
    y = (data.y - mean) / unit
    error = fit_line(z, y, data.groups, context.rng()).error
    kernel = Kernel(owners(data.spec), error, options.well_offsets)
    _learn(kernel, z, y, data.groups, options.steps, context)
    found = posterior(kernel, z, y, data.groups, options.centres)
    for name, power in (("weights", 1), ("slopes", 1), ("bias", 1), ("variances", 2)):
        found[name] = found[name] * unit**power
    return Network(Process(front, **found | {"bias": found["bias"] + mean}), data.tensors)


def _learn(
    kernel: Kernel, z: Array, y: Array, groups: Array, steps: int | None, context: Context
) -> None:
    if steps is None:  # Stopping early keeps a few wells from singling out inputs by chance.
        steps = min(25 + len(np.unique(groups)) // 25, 150)
    optimiser, rng = torch.optim.Adam(kernel.parameters(), 0.15), context.rng()
    for step in range(steps):
        context.progress(f"step {step + 1} of {steps}")
        rows = thinned(groups, 1, _BATCH, rng)
        optimiser.zero_grad()
        _surprise(kernel, z[rows], y[rows], groups[rows]).backward()
        optimiser.step()
    kernel.requires_grad_(False)


def _surprise(kernel: Kernel, z: Array, y: Array, wells: Array) -> Tensor:
    """Has the gradient of the negative log likelihood, at a third of autograd's cost."""
    covariance: Tensor = kernel(torch.tensor(z), torch.tensor(wells))
    with torch.no_grad():
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        pull = inverse @ torch.tensor(y)
    return ((inverse - torch.outer(pull, pull)) * covariance).sum() / 2


def posterior(kernel: Kernel, z: Array, y: Array, groups: Array, most: int) -> dict[str, Array]:
    """Ridge regression on a low-rank basis of the kernel; the wells' offsets are summed out."""
    curved, straight = kernel.scales().numpy()
    height, noise, offset = kernel.variances().tolist()
    chosen, factor = _pivoted_cholesky(z * curved, most)
    noises = noise + height * (1 - (factor**2).sum(1)).clip(0)
    basis = np.c_[factor * height**0.5, z * straight, np.ones(len(z)), y]
    wells = np.unique(groups, return_inverse=True)[1]
    sums = np.zeros((wells.max() + 1, basis.shape[1]))
    np.add.at(sums, wells, basis / noises[:, None])
    sums *= np.sqrt(offset / (1 + offset * np.bincount(wells, 1 / noises)))[:, None]
    basis /= np.sqrt(noises)[:, None]
    gram = basis.T @ basis - sums.T @ sums
    solved = np.linalg.solve(gram[:-1, :-1] + np.eye(len(gram) - 1), gram[:-1, -1])
    count = len(chosen)
    whitener = solve_triangular(factor[chosen], np.eye(count), lower=True).T
    usual = (1 - (factor[:, :_GUARDS] ** 2).sum(1)).mean()
    typical = noises.mean() + offset
    return {
        "scale": curved,
        "centres": z[chosen] * curved,
        "weights": whitener @ solved[:count] * height**0.5,
        "slopes": solved[count:-1] * straight,
        "bias": solved[-1],
        "whitener": whitener[:_GUARDS, :_GUARDS],
        "variances": np.array([typical, min(height, typical / max(usual, 1e-9)), 1 + typical]),
    }


def _pivoted_cholesky(points: Array, most: int) -> tuple[list[int], Array]:
    """Each centre is the row that the earlier ones express worst."""
    factor = np.zeros((min(most, len(points)), len(points)))
    left, squares = np.ones(len(points)), (points**2).sum(1)
    chosen: list[int] = []
    while len(chosen) < len(factor) and left.max() > 1e-6:
        row, done = int(left.argmax()), factor[: len(chosen)]
        bumps = _matern(torch.tensor(squares + squares[row] - 2 * (points @ points[row]))).numpy()
        factor[len(chosen)] = (bumps - done[:, row] @ done) / left[row] ** 0.5
        left -= factor[len(chosen)] ** 2
        chosen.append(row)
    return chosen, factor[: len(chosen)].T
