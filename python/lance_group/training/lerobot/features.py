"""LeRobot's features, and how each is made from a sample's arrays."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ...errors import InvalidError, NotFoundError
from .._common import Array, listed, log, optional
from ..arrays import is_bytes, item_type
from ..decode.detect import fields_beside
from ..stats import Histogram, Stats, Summary, for_channels
from . import FEATURE

if TYPE_CHECKING:
    from ...rows import Rows

# The features that every data set has, and that the writer counts out itself.
COUNTERS = {
    "timestamp": "float32",
    **dict.fromkeys(["frame_index", "episode_index", "index", "task_index"], "int64"),
}
_PERCENTS = [1, 10, 50, 90, 99]
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
# An image's statistics come from about this many of its rows and columns, as in LeRobot.
_STATS_SIDE = 150


@dataclass
class Feature:
    """`keys` name arrays of a batch, which are joined into one vector if they are several."""

    name: str
    keys: list[str]
    # A NumPy type's name, `string`, `image` or `video`.
    dtype: str
    first: Array
    names: Any = None

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("image", "video")

    @property
    def is_depth(self) -> bool:
        return self.is_camera and self.first.dtype != np.uint8

    def values(self, batch: Mapping[str, Array]) -> Array:
        values = _joined(batch, self.keys)
        if self.is_camera and not self.is_depth:
            values = values[..., :3] if values.shape[3] >= 3 else values[..., :1].repeat(3, axis=3)
        return values

    def describe(self, fps: float, codec: str) -> dict[str, Any]:
        """Its entry in `info.json`."""
        entry = {"dtype": self.dtype, "shape": list(self.first.shape) or [1], "names": self.names}
        if self.is_depth:
            unit = "m" if self.first.dtype.kind == "f" else "mm"
            entry["info"] = {"is_depth_map": True, "depth_unit": unit}
        elif self.dtype == "video":
            height, width, channels = self.first.shape
            video = {"height": height, "width": width, "channels": channels, "fps": fps}
            video |= {"codec": codec, "pix_fmt": pixel_format(self.first)}
            entry["info"] = {f"video.{key}": value for key, value in video.items()}
            entry["info"] |= {"is_depth_map": False, "has_audio": False}
        return entry

    def column(self, values: Array, originals: Sequence[bytes] | None) -> pa.Array:
        """Its column in a data file. `originals` are the images as they are stored."""
        if self.dtype == "image":
            pairs = zip(values, originals or [b""] * len(values), strict=True)
            return pa.array([{"bytes": _image_file(*pair), "path": None} for pair in pairs], _IMAGE)
        array = pa.array(values.ravel())
        if self.first.ndim == 1 and self.first.shape != (1,):
            return pa.FixedSizeListArray.from_arrays(array, len(self.first))
        for size in reversed(self.first.shape if self.first.ndim > 1 else ()):
            array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size), array)
        return array


class FeatureStats:
    """A feature's statistics, in the shapes and on the scale that LeRobot has them."""

    def __init__(self, feature: Feature) -> None:
        self._feature, self._frames = feature, 0
        first = feature.first
        self._summary: Summary | Histogram = (
            for_channels(first) if feature.is_camera else Summary(first.shape or (1,))
        )

    def add(self, values: Array) -> None:
        self._frames += len(values)
        if self._feature.is_camera:
            step = max(1, max(values.shape[1:3]) // _STATS_SIDE)
            values = values[:, ::step, ::step].reshape(-1, values.shape[3])
        self._summary.add(values)

    def result(self) -> dict[str, Any]:
        found: Stats = self._summary.result(_PERCENTS)
        if self._feature.is_camera:
            scale = 1 if self._feature.is_depth else 255
            found = {name: values.reshape(-1, 1, 1) / scale for name, values in found.items()}
        return {name: values.tolist() for name, values in found.items()} | {"count": [self._frames]}


def pixel_format(image: Array) -> str:
    """Halving the colour planes needs an even height and width."""
    return "yuv444p" if (image.shape[0] | image.shape[1]) % 2 else "yuv420p"


def _image_file(pixels: Array, original: bytes) -> bytes:
    if original.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        with optional("PIL.Image", "images").open(io.BytesIO(original)) as image:
            if image.mode in ("RGB", "I;16"):
                return original
    file = io.BytesIO()
    image = optional("PIL.Image", "images").fromarray(
        pixels[..., 0] if pixels.shape[2] == 1 else pixels
    )
    image.save(file, "PNG" if pixels.dtype.kind == "u" else "TIFF")
    return file.getvalue()


def _joined(batch: Mapping[str, Array], keys: list[str]) -> Array:
    if len(keys) == 1:
        return batch[keys[0]]
    parts = [_as_float32(key, batch[key]).reshape(len(batch[key]), -1) for key in keys]
    return np.concatenate(parts, axis=1)


def _as_float32(key: str, values: Array) -> Array:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if (overflows := np.isinf(narrow) & (narrow != values)).any():
        raise InvalidError(
            f"'{key}' holds {values[overflows][0]}, which is too large for the float32 of a joined "
            "feature; make it a feature of its own, or scale it"
        )
    return narrow


def column_of(schema: pa.Schema, key: str) -> str:
    """The column that gives a batch's array `key`."""
    for name in (key, key.partition(".")[0], key.removesuffix("_is_pad")):
        if name in schema.names:
            return name
    raise NotFoundError(f"column '{key}' does not exist; available: {', '.join(schema.names)}")


def choose(
    rows: "Rows", wanted: Mapping[str, str | Sequence[str]] | None, skip: list[str], video: bool
) -> list[Feature]:
    """The features in `wanted`, or else one for each column that LeRobot can hold."""
    schema = rows.schema
    if wanted is None:
        columns = _default_columns(schema, skip)
    else:
        columns = listed(column_of(schema, key) for it in wanted.values() for key in listed(it))
    samples = rows.select(columns).samples(decode=True, nulls="mask")
    first = samples.batch([0])
    for column in columns:
        del first[f"{column}_is_null"]
    cameras = {it.name for it in samples._columns if it.decoder and not it.decoder.gives_points}
    clouds = {it.name for it in samples._columns if it.decoder} - cameras
    given = wanted or {_default_name(schema, key, key in cameras): key for key in first}
    features = []
    for name, sources in given.items():
        keys = [key for it in listed(sources) for key in _keys_under(first, it)]
        is_camera = bool(cameras.intersection(keys))
        if problem := _problem(name, keys, first, is_camera, clouds):
            if wanted is not None:
                raise InvalidError(f"feature '{name}' {problem}; change 'features'")
            log.warning("'%s' is not written, because it %s.", name, problem)
            continue
        value = _joined(first, keys)[0, ...]
        dtype = "string" if value.dtype == object else value.dtype.name
        feature = Feature(name, keys, dtype, value, _element_names(schema, keys, first))
        if is_camera:
            feature.dtype = "video" if video and value.dtype == np.uint8 else "image"
            feature.first, feature.names = feature.values(first)[0], ["height", "width", "channels"]
        features.append(feature)
    if not features:
        raise InvalidError("no column can be written as a feature; select numbers or images")
    return features


def _default_columns(schema: pa.Schema, skip: list[str]) -> list[str]:
    """All but the keys, the counters, and what only says how an image is stored."""
    storage = {"format", "encoding", "width", "height", "step", "is_bigendian", "keyframe"}
    storage |= {"packet_index", "timestamp", "log_time", "publish_time", "header", "frame_id"}
    left_out = {*skip, *COUNTERS, "group_name", "group_version"}
    for field in schema:
        if is_bytes(item_type(field)):
            beside = fields_beside(schema, field.name)
            left_out.update(beside[name] for name in storage & beside.keys())
    if not (columns := [name for name in schema.names if name not in left_out]):
        raise InvalidError("no column can be written as a feature; select numbers or images")
    return columns


def _keys_under(batch: Mapping[str, Array], source: str) -> list[str]:
    """The array `source`, or the fields of that struct."""
    if keys := [key for key in batch if key == source or key.startswith(f"{source}.")]:
        return keys
    raise NotFoundError(f"'{source}' does not exist; available: {', '.join(batch)}")


def _problem(
    name: str, keys: list[str], first: Mapping[str, Array], is_camera: bool, clouds: set[str]
) -> str | None:
    if name in COUNTERS or name == "task" or "/" in name or name in ("", ".", ".."):
        return "has a name that LeRobot does not allow for it"
    if not keys or any(not first[key].size for key in keys):
        return "is empty"
    if clouds.intersection(keys):
        return "is a point cloud, which LeRobot cannot hold"
    value = first[keys[0]][0, ...]
    if is_camera:
        is_depth = value.dtype in (np.uint16, np.float32) and value.shape[-1] == 1
        is_image = len(keys) == 1 and value.ndim == 3 and (value.dtype == np.uint8 or is_depth)
        return None if is_image else "is not a single 8-bit image or depth image"
    if any(first[key].dtype == object for key in keys):
        is_text = len(keys) == 1 and value.ndim == 0 and isinstance(value.item(), str)
        return None if is_text else "is neither numbers nor a single text"
    return None


def _note(schema: pa.Schema, key: str) -> dict[str, Any]:
    """What ingesting a LeRobot data set kept about a column."""
    metadata = schema.field(key).metadata if key in schema.names else None
    note = json.loads((metadata or {}).get(FEATURE, "{}"))
    # A join's prefix or a new name makes it another feature.
    return note if re.sub(r"\W", "_", note.get("name", "")) == key else {}


def _default_name(schema: pa.Schema, key: str, is_camera: bool) -> str:
    if not is_camera:
        return str(_note(schema, key).get("name") or re.sub("^observation_", "observation.", key))
    camera = "camera" if key == "data" else key.removesuffix("_data")
    if camera.startswith("observation_") and not camera.startswith("observation_images_"):
        return camera.replace("_", ".", 1)
    return f"observation.images.{camera.removeprefix('observation_images_')}"


def _element_names(schema: pa.Schema, keys: list[str], first: Mapping[str, Array]) -> Any:
    if len(keys) == 1:
        return _note(schema, keys[0]).get("names")
    sizes = {key: first[key].size for key in keys}
    return [
        key if size == 1 else f"{key}.{at}" for key, size in sizes.items() for at in range(size)
    ]
