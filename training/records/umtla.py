"""UMTLA: anomaly scores as extra inputs, a learner for each sample of the source rows, a vote."""

import numpy as np

from liftwatch.edge_runtime.rows import Array
from liftwatch.training.anomaly.scorers import FEWEST_ROWS, fit_scorers
from liftwatch.training.cluster import members
from liftwatch.training.dataset import Dataset, class_weights
from liftwatch.training.parts import Blend, Chain, Concat, Part, Pick
from liftwatch.training.records.adaptation import Domain, adapt
from liftwatch.training.records.learners import LEARNERS, Amount, Count, Learner, Power
from liftwatch.training.records.ratios import fit_ratios
from liftwatch.training.task import Context, Options, Recipe

_FEWEST_HEALTHY = 10  # in a source, however few the faults
_ODD = 0.75  # the probability of a fault, by its scores, from which a row is odd
_MOST_TARGET = 5000  # rows: adaptation needs only their means and covariance


class UmtlaOptions(Options, frozen=True):
    scorers: Amount = 2  # scores kept from each family; 0 turns them off
    ratios: Amount = 8
    sources: Count = 8
    voters: Count = 6  # the learners with the lowest error
    learner: Learner = "boosting"
    rounds: Count = 30
    balance: Power = 1.0  # the power of the class weights


def fit(data: Dataset, options: UmtlaOptions, context: Context) -> Part:
    usual = np.flatnonzero(data.is_healthy)  # Masked copies go after these.
    data = data.with_masked_copies(context.rng())
    represent, x, scores = _representation(data, usual, options, context)
    target = None
    if context.target is not None:
        target = represent(context.rng().permutation(context.target["features"])[:_MOST_TARGET])

    def member(own: Context) -> Part:
        source = Domain(x, data.y).take(_source(data, own.rng()))
        learner = _learner(source, options, own)
        if target is not None:
            answers = learner(target)
            if scores:
                _doubt_odd_rows(answers, source, target[:, -scores:], healthy=data.y[usual[0]])
            project = adapt(source, Domain(target, answers.argmax(1)))
            projected = Domain(project(source.rows), source.labels)
            learner = Chain(project, _learner(projected, options, own))
        return learner

    learners = members(member, "source", options.sources, context)
    return Chain(Pick(), represent, _vote(learners, x, data.y, options.voters))


def _representation(
    data: Dataset, usual: Array, options: UmtlaOptions, context: Context
) -> tuple[Part, Array, int]:
    """The part that appends ratios and scores, its output for `data`, and how many scores."""
    ratios = fit_ratios(data.features[usual], options.ratios)
    x = ratios(data.features)
    if not options.scorers or len(usual) < FEWEST_ROWS:
        return ratios, x, 0
    scorers = fit_scorers(x, data.groups, context, usual)
    columns = scorers.useful(~data.is_healthy, options.scorers)
    part = Chain(ratios, Concat(Chain(), scorers.part(columns)))
    return part, np.hstack([x, scorers.scores[:, columns]]), len(columns)


def _learner(source: Domain, options: UmtlaOptions, context: Context) -> Part:
    weights = class_weights(source.labels, options.balance)
    return LEARNERS[options.learner](*source, weights, options.rounds, context.seed)


def _doubt_odd_rows(answers: Array, source: Domain, scores: Array, healthy: int) -> None:
    """In place: a target row whose scores alone say fault cannot be pseudo-labelled healthy.

    Scores mean the same under a fault that the source never had; the other columns do not.
    """
    faulty = (source.labels != healthy).astype(int)
    judge = LEARNERS["linear"](
        source.rows[:, -scores.shape[1] :], faulty, class_weights(faulty), 0, 0
    )
    answers[judge(scores)[:, 1] > _ODD, healthy] = -1


def _source(data: Dataset, rng: np.random.Generator) -> Array:
    """Every fault row, and as many healthy rows drawn without replacement."""
    faults, healthy = np.flatnonzero(~data.is_healthy), np.flatnonzero(data.is_healthy)
    return np.concatenate([faults, rng.permutation(healthy)[: max(len(faults), _FEWEST_HEALTHY)]])


def _vote(learners: list[Part], x: Array, y: Array, voters: int) -> Part:
    """Equations 11 and 12, with errors balanced by class, and weights as in AdaBoost."""
    errors = [np.average(each(x).argmax(1) != y, weights=class_weights(y)) for each in learners]
    best = np.argsort(errors, kind="stable")[:voters]
    kept = np.clip(np.take(errors, best), 0.01, 0.49)
    weights = np.log((1 - kept) / kept)
    return Blend([learners[number] for number in best], weights / weights.sum())


UMTLA = Recipe(fit, UmtlaOptions, quick={"sources": 2, "rounds": 5}, adapts=True)
