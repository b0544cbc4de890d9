"""The options of a read, which Spark hands over as text."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from .._session import Session
from ..errors import InvalidError, NotFoundError

_AT = ("version", "tag", "as_of")
_NAMES = (
    *("view", "member", *_AT, "filter", "columns", "nanoseconds", "partitions", "pushdown"),
    *("namespace", "threads", "memory_limit"),
)
_STORAGE = "storage."


@dataclass(frozen=True)
class Options:
    """What to read, and how."""

    session: Session
    groups: str | list[str]
    at: dict[str, str]
    # The SQL function, and its arguments apart from the group and its version.
    function: str
    query: dict[str, str]
    columns: list[str] | None
    truncates_nanoseconds: bool
    partitions: int | None
    pushes_filters: bool

    @staticmethod
    def of(given: Mapping[str, str]) -> "Options":
        for name in given:
            if name not in (*_NAMES, "path", "paths") and not name.startswith(_STORAGE):
                known = f"{', '.join(_NAMES)}, {_STORAGE}*"
                raise NotFoundError(f"option '{name}' does not exist; available: {known}")
        if ("view" in given) == ("member" in given):
            raise InvalidError("give exactly one of the options 'view' and 'member'")
        if "path" not in given and "paths" not in given:
            raise InvalidError("no group is named; give load() a group, a list or a pattern")

        def choice(name: str, default: str, other: str) -> str:
            if (value := given.get(name, default).lower()) not in (default, other):
                raise InvalidError(f"'{name}' is '{value}'; give '{default}' or '{other}'")
            return value

        def some(*names: str) -> dict[str, str]:
            return {name: given[name] for name in names if name in given}

        def number(name: str) -> int | None:
            if name in given and not (given[name].isdecimal() and int(given[name]) > 0):
                raise InvalidError(f"'{name}' is '{given[name]}'; give a whole number above zero")
            return int(given[name]) if name in given else None

        storage = [name for name in given if name.startswith(_STORAGE)]
        columns = [name.strip() for name in given.get("columns", "").split(",") if name.strip()]
        return Options(
            session=Session.of(
                {
                    "namespace": given.get("namespace"),
                    "storage_options": {
                        name.removeprefix(_STORAGE): given[name] for name in storage
                    },
                    # Spark gives each task one core.
                    "threads": number("threads") or 1,
                    "memory_limit": number("memory_limit") or 1 << 30,
                }
            ),
            groups=json.loads(given["paths"]) if "paths" in given else given["path"],
            at=some(*_AT),
            function="view" if "view" in given else "scan",
            query=some("view", "member", "filter"),
            columns=columns or None,
            truncates_nanoseconds=choice("nanoseconds", "long", "truncate") == "truncate",
            partitions=number("partitions"),
            pushes_filters=choice("pushdown", "false", "true") == "true",
        )
