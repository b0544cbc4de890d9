"""Reads a LeRobot folder as the members `frames`, `episodes` and `tasks`, and one per video."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import InvalidError, LanceGroupError, NotFoundError
from .. import video_files
from ..arrays import is_list
from ..video_files import Packet
from . import FEATURE

_BATCH_ROWS, _IMAGE_BATCH_ROWS = 8192, 64
_OWN_MEMBERS = ("frames", "episodes", "tasks", "aligned")


@dataclass(frozen=True)
class Episode:
    session_id: str
    index: int
    length: int
    tasks: list[str]
    data: Path
    # For each camera, its file and the second in it at which the episode starts.
    videos: dict[str, tuple[Path, float]]


def _plain(name: str) -> str:
    """Lance allows no dot in the name of a column."""
    return re.sub(r"\W", "_", name)


class Dataset:
    """A folder's metadata, which is read at once. `name` starts each episode's `session_id`."""

    def __init__(self, root: Path, name: str) -> None:
        self.root, self._name = root, name
        self.notes: dict[str, list[str]] = defaultdict(list)
        with self._reading("meta"):
            self._info = json.loads((root / "meta/info.json").read_bytes())
            self._features: dict[str, dict[str, Any]] = dict(self._info["features"])
            self.fps = float(self._info["fps"])
            version = self._info["codebase_version"]
            if version not in ("v2.0", "v2.1", "v3.0") or self._info.get("storage_format"):
                problem = f"has the format {self._info.get('storage_format') or version}"
                raise InvalidError(f"data set '{root}' {problem}; convert it to v2.1 or v3.0")
            if not 0 < self.fps < 1e6:
                raise ValueError(f"its fps is {self.fps}")
            videos = [key for key, it in self._features.items() if it["dtype"] == "video"]
            # The member of each feature that is video.
            self.cameras = {key: _plain(key) for key in videos}
            self._tasks, self.episodes = self._v3() if version == "v3.0" else self._v2()
        names = [*map(_plain, self._features), "session_id", *_OWN_MEMBERS]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidError(f"data set '{root}' needs the name '{twice[0]}' twice; rename one")
        if not self.episodes:
            raise InvalidError(f"data set '{root}' has no episodes; name another folder")

    @contextmanager
    def _reading(self, part: object) -> Iterator[None]:
        """Names the data set in whatever a missing or malformed file raises."""
        try:
            yield
        except LanceGroupError:
            raise
        except FileNotFoundError as error:
            raise NotFoundError(
                f"data set '{self.root}' lacks a file: {error}; download all of it"
            ) from error
        except (LookupError, TypeError, ValueError, AttributeError, OSError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InvalidError(
                f"'{part}' of data set '{self.root}' cannot be read: {cause}; download it again"
            ) from error

    def _path(self, relative: str) -> Path:
        if os.path.isabs(relative) or ".." in Path(relative).parts:
            raise ValueError(f"it names '{relative}', which lies outside its folder")
        return self.root / relative

    def _episode(
        self, row: dict[str, Any], data: str, videos: dict[str, tuple[str, float]]
    ) -> Episode:
        index = int(row["episode_index"])
        files = {key: (self._path(path), float(start)) for key, (path, start) in videos.items()}
        tasks, session_id = list(row.get("tasks") or ()), f"{self._name}/{index:06}"
        return Episode(session_id, index, int(row["length"]), tasks, self._path(data), files)

    def _v2(self) -> tuple[dict[int, str], list[Episode]]:
        def lines(name: str) -> list[dict[str, Any]]:
            text = (self.root / f"meta/{name}.jsonl").read_bytes()
            return [json.loads(line) for line in text.splitlines() if line.strip()]

        episodes = []
        for row in lines("episodes"):
            index = row["episode_index"]
            place = {"episode_index": index, "episode_chunk": index // self._info["chunks_size"]}
            videos = {
                key: (self._info["video_path"].format(video_key=key, **place), 0.0)
                for key in self.cameras
            }
            episodes.append(self._episode(row, self._info["data_path"].format(**place), videos))
        return {row["task_index"]: row["task"] for row in lines("tasks")}, episodes

    def _v3(self) -> tuple[dict[int, str], list[Episode]]:
        def path(row: dict[str, Any], template: str, prefix: str, **more: str) -> str:
            place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
            return str(self._info[template].format(**place, **more))

        episodes = []
        for file in map(pq.ParquetFile, sorted(self.root.glob("meta/episodes/*/*.parquet"))):
            columns = [it for it in file.schema_arrow.names if not it.startswith("stats/")]
            for row in file.read(columns).to_pylist():
                videos = {
                    key: (
                        path(row, "video_path", f"videos/{key}", video_key=key),
                        row[f"videos/{key}/from_timestamp"],
                    )
                    for key in self.cameras
                }
                episodes.append(self._episode(row, path(row, "data_path", "data"), videos))
        tasks = pq.ParquetFile(self.root / "meta/tasks.parquet").read()
        # The texts are a pandas index, which older releases left without a name.
        texts = tasks["task" if "task" in tasks.column_names else "__index_level_0__"]
        return dict(zip(tasks["task_index"].to_pylist(), texts.to_pylist(), strict=True)), episodes

    def members(self) -> dict[str, tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """Each member's columns and rows. The rows are read as they are pulled."""
        episodes = pa.table(
            {
                "session_id": [it.session_id for it in self.episodes],
                "episode_index": [it.index for it in self.episodes],
                "length": [it.length for it in self.episodes],
                "tasks": pa.array([it.tasks for it in self.episodes], pa.list_(pa.string())),
            }
        )
        tasks = pa.table(
            {
                "dataset": pa.array([self._name] * len(self._tasks), pa.string()),
                "task_index": pa.array(self._tasks.keys(), pa.int64()),
                "task": pa.array(self._tasks.values(), pa.string()),
            }
        )
        schema = self._frame_schema()
        return {
            "frames": (schema, self._frames(schema, episodes, tasks)),
            **{it: (video_files.schema(), self._video(key)) for key, it in self.cameras.items()},
            "episodes": (episodes.schema, iter(episodes.to_batches())),
            "tasks": (tasks.schema, iter(tasks.to_batches())),
        }

    def _frame_schema(self) -> pa.Schema:
        fields = [pa.field("session_id", pa.string())]
        with self._reading(self.episodes[0].data):
            stored = pq.ParquetFile(self.episodes[0].data).schema_arrow
            for key, feature in self._features.items():
                if feature["dtype"] == "image":
                    fields.append(lance.blob_field(_plain(key)))
                elif key not in self.cameras:
                    note = json.dumps({"name": key, "names": feature.get("names")})
                    kind = _shaped(stored.field(key).type, feature["shape"])
                    fields.append(pa.field(_plain(key), kind, metadata={FEATURE: note}))
        if "task" not in self._features:
            fields.append(pa.field("task", pa.string()))
        return pa.schema(fields)

    def _frames(
        self, schema: pa.Schema, episodes: pa.Table, tasks: pa.Table
    ) -> Iterator[pa.RecordBatch]:
        keys = [key for key in self._features if key not in self.cameras]
        images = [key for key in keys if self._features[key]["dtype"] == "image"]
        counts: dict[int | None, int] = defaultdict(int)
        for path in dict.fromkeys(episode.data for episode in self.episodes):
            with self._reading(path):
                size = _IMAGE_BATCH_ROWS if images else _BATCH_ROWS
                for batch in pq.ParquetFile(path).iter_batches(size, columns=keys):
                    columns = {
                        _plain(key): self._images(batch[key]) if key in images else batch[key]
                        for key in keys
                    }
                    columns["session_id"] = _looked_up(batch, episodes, "episode_index", 0)
                    columns.setdefault("task", _looked_up(batch, tasks, "task_index", 2))
                    for counted in batch["episode_index"].value_counts().to_pylist():
                        counts[counted["values"]] += counted["counts"]
                    arrays = [_cast(columns[field.name], field.type) for field in schema]
                    yield pa.record_batch(arrays, schema=schema)
        for episode in self.episodes:
            if counts[episode.index] != episode.length:
                raise InvalidError(
                    f"episode {episode.index} of data set '{self.root}' has {counts[episode.index]}"
                    f" frames, but its metadata says {episode.length}; download it again"
                )

    def _images(self, stored: pa.Array) -> pa.Array:
        """An image is in the table, or in a file that the table names."""
        values = [
            it and (it["bytes"] or self._path(it["path"]).read_bytes()) for it in stored.to_pylist()
        ]
        return lance.blob_array(values)

    def _video(self, key: str) -> Iterator[pa.RecordBatch]:
        short, half = [], 0.5 / self.fps
        episodes = sorted(self.episodes, key=lambda episode: episode.videos[key])
        for path, in_file in groupby(episodes, lambda episode: episode.videos[key][0]):
            packets = video_files.packets_in(path)
            held: list[Packet] = []
            for episode in in_file:
                start = episode.videos[key][1]
                low, high = start - half, start + episode.length / self.fps - half
                own = _cut(packets, held, low, high)
                if sum(packet.seconds is not None for packet in own) < episode.length:
                    short.append(episode.index)
                own = [
                    it if it.seconds is None else it._replace(seconds=max(0, it.seconds - start))
                    for it in own
                ]
                yield from video_files.as_batches(episode.session_id, own)
        notes = self.notes[self.cameras[key]]
        if short:
            notes.append(f"{len(short)} episodes lack frames of it, first episode {short[0]}")
        info = self._features[key].get("info") or {}
        if info.get("is_depth_map") or info.get("video.is_depth_map"):
            notes.append("it decodes to LeRobot's codes for depth, not to a length")


def _cut(packets: Iterator[Packet], held: list[Packet], low: float, high: float) -> list[Packet]:
    """The packets that the frames from `low` up to `high` need. Other frames lose their time.

    `held` keeps what was read from `packets` and may serve a later episode.
    """
    while not (held and held[-1].earliest_next >= high) and (packet := next(packets, None)):
        held.append(packet)
    times = [packet.seconds for packet in held]
    inside = [at for at, it in enumerate(times) if it is not None and low <= it < high]
    if not inside:
        return []
    first = min(times[at] or 0 for at in inside)
    keyframes = (at for at in range(inside[0], -1, -1) if held[at].is_keyframe)
    start = next((at for at in keyframes if (times[at] or 0) <= first), 0)
    shown = set(inside)
    own = [
        held[at] if at in shown else held[at]._replace(seconds=None)
        for at in range(start, inside[-1] + 1)
    ]
    del held[:start]
    return own


def _looked_up(batch: pa.RecordBatch, table: pa.Table, key: str, column: int) -> pa.Array:
    """For each row of `batch`, a column of the row of `table` that has its `key`."""
    places = pc.index_in(batch[key].cast(pa.int64()), table[key].combine_chunks())
    if places.null_count:
        unknown = batch[key].filter(places.is_null())[0]
        raise ValueError(f"it holds the {key} {unknown}, which the metadata does not list")
    return table[column].combine_chunks().take(places)


def _shaped(kind: pa.DataType, shape: list[int]) -> pa.DataType:
    """A vector gets its length into its type. Lance has no such lists of lists or of text."""
    kind = getattr(kind, "storage_type", kind)
    if not is_list(kind):
        return kind
    item = kind.value_type
    is_vector = len(shape) == 1 and (pa.types.is_floating(item) or pa.types.is_integer(item))
    return pa.list_(item, shape[0]) if is_vector else pa.list_(_shaped(item, []))


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    return array if array.type == kind else getattr(array, "storage", array).cast(kind)
