"""Fixtures for every Python test: real DuckDB with the built extension loaded."""

import os
from pathlib import Path

import duckdb
import pytest

BUILT = Path(__file__).resolve().parents[1] / "build" / "release" / "lance_group.duckdb_extension"


@pytest.fixture(scope="session")
def extension_path():
    """The path of the extension file. LANCE_GROUP_EXTENSION names another one."""
    path = Path(os.environ.get("LANCE_GROUP_EXTENSION", BUILT)).resolve()
    if not path.exists():
        pytest.exit(f"{path} does not exist; run `make release`", returncode=1)
    return path


@pytest.fixture
def connect(extension_path):
    """`connect(database=":memory:", config=None, **settings)` opens a connection for this test."""
    opened = []

    def open_connection(database=":memory:", config=None, **settings):
        defaults = {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
        connection = duckdb.connect(str(database), config=defaults | (config or {}) | settings)
        opened.append(connection)
        connection.load_extension(str(extension_path))
        return connection

    yield open_connection
    for connection in opened:
        connection.close()


@pytest.fixture
def con(connect):
    """A fresh in-memory database."""
    return connect()
