"""Changes to a group: one at a time, or several as one version."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack

from ._options import (
    CheckOptions,
    CommitOptions,
    MemberOptions,
    RelationshipOptions,
    StoredViewOptions,
    keywords,
)
from ._values import Option, Place
from .errors import InvalidError
from .rows import Mode


@dataclass(frozen=True)
class Step:
    """One change, as the native module names it."""

    kind: str
    arguments: Mapping[str, object]
    data: Any = None


class Changes(ABC):
    """The changes that a `Group` commits at once and an `Edit` collects.

    `options` are those of the SQL function of the same name.
    """

    @abstractmethod
    def _then(self, step: Step, commit: Mapping[str, Any]) -> Self: ...

    def _with_options(self, kind: str, options: Mapping[str, object], **arguments: Option) -> Self:
        commit = {name: options[name] for name in options.keys() & CommitOptions.__optional_keys__}
        own = {name: value for name, value in options.items() if name not in commit}
        return self._then(Step(kind, own | arguments), commit)

    @keywords
    def write_member(
        self,
        name: str,
        data: Any,
        *,
        mode: Mode | Literal["merge"] = "create",
        key: Sequence[str] | None = None,
        **commit: Unpack[CommitOptions],
    ) -> Self:
        """Writes a DataFrame or any Arrow stream into the group's folder, and pins it.

        The mode "merge" replaces the rows that have the same `key` columns, and adds the rest.
        """
        arguments = {"name": name, "mode": mode, "key": key}
        return self._then(Step("write_member", arguments, data), commit)

    @keywords
    def delete(self, members: Sequence[str], filter: str, **commit: Unpack[CommitOptions]) -> Self:
        """Deletes the rows for which `filter` is true. "*" is every member with its columns."""
        return self._then(Step("delete", {"members": members, "filter": filter}), commit)

    @keywords
    def optimize(
        self,
        members: Sequence[str] | None = None,
        *,
        order_by: Sequence[str] | None = None,
        **commit: Unpack[CommitOptions],
    ) -> Self:
        """Compacts members, and sorts them by `order_by`, which may be "auto". No match changes."""
        return self._then(Step("optimize", {"members": members, "order_by": order_by}), commit)

    @keywords
    def add_check(self, name: str, target: str, **options: Unpack[CheckOptions]) -> Self:
        """Stores a rule on a member, view or relationship, which every commit must keep."""
        return self._with_options("add_check", options, name=name, target=target)

    @keywords
    def add_member(self, name: str, uri: Place, **options: Unpack[MemberOptions]) -> Self:
        """Pins a Lance dataset. A relative `uri` starts at the group's folder."""
        return self._with_options("add_member", options, name=name, uri=uri)

    @keywords
    def add_relationship(
        self, name: str, left: str, right: str, **options: Unpack[RelationshipOptions]
    ) -> Self:
        """Records how the rows of two members match."""
        return self._with_options("add_relationship", options, name=name, left=left, right=right)

    @keywords
    def add_view(
        self,
        name: str,
        base: str,
        include: Sequence[str] | None = None,
        **options: Unpack[StoredViewOptions],
    ) -> Self:
        """Records a view: a base member, and the members to align with it."""
        return self._with_options("add_view", options, name=name, base=base, include=include)

    @keywords
    def set(
        self,
        *,
        description: str | None = None,
        properties: Mapping[str, str | None] | None = None,
        **commit: Unpack[CommitOptions],
    ) -> Self:
        """Sets what the group is found by. Other properties stay, and None removes one."""
        details = {"description": description, "properties": properties}
        return self._then(Step("set", details), commit)

    @keywords
    def drop(self, name: str, **commit: Unpack[CommitOptions]) -> Self:
        """Removes an entry, and never its data."""
        return self._then(Step("drop", {"name": name}), commit)

    @keywords
    def repin(
        self,
        members: Sequence[str] | None = None,
        *,
        rebind: bool = False,
        **commit: Unpack[CommitOptions],
    ) -> Self:
        """Moves all members, or the named ones, to their latest versions together."""
        return self._then(Step("repin", {"members": members, "rebind": rebind}), commit)

    @keywords
    def apply(self, spec: Place, *, rebind: bool = False, **commit: Unpack[CommitOptions]) -> Self:
        """Makes the group equal to a spec, given as text or as a file."""
        return self._then(Step("apply", {"spec": spec, "rebind": rebind}), commit)

    @keywords
    def restore(self, version: int | str, **commit: Unpack[CommitOptions]) -> Self:
        """Commits an earlier version, given by its number or its tag, anew."""
        return self._then(Step("restore", {"version": version}), commit)

    @keywords
    def migrate_field_ids(self, member: str, **commit: Unpack[CommitOptions]) -> Self:
        """Turns on Lance's stable field ids for a member's dataset, for good."""
        return self._then(Step("migrate_field_ids", {"member": member}), commit)


class Edit(Changes):
    """Changes that become one version, or none.

    As a context manager it commits at the end of its block, unless that raises an exception.
    """

    def __init__(self, commit: Callable[..., int]) -> None:
        self._commit = commit
        self._steps: list[Step] = []
        self._is_open = True

    def _then(self, step: Step, commit: Mapping[str, Any]) -> Self:
        self._check_open()
        if commit:
            name = next(iter(commit))
            raise TypeError(f"'{name}' is no option of one change; a commit's go to edit()")
        self._steps.append(step)
        return self

    @keywords
    def commit(self, **commit: Unpack[CommitOptions]) -> int:
        """Makes the changes, and returns the group's version."""
        self._check_open()
        self._is_open = False
        return self._commit(self._steps, **commit)

    def rollback(self) -> None:
        """Discards the changes."""
        self._check_open()
        self._is_open = False

    def _check_open(self) -> None:
        if not self._is_open:
            raise InvalidError("this edit is finished; start another with edit()")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._is_open and failure is None:
            self.commit()
        self._is_open = False
