"""EPCI, EDEA and MEIE. Every weight and every later stage is fitted on out-of-sample answers."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Annotated

import msgspec
import numpy as np
import torch
from scipy.stats import kendalltau
from torch import Tensor, nn

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array
from liftwatch.training import cluster
from liftwatch.training.dataset import Dataset
from liftwatch.training.efficiency import sizes, splits
from liftwatch.training.efficiency.fusion import NETWORKS, Meta
from liftwatch.training.efficiency.learner import Learner, Rows, Workshop, convex_weights
from liftwatch.training.parts import Part
from liftwatch.training.task import Context

STRATEGIES = ("epci", "edea")
_VALIDATION_SHARE = 0.15  # section 5.2 of the paper
Answers = dict[str, Array]


class MeieOptions(sizes.FusionOptions, frozen=True):
    bootstraps: Annotated[int, msgspec.Meta(ge=1, le=16)] = 4


class Team(nn.Module):
    """Base networks, and the strategies that share them. Gives [batch, strategies, 3]."""

    weights: Tensor  # [strategies, bases]

    def __init__(self, bases: list[nn.Module], weights: Tensor, cascade: Learner | None) -> None:
        super().__init__()
        self.bases, self.cascade = nn.ModuleList(bases), cascade
        self.register_buffer("weights", weights)

    def forward(self, z: Tensor, gaps: Tensor) -> Tensor:
        answers = torch.stack([base(z, gaps) for base in self.bases], 1)
        blends = (answers[:, None] * self.weights[:, :, None]).sum(2)
        if self.cascade is None:
            return blends
        corrected = self.cascade(z, gaps, blends[:, 0, 1:2])  # EPCI is always the first.
        return torch.cat([corrected[:, None], blends[:, 1:]], 1)


class Panel(nn.Module):
    """The mean of the teams' `kept` strategies, corrected by the meta-learner if there is one."""

    kept: Tensor

    def __init__(self, teams: list[Team], kept: list[int], meta: Learner | None = None) -> None:
        super().__init__()
        self.teams, self.meta = nn.ModuleList(teams), meta
        self.register_buffer("kept", torch.tensor(kept))

    def forward(self, z: Tensor, gaps: Tensor) -> Tensor:
        members = torch.cat([team(z, gaps) for team in self.teams], 1).index_select(1, self.kept)
        mean = members.mean(1)
        if self.meta is None:
            return mean
        prior = mean[:, 1:2]
        answer: Tensor = self.meta((members - prior[:, None]) / self.meta.unit, gaps, prior)
        return answer


def r2(estimates: Array, y: Array) -> float:
    return float(1 - ((y - estimates) ** 2).mean() / max(y.var(), 1e-30))


def dea_weights(scores: list[float]) -> Tensor:
    """Learners all consume the same inputs, so DEA efficiency is R² over the best R²."""
    efficiency = torch.tensor(scores).clamp(min=0) + 1e-12
    return efficiency / efficiency.sum()


def select(estimates: Array, y: Array) -> list[int]:
    """Of the columns, drop the most correlated with the rest, then the least accurate."""
    kept = list(range(estimates.shape[1]))
    if len(kept) < 4:
        return kept
    agreement = np.zeros(len(kept))
    for a, b in combinations(kept, 2) if len(y) > 1 else ():
        agreement[[a, b]] += np.nan_to_num(kendalltau(estimates[:, a], estimates[:, b]).statistic)
    kept.remove(int(agreement.argmax()))
    kept.remove(min(kept, key=lambda column: r2(estimates[:, column], y)))
    return kept


def _base_names(strategies: list[str], without: set[str]) -> list[str]:
    names = [name for name in NETWORKS if name not in without]
    blended = [name for name in names if name != "tspe"]
    if not strategies or not (blended if "epci" in strategies else names):
        raise InputError("--set without= leaves this ensemble nothing to blend; remove a name")
    return names if "edea" in strategies else blended


def _team(
    shop: Workshop,
    strategies: list[str],
    bases: dict[str, nn.Module],
    rows: Rows,
    context: Context,
    estimates: Answers,
) -> Team:
    """`estimates` are those of each base on `rows`, which it had not seen."""
    weights, cascade = [], None
    if "epci" in strategies:
        pair = [found for name, found in estimates.items() if name != "tspe"]
        shares = convex_weights(pair[0], pair[1], rows.y) if len(pair) == 2 else torch.ones(1)
        weights.append(nn.functional.pad(shares, (0, len(bases) - len(pair))))
        if "tspe" not in shop.without:
            blend = shares.numpy() @ np.stack(pair)
            cascade = _cascade(shop, rows, blend, context.child("cascade"))
    if "edea" in strategies:
        weights.append(dea_weights([r2(found, rows.y) for found in estimates.values()]))
    return Team(list(bases.values()), torch.stack(weights), cascade)


def _cascade(shop: Workshop, rows: Rows, blend: Array, context: Context) -> Learner:
    """What the blend leaves is mostly noise, so held-out wells decide how far TSPE may move it."""
    kept, held = splits.hold_out(rows.groups, 0.25, context.rng())
    cascade = shop.learner("tspe", rows.take(kept), blend[kept], context)
    corrected = cascade.medians(rows.take(held), blend[held])[-1]
    cascade.trust = float(convex_weights(corrected, blend[held], rows.y[held])[0])
    return cascade


def fit_strategy(name: str, data: Dataset, options: sizes.FusionOptions, context: Context) -> Part:
    """Two halves of the wells answer for each other; the bases that are kept learn from all."""
    options.check(sizes.ablations(*NETWORKS) | set(NETWORKS))
    shop = Workshop(data, options, context)
    names, rows = _base_names([name], shop.without), shop.rows
    estimates = {base: np.zeros(len(rows.y), np.float32) for base in names}
    for half, (seen, unseen) in enumerate(splits.folds(rows.groups, 2, context.rng())):
        for base, module in shop.bases(names, rows.take(seen), context.child("half", half)).items():
            estimates[base][unseen] = rows.take(unseen).answers(module)[:, 1]
    team = _team(shop, [name], shop.bases(names, rows, context), rows, context, estimates)
    return shop.part(Panel([team], [0]))


def fit_meie(data: Dataset, options: MeieOptions, context: Context) -> Part:
    options.check(sizes.ablations(*NETWORKS) | {*NETWORKS, *STRATEGIES, "meta"})
    shop = Workshop(data, options, context)
    split = splits.hold_out(shop.rows.groups, _VALIDATION_SHARE, context.rng())
    training, validation = (shop.rows.take(index) for index in split)
    team_of = partial(_bootstrapped, shop, training)
    teams = cluster.members(team_of, "bootstrap", options.bootstraps, context)
    members = np.concatenate([validation.answers(team) for team in teams], 1)
    kept = select(members[:, :, 1], validation.y)
    if "meta" in shop.without:
        return shop.part(Panel(teams, kept))
    meta = _meta(shop, members[:, kept], validation, context.child("meta"))
    return shop.part(Panel(teams, kept, meta))


def _bootstrapped(shop: Workshop, rows: Rows, context: Context) -> Team:
    """EPCI and EDEA share the bases, and learn their own parts from the wells never drawn."""
    strategies = [name for name in STRATEGIES if name not in shop.without]
    drawn, left = (rows.take(index) for index in splits.bootstrap(rows.groups, context.rng()))
    bases = shop.bases(_base_names(strategies, shop.without), drawn, context)
    estimates = {name: left.answers(module)[:, 1] for name, module in bases.items()}
    return _team(shop, strategies, bases, left, context, estimates)


def _meta(shop: Workshop, members: Array, rows: Rows, context: Context) -> Learner:
    torch.manual_seed(context.seed)
    prior = members[:, :, 1].mean(1)
    meta = Learner(Meta(members.shape[1], (), shop.dims), 1, rows.y, prior)
    departures = replace(rows, z=(members - prior[:, None, None]) / meta.unit)
    schedule = sizes.schedule("meta", len(prior), shop.options, shop.size)
    meta.learn(departures, prior, schedule, context)
    return meta
