"""The numbered data and video files of a data set. Each holds whole episodes."""

from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .._common import Array, optional
from .features import pixel_format

FILES_PER_CHUNK = 1000
DATA_FILE_MB, VIDEO_FILE_MB = 100, 200
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

# Every second frame is a keyframe, as in LeRobot's own recordings, since training reads at random.
ENCODERS = {
    "h264": ("libx264", {"g": "2", "bf": "0", "crf": "20", "preset": "veryfast"}),
    "av1": ("libsvtav1", {"g": "2", "crf": "30", "preset": "12"}),
}
_ROW_GROUP_BYTES = 32 << 20


class Series(ABC):
    """Files of one kind. A new one is started between two episodes once the last is full."""

    def __init__(self, root: Path, template: str, key: str, megabytes: int) -> None:
        self._root, self._template, self._key, self._limit = root, template, key, megabytes << 20
        self._number = 0

    @property
    def _place(self) -> dict[str, int]:
        chunk, file = divmod(self._number, FILES_PER_CHUNK)
        return {"chunk_index": chunk, "file_index": file}

    @property
    def _path(self) -> Path:
        return self._root / self._template.format(video_key=self._key, **self._place)

    def end_episode(self) -> dict[str, Any]:
        """Where the episode is, as columns of the table of episodes."""
        place = self._place | self._flush()
        if self._path.exists() and self._path.stat().st_size >= self._limit:
            self.close()
            self._number += 1
        prefix = f"videos/{self._key}" if self._key else "data"
        return {f"{prefix}/{name}": value for name, value in place.items()}

    @abstractmethod
    def _flush(self) -> dict[str, Any]: ...

    @abstractmethod
    def close(self) -> None: ...


class DataFiles(Series):
    def __init__(self, root: Path) -> None:
        super().__init__(root, DATA_PATH, "", DATA_FILE_MB)
        self._writer: pq.ParquetWriter | None = None
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0

    def write(self, table: pa.Table) -> None:
        self._pending.append(table)
        self._pending_bytes += table.nbytes
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> dict[str, Any]:
        if self._pending:
            if self._writer is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._writer = pq.ParquetWriter(self._path, self._pending[0].schema)
            self._writer.write_table(pa.concat_tables(self._pending))
            self._pending, self._pending_bytes = [], 0
        return {}

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None


class VideoFiles(Series):
    def __init__(self, root: Path, key: str, fps: float, codec: str) -> None:
        super().__init__(root, VIDEO_PATH, key, VIDEO_FILE_MB)
        self._av, self._codec = optional("av", "video"), codec
        self._rate = Fraction(fps).limit_denominator(1001)
        self._container: Any = None
        self._episode_start = self._frames = 0

    def write(self, images: Array) -> None:
        if self._container is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._container = self._av.open(str(self._path), "w")
            encoder, options = ENCODERS[self._codec]
            self._stream = self._container.add_stream(encoder, self._rate, dict(options))
            self._stream.height, self._stream.width = images.shape[1:3]
            self._stream.pix_fmt = pixel_format(images[0])
            self._episode_start = self._frames = 0
        for image in images:
            frame = self._av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = self._frames, 1 / self._rate
            if self._frames == self._episode_start:
                frame.pict_type = self._av.video.frame.PictureType.I
            self._container.mux(self._stream.encode(frame))
            self._frames += 1

    def _flush(self) -> dict[str, Any]:
        start, self._episode_start = self._episode_start, self._frames
        return {
            "from_timestamp": float(start / self._rate),
            "to_timestamp": float(self._frames / self._rate),
        }

    def close(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with container:
                container.mux(self._stream.encode(None))
