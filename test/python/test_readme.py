"""The manual's examples and the demo run as written and give what they say, and its links hold."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
README = CHECKOUT / "README.md"
DOCS = sorted((CHECKOUT / "docs").glob("*.md"))
GUIDES = ["robotics", "market-data", "feature-store"]


@pytest.fixture
def shell(extension_path, tmp_path):
    """Runs a script as `make shell` would, in a copy of the parts of a checkout that it needs."""
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    (tmp_path / "build/demo").mkdir(parents=True)
    (tmp_path / "build/release").symlink_to(extension_path.parent)
    v2 = extension_path.parent / "v2" / extension_path.name

    def run(script):
        command = [sys.executable, "-m", "duckdb_cli", "-unsigned", "-bail", "-no-init"]
        command += ["-list", "-nullvalue", "NULL", "-cmd", f"LOAD '{v2}'"]
        return subprocess.check_output(command, input=script, cwd=tmp_path, text=True).splitlines()

    return run


def check_sql(shell, page):
    """Runs a page's SQL in order. An example with a table below it must end by printing that."""
    examples = re.findall(r"```sql\n([^`]*)```\n\n?((?:\|.*\n)*)", page)
    assert len(examples) == page.count("```sql")
    assert any(table for _, table in examples)
    for sql, table in examples:
        rows = [
            row.strip("| ").replace(" | ", "|") for row in table.splitlines() if "---" not in row
        ]
        printed = shell(sql)
        assert not rows or printed[-len(rows) :] == rows, sql


def python_of(page):
    return "".join(re.findall(r"```python\n([^`]*)```", page))


def printed_by(code, folder):
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT / "python")}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize("name", [*GUIDES, "concepts", "clocks", "operators", "views"])
def test_the_examples_of_a_page_give_what_it_shows(shell, tmp_path, name):
    page = (CHECKOUT / f"docs/{name}.md").read_text()
    check_sql(shell, page)
    if code := python_of(page):
        assert printed_by(code, tmp_path).splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_the_examples_of_the_readme_give_what_it_shows(shell, tmp_path):
    page = README.read_text()
    check_sql(shell, page)
    assert "0.47" in printed_by(python_of(page), tmp_path)


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)


def links(path):
    """The file and the anchor of each link in a page that stays inside the checkout."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in found]


def anchors(path):
    """The anchor of each heading, as GitHub makes it."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchors(file).count(anchor) != 1)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(DOCS) - {file for file, _ in links(README)} == set()


def test_the_reference_names_every_function_and_parameter(con):
    functions = con.execute(
        "SELECT function_name, parameters FROM duckdb_functions()"
        " WHERE function_type = 'table' AND starts_with(function_name, 'lance_group_')"
    ).fetchall()
    assert functions
    names = {name for function, parameters in functions for name in [function, *parameters]}
    words = set(re.findall(r"\w+", (CHECKOUT / "docs/sql.md").read_text()))
    # DuckDB calls the positional parameters col0, col1 and so on.
    assert {name for name in names - words if not re.fullmatch(r"col\d+", name)} == set()


def test_the_demo_fills_a_gap_and_the_old_version_keeps_it(shell):
    lines = shell(".read examples/demo/demo.sql")
    headers = [at for at, line in enumerate(lines) if line.startswith("frame|")]
    before, after, old = (lines[at + 1 : at + 6] for at in headers)
    assert ["NULL" in row for row in before] == [False, False, True, True, False]
    assert not any("NULL" in row for row in after)
    assert old == before
