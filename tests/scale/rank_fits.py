"""Fits that test_torchrun.py runs both alone and on two ranks: `rank_fits.py FOLDER`."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import nn

from liftwatch.deploy import api
from liftwatch.training import network, ranks
from liftwatch.training.task import Context


def fit(context):
    """Batch normalisation, batches that split unevenly, and a second optimiser."""
    rng = np.random.default_rng(0)
    arrays = {"x": rng.normal(3, 2, (46, 2, 8)).astype(np.float32), "y": rng.integers(3, size=46)}
    torch.manual_seed(ranks.rank())  # Rank 0's first weights must reach the other.
    module = nn.Sequential(
        nn.Conv1d(2, 4, 3, bias=False), nn.BatchNorm1d(4), nn.ReLU(), nn.Flatten(), nn.Linear(24, 3)
    )
    centre = nn.ParameterList([torch.zeros(())])
    second = torch.optim.SGD(centre.parameters(), 0.1)

    def loss(batch):
        second.zero_grad()
        (batch["x"].mean() - centre[0]).square().backward()
        second.step()
        return nn.functional.cross_entropy(module(batch["x"]), batch["y"])

    def augment(batch, rng):
        batch["x"] += rng.normal(0, 0.1, batch["x"].shape).astype(np.float32)

    schedule, saved = network.Schedule(4, 15, 0.02), [centre, second]
    network.train_network(
        module, loss, arrays, schedule, context, augment=augment, also_saved=saved
    )
    return module.state_dict(), centre[0].item()


def resumed(folder):
    """Only rank 0 has the checkpoint."""

    def interrupt(text):
        if text == "epoch 3 of 4":
            raise KeyboardInterrupt

    network._CHECKPOINT_EVERY_S, shown = 0, []
    path = None if ranks.rank() else folder / "fit"
    with contextlib.suppress(KeyboardInterrupt):
        fit(Context(checkpoint=path, show=interrupt))
    return shown, fit(Context(checkpoint=path, show=shown.append))


def kept_under_a_budget():
    """Rank 0's time is up at once, while rank 1 has an hour."""
    budget = "1h" if ranks.rank() else "1ms"
    run = api.train("records", api.simulate("records", 3), folds=2, budget=budget)
    return [line["model"] for line in run.summary.candidates if "score" in line]


def listening():
    family = psutil.Process(), psutil.Process().parent()
    return {c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"}


if __name__ == "__main__":
    ranks.join()
    folder = Path(sys.argv[1])
    found = {"fit": fit(Context()), "resumed": resumed(folder), "kept": kept_under_a_budget()}
    torch.save(found | {"listening": listening()}, folder / f"rank-{ranks.rank()}.pt")
