"""The README's examples and the demo run as written, and give what they say."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
README = (CHECKOUT / "README.md").read_text()


@pytest.fixture
def shell(extension_path, tmp_path):
    """Runs a script as `make shell` would, in a copy of the parts of a checkout that it needs."""
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    (tmp_path / "build/demo").mkdir(parents=True)
    (tmp_path / "build/release").symlink_to(extension_path.parent)

    def run(script):
        command = [sys.executable, "-m", "duckdb_cli", "-unsigned", "-bail", "-no-init"]
        command += ["-list", "-nullvalue", "NULL", "-cmd", f"LOAD '{extension_path}'"]
        return subprocess.check_output(command, input=script, cwd=tmp_path, text=True).splitlines()

    return run


def check_examples(shell, page):
    examples = re.findall(r"```sql\n([^`]*)```\n\n((?:\|.*\n)+)", page)
    assert len(examples) == page.count("```sql") > 0
    for sql, table in examples:
        rows = [
            row.strip("| ").replace(" | ", "|") for row in table.splitlines() if "---" not in row
        ]
        assert shell(sql)[-len(rows) :] == rows


@pytest.mark.parametrize("page", ["clocks", "materialize", "report", "views"])
def test_the_examples_of_a_page_give_their_tables(shell, page):
    check_examples(shell, (CHECKOUT / f"docs/{page}.md").read_text())


def test_each_example_gives_the_table_below_it(shell, tmp_path):
    check_examples(shell, README)
    (python,) = re.findall(r"```python\n([^`]*)```", README)
    assert "0.47" in subprocess.check_output(
        [sys.executable, "-c", python], cwd=tmp_path, text=True
    )


def test_links_lead_to_files():
    links = re.findall(r"\]\((?!https:)([^)#]+)", README)
    assert links
    assert [link for link in links if not (CHECKOUT / link).exists()] == []


def test_the_demo_fills_a_gap_and_the_old_version_keeps_it(shell):
    lines = shell(".read examples/demo/demo.sql")
    headers = [at for at, line in enumerate(lines) if line.startswith("frame|")]
    before, after, old = (lines[at + 1 : at + 6] for at in headers)
    assert ["NULL" in row for row in before] == [False, False, True, True, False]
    assert not any("NULL" in row for row in after)
    assert old == before
