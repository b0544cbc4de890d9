"""DuckDB with the extension that this package carries."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._values import Place

if TYPE_CHECKING:
    import duckdb


def connect(
    database: Place = ":memory:", read_only: bool = False, config: Mapping[str, Any] | None = None
) -> "duckdb.DuckDBPyConnection":
    """Like `duckdb.connect`, with the `lance_group_*` functions loaded.

    The extension is not signed, so the connection allows unsigned extensions.
    """
    import duckdb

    settings = {"allow_unsigned_extensions": True, **(config or {})}
    connection = duckdb.connect(os.fspath(database), read_only, settings)
    connection.load_extension(_native.__file__)
    return connection
