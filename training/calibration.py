"""Learning from out-of-fold answers how far to trust a model on a new well."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from liftwatch.edge_runtime import verdict
from liftwatch.edge_runtime.rows import Array
from liftwatch.training.examples import Examples
from liftwatch.training.outcomes import Outcomes
from liftwatch.training.parts import Affine, Chain, Log, Part, Scale, Softmax

COVERAGE = 0.9
_TEMPERATURES = np.geomspace(0.4, 5, 23)
_MARGINS = np.linspace(0.1, 0.9, 33)
_LEAST_OK = 0.74  # of each class on average: only an `ok` diagnosis can raise an alarm
_FAMILIAR = 0.98  # the share of right answers on new wells that must not count as novel


@dataclass(frozen=True)
class Held:
    """Out-of-fold results, an entry for each example."""

    answers: Array
    distances: Array  # to each class
    y: Array
    groups: Array
    samples: Array

    def take(self, index: Array) -> "Held":
        return Held(*(array[index] for array in vars(self).values()))

    def pooled(self) -> "Held":
        """An entry for each sample instead."""
        _, first, counts = np.unique(self.samples, return_index=True, return_counts=True)
        answers, distances = (verdict.pool(a, counts) for a in (self.answers, self.distances))
        return replace(self.take(first), answers=answers, distances=distances)


@dataclass(frozen=True)
class Calibration:
    part: Part  # goes at the end of the graph
    limits: Array  # of the distance to each class
    margin: float

    def flags(self, held: Held) -> tuple[Held, Array, Array]:
        """Calibrated answers for each sample, and whether it is novel, and whether close."""
        held = replace(held, answers=self.part(held.answers)).pooled()
        best = held.answers.argmax(1) if len(self.limits) > 1 else np.zeros(len(held.y), int)
        novel = held.distances[np.arange(len(best)), best] > self.limits[best]
        return held, novel, verdict.lead(held.answers) < self.margin


def calibrate(held: Held) -> Calibration:
    if held.distances.shape[1] == 1:
        return Calibration(_interval(held), np.array([_limit(held.distances[:, 0])]), 0.0)
    part = min((_temper(t) for t in _TEMPERATURES), key=lambda part: _brier(part, held))
    calibration = Calibration(part, _limits(held.pooled()), 0.0)
    return replace(calibration, margin=_margin(*calibration.flags(held)[:2]))


def judge(
    examples: Examples, held: Held, folds: Array, fit: Callable[[Held], Calibration] = calibrate
) -> Outcomes:
    """The outcomes that a gateway would publish. Each fold is calibrated on the others alone."""
    data, samples = examples.data, examples.samples
    answers = np.full((len(samples), held.answers.shape[1]), np.nan)
    reasons, dead = samples["reason"].to_list(), samples["dead"].to_list()
    # Past ten folds, neighbours share a calibration: it hardly changes, and it is the main cost.
    for chosen in (folds % 10 == fold for fold in range(min(10, folds.max() + 1))):
        found, novel, close = fit(held.take(~chosen)).flags(held.take(chosen))
        answers[found.samples] = found.answers
        for i, sample in enumerate(found.samples.tolist()):
            healthy = not data.classes or data.classes[found.answers[i].argmax()] == data.healthy
            reasons[sample] = reasons[sample] or verdict.doubt(
                novel=novel[i], close=close[i], healthy=healthy, dead=dead[sample]
            )
    doubted = (pl.col("status") == "ok") & pl.col("reason").is_not_null()
    frame = samples.drop("dead").with_columns(reason=pl.Series(reasons, dtype=pl.String))
    frame = frame.with_columns(status=pl.when(doubted).then(pl.lit("unsure")).otherwise("status"))
    return Outcomes(frame, answers, data.classes, data.healthy)


def _temper(temperature: float) -> Part:
    return Chain(Log(), Scale(np.array(1 / temperature), np.array(0.0)), Softmax())


def _brier(part: Part, held: Held) -> float:
    """Not the log loss, which a class that the fold never saw would rule."""
    found = replace(held, answers=part(held.answers)).pooled()
    return float(((found.answers - np.eye(found.answers.shape[1])[found.y]) ** 2).sum())


def _limit(distances: Array) -> float:
    return float(1.1 * np.quantile(distances, _FAMILIAR)) + 1e-6 if len(distances) else np.inf


def _limits(held: Held) -> Array:
    """A class with few right answers shares the limit of all classes."""
    best = held.answers.argmax(1)
    own = held.distances[np.arange(len(best)), best]
    right = (best == held.y) & np.isfinite(own)
    shared = _limit(own[right])
    limits = []
    for label in range(held.answers.shape[1]):
        found = own[right & (best == label)]
        wells = len(np.unique(held.groups[right & (best == label)]))
        limit = _limit(found) if len(found) else shared
        limits.append(limit if len(found) >= 50 and wells >= 3 else max(limit, shared))
    return np.array(limits)


def _margin(held: Held, novel: Array) -> float:
    """The least that cuts errors among `ok` answers to 40%, or the most that keeps enough `ok`."""
    wrong, lead = held.answers.argmax(1) != held.y, verdict.lead(held.answers)
    sizes = np.bincount(held.y)
    chosen = _MARGINS[0]
    for margin in _MARGINS:
        ok = ~novel & (lead >= margin)
        if (np.bincount(held.y, ok)[sizes > 0] / sizes[sizes > 0]).mean() < _LEAST_OK:
            break
        chosen = margin
        if wrong[ok].mean() <= 0.4 * wrong.mean():
            break
    return round(float(chosen), 3)


def _interval(held: Held) -> Part:
    """Scale both half-widths until the interval covers, each well counting equally (conformal)."""
    low, estimate, high = held.answers.astype(np.float64).T
    floor = 0.01 * np.abs(held.y - estimate).mean() + 1e-12  # so that no interval is a point
    reach = np.where(held.y < estimate, estimate - low, high - estimate) + floor
    _, wells, sizes = np.unique(held.groups, return_inverse=True, return_counts=True)
    level = min(0.99, COVERAGE * (1 + 1 / max(len(sizes), 20)))
    ratios = np.abs(held.y - estimate) / reach
    k = float(np.quantile(ratios, level, weights=1 / sizes[wells], method="inverted_cdf"))
    weight = np.array([[k, 0, 0], [1 - k, 1, 1 - k], [0, 0, k]])
    return Affine(weight, np.array([-k * floor, 0, k * floor]))
