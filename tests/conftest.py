import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import liftwatch.edge_runtime  # noqa: F401  (turns onnxruntime's telemetry off)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that LIFTWATCH_DATA names."""
    folder = os.environ.get("LIFTWATCH_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LIFTWATCH_DATA does not name a data folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def liftwatch_command():
    """Run `liftwatch ARGUMENTS` in a process of its own; returns the CompletedProcess."""

    def run(*arguments, code=0):
        command = [sys.executable, "-m", "liftwatch.deploy", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
