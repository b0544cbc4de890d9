"""DuckDB with the extension that this package carries."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._values import Place

if TYPE_CHECKING:
    import duckdb


def connect(
    database: Place = ":memory:", read_only: bool = False, config: Mapping[str, Any] | None = None
) -> "duckdb.DuckDBPyConnection":
    """Like `duckdb.connect`, with the `lance_group_*` functions loaded.

    It loads the v2 build in the DuckDB release that this was made for, and else the v1 build.
    The extension is not signed, so the connection allows unsigned extensions.
    """
    import duckdb

    settings = {"allow_unsigned_extensions": True, **(config or {})}
    connection = duckdb.connect(os.fspath(database), read_only, settings)
    load(connection)
    return connection


def load(connection: "duckdb.DuckDBPyConnection") -> None:
    """Loads the build that fits the connection's DuckDB, unless it has one already."""
    import duckdb

    loaded = "FROM duckdb_settings() WHERE name = 'lance_group_namespace'"
    if connection.execute(loaded).fetchall():
        return
    v1 = Path(_native.__file__)
    v2 = v1.parent / "v2" / v1.name
    connection.load_extension(str(v2 if _made_for(v2) == f"v{duckdb.__version__}" else v1))


def _made_for(extension: Path) -> str:
    """The DuckDB release that the file's footer names, in the sixth of its fields of 32 bytes."""
    with extension.open("rb") as file:
        file.seek(-512 + 5 * 32, os.SEEK_END)
        return file.read(32).rstrip(b"\0").decode()
