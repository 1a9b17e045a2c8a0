import os
import time
from dataclasses import replace

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from liftwatch.deploy import api
from liftwatch.training import cluster
from liftwatch.training.task import Context, OutOfTimeError


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as workers,
        Client(workers) as client,
    ):
        yield client


def on_dask(client):
    return joblib.parallel_config("dask", client=client)


def same_on_both(client, task, frame, folder, **settings):
    alone = api.train(task, frame, folds=2, **settings)
    with on_dask(client):
        shared = api.train(task, frame, folder, folds=2, **settings)
    np.testing.assert_array_equal(shared.outcomes.answers, alone.outcomes.answers)
    assert shared.bundle.graph == alone.bundle.graph
    return [[line["score"] for line in run.summary.candidates] for run in (shared, alone)]


def test_candidates_folds_and_members_give_the_single_process_model(client, tmp_path):
    options = {"members": 2, "sources": 2, "rounds": 3, "trees": 5, "scorers": 0}
    frame = api.simulate("records", 6).gather_every(3)
    shared, alone = same_on_both(client, "records", frame, tmp_path, options=options)
    assert len(shared) >= 5
    assert shared == alone


@pytest.mark.full
def test_an_ensemble_of_networks_gives_the_single_process_model(client, tmp_path):
    options = {"bootstraps": 2, "epochs": 1, "without": "tspe,awfe,edea"}
    frame = api.simulate("efficiency", 30)
    same_on_both(client, "efficiency", frame, tmp_path, model="meie", options=options)


def test_fits_within_fits_reach_both_workers(client):
    def inner(context):
        time.sleep(0.2)
        return os.getpid(), context.seed

    def outer(context):
        return cluster.members(inner, "member", 4, context) if context.seed else []

    with on_dask(client):
        _, found = cluster.spread([(outer, Context(0)), (outer, Context(1))])
    assert {pid for pid, _ in found} == set(client.run(os.getpid).values())
    assert [seed for _, seed in found] == [Context(1).child("member", n).seed for n in range(4)]


def test_workers_keep_the_budget(client):
    with on_dask(client):
        soon = Context(deadline=time.monotonic() + 600)
        assert cluster.members(lambda _: 1, "member", 2, soon) == [1, 1]
        with pytest.raises(OutOfTimeError):
            cluster.members(lambda _: 1, "member", 2, replace(soon, deadline=time.monotonic()))
        run = api.train("records", api.simulate("records", 3), folds=2, budget="1ms")
    assert [line["model"] for line in run.summary.candidates if "score" in line] == ["linear"]


def test_a_worker_that_lacks_the_runs_folder_keeps_no_checkpoint(client, tmp_path):
    contexts = Context(checkpoint=tmp_path / "fit"), Context(checkpoint=tmp_path / "absent/fit")
    with on_dask(client):
        found = cluster.spread([(lambda own: own.checkpoint, each) for each in contexts])
    assert list(found) == [tmp_path / "fit", None]


def test_a_mistake_found_on_a_worker_keeps_its_message(client):
    frame = api.simulate("efficiency", 12)
    with on_dask(client), pytest.raises(api.InputError, match="nope"):
        api.train("efficiency", frame, model="pcfe", folds=2, options={"without": "nope"})
