"""Writes rows as a LeRobot data set of version 3."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..._progress import Progress
from ..._values import Place
from ...errors import AlreadyExistsError, InvalidError
from .._common import BY_FILTER, Array, listed, one_of
from ..arrays import null_element
from . import files
from .episodes import episodes
from .features import COUNTERS, Feature, FeatureStats, choose, column_of

if TYPE_CHECKING:
    from ...rows import Rows

_READ_BYTES, _MAX_READ_ROWS = 32 << 20, 4096
# LeRobot reads the tasks with pandas, and expects their texts as the index.
_TASKS_AS_PANDAS = {
    "index_columns": ["task"],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}


def to_lerobot(
    rows: "Rows",
    path: Place,
    fps: float,
    by: str | Iterable[str] | None,
    time: str | None,
    features: Mapping[str, str | Sequence[str]] | None,
    task: str | None,
    robot_type: str | None,
    video: str | None,
    progress: bool | None,
) -> Path:
    if "://" in os.fspath(path):
        raise InvalidError(f"'{path}' is a URL; write to a local folder, and upload that")
    target, everything = Path(path).expanduser().absolute(), rows._unselected()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise AlreadyExistsError(f"'{target}' exists already; name a new or an empty folder")
    if not 0 < fps < 1e6:
        raise InvalidError(f"'fps' is {fps!r}; give a rate above zero")
    if video is not None:
        one_of("video", video, files.ENCODERS)
    has = everything.schema.names
    if by is None:
        key = [name for name in ("session_id", "episode_index") if name in has][:1]
        by = ["group_name", *key] if "group_name" in has else key
    by = listed(by)
    numbers = episodes(everything, by, time, fps)
    skip = [*by, "task", *([time] if time else [])]
    chosen = choose(rows if features is None else everything, features, skip, video is not None)
    if task is None and "task" not in has:
        task = ""

    target.parent.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all.
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        root = Path(scratch, "dataset")
        with Progress(f"Writing {target.name}", progress) as shown, ExitStack() as opened:
            shown.total = sum(map(len, numbers))
            writer = _Writer(everything, chosen, fps, task, shown)
            writer.open(root, video or "", opened)
            for episode in numbers:
                writer.write_episode(episode)
        writer.write_metadata(root / "meta", robot_type, video or "")
        root.replace(target)
    return target


class _Writer:
    """`task` is that of every frame. If it is None, each frame's is in the column `task`."""

    def __init__(
        self, rows: "Rows", features: list[Feature], fps: float, task: str | None, shown: Progress
    ) -> None:
        self._fps = int(fps) if fps == int(fps) else float(fps)
        self._task, self._shown = task, shown
        self._chosen = features
        counters = [Feature(name, [name], it, np.zeros((), it)) for name, it in COUNTERS.items()]
        self._features = features + counters
        self._columns = listed(column_of(rows.schema, key) for it in features for key in it.keys)
        self._columns += ["task"] if task is None else []
        cameras = [it.keys[0] for it in features if it.is_camera]
        self._samples = rows.select(listed(self._columns)).samples(decode=cameras, nulls="mask")
        images = listed(it.keys[0] for it in features if it.dtype == "image")
        self._originals = rows.select(images) if images else None
        width = sum(feature.first.nbytes for feature in features)
        self._step = max(1, min(_READ_BYTES // width, _MAX_READ_ROWS))
        self._totals = self._new_stats()
        self._tasks: dict[str, int] = {}
        self._episodes: list[pa.RecordBatch] = []
        self._frames = 0

    def _new_stats(self) -> dict[str, FeatureStats]:
        return {it.name: FeatureStats(it) for it in self._features if it.dtype != "string"}

    def open(self, root: Path, codec: str, opened: ExitStack) -> None:
        self._data = opened.enter_context(closing(files.DataFiles(root)))
        self._videos = {
            it.name: opened.enter_context(
                closing(files.VideoFiles(root, it.name, self._fps, codec))
            )
            for it in self._features
            if it.dtype == "video"
        }

    def write_episode(self, numbers: Array) -> None:
        stats, tasks = self._new_stats(), dict[str, None]()
        for start in range(0, len(numbers), self._step):
            part = numbers[start : start + self._step]
            values, texts = self._read(part)
            tasks |= dict.fromkeys(texts)
            frames = np.arange(start, start + len(part))
            values |= {
                "timestamp": (frames / self._fps).astype(np.float32),
                "frame_index": frames,
                "episode_index": np.full(len(part), len(self._episodes)),
                "index": frames + self._frames,
                "task_index": np.array(
                    [self._tasks.setdefault(it, len(self._tasks)) for it in texts]
                ),
            }
            self._write(values, self._originals.take(part.tolist()) if self._originals else None)
            for name, own in stats.items():
                own.add(values[name])
                self._totals[name].add(values[name])
            self._shown.rows += len(part)
            self._shown.tick()
        row: dict[str, Any] = {
            "episode_index": len(self._episodes),
            "tasks": list(tasks),
            "length": len(numbers),
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + len(numbers),
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
        }
        for series in (self._data, *self._videos.values()):
            row |= series.end_episode()
        for name, own in stats.items():
            row |= {f"stats/{name}/{stat}": value for stat, value in own.result().items()}
        self._episodes.append(pa.RecordBatch.from_pylist([row]))
        self._frames += len(numbers)

    def _read(self, numbers: Array) -> tuple[dict[str, Array], list[str]]:
        """Each feature's values, and each frame's task."""
        batch = self._samples.batch(numbers)
        for column in self._columns:
            if (nulls := batch[f"{column}_is_null"]).any():
                row = int(numbers[nulls][0])
                element = null_element(self._samples._rows.take([row]), column, 0)
                raise InvalidError(
                    f"column '{column}' has no value in row {row}{element}, and LeRobot has no "
                    f"NULL; leave the column out, or such rows with output='inner', {BY_FILTER}"
                )
        values = {feature.name: feature.values(batch) for feature in self._chosen}
        for feature in self._chosen:
            if (shape := values[feature.name].shape[1:]) != feature.first.shape:
                raise InvalidError(
                    f"feature '{feature.name}' has the shape {shape} in row {numbers[0]}, but "
                    f"{feature.first.shape} in row 0; filter for rows of one shape"
                )
        texts = batch["task"] if self._task is None else [self._task] * len(numbers)
        return values, list(map(str, texts))

    def _write(self, values: dict[str, Array], originals: pa.Table | None) -> None:
        columns = {}
        for it in self._features:
            if it.dtype == "video":
                self._videos[it.name].write(values[it.name])
            elif it.dtype == "image" and originals:
                columns[it.name] = it.column(values[it.name], originals[it.keys[0]].to_pylist())
            else:
                columns[it.name] = it.column(values[it.name], None)
        self._data.write(pa.table(columns))

    def write_metadata(self, meta: Path, robot_type: str | None, codec: str) -> None:
        (meta / "episodes/chunk-000").mkdir(parents=True)
        table = pa.Table.from_batches(self._episodes).combine_chunks()
        pq.write_table(table, meta / "episodes/chunk-000/file-000.parquet")
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_AS_PANDAS)})
        pq.write_table(tasks, meta / "tasks.parquet")
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type,
            "fps": self._fps,
            "total_episodes": len(self._episodes),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "splits": {"train": f"0:{len(self._episodes)}"},
            "chunks_size": files.FILES_PER_CHUNK,
            "data_files_size_in_mb": files.DATA_FILE_MB,
            "video_files_size_in_mb": files.VIDEO_FILE_MB,
            "data_path": files.DATA_PATH,
            "video_path": files.VIDEO_PATH if self._videos else None,
            "features": {it.name: it.describe(self._fps, codec) for it in self._features},
        }
        stats = {name: total.result() for name, total in self._totals.items()}
        for name, content in (("info", info), ("stats", stats)):
            (meta / f"{name}.json").write_text(json.dumps(content, indent=4))
