"""Monotone boosted trees, one set for each fault, averaged over a few random draws.

Wells, not rows, are what is scarce. Holding each input to one direction stops the trees from
carving one well's habits out of a fault's range.
"""

import numpy as np
from scipy.stats import rankdata

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.cluster import members
from liftwatch.training.dataset import Dataset, class_weights
from liftwatch.training.parts import Affine, Blend, Chain, Concat, Log, Part, Pick, Softmax
from liftwatch.training.records.learners import Amount, Count, Power, boosted
from liftwatch.training.records.ratios import fit_ratios
from liftwatch.training.task import Context, Options, Recipe

_HALF_TRUST = 10  # A well with this many rows of a fault has half a full say in its directions.


class CommitteeOptions(Options, frozen=True):
    members: Count = 6
    rounds: Count = 40
    balance: Power = 0.6  # the power of the class weights
    monotone: bool = True
    ratios: Amount = 8


def fit(data: Dataset, options: CommitteeOptions, context: Context) -> Part:
    base = int(data.y[data.is_healthy.argmax()])  # In a fold with no healthy row, any class does.
    ratios = fit_ratios(data.features[data.y == base], options.ratios)
    faults = [label for label in range(len(data.classes)) if label != base]
    signs = {
        fault: directions(ratios(data.features), data, fault, base) if options.monotone else None
        for fault in faults
    }

    def member(own: Context) -> Part:
        rows = data.with_masked_copies(own.rng())
        x, weights = ratios(rows.features), class_weights(rows.y, options.balance)
        trees = [
            boosted(x, rows.y == f, weights, options.rounds, own.seed, signs[f]) for f in faults
        ]
        return _against_base(trees, np.eye(len(data.classes))[faults])

    return Chain(Pick(), ratios, Blend(members(member, "member", options.members, context)))


def directions(x: Array, data: Dataset, fault: int, base: int) -> Array:
    """Whether the fault raises (1) or lowers (-1) each column, compared within each well."""
    pair = np.flatnonzero((data.y == fault) | (data.y == base))
    wells = [pair[data.groups[pair] == well] for well in np.unique(data.groups[data.y == fault])]
    comparable = [rows for rows in wells if (data.y[rows] == base).any()] or [pair]
    counts = np.array([(data.y[rows] == fault).sum() for rows in comparable])
    shifts = [_rank_shift(x[rows], data.y[rows] == fault) for rows in comparable]
    shift = np.average(shifts, axis=0, weights=counts / (counts + _HALF_TRUST))
    return np.asarray(np.sign(shift), int)


def _rank_shift(x: Array, faulty: Array) -> Array:
    """From -1, where every faulty row is below every other, to 1. Gaps count as the middle."""
    ranks = rankdata(x, axis=0, nan_policy="omit") / ((x == x).sum(0) + 1)
    ranks = np.nan_to_num(ranks, nan=0.5)
    shift: Array = 2 * (ranks[faulty].mean(0) - ranks[~faulty].mean(0))
    return shift


def _against_base(trees: list[Part], places: Array) -> Part:
    """Each fault's log odds become its logit; the base class keeps 0."""
    odds = np.kron(places, [[-1], [1]])
    return Chain(Concat(*trees), Log(1e-12), Affine(odds), Softmax())


COMMITTEE = Recipe(fit, CommitteeOptions, quick={"members": 2, "rounds": 5})
