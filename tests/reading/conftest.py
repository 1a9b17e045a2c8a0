import pytest

from liftwatch.training.reading.options import ReadOptions
from liftwatch.training.reading.table import read


@pytest.fixture
def read_text(tmp_path):
    """Save text or bytes as a file and read it."""

    def run(content, task="scada", name="data.csv", fields=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, task, ReadOptions(**options), fields=fields)

    return run
