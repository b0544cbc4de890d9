"""The members behind some rows."""

from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...rows import Rows


class Origin:
    """`rows` has every column of its view, also those that the caller did not select."""

    def __init__(self, rows: "Rows") -> None:
        self.rows = rows

    @cached_property
    def members(self) -> list[str]:
        return list(self.rows._listing("members")["name"].to_pylist())

    def member_of(self, column: str) -> str | None:
        """The member that a column's name points to: by its prefix, or else the base.

        A view can rename columns, so this is a guess. It serves messages and orders searches.
        """
        for member in sorted(self.members, key=len, reverse=True):
            own = column.removeprefix(f"{member}_")
            if own != column and own in self.rows._member(member).schema.names:
                return member
        given, views = self.rows._arguments, self.rows._listing("views")
        bases = dict(zip(views["name"].to_pylist(), views["base"].to_pylist(), strict=True))
        base = next((given[it] for it in ("member", "view", "base", "left") if given.get(it)), None)
        while base in bases:
            base = bases.pop(base)
        if base in self.members and column in self.rows._member(str(base)).schema.names:
            return str(base)
        return None
