"""Robot logs."""

from collections.abc import Sequence
from typing import Literal, Unpack

import pyarrow as pa

from ._progress import Progress
from ._session import Session, Settings
from ._values import Place
from .rows import Mode


def ingest(
    group: Place,
    logs: Place | Sequence[Place],
    *,
    topics: str | Sequence[str] | None = None,
    session_id: str | None = None,
    preset: Literal["default", "euroc", "tum_rgbd", "none"] = "default",
    mode: Mode = "create",
    time_source: Literal["header", "log", "publish"] = "header",
    recover: bool = False,
    message: str | None = None,
    expect_version: int | None = None,
    progress: bool | None = None,
    **settings: Unpack[Settings],
) -> pa.Table:
    """Writes each topic of MCAP files or ROS bags as a member, and adds the view `aligned`.

    It is one commit, which creates the group if need be. The result has a row for each topic.
    """
    arguments = {
        "group": group,
        "logs": logs,
        "topics": topics,
        "session_id": session_id,
        "preset": preset,
        "mode": mode,
        "time_source": time_source,
        "recover": recover,
        "message": message,
        "expect_version": expect_version,
    }
    with Progress("Ingesting", progress) as shown:
        return Session.of(settings).fetch("ingest", arguments, shown)
