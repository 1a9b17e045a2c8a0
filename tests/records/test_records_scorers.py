"""Each family against scikit-learn, and the graph against the parts."""

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.svm import OneClassSVM

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.graph import Graph
from liftwatch.export.graph import to_onnx
from liftwatch.training.anomaly.grid import Snap
from liftwatch.training.anomaly.isolation import fit_isolation
from liftwatch.training.anomaly.neighbours import fit_neighbours
from liftwatch.training.anomaly.one_class import fit_one_class
from liftwatch.training.anomaly.scorers import fit_scorers
from liftwatch.training.parts import Chain, Pick
from liftwatch.training.task import Context

RNG = np.random.default_rng(0)
POINTS, QUERIES = (Snap()(RNG.normal(0, s, (n, 4))) for s, n in [(1, 200), (2, 50)])
WELLS = np.arange(200) % 5


def baked(part, x):
    tensors = {"features": x}
    return Graph(to_onnx(Chain(Pick(), part), tensors)).run(tensors)


@pytest.fixture(scope="module")
def scorers():
    return fit_scorers(POINTS, WELLS, Context())


def test_knn_and_lof_match_scikit_learn():
    ks = [1, 5, 30]
    scores = fit_neighbours(POINTS, np.arange(200), ks)(QUERIES)
    distances = NearestNeighbors(n_neighbors=30).fit(POINTS).kneighbors(QUERIES)[0]
    factors = [-LocalOutlierFactor(k, novelty=True).fit(POINTS).score_samples(QUERIES) for k in ks]
    expected = np.column_stack([distances[:, [0, 4, 29]], *factors])
    np.testing.assert_allclose(scores, expected, rtol=1e-3)


def test_isolation_matches_scikit_learn():
    scores = fit_isolation(POINTS, [5, 20], seed=3)(QUERIES)
    forests = [IsolationForest(n_estimators=n, random_state=3).fit(POINTS) for n in (5, 20)]
    expected = np.column_stack([-forest.score_samples(QUERIES) for forest in forests])
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_one_class_matches_scikit_learn():
    sums = OneClassSVM(nu=0.1, gamma=0.2).fit(POINTS).score_samples(QUERIES)
    expected = -np.log(sums / (0.1 * len(POINTS)))
    np.testing.assert_allclose(fit_one_class(POINTS, 0.2)(QUERIES)[:, 0], expected, atol=1e-4)


def test_every_family_ranks_strange_rows_higher(scorers):
    scores = scorers.part()(np.vstack([POINTS, 3 * QUERIES]))
    strange = np.arange(len(scores)) >= len(POINTS)
    assert len(set(scorers.families)) == 5
    assert min(roc_auc_score(strange, column) for column in scores.T) > 0.8


def test_training_rows_are_scored_as_a_new_well_would_be():
    rng = np.random.default_rng(1)
    wells = np.arange(24).repeat(25)
    x = (rng.normal(0, 1, (24, 8))[wells] + rng.normal(0, 0.05, (600, 8))).astype(np.float32)
    fitted = fit_scorers(x[:300], wells[:300], Context())
    seen, new = (np.median(fitted.part()(rows), 0) for rows in (x[:300], x[300:]))
    given = np.median(fitted.scores, 0)
    for family, place in {"knn": 0, "svm": -1, "autoencoder": -1}.items():
        column = np.flatnonzero(fitted.families == family)[place]
        assert abs(given - new)[column] < abs(given - seen)[column], family


def test_selection_keeps_some_of_each_family_and_computes_the_same_scores(scorers):
    columns = scorers.useful(np.abs(POINTS).max(1) > 2)
    assert np.unique(scorers.families[columns], return_counts=True)[1].tolist() == [2] * 5
    everything = scorers.part()(QUERIES)
    for chosen in (columns, *columns[:, None]):
        np.testing.assert_allclose(
            baked(scorers.part(chosen), QUERIES), everything[:, chosen], 1e-6
        )


@pytest.mark.parametrize(
    "x",
    [
        POINTS,
        POINTS.round(),  # duplicates, and many neighbours at the same distance
        np.where(POINTS > 1, np.nan, POINTS),
        POINTS[:3],
        POINTS[:, :1],
        np.ones_like(POINTS),
    ],
    ids=["plain", "ties", "gaps", "three rows", "one column", "constant"],
)
def test_the_graph_gives_the_same_bits(x):
    part = fit_scorers(x, WELLS[: len(x)], Context()).part()
    rows = np.vstack([x, QUERIES[:, : x.shape[1]], x[:3] * 1e19, x[:1] * np.nan])
    expected = part(rows)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(baked(part, rows), expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(baked(part, rows[-2:-1]), expected[-2:-1], rtol=0, atol=1e-12)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="at least 3 rows"):
        fit_scorers(POINTS[:2], WELLS[:2], Context())
