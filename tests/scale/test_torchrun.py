import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from liftwatch.deploy import api
from liftwatch.training.task import Context
from tests.scale import rank_fits


def torchrun(*arguments):
    command = [sys.executable, Path(__file__).with_name("loopback_torchrun.py"), *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(rank_fits.__file__, folder)
    return [torch.load(folder / f"rank-{rank}.pt") for rank in (0, 1)]


def test_two_ranks_reach_the_weights_of_one_process(ranks):
    weights, centre = rank_fits.fit(Context())
    torch.testing.assert_close(ranks[0]["fit"][0], weights, atol=1e-5, rtol=1e-5)
    assert ranks[0]["fit"][1] == pytest.approx(centre, rel=0.02)
    torch.testing.assert_close(ranks[0]["fit"], ranks[1]["fit"], atol=0, rtol=0)


def test_every_rank_resumes_from_the_first_ranks_checkpoint(ranks):
    for rank in ranks:
        shown, fit = rank["resumed"]
        assert shown[0] == "epoch 3 of 4"
        torch.testing.assert_close(fit, rank["fit"], atol=0, rtol=0)


def test_the_first_ranks_clock_decides_the_budget(ranks):
    assert [rank["kept"] for rank in ranks] == [["linear"], ["linear"]]


def test_these_tests_listen_only_on_loopback(ranks):
    assert ranks[0]["listening"] == ranks[1]["listening"] == {"127.0.0.1"}


@pytest.mark.full
def test_the_train_command_runs_under_torchrun(tmp_path):
    file, out = tmp_path / "cards.parquet", tmp_path / "run"
    # Cards scaled to 0-1 have no load level, which training would hide at random.
    load = pl.col("load").list.eval(
        (pl.element() - pl.element().min()) / (pl.element().max() - pl.element().min())
    )
    api.simulate("dynacard", 13).select("well", "label", "position", load).write_parquet(file)
    options = {"members": 1, "pretraining_epochs": 0, "epochs": 2}
    flags = [f"--set={name}={value}" for name, value in options.items()]
    flags += ["--model", "curve-net", "--folds", 2, "--out", out]
    done = torchrun("-m", "liftwatch.deploy", "train", "dynacard", file, *flags)
    assert done.stdout.count("Report:") == 1
    alone = api.train("dynacard", file, model="curve-net", folds=2, options=options)
    np.testing.assert_allclose(
        api.Run.load(out).outcomes.answers, alone.outcomes.answers, atol=0.01
    )
    assert api.export(out, tmp_path / "cards.lwb").parity < 1e-4
