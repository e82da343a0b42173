import re
import runpy
from pathlib import Path

import pytest

from jointinla import rinla

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(PYTHON.finditer(text))
    assert len(blocks) == text.count("```python"), "A block is indented or not closed, and so would not be run."
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback shows the page's own line
        exec(compile(padding + block[1], str(page), "exec"), namespace)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_quickstart_prints_both_associations(capsys):
    runpy.run_path(str(ROOT / "docs" / "quickstart.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert re.findall(r"^Joint (\w+) model$", output, re.MULTILINE) == ["mixed", "scaled"]
    rows = re.findall(r"^(\d+)((?: +-?\d\.\d+){5})$", output, re.MULTILINE)
    assert [year for year, _ in rows] == ["0", "2", "5", "10"] * 2
    for _, row in rows:
        mean, _, low, _, high = map(float, row.split())
        assert -0.5 < low < mean < high < 0  # albumin falls as bilirubin rises


def test_the_table_of_what_is_supported_is_that_of_the_code():
    names = rinla.supported().groupby(["place", "status"], sort=False)["name"].agg("`, `".join)
    lines = [f"| {place} | {status} | `{own}` |" for (place, status), own in names.items()]
    table = "\n".join(["| Place | Status | Names |", "|---|---|---|", *lines])
    assert (ROOT / "docs" / "porting.md").read_text(encoding="utf-8").endswith(f"\n{table}\n"), table
