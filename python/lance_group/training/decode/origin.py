"""The members behind some rows."""

import json
import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._common import listed

if TYPE_CHECKING:
    from ...rows import Rows

_RENAMED = re.compile(r'\s*"?(\w+)"?\s+AS\s+"?(.+?)"?\s*', re.IGNORECASE)


class Origin:
    """`rows` has every column of its view, also those that the caller did not select."""

    def __init__(self, rows: "Rows") -> None:
        self.rows = rows

    @cached_property
    def members(self) -> list[str]:
        return listed(self.rows._listing("members")["name"].to_pylist())

    @cached_property
    def _views(self) -> dict[str, dict[str, Any]]:
        listing = self.rows._listing("views").to_pylist()
        return {view["name"]: view | json.loads(view["options"] or "{}") for view in listing}

    def member_of(self, column: str) -> str | None:
        """The member that a column comes from, as far as names and prefixes tell.

        A relationship's own prefix is not followed, so this only serves messages and orders
        searches.
        """
        call = self.rows._arguments
        sides = {"base": call.get("left"), "include": [call.get("right")]}
        source = call.get("member") or call.get("view")
        return self._in(str(source), column) if source else self._through(sides | call, column)

    def _in(self, source: str, column: str) -> str | None:
        if source in self._views:
            return self._through(self._views[source], column)
        is_own = source in self.members and column in self.rows._member(source).schema.names
        return source if is_own else None

    def _through(self, view: dict[str, Any], column: str) -> str | None:
        renames = (_RENAMED.fullmatch(it) for it in listed(view.get("columns") or ()))
        column = next((it[1] for it in renames if it and it[2] == column), column)
        joins = view.get("joins") or {}
        for name in listed(view.get("include") or joins):
            join = joins.get(name, {})
            own = column.removeprefix(join.get("prefix") or view.get("prefix") or f"{name}_")
            if own != column and (member := self._in(join.get("source", name), own)):
                return member
        return self._in(view["base"], column)
