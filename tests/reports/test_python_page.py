import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    assert len(names["table"]) == len(names["new_wells"])
    assert (tmp_path / "esp.lwb").is_file()
    assert "Training report" in (tmp_path / "runs/esp/report.html").read_text("utf-8")
