"""Tells what a column of bytes holds, from the columns beside it and from its first values."""

import re
from collections.abc import Callable, Iterable

import pyarrow as pa

from .._common import Array, log
from ..arrays import is_bytes, is_text, item_type, items_of, steps_of
from . import clouds, images
from .decoder import Decoder, ValueDecoder
from .index import ORDER_COLUMNS, STREAM_COLUMNS
from .origin import Origin
from .packets import DECODERS, could_be_video
from .video import VideoDecoder

# Each kind of message: its decoder, the fields that it needs, and whether it gives points.
_MESSAGES: list[tuple[Callable[..., Array], tuple[str, ...], bool]] = [
    (images.raw, ("encoding", "width", "height", "step"), False),
    (clouds.ros, ("fields", "width", "height", "point_step", "row_step"), True),
    (clouds.foxglove, ("fields", "point_stride"), True),
]
_IMAGE_FORMAT = re.compile("jpe?g|png|webp|tiff|compresseddepth")


def fields_beside(schema: pa.Schema, name: str) -> dict[str, str]:
    """If `name` is a message's `data`, the column of each of its fields: those with its prefix."""
    if not name.endswith("data"):
        return {"data": name}
    prefix, steps = name.removesuffix("data"), steps_of(schema.field(name))
    beside = (it.name for it in schema if it.name.startswith(prefix) and steps_of(it) == steps)
    return {column.removeprefix(prefix): column for column in beside}


def decoder_for(
    origin: Origin, name: str, read: Callable[[list[str]], Iterable[pa.Table]]
) -> Decoder | None:
    """Where the schema leaves the kind open, the first values that `read` gives decide."""
    schema = origin.rows.schema
    beside = fields_beside(schema, name)

    def columns(*fields: str) -> dict[str, str]:
        return {field: beside[field] for field in ("data", *fields) if field in beside}

    for function, needed, gives_points in _MESSAGES:
        if beside.keys() >= set(needed):
            ordering = () if function is clouds.foxglove else ("is_bigendian",)
            found = columns(*needed, *ordering)
            return ValueDecoder(origin, found, function, gives_points=gives_points)
    if "format" in beside and not is_text(item_type(schema.field(beside["format"]))):
        del beside["format"]
    for table in read(list(columns("format").values())):
        values, formats = items_of(table, name).drop_null().to_pylist(), []
        if not values:
            continue
        if "format" in beside:
            formats = [it.lower() for it in items_of(table, beside["format"]).to_pylist() if it]
        if any(map(images.is_compressed, values)) or any(map(_IMAGE_FORMAT.search, formats)):
            return ValueDecoder(origin, columns("format"), images.compressed)
        if DECODERS.keys() & formats or (not formats and any(map(could_be_video, values))):
            return _video(origin, name, beside)
        break
    return None


def _video(origin: Origin, name: str, beside: dict[str, str]) -> Decoder | None:
    named = origin.member_of(name)
    schemas = _video_members(origin, [named] if named else [])
    schemas = schemas or _video_members(origin, origin.members)
    if not schemas:
        return None
    shared = set.intersection(*(set(schema.names) for schema in schemas.values()))
    stamps = (*ORDER_COLUMNS, "timestamp", "data")
    stamp = next(it for it in stamps if it in beside and it in shared)
    if stamp == "data":
        log.warning(
            "Column '%s' has no packet_index, log_time or timestamp beside it, so all of its video "
            "is read once to find its packets. Keep one of them in the view to avoid that.",
            name,
        )
    keys = {it: it for it in STREAM_COLUMNS if it in shared and it in origin.rows.schema.names}
    return VideoDecoder(origin, {"data": name, stamp: beside[stamp], **keys}, [*schemas], stamp)


def _video_members(origin: Origin, names: list[str]) -> dict[str, pa.Schema]:
    found = {}
    for name in names:
        member = origin.rows._member(name)
        types = dict(zip(member.schema.names, member.schema.types, strict=True))
        if is_bytes(types.get("data", pa.null())) and is_text(types.get("format", pa.null())):
            formats = member.select("format").head(1)["format"].to_pylist()
            if formats and str(formats[0]).lower() in DECODERS:
                found[name] = member.schema
    return found
