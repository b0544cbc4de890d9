"""Ingests LeRobot data sets and video files, which need Python's libraries."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from .. import _native
from .._session import Session
from ..edit import Edit, Step
from ..errors import AlreadyExistsError, InvalidError, NotFoundError
from ..group import Group, _commit
from ..rows import Mode
from . import video_files
from ._common import one_of
from .lerobot.read import Dataset

_VIEW = "aligned"
_SUPPORTED = {"group", "logs", "session_id", "mode", "message", "expect_version"}
_RESULT = pa.schema(
    {
        "group_version": pa.uint64(),
        **dict.fromkeys(["session_id", "topic", "member", "type"], pa.string()),
        "num_rows": pa.uint64(),
        "rate_hz": pa.float64(),
        **dict.fromkeys(["time_source", "alignment"], pa.string()),
        "lost_bytes": pa.uint64(),
        "note": pa.string(),
    }
)


def ingest(
    session: Session, paths: list[Path], given: Mapping[str, Any], progress: bool | None
) -> pa.Table:
    """`given` holds the arguments of `lance_group.ingest` that are not at their defaults."""
    if unsupported := sorted(given.keys() - _SUPPORTED):
        raise InvalidError(f"'{unsupported[0]}' is only for robot logs; leave it out")
    mode, name = given.get("mode", "create"), given.get("session_id")
    one_of("mode", mode, get_args(Mode))
    if name is not None and len(paths) > 1:
        raise InvalidError(f"'session_id' names one recording, but {len(paths)} are given")
    try:
        snapshot = _native.resolve(*session.prepare({"group": given["group"]}))
        group: Group | None = Group(session, given["group"], snapshot)
    except NotFoundError:
        group = None
    steps, counts = [Step("create_if_missing", {})], Counter[str]()

    def commit(more: list[Step]) -> int:
        steps.extend(more)
        # What is checked here holds only for the version that was opened.
        expected = given.get("expect_version", group and group.version)
        options = {"message": given.get("message"), "expect_version": expected}
        return _commit(session, given["group"], steps, options | {"progress": progress})[2]

    edit = Edit(commit)

    def write(member: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        def counted() -> Iterator[pa.RecordBatch]:
            for batch in batches:
                counts[member] += len(batch)
                yield batch

        edit.write_member(member, pa.RecordBatchReader.from_batches(schema, counted()), mode=mode)

    if all(path.is_dir() for path in paths):
        datasets = [Dataset(path, name or path.name) for path in paths]
        sessions = [episode.session_id for it in datasets for episode in it.episodes]
        base, cameras, fps = "frames", datasets[0].cameras, datasets[0].fps
        members = [dataset.members() for dataset in datasets]
        for dataset, own in zip(datasets, members, strict=True):
            if dataset.fps != fps or _schemas(own) != _schemas(members[0]):
                raise InvalidError(
                    f"data set '{dataset.root}' has other features or another rate than "
                    f"'{paths[0]}'; ingest it into a group of its own"
                )
        for member, schema in _schemas(members[0]).items():
            write(member, schema, chain.from_iterable([own[member][1] for own in members]))
    elif not any(path.is_dir() for path in paths):
        datasets, sessions = [], [name or path.stem for path in paths]
        base, cameras, fps = "video", {}, 0
        videos = map(video_files.as_batches, sessions, map(video_files.packets_in, paths))
        write(base, video_files.schema(), chain.from_iterable(videos))
    else:
        raise InvalidError("LeRobot data sets and video files are given together; ingest each kind")

    _refuse_repeats(sessions, group if mode == "append" else None, base)
    _add_view(edit, group, mode, base, list(cameras.values()), fps)
    version = edit.commit()

    topics = {member: key for key, member in cameras.items()}
    alignments = {base: "base", **dict.fromkeys(topics, "nearest timestamp within half a frame")}
    rows = [
        {
            "group_version": version,
            "topic": topics.get(member, member),
            "member": member,
            "type": "video" if member in (*topics, "video") else "table",
            "num_rows": counts[member],
            "rate_hz": fps if fps and member in (*topics, base) else None,
            "alignment": alignments.get(member),
            "note": "; ".join(note for it in datasets for note in it.notes[member]) or None,
        }
        for member in (str(step.arguments["name"]) for step in steps if step.data is not None)
    ]
    return pa.Table.from_pylist(rows, _RESULT)


def _schemas(members: Mapping[str, tuple[pa.Schema, object]]) -> dict[str, pa.Schema]:
    return {name: schema for name, (schema, _) in members.items()}


def _refuse_repeats(sessions: list[str], group: Group | None, base: str) -> None:
    counts = Counter(sessions)
    if group and base in group.members()["name"].to_pylist():
        batches = group.scan(base).select("session_id").to_batches()
        counts.update({it for batch in batches for it in batch[0].unique().to_pylist()})
    if repeated := [name for name in sessions if counts[name] > 1]:
        raise AlreadyExistsError(
            f"recording '{repeated[0]}' would be in the group twice; give it another session_id"
        )


def _add_view(
    edit: Edit, group: Group | None, mode: Mode, base: str, cameras: list[str], fps: float
) -> None:
    views = group.views().to_pylist() if group else []
    if existing := next((view for view in views if view["name"] == _VIEW), None):
        if mode == "append" and existing["base"] == base:
            if new := set(cameras) - set(existing["include"] or ()):
                raise InvalidError(
                    f"the view '{_VIEW}' lacks the camera '{min(new)}'; add it to the view, or "
                    "ingest into another group"
                )
            return
        if mode != "overwrite":
            raise AlreadyExistsError(
                f"the view '{_VIEW}' exists already; ingest into another group, or pass a mode"
            )
        edit.drop(_VIEW)
    known = group.relationships()["name"].to_pylist() if group else []
    for camera in cameras:
        if (name := f"{base}_to_{camera}") in known:
            edit.drop(name)
        half_a_frame = f"{round(5e8 / fps)}ns"
        edit.add_relationship(
            name,
            base,
            camera,
            by=["session_id"],
            direction="nearest",
            tolerance=half_a_frame,
            time_unit="s",
        )
    edit.add_view(_VIEW, base, cameras or None)
