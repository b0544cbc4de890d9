"""Many groups, read as one table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Unpack

import pyarrow as pa

from ._options import ReportOptions, UnionOptions, UnionViewOptions, keywords
from ._session import Session, Settings
from ._values import Place
from .rows import Rows


class Groups:
    """From `open_groups`. Columns unite by name, and `group_name` and `group_version` are added.

    Each call finds the groups and their versions anew, and its `Rows` then keep to those.
    """

    def __init__(self, session: Session, arguments: dict[str, object]) -> None:
        self._session, self._arguments = session, arguments

    @keywords
    def scan(
        self, member: str, *, filter: str | None = None, **options: Unpack[UnionOptions]
    ) -> Rows:
        """A member's rows in each group. `missing` and `types` settle how groups differ."""
        arguments = {"member": member, "filter": filter, **options}
        return Rows(self._session, "scan", self._arguments | arguments)

    @keywords
    def view(
        self, view: str, *, filter: str | None = None, **options: Unpack[UnionViewOptions]
    ) -> Rows:
        """A view's rows in each group."""
        arguments = {"view": view, "filter": filter, **options}
        return Rows(self._session, "view", self._arguments | arguments)

    def members(self) -> pa.Table:
        """One row per member of each group."""
        return self._session.fetch("members", self._arguments)

    def relationships(self) -> pa.Table:
        """One row per relationship of each group."""
        return self._session.fetch("relationships", self._arguments)

    def views(self) -> pa.Table:
        """One row per view of each group."""
        return self._session.fetch("views", self._arguments)

    def checks(self) -> pa.Table:
        """One row per check of each group."""
        return self._session.fetch("checks", self._arguments)

    def manifest(self) -> pa.Table:
        """The manifest of each group, as it is stored."""
        return self._session.fetch("manifest", self._arguments)

    def spec(self) -> pa.Table:
        """One row per group, with its YAML."""
        return self._session.fetch("spec", self._arguments)

    def history(self) -> pa.Table:
        """One row per version of each group."""
        return self._session.fetch("history", self._arguments)

    def columns(self, member: str) -> pa.Table:
        """A member's columns in each group."""
        return self._session.fetch("columns", self._arguments | {"member": member})

    def verify(self, *, deep: bool = False) -> pa.Table:
        """Checks each group, and lists each problem."""
        return self._session.fetch("verify", self._arguments | {"deep": deep})

    @keywords
    def report(self, relationship: str, **options: Unpack[ReportOptions]) -> pa.Table:
        """Measures how well a relationship matches, per group and key."""
        arguments = self._arguments | {"relationship": relationship, **options}
        return self._session.fetch("report", arguments)


@keywords
def open_groups(
    names: Place | Sequence[Place],
    *,
    version: int | str | None = None,
    tag: str | None = None,
    as_of: datetime | str | None = None,
    missing: Literal["error", "skip"] | None = None,
    name_by: Literal["name", "uri"] | None = None,
    **settings: Unpack[Settings],
) -> Groups:
    """The groups in a list, or those that a glob pattern such as `runs/*` matches.

    `missing="skip"` leaves out the groups that lack what a call asks for. With `name_by="uri"`,
    the column `group_name` holds each group's folder.
    """
    listed = [names] if isinstance(names, str) or not isinstance(names, Sequence) else list(names)
    arguments = {"group": listed, "version": version, "tag": tag, "as_of": as_of}
    return Groups(Session.of(settings), {**arguments, "missing": missing, "name_by": name_by})


@keywords
def list_groups(folder: Place | None = None, **settings: Unpack[Settings]) -> pa.Table:
    """One row per group at any depth in a folder, or else in the namespace."""
    return Session.of(settings).fetch("list", {"folder": folder})
