"""Choosing among validated models and their blends, without flattering the score."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.export.packaging import Cost
from liftwatch.training.calibration import Held
from liftwatch.training.outcomes import macro_f1
from liftwatch.training.parts import Part

_LARGEST_BLEND = 3


@dataclass(frozen=True)
class Candidate:
    name: str
    answers: Array  # out of fold
    part: Part  # fitted on everything
    cost: Cost
    seconds: float


def score(held: Held, answers: Array) -> float:
    """Higher is better: macro-F1, or the mean absolute error negated."""
    found = replace(held, answers=answers).pooled()
    if found.distances.shape[1] == 1:
        return -float(np.abs(found.answers[:, 1] - found.y).mean())
    return macro_f1(found.y, found.answers.argmax(1))


def blended(members: list[Candidate]) -> Array:
    return np.asarray(np.mean([member.answers for member in members], axis=0))


def total_cost(members: list[Candidate]) -> Cost:
    return Cost(*(round(sum(x), 3) for x in zip(*(m.cost for m in members), strict=True)))


def choose(candidates: list[Candidate], held: Held, chosen: Array) -> list[Candidate]:
    """The best model, or the mean of the best two or three, judged on the `chosen` examples.

    Few blends are tried, since every further choice fits more of the validation's noise.
    Where nothing fits the gateway's budget, the cheapest model is kept.
    """
    seen = held.take(chosen)
    fitting = [candidate for candidate in candidates if candidate.cost.fits_gateway()]
    ranked = sorted(fitting, key=lambda candidate: -score(seen, candidate.answers[chosen]))
    blends = [ranked[:size] for size in range(1, min(len(ranked), _LARGEST_BLEND) + 1)]
    return max(
        (blend for blend in blends if total_cost(blend).fits_gateway()),
        key=lambda blend: score(seen, blended(blend)[chosen]),
        default=[min(candidates, key=lambda candidate: candidate.cost)],
    )


def nested_answers(candidates: list[Candidate], held: Held, folds: Array) -> Array:
    """Each fold is answered by what the other folds would have chosen."""
    answers = np.zeros_like(held.answers)
    for fold in range(folds.max() + 1):
        members = choose(candidates, held, folds != fold)
        answers[folds == fold] = blended(members)[folds == fold]
    return answers


def table(
    candidates: list[Candidate], members: list[Candidate], skipped: dict[str, str], held: Held
) -> list[dict[str, Any]]:
    """A line for each model, and one for the kept blend."""

    def line(group: list[Candidate]) -> dict[str, Any]:
        cost, names = total_cost(group), [member.name for member in group]
        return {
            "model": "+".join(names),
            "score": abs(score(held, blended(group))),
            "seconds": round(sum(member.seconds for member in group), 1),
            **cost._asdict(),
            "note": "" if cost.fits_gateway() else "over the gateway's budget",
            "kept": names == [member.name for member in members],
        }

    groups = [[candidate] for candidate in candidates] + [members] * (len(members) > 1)
    late = [{"model": name, "note": why, "kept": False} for name, why in skipped.items()]
    return [*map(line, groups), *late]
