"""INSTALL from the repository folder, in a process that knows nothing of the checkout."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import lance_group

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("LANCE_GROUP_CACHE", Path(sys.prefix).parent))

CLIENT = """
import sys, duckdb
con = duckdb.connect(config={"allow_unsigned_extensions": True, "extension_directory": "own"})
con.execute("SET enable_progress_bar = false")
con.execute("INSTALL lance_group FROM 'repository'; LOAD lance_group")
rows = con.execute(sys.argv[1]).fetchall()
described = "SELECT description FROM duckdb_functions() WHERE function_name = 'lance_group_view'"
listed = "SELECT extension_version FROM duckdb_extensions() WHERE extension_name = 'lance_group'"
build = "v2" if con.execute(described).fetchone()[0] else "v1"
print(duckdb.__version__, build, *con.execute(listed).fetchone(), rows)
"""


@pytest.mark.parametrize(("environment", "gets"), [("venv", "2.0.1 v2"), ("oldest", "1.5.6 v1")])
def test_install_picks_the_build_and_runs_the_descriptors_example(tmp_path, environment, gets):
    script = CHECKOUT / "scripts" / "repository.py"
    options = ["--folder", tmp_path / "repository", "--level", "0"]
    subprocess.run([sys.executable, script, *options], check=True)
    descriptor = (CHECKOUT / "description.yml").read_text()
    (example,) = re.findall(r"hello_world: \|\n((?:    .*\n)+)", descriptor)
    command = [CACHE / environment / "bin" / "python", "-c", CLIENT, textwrap.dedent(example)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    rows = [(0, 0, 0, 0.0), (10, 1, 8, 0.2), (20, 2, 20, 0.5)]
    assert done.stdout.strip() == f"{gets} v{lance_group.__version__} {rows}", done.stderr
    for folder in ["own", "repository"]:
        shutil.rmtree(tmp_path / folder)
