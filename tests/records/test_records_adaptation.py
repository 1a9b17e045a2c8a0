import numpy as np
import pytest

from liftwatch.training.records.adaptation import (
    Domain,
    a_distance,
    adapt,
    balance_factor,
    discrepancy,
)


def domain(seed, rows=200, shift=0.0, fault=(4, 0, 0, 0)):
    labels = (np.arange(rows) % 5 < 2).astype(int)
    noise = np.random.default_rng(seed).normal(size=(rows, 4))
    return Domain(noise + np.outer(labels, fault) + shift, labels)


def test_the_discrepancy_equals_the_papers_full_matrices():
    source, target = domain(0, 12), domain(1, 9, shift=1.0)
    x, labels = np.vstack([source.rows, target.rows]), np.r_[source.labels, target.labels]
    side = np.arange(21) >= 12
    size, same = np.where(side, 9, 12), np.where(side[:, None] == side, 1, -1)
    total = 0.7 * same / np.outer(size, size)
    for label in (0, 1):
        count = np.array([((labels == label) & (side == s)).sum() for s in side])
        entry = np.sqrt(count / size) / count * (labels == label)
        total += 0.3 * same * np.outer(entry, entry)
    np.testing.assert_allclose(discrepancy(source, target, 0.3), x.T @ total @ x)


def test_the_a_distance_runs_from_alike_to_apart():
    source = domain(0)
    assert 0 <= a_distance(source.rows, domain(1).rows) < 0.3
    assert a_distance(source.rows, domain(1, shift=20).rows) == 2
    assert a_distance(source.rows, source.rows[:1]) == 0


def test_the_balance_follows_which_distribution_differs():
    source = domain(0)
    swapped = Domain(domain(1).rows, 1 - source.labels)
    assert balance_factor(source, swapped) > 0.9
    assert balance_factor(source, domain(1, shift=20)) == pytest.approx(2 / 3)
    assert balance_factor(source, source) == 0.5


def test_adaptation_removes_a_shift_and_keeps_the_fault():
    source, target = domain(0), domain(1, shift=np.array([0, 3, 0, 0]))
    project = adapt(source, target)
    ours, theirs = project(source.rows), project(target.rows)
    assert a_distance(source.rows, target.rows) > 1.5
    assert a_distance(ours, theirs) < 0.5
    assert a_distance(theirs[target.labels == 0], theirs[target.labels == 1]) > 1.5


def test_a_target_of_one_blank_row_still_gives_a_finite_map():
    source = domain(0)
    assert np.isfinite(
        adapt(source, Domain(np.full((1, 4), np.nan), np.array([0])))(source.rows)
    ).all()
