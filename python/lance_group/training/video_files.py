"""Video files as members: a row for each frame, which holds its packet as it was compressed."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import lance
import numpy as np
import pyarrow as pa

from .._values import Place, _time
from ..errors import InvalidError, NotFoundError
from ._common import optional
from .decode.packets import header

# For each codec its name in the column `format`, and the filter that gives its packets' usual form.
_CODECS = {
    "h264": ("h264", "h264_mp4toannexb"),
    "hevc": ("h265", "hevc_mp4toannexb"),
    "av1": ("av1", "null"),
    "vp9": ("vp9", "null"),
}
_BATCH_BYTES = 8 << 20


class Packet(NamedTuple):
    """One compressed frame."""

    # When it is shown. None for one that is there only because others need it.
    seconds: float | None
    # No packet after this one is shown before this time.
    earliest_next: float
    is_keyframe: bool
    format: str
    data: bytes


def packets_in(path: Path) -> Iterator[Packet]:
    """The first video stream of a file, in the order of decoding. Each keyframe stands alone."""
    av = optional("av", "video")
    if not path.is_file():
        raise NotFoundError(f"video '{path}' does not exist; check the path")
    try:
        # Naming the demuxers keeps a playlist with a video's name from opening other files.
        allowed = {"format_whitelist": "mov,matroska"}
        with av.open(str(path.absolute()), container_options=allowed) as container:
            if not container.streams.video:
                raise InvalidError(f"'{path}' holds no video; name another file")
            yield from _demux(av, path, container)
    except av.FFmpegError as error:
        remedy = "check that it is a whole MP4 or Matroska file"
        raise InvalidError(f"video '{path}' cannot be read: {error.strerror}; {remedy}") from error


def _demux(av: Any, path: Path, container: Any) -> Iterator[Packet]:
    stream = container.streams.video[0]
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else "unknown"
    if codec not in _CODECS:
        remedy = "convert it, as with `ffmpeg -i FILE -c:v libx264 OUT.mp4`"
        raise InvalidError(f"video '{path}' is {codec}, not H.264, H.265, AV1 or VP9; {remedy}")
    format, filter_name = _CODECS[codec]
    convert = av.bitstream.BitStreamFilterContext(filter_name, stream)
    parameters, count, is_whole = b"", 0, True
    for stored in container.demux(stream):
        if not stored.size:
            continue
        count, is_whole = count + 1, is_whole and not stored.is_corrupt
        is_shown = stored.pts is not None and not stored.is_discard
        seconds = float(stored.pts * stream.time_base) if is_shown else None
        earliest = -np.inf if stored.dts is None else float(stored.dts * stream.time_base)
        data = b"".join(map(bytes, convert.filter(stored)))
        seen = header(format, data)
        parameters = seen.parameters or parameters
        if seen.is_keyframe and not seen.parameters:
            data = parameters + data
        yield Packet(seconds, earliest, seen.is_keyframe, format, data)
    if not is_whole or (count < stream.frames and count < len(stream.index_entries)):
        raise InvalidError(f"video '{path}' is cut short after {count} frames; copy it again")


def schema(time: pa.DataType | None = None) -> pa.Schema:
    """The columns of a video member. Its time is in seconds, unless `time` is given."""
    columns = {
        "session_id": pa.string(),
        "timestamp": time or pa.float64(),
        "packet_index": pa.int64(),
        "keyframe": pa.bool_(),
        "format": pa.string(),
    }
    return pa.schema([*columns.items(), lance.blob_field("data")])


def as_batches(session_id: str, packets: Iterable[Packet]) -> Iterator[pa.RecordBatch]:
    """The rows of one video, in the order of showing. `packet_index` keeps that of decoding."""
    pending: list[tuple[int, Packet]] = []
    size = 0
    for number, packet in enumerate(packets):
        # Frames change places only between two keyframes.
        if size >= _BATCH_BYTES and packet.is_keyframe:
            yield _batch(session_id, pending)
            pending, size = [], 0
        pending.append((number, packet))
        size += len(packet.data)
    if pending:
        yield _batch(session_id, pending)


def _batch(session_id: str, numbered: list[tuple[int, Packet]]) -> pa.RecordBatch:
    numbered.sort(key=lambda it: (it[1].seconds is None, it[1].seconds))
    numbers, packets = zip(*numbered, strict=True)
    columns = [
        [session_id] * len(packets),
        [packet.seconds for packet in packets],
        numbers,
        [packet.is_keyframe for packet in packets],
        [packet.format for packet in packets],
        lance.blob_array([packet.data for packet in packets]),
    ]
    return pa.record_batch(columns, schema=schema())


def read_video(path: Place, session_id: str | None, start: datetime | None) -> pa.RecordBatchReader:
    file = Path(os.path.expanduser(path))
    batches = as_batches(file.stem if session_id is None else session_id, packets_in(file))
    if start is None:
        return pa.RecordBatchReader.from_batches(schema(), batches)
    origin, timed = _time(start).nanoseconds, schema(pa.timestamp("ns"))

    def with_time(batch: pa.RecordBatch) -> pa.RecordBatch:
        seconds = batch["timestamp"].to_pylist()
        times = [None if it is None else origin + round(it * 1e9) for it in seconds]
        return batch.set_column(1, timed.field(1), pa.array(times, timed.field(1).type))

    return pa.RecordBatchReader.from_batches(timed, map(with_time, batches))
