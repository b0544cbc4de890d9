"""What every call needs beside its arguments: how storage is reached, and what it may use."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

import pyarrow as pa

from . import _native
from ._progress import Progress
from ._values import Place, named
from .errors import InvalidError

if TYPE_CHECKING:
    import duckdb

_Named = dict[str, object]


class Settings(TypedDict, total=False):
    """The keyword arguments of every function that opens groups."""

    # A directory or the URL of a REST catalog. The default is LANCE_GROUP_NAMESPACE.
    namespace: Place | None
    # Headers and other options for a REST catalog.
    namespace_options: Mapping[str, str] | None
    storage_options: Mapping[str, str] | None
    # The default is every core.
    threads: int | None
    # In bytes. The default is 4 GiB.
    memory_limit: int | None


@dataclass(frozen=True, repr=False)
class Session:
    """Settings as the native module takes them. They may hold secrets, so they are never shown."""

    storage_options: dict[str, str]
    namespace: str | None
    settings: dict[str, object]
    namespace_options: Mapping[str, str] | None = None

    @staticmethod
    def of(given: Settings) -> "Session":
        if unknown := sorted(given.keys() - Settings.__optional_keys__):
            known = ", ".join(Settings.__annotations__)
            raise TypeError(f"unexpected keyword argument '{unknown[0]}'; the settings are {known}")
        for name in ("threads", "memory_limit"):
            value = given.get(name)
            if value is not None and not (isinstance(value, int) and value > 0):
                raise InvalidError(f"'{name}' is {value!r}; give a whole number above zero")
        namespace = os.fspath(given.get("namespace") or os.getenv("LANCE_GROUP_NAMESPACE") or "")
        if namespace and "://" not in namespace:
            namespace = os.path.abspath(os.path.expanduser(namespace))
        settings = {
            "lance_group_namespace": namespace or None,
            "lance_group_namespace_options": given.get("namespace_options"),
            "threads": given.get("threads"),
            "memory_limit": given.get("memory_limit"),
        }
        storage = dict(given.get("storage_options") or {})
        return Session(storage, namespace or None, named(settings), given.get("namespace_options"))

    def prepare(self, arguments: Mapping[str, object]) -> tuple[_Named, _Named]:
        """The arguments and the settings of a native call."""
        return named({"storage_options": self.storage_options, **arguments}), self.settings

    def bind(self, function: str, arguments: Mapping[str, object]) -> _native.Table:
        """Checks a call of `lance_group_<function>`, and reads no rows."""
        return _native.Table(function, *self.prepare(arguments))

    def fetch(
        self, function: str, arguments: Mapping[str, object], progress: Progress | None = None
    ) -> pa.Table:
        """Runs a call whose result is small."""
        table = self.bind(function, arguments)
        schema = pa.schema(table)
        if progress:
            progress.follow(table.rows_written)
        batches = table.batches(list(range(len(schema))), progress.tick if progress else None)
        return pa.Table.from_batches(map(pa.record_batch, batches), schema)

    def share_namespace(self, connection: "duckdb.DuckDBPyConnection") -> None:
        """Has a DuckDB connection look up dotted names as this session does."""
        if self.namespace:
            connection.execute("SET lance_group_namespace = ?", [self.namespace])
        if self.namespace_options:
            options = json.dumps(dict(self.namespace_options), ensure_ascii=False)
            connection.execute("SET lance_group_namespace_options = ?", [options])

    def lasting_name(self, name: Place, uri: str) -> str:
        """A name for the group at `uri` that holds in any working directory.

        A catalog hands out credentials by name, so a name in a namespace stays as it is.
        """
        name = os.fspath(name)
        return name if "://" in name or (self.namespace and "/" not in name) else uri
