"""Video frames. A row holds one packet, and the packets before it come from its member."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from .._common import Array, Map, optional
from ..keys import distinct
from .decoder import MAX_PIXELS, BadValueError, Cell, Decoder
from .index import STREAM_COLUMNS, PacketIndex, Packets, stamps_of
from .origin import Origin
from .packets import DECODERS, header


class _PacketError(BadValueError):
    """A fault on the way to the frame at `position`."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem)
        self.position = position


class VideoDecoder(Decoder):
    """Finds each packet in one of `members` by its field `stamp`, and decodes from its keyframe."""

    absence = "is NULL, holds no picture, or has no keyframe before it"

    def __init__(
        self, origin: Origin, columns: dict[str, str], members: list[str], stamp: str
    ) -> None:
        super().__init__(origin, columns)
        self._stamp, self._keys = stamp, [it for it in STREAM_COLUMNS if it in columns]
        self._indexes = [
            PacketIndex(name, origin.rows._member(name), self._keys, stamp) for name in members
        ]

    def _cells(self, values: pa.Table, numbers: Array, run: Map) -> list[Cell | None]:
        packets: list[Packets] = [{} for _ in self._indexes]
        places = self._locate(values, numbers, packets)
        frames: list[dict[int, Array]] = []
        for at, index in enumerate(self._indexes):
            rows = {it: row for (of, it), row in zip(places, numbers, strict=True) if of == at}
            try:
                frames.append(_frames(index, rows.keys(), packets[at], run))
            except BadValueError as error:
                row = rows[error.position] if isinstance(error, _PacketError) else numbers[0]
                raise self._failure(row, error) from error.__cause__
        return [frames[at].get(position) for at, position in places]

    def _locate(
        self, values: pa.Table, numbers: Array, packets: list[Packets]
    ) -> list[tuple[int, int]]:
        """For each value its member and its position, where the bytes must be the same."""
        keys, codes = distinct(values, self._keys)
        stamps = stamps_of(values[self._stamp])
        candidates = [
            [index.find(keys[code], stamp) for code, stamp in zip(codes, stamps, strict=True)]
            for index in self._indexes
        ]
        for index, found, read in zip(self._indexes, candidates, packets, strict=True):
            index.read((position for positions in found for position in positions), read)
        places = []
        for at, data in enumerate(values["data"].to_pylist()):
            same = [
                (member, position)
                for member, found in enumerate(candidates)
                for position in found[at]
                if packets[member][position][1] == data
            ]
            if len(same) != 1:
                names = " or ".join(f"'{index.name}'" for index in self._indexes)
                problem = (
                    f"{len(same)} packets of member {names} equal it, where one must; the view "
                    "should keep the video's session_id, and its packet_index or log_time"
                )
                raise self._failure(numbers[at], BadValueError(problem))
            places += same
        return places


def _frames(
    index: PacketIndex, positions: Iterable[int], packets: Packets, run: Map
) -> dict[int, Array]:
    """The frames of those packets that have one. Each run of packets is decoded once."""
    frames: dict[int, Array] = {}
    keyframes = index.keyframes(positions, packets)
    for is_retry in (False, True):
        runs: dict[int, set[int]] = defaultdict(set)
        for position, keyframe in keyframes.items():
            runs[keyframe].add(position)
        index.read((it for key, own in runs.items() for it in range(key, max(own) + 1)), packets)
        jobs = [(key, own, index.parameters(key, packets)) for key, own in runs.items()]
        for decoded in run(partial(_decode, index, packets), jobs):
            frames |= decoded
        if is_retry:
            break
        # In an open group of pictures, the B-frames right after a keyframe need the one before it.
        left = {
            position: keyframe - 1
            for position, keyframe in keyframes.items()
            if position not in frames and keyframe > index.first(position)
        }
        earlier = index.keyframes(left.values(), packets)
        keyframes = {position: earlier[it] for position, it in left.items() if it in earlier}
    return frames


def _decode(
    index: PacketIndex, packets: Packets, job: tuple[int, set[int], bytes]
) -> dict[int, Array]:
    keyframe, wanted, held = job
    av = optional("av", "video")
    format, last = packets[keyframe][0], max(wanted)
    codec = av.CodecContext.create(DECODERS[format], "r")
    codec.thread_count = 1
    codec.options = {"max_pixels": str(MAX_PIXELS)}
    # FFmpeg would hide damage. After an open keyframe, though, missing pictures are no damage.
    if not header(*packets[keyframe]).is_open:
        codec.options["err_detect"] = "explode"
    converter, frames = av.video.reformatter.VideoReformatter(), {}
    # Newer releases would start threads for each run of packets. LeRobot still needs an older one.
    serial = {"threads": 1} if int(av.__version__.partition(".")[0]) >= 18 else {}

    def damaged(position: int, cause: str) -> _PacketError:
        problem = f"{index.describe(position)} is damaged or too large ({cause})"
        return _PacketError(problem, min(it for it in wanted if it >= position))

    def receive(packet: object) -> None:
        for frame in codec.decode(packet):
            if frame.is_corrupt:
                raise damaged(frame.pts, "part of its picture is missing")
            if frame.pts in wanted:
                is_depth = frame.format.name.startswith("gray1")
                pixels = frame if is_depth else converter.reformat(frame, format="rgb24", **serial)
                frames[frame.pts] = np.atleast_3d(pixels.to_ndarray())

    position = keyframe
    try:
        for position in range(keyframe, last + 1):
            data = packets[position][1]
            seen = header(format, data)
            if not seen.has_picture and seen.parameters:
                held += data
            elif data:
                packet, held = av.Packet(held + data), b""
                # Frames come out in the order of showing, each with its packet's number.
                packet.pts = position
                receive(packet)
        receive(None)
    except av.FFmpegError as error:
        raise damaged(position, error.strerror) from error
    return frames
