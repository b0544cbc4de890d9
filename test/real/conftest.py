"""Finds the public recordings, which the repository does not hold."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--data", help="the folder that test/real/README.md describes")


@pytest.fixture
def data(request):
    folder = request.config.getoption("--data")
    if not folder or not Path(folder).expanduser().is_dir():
        pytest.exit(f"--data={folder} is not a folder; see test/real/README.md", returncode=1)
    return Path(folder).expanduser().resolve()
