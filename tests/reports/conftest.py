import polars as pl
import pytest

from liftwatch.deploy import api

QUICK = {
    "scada": (12, "linear"),
    "records": (8, "linear"),
    "dynacard": (6, "linear"),
    "vibration": (2, "spectrum"),
    "efficiency": (40, "gp"),
}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A task's simulated rows, its run's folder and its bundle, each made once."""
    made = {}

    def get(task):
        if task not in made:
            wells, model = QUICK[task]
            rows = api.simulate(task, wells, 0)
            if task == "scada":
                rows = rows.filter(pl.col("timestamp").dt.minute() % 30 == 0)
            elif task == "vibration":
                rows = rows.gather_every(4)
            folder = tmp_path_factory.mktemp(task)
            run = api.train(task, rows, folder / "run", model=model, folds=2)
            api.export(run, folder / "model.lwb")
            made[task] = rows, folder / "run", folder / "model.lwb"
        return made[task]

    return get


@pytest.fixture
def cli(capsysbinary):
    """Run a command in this process; returns what it printed."""
    from liftwatch.deploy.cli import build_app

    def run(*arguments):
        build_app()([str(each) for each in arguments], standalone_mode=False)
        return b"".join(capsysbinary.readouterr()).decode()

    return run
