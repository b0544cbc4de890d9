"""What users install, outside the checkout. The git checks see what is committed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def wheel():
    (path,) = (CHECKOUT / "build/wheels").glob("*.whl")
    assert "-abi3-" in path.name
    return str(path)


def git_url():
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_manual_runs_in_a_clean_environment(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile", source(), "pandas"]
    subprocess.run(install, check=True)
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    code = "".join(re.findall(r"```python\n([^`]*)```", (CHECKOUT / "docs/python.md").read_text()))
    printed = subprocess.check_output([python, "-I", "-c", code], cwd=tmp_path, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


def test_a_crate_that_depends_on_ours_compiles(tmp_path):
    """It has a profile, features and a lock file of its own, so it checks Lance anew, once."""
    source = f'{{ git = "{CHECKOUT.as_uri()}" }}'
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "dependent"\nedition = "2024"\n\n[dependencies]\n'
        f"lance-group = {source}\nlance-group-datafusion = {source}\n"
        'mimalloc = "3"\ntokio = { version = "1", features = ["rt-multi-thread"] }\n'
    )
    (tmp_path / "src").mkdir()
    shutil.copy(CHECKOUT / "datafusion/examples/sql.rs", tmp_path / "src/main.rs")
    target = Path(os.environ["LANCE_GROUP_CACHE"], "dependent")
    cargo = [sys.executable, CHECKOUT / "scripts/cargo.py", "check", "--target-dir", target]
    subprocess.run([*cargo, "--manifest-path", tmp_path / "Cargo.toml"], check=True)
