import pytest
from typer.testing import CliRunner

from liftwatch.deploy.cli import build_app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in this process, in `tmp_path`. Returns what it printed; InputError escapes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    app = build_app()

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
