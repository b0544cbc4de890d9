"""Robot logs, LeRobot data sets and video files."""

import glob
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Unpack

import pyarrow as pa

from ._options import keywords
from ._progress import Progress
from ._session import Session, Settings
from ._values import Place
from .rows import Mode

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm")


@keywords
def ingest(
    group: Place,
    logs: Place | Sequence[Place],
    *,
    topics: str | Sequence[str] | None = None,
    session_id: str | None = None,
    preset: Literal["default", "training", "euroc", "tum_rgbd", "none"] = "default",
    base: str | None = None,
    mode: Mode = "create",
    if_exists: Literal["error", "skip"] = "error",
    definitions: Place | Sequence[Place] | None = None,
    time_source: Literal["header", "log", "publish"] = "header",
    recover: bool = False,
    message: str | None = None,
    expect_version: int | None = None,
    progress: bool | None = None,
    **settings: Unpack[Settings],
) -> pa.Table:
    """Writes each topic of MCAP files or ROS bags as a member, and adds the view `aligned`.

    It is one commit, which creates the group if need be. The result has a row for each topic.
    `logs` may also be LeRobot folders, or video files.
    Each log is a recording, unless `session_id` makes them the parts of one.
    """
    arguments = {
        "group": group,
        "logs": logs,
        "topics": topics,
        "session_id": session_id,
        "preset": preset,
        "base": base,
        "mode": mode,
        "if_exists": if_exists,
        "definitions": definitions,
        "time_source": time_source,
        "recover": recover,
        "message": message,
        "expect_version": expect_version,
    }
    if paths := _datasets_or_videos(logs):
        from .training.ingest import ingest as ingest_paths

        defaults = ingest.__kwdefaults__ or {}
        given = {name: value for name, value in arguments.items() if value != defaults.get(name)}
        return ingest_paths(Session.of(settings), paths, given, progress)
    with Progress("Ingesting", progress) as shown:
        return Session.of(settings).fetch("ingest", arguments, shown)


def read_video(
    path: Place, *, session_id: str | None = None, start: datetime | None = None
) -> pa.RecordBatchReader:
    """The frames of a video file, still compressed, as rows for `write_member`.

    `timestamp` is in seconds, or with `start` it is the time at which each frame was taken.
    """
    from .training.video_files import read_video

    return read_video(path, session_id, start)


def _datasets_or_videos(logs: Place | Sequence[Place]) -> list[Path]:
    """The paths that `logs` names, if each is a LeRobot folder or a video file."""
    paths = []
    for log in logs if isinstance(logs, Sequence) and not isinstance(logs, str) else [logs]:
        if not isinstance(log, str | os.PathLike):
            return []
        name = os.path.expanduser(log)
        matches = [] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
        paths += [Path(os.path.abspath(match)) for match in matches or [name]]
    is_ours = (
        it.suffix.lower() in _VIDEO_SUFFIXES or (it / "meta/info.json").is_file() for it in paths
    )
    return paths if all(is_ours) else []
