"""KNN, LOF, one-class SVM, isolation forest and autoencoder scores of any `features` tensor.

`fit_scorers` needs no labels. Every score is higher for a more unusual row.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.autoencoder import fit_autoencoder
from liftwatch.training.anomaly.grid import Snap
from liftwatch.training.anomaly.isolation import Isolation, fit_isolation
from liftwatch.training.anomaly.neighbours import MOST_POINTS, Neighbours, fit_neighbours
from liftwatch.training.anomaly.one_class import fit_one_class
from liftwatch.training.parts import Chain, Concat, Part, standardiser
from liftwatch.training.task import Context

FEWEST_ROWS = 3
KS = {"edge": (1, 2, 3, 5, 8, 13, 20, 35, 60, 100), "paper": tuple(range(1, 101))}
FORESTS = {"edge": (5, 10, 20, 40), "paper": (5, 10, 20, 40, 80, 160, 200, 250)}
GAMMAS = (0.1, 0.4, 1.6)  # over the number of columns, which distances grow with
WIDTHS = ((1,), (2,), (4, 2, 4))  # of an autoencoder's layers, in quarters of its input
_MOST_COLUMNS = 64  # that an autoencoder's widths follow; wider ones take minutes to fit
_FOLDS = 3
_FITTED_POINTS = 512  # for the SVMs, whose cost is quadratic, and the autoencoders
_OTHER_WELLS = 20  # the fewest points that each well must find among the others


@dataclass(frozen=True)
class Scorers:
    space: Part  # from features, NaN allowed, to what the scorers take
    neighbours: Neighbours
    isolation: Isolation
    singles: list[Part]  # a score each
    families: Array  # names the family of each column
    scores: Array  # of every row that `fit_scorers` was given, as a new well would get them

    def part(self, columns: Array | None = None) -> Part:
        """From features to the scores in `columns` (ascending; all by default), and no others."""
        columns = np.arange(len(self.families)) if columns is None else np.asarray(columns)
        near = 2 * len(self.neighbours.knn)
        trees = near + len(self.isolation.sizes)
        first, second, third = np.split(columns, np.searchsorted(columns, [near, trees]))
        parts: list[Part] = [self.neighbours.only(first)] if len(first) else []
        parts += [self.isolation.only(second - near)] if len(second) else []
        return Chain(self.space, Concat(*parts, *(self.singles[i] for i in third - trees)))

    def useful(self, faulty: Array, each: int = 2) -> Array:
        """From each family, the columns that rank faults highest and repeat one another least."""
        ranks = rankdata(self.scores, axis=0) / len(self.scores)
        merit = np.abs(ranks[faulty].mean(0) - ranks[~faulty].mean(0))  # the AUC's lead over 0.5
        ranks = (ranks - ranks.mean(0)) / np.maximum(ranks.std(0), 1e-12)
        alike = np.abs(ranks.T @ ranks) / len(ranks)
        chosen: list[int] = []
        for family in np.unique(self.families):
            left = np.flatnonzero(self.families == family).tolist()
            for _ in range(min(each, len(left))):
                worth = merit / (1 + alike[:, chosen].sum(1))
                chosen.append(left.pop(int(worth[left].argmax())))
        return np.sort(chosen)


def fit_scorers(
    features: Array, groups: Array, context: Context, usual: Array | None = None
) -> Scorers:
    """Learn what is usual from the rows that `usual` lists, or from all of them."""
    rows = np.arange(len(features)) if usual is None else usual
    if len(rows) < FEWEST_ROWS:
        raise InputError(f"anomaly scores need at least {FEWEST_ROWS} rows of normal operation")
    space = Chain(standardiser(features[rows]), Snap())
    z = space(features)
    kept = _distinct(z, context.rng().permutation(rows))[:MOST_POINTS]
    owners = _owners(groups, kept)
    neighbours = fit_neighbours(z[kept], owners[kept], KS[context.size])
    isolation, singles = _models(z[kept], context)
    scores = np.hstack([neighbours(z, (owners, owners[kept])), _held_out(z, kept, owners, context)])
    sizes = [
        len(neighbours.knn),
        len(neighbours.lof),
        len(isolation.sizes),
        len(GAMMAS),
        len(WIDTHS),
    ]
    families = np.repeat(["knn", "lof", "isolation", "svm", "autoencoder"], sizes)
    return Scorers(space, neighbours, isolation, singles, families, scores)


def _distinct(z: Array, rows: Array) -> Array:
    """Copies of a row would make its density infinite. Rows that are all alike stay."""
    first = np.sort(np.unique(z[rows], axis=0, return_index=True)[1])
    return rows[first] if len(first) >= FEWEST_ROWS else rows


def _owners(groups: Array, kept: Array) -> Array:
    """A row's own well holds near copies of it, which a new well will not have.

    So in training a row skips its well, or only itself where the other wells have too few rows.
    """
    others = len(kept) - np.unique(groups[kept], return_counts=True)[1].max()
    return groups if others >= _OTHER_WELLS else np.arange(len(groups))


def _held_out(z: Array, kept: Array, owners: Array, context: Context) -> Array:
    """Each row's scores from models that never saw its owner.

    To models that did, every training well looks usual and every new well looks like a fault.
    """
    seen = np.unique(owners[kept])
    folds = np.searchsorted(seen, owners) % min(_FOLDS, len(seen))
    scores = np.zeros((len(z), len(FORESTS[context.size]) + len(GAMMAS) + len(WIDTHS)), np.float32)
    for fold in np.unique(folds):
        isolation, singles = _models(z[kept[folds[kept] != fold]], context)
        scores[folds == fold] = Concat(isolation, *singles)(z[folds == fold])
    return scores


def _models(points: Array, context: Context) -> tuple[Isolation, list[Part]]:
    isolation = fit_isolation(points, FORESTS[context.size], context.seed)
    points, columns = points[:_FITTED_POINTS], points.shape[1]
    parts: list[Part] = [fit_one_class(points, gamma / columns) for gamma in GAMMAS]
    for quarters in WIDTHS:
        context.progress("anomaly scorers")
        widths = [max(1, min(columns, _MOST_COLUMNS) * count // 4) for count in quarters]
        parts.append(fit_autoencoder(points, widths, context.seed))
    return isolation, parts
