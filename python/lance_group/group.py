"""One group: opening it, reading it and committing to it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any, Self, Unpack

import pyarrow as pa

from . import _html, _native
from ._feed import Feed
from ._options import (
    AlignOptions,
    CalibrateOptions,
    ClockOptions,
    CommitOptions,
    ExpireOptions,
    ImportOptions,
    JoinOptions,
    MaterializeOptions,
    ReportOptions,
    ResampleOptions,
    Texts,
    TransformOptions,
    VacuumOptions,
    ViewOptions,
    WindowOptions,
    keywords,
)
from ._progress import Progress
from ._session import Session, Settings
from ._values import Place, named
from .connection import load
from .edit import Changes, Edit, Step
from .report import Report
from .rows import Rows

if TYPE_CHECKING:
    import duckdb
    import lance

_Snapshot = tuple[str, str, int, str]


@keywords
def open_group(
    name: Place,
    *,
    version: int | str | None = None,
    tag: str | None = None,
    as_of: datetime | str | None = None,
    **settings: Unpack[Settings],
) -> "Group":
    """Opens a folder, a URL or a dotted name in a namespace, by default at its latest version."""
    session = Session.of(settings)
    arguments = {"group": name, "version": version, "tag": tag, "as_of": as_of}
    is_held = (version, tag, as_of) != (None, None, None)
    return Group(session, name, _native.resolve(*session.prepare(arguments)), is_held)


@keywords
def create_group(
    name: Place, *, exist_ok: bool = False, message: str | None = None, **settings: Unpack[Settings]
) -> "Group":
    """Creates an empty group. With `exist_ok`, a group that is there already is opened."""
    session, step = Session.of(settings), Step("create_if_missing" if exist_ok else "create", {})
    return Group(session, name, _commit(session, name, [step], {"message": message}))


class Group(Changes):
    """A group at one version, from `open_group` or `create_group`.

    Other writers never move it. A change made through it applies to the group's latest version,
    moves it to the result and returns it. `Rows` taken from it earlier stay as they were.
    """

    def __init__(
        self, session: Session, name: Place, snapshot: _Snapshot, is_held: bool = False
    ) -> None:
        self._session, self._is_held = session, is_held
        self._uri, self._name, self._version, self._snapshots = snapshot
        self._address = session.lasting_name(name, self._uri)

    @property
    def name(self) -> str:
        """The name in the manifest, or else the folder's."""
        return self._name

    @property
    def uri(self) -> str:
        """The group's folder."""
        return self._uri

    @property
    def version(self) -> int:
        """The version that reads see."""
        return self._version

    def members(self) -> pa.Table:
        """One row per member, with its pin."""
        return self._listing("members")

    def relationships(self) -> pa.Table:
        """One row per relationship."""
        return self._listing("relationships")

    def views(self) -> pa.Table:
        """One row per view."""
        return self._listing("views")

    def checks(self) -> pa.Table:
        """One row per check."""
        return self._listing("checks")

    def manifest(self) -> pa.Table:
        """The manifest as it is stored."""
        return self._listing("manifest")

    def history(self) -> pa.Table:
        """One row per version, with its time, message, tags and changes."""
        return self._listing("history")

    def columns(self, member: str) -> pa.Table:
        """A member's columns with their field ids."""
        return self._listing("columns", member=member)

    def verify(self, *, deep: bool = False) -> pa.Table:
        """Checks every pin, file, relationship and view, and lists each problem.

        With `deep`, it also reads each data file against its recorded checksum.
        """
        return self._listing("verify", deep=deep)

    def checksum(self, members: Sequence[str] | None = None) -> pa.Table:
        """Records a checksum for each file of the latest version's members that has none."""
        return self._session.fetch("checksum", {"group": self._address, "members": members})

    def spec(self) -> str:
        """The group as the YAML that `apply` reads."""
        return str(self._listing("spec")["spec"][0].as_py())

    def diff(self, from_version: int | str, to_version: int | str | None = None) -> pa.Table:
        """What differs between an earlier version and this one, or `to_version`."""
        to_version = self.version if to_version is None else to_version
        versions = {"from_version": from_version, "to_version": to_version}
        return self._session.fetch("diff", {"group": self._address, **versions})

    def changes(
        self,
        name: str,
        from_version: int | str,
        to_version: int | str | None = None,
        *,
        key: Texts | None = None,
    ) -> Rows:
        """The rows of a member or view that differ between a version or tag and this one.

        With a `key`, a changed row is an `update_before` and an `update_after`.
        """
        to_version = self.version if to_version is None else to_version
        versions = {"from_version": from_version, "to_version": to_version}
        arguments = {"group": self._address, "name": name, "key": key, **versions}
        return Rows(self._session, "changes", arguments)

    def dataset(self, member: str) -> "lance.LanceDataset":
        """A member as a pylance dataset at its pin."""
        import lance

        uri, version, options = _native.locate(*self._session.prepare(self._at(member=member)))
        return lance.dataset(uri, version=version, storage_options=options or None)

    def attach(
        self,
        connection: "duckdb.DuckDBPyConnection",
        name: str,
        *,
        version: int | None = None,
        tag: str | None = None,
    ) -> None:
        """Shows the group in DuckDB as the database `name`, with a view for each member and view.

        The views follow the latest version, unless one is given here or was given to `open_group`.
        """
        if version is None and tag is None and self._is_held:
            version = self.version
        arguments = {"group": self._address, "name": name, "version": version, "tag": tag}
        statements = self._session.fetch("attach", arguments)["statements"][0].as_py()
        load(connection)
        if self._address != self._uri:
            self._session.share_namespace(connection)
        connection.execute(statements)

    def scan(self, member: str, *, filter: str | None = None) -> Rows:
        """A member's rows at its pin."""
        return self._rows("scan", member=member, filter=filter)

    def view(
        self,
        view: str,
        *,
        filter: str | None = None,
        result_filter: str | None = None,
        rows: object = None,
    ) -> Rows:
        """A stored view's rows. `rows`, such as a DataFrame or a file, stand in for its base."""
        return self._rows("view", view=view, filter=filter, result_filter=result_filter, rows=rows)

    @keywords
    def explain(
        self, view: str, *, measure: bool = False, **options: Unpack[ViewOptions]
    ) -> pa.Table:
        """One row per step of reading a view. With `measure` it is read, and each step timed."""
        return self._listing("explain", view=view, measure=measure, **options)

    @keywords
    def align(
        self,
        base: str,
        with_: Sequence[str],
        relationship: str | Sequence[str] | None = None,
        **options: Unpack[AlignOptions],
    ) -> Rows:
        """The rows of a view that is not stored. `options` override those of the relationships."""
        return self._rows("align", base=base, include=with_, relationships=relationship, **options)

    @keywords
    def asof_join(
        self, left: str | None = None, right: str | None = None, **options: Unpack[JoinOptions]
    ) -> Rows:
        """Joins two members, by a `relationship`, by `options` alone, or by both."""
        return self._rows("asof_join", left=left, right=right, **options)

    @keywords
    def resample(self, member: str, **options: Unpack[ResampleOptions]) -> Rows:
        """A member on a regular grid of times, given by `every` or `rate`."""
        return self._rows("resample", member=member, **options)

    @keywords
    def window(
        self, left: str | None = None, right: str | None = None, **options: Unpack[WindowOptions]
    ) -> Rows:
        """Each left row with `aggregates` of the right rows from `before` it to `after` it."""
        return self._rows("window", left=left, right=right, **options)

    @keywords
    def transform(
        self,
        base: str,
        *,
        target_frame: str,
        source_frame: str,
        **options: Unpack[TransformOptions],
    ) -> Rows:
        """Each row of `base` with the pose of `source_frame` in `target_frame` at its time."""
        return self._rows(
            "transform", base=base, target_frame=target_frame, source_frame=source_frame, **options
        )

    @keywords
    def report(self, relationship: str, **options: Unpack[ReportOptions]) -> Report:
        """Measures how well a relationship or the joins of a view match, per key."""
        return Report(relationship, self._listing("report", relationship=relationship, **options))

    @keywords
    def clocks(self, relationship: str, **options: Unpack[ClockOptions]) -> pa.Table:
        """Estimates the offset and the drift of the right side's clock, per key."""
        return self._listing("clocks", relationship=relationship, **options)

    @keywords
    def calibrate(
        self,
        relationship: str,
        *,
        progress: bool | None = None,
        **options: Unpack[CalibrateOptions],
    ) -> Self:
        """Stores the confident rows of `clocks` as a member, which the relationship then uses."""
        task = f"Calibrating {relationship}"
        return self._act("calibrate", task, progress, relationship=relationship, **options)

    @keywords
    def edit(self, **commit: Unpack[CommitOptions]) -> Edit:
        """Collects several changes, to be committed as one version."""
        return Edit(lambda steps, **more: self._commit(steps, {**commit, **more}).version)

    @keywords
    def begin(self, **commit: Unpack[CommitOptions]) -> Edit:
        """The same as `edit`, under the name that it has in SQL."""
        return self.edit(**commit)

    @keywords
    def import_files(
        self,
        name: str,
        files: Place | Sequence[Place],
        *,
        progress: bool | None = None,
        **options: Unpack[ImportOptions],
    ) -> Self:
        """Writes CSV, JSON or Parquet files as a member, and pins it."""
        return self._act("import", f"Importing {name}", progress, name=name, files=files, **options)

    @keywords
    def materialize(
        self, view: str, *, progress: bool | None = None, **options: Unpack[MaterializeOptions]
    ) -> Self:
        """Writes a view as a Lance dataset, which reads of the view use while it is fresh."""
        return self._act("materialize", f"Materializing {view}", progress, view=view, **options)

    def tag(self, name: str, *, version: int | str | None = None, replace: bool = False) -> Self:
        """Names this version, or another. A tagged version never expires."""
        version = self.version if version is None else version
        self._listing("tag", name=name, version=version, replace=replace)
        return self

    def untag(self, name: str) -> Self:
        """Removes a tag."""
        self._session.fetch("untag", {"group": self._address, "name": name})
        return self

    def export(
        self, destination: Place, *, filter: str | None = None, message: str | None = None
    ) -> "Group":
        """Writes this version as a new group that holds all of its rows itself, and opens that."""
        self._listing("export", destination=destination, filter=filter, message=message)
        at = {"group": destination, "version": 1}
        return Group(self._session, destination, _native.resolve(*self._session.prepare(at)))

    @keywords
    def vacuum(self, **options: Unpack[VacuumOptions]) -> pa.Table:
        """Deletes the files in the folder that no unexpired version needs, and lists them."""
        return self._session.fetch("vacuum", {"group": self._address, **options})

    @keywords
    def expire(self, **options: Unpack[ExpireOptions]) -> pa.Table:
        """Releases the protection that only old, untagged versions hold, and lists it."""
        return self._session.fetch("expire", {"group": self._address, **options})

    def _at(self, **arguments: object) -> dict[str, object]:
        at = {"version": self.version, "snapshots": self._snapshots}
        return {"group": self._address, **at, **arguments}

    def _listing(self, function: str, /, **arguments: object) -> pa.Table:
        return self._session.fetch(function, self._at(**arguments))

    def _rows(self, function: str, /, **arguments: object) -> Rows:
        return Rows(self._session, function, self._at(**arguments))

    def _act(self, function: str, task: str, shown: bool | None, /, **arguments: object) -> Self:
        with Progress(task, shown) as progress:
            done = self._session.fetch(function, {"group": self._address, **arguments}, progress)
        at = {"group": self._address, "version": done["group_version"][-1].as_py()}
        return self._move_to(_native.resolve(*self._session.prepare(at)))

    def _then(self, step: Step, commit: Mapping[str, Any]) -> Self:
        return self._commit([step], commit)

    def _commit(self, steps: list[Step], options: Mapping[str, Any]) -> Self:
        return self._move_to(_commit(self._session, self._address, steps, options))

    def _move_to(self, snapshot: _Snapshot) -> Self:
        _, self._name, self._version, self._snapshots = snapshot
        return self

    def __repr__(self) -> str:
        return f"<Group {self.name!r} at version {self.version}, in {self.uri!r}>"

    def _repr_html_(self) -> str:
        members = self.members().select(["name", "version", "num_rows", "uri", "description"])
        joins = ["name", "type", "left", "right", "by", "direction", "tolerance", "description"]
        return (
            f"<p><strong>{escape(self.name)}</strong> at version {self.version}</p>"
            + _html.table("Members", members)
            + _html.table("Relationships", self.relationships().select(joins))
            + _html.table("Views", self.views().select(["name", "type", "base", "include"]))
        )


def _commit(
    session: Session, group: Place, steps: list[Step], options: Mapping[str, Any]
) -> _Snapshot:
    arguments = {"group": group, **options}
    written = [str(step.arguments["name"]) for step in steps if step.kind == "write_member"]
    task = f"Writing {', '.join(written)}" if written else "Committing"
    feeds, changes = [], []
    with Progress(task, arguments.pop("progress", None)) as progress:
        for step in steps:
            feed = Feed(step.data, progress) if step.kind == "write_member" else None
            feeds += [feed] if feed else []
            changes.append((step.kind, named(step.arguments), feed and feed.reader))
        try:
            return _native.commit(*session.prepare(arguments), changes, progress.tick)
        except Exception:
            if failure := next((feed.failure for feed in feeds if feed.failure), None):
                raise failure from None
            raise
        finally:
            for feed in feeds:
                feed.stop()
