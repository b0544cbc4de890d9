"""Compressed and raw images, as arrays of the shape (height, width, channels)."""

import io
import re
import struct

import numpy as np

from .._common import Array, optional
from .decoder import MAX_PIXELS, BadValueError, TooLargeError, check_size

_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF"]
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
# Pillow's modes that are handed out as they are.
_PLAIN_MODES = ("L", "RGB", "RGBA", "I;16", "I;16B", "I", "F")
# ROS puts a format number and two floats before the PNG of a depth image.
_DEPTH_HEADER = struct.Struct("<iff")

_NAMED = re.compile(r"(mono|rgb|bgr|rgba|bgra|bayer_[rgb]{4})(8|16)")
_OPENCV = re.compile(r"(8[us]|16[usf]|32[sf]|64f)(?:c([1-4]))?")
_UYVY, _YUYV = ("yuv422", "uyvy"), ("yuv422_yuy2", "yuyv")


def is_compressed(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def compressed(data: bytes, format: str | None = None) -> Array:
    """An image file, or the data of a `CompressedImage`."""
    if format is None or "compressedDepth" not in format or is_compressed(data):
        return _open(data)
    depth = _open(data[_DEPTH_HEADER.size :])
    if not format.startswith("32F"):
        return depth
    # Floats are stored as quantized inverse depth, in which zero stands for no measurement.
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = np.where(depth == 0, np.nan, depth).astype(np.float32)
    return np.asarray(np.float32(scale) / (inverse - np.float32(offset)))


def _open(data: bytes) -> Array:
    pillow = optional("PIL.Image", "images")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        check_size(*image.size)
        if image.mode not in _PLAIN_MODES:
            image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
        pixels = np.asarray(image)
    except pillow.DecompressionBombError as error:
        raise TooLargeError(f"it declares more than {MAX_PIXELS:,} pixels") from error
    except pillow.UnidentifiedImageError as error:
        raise BadValueError("it is no JPEG, PNG, WebP or TIFF image") from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise BadValueError(f"the image is damaged ({error})") from error
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))


def raw(
    data: bytes, encoding: str, width: int, height: int, step: int, is_bigendian: int = 0
) -> Array:
    """A ROS `Image` or a Foxglove `RawImage`. Colour comes out in the order RGB."""
    check_size(width, height)
    name = encoding.lower()
    if name in _UYVY + _YUYV:
        pairs = _rows(data, height, step, (width, 2), np.dtype("u1"))
        return _from_yuv(pairs[..., ::-1] if name in _UYVY else pairs, "yuyv422", width)
    if name in ("nv12", "nv21"):
        planes = _rows(data, height * 3 // 2, step, (width,), np.dtype("u1")).copy()
        if name == "nv21" and not width % 2:
            planes[height:] = planes[height:, np.arange(width) ^ 1]
        return _from_yuv(planes, "nv12", width | height)
    if named := _NAMED.fullmatch(name):
        kind, bits = "u", int(named[2])
        channels = len(named[1]) if name.startswith(("rgb", "bgr")) else 1
    elif typed := _OPENCV.fullmatch(name):
        kind, bits = typed[1][-1].replace("s", "i"), int(typed[1][:-1])
        channels = int(typed[2] or 1)
    else:
        raise BadValueError(f"its encoding, '{encoding}', is not known")
    stored = np.dtype(f"{'>' if is_bigendian else '<'}{kind}{bits // 8}")
    pixels = _rows(data, height, step, (width, channels), stored)
    if name.startswith("bgr"):
        pixels = pixels[..., [2, 1, 0, 3][:channels]]
    return pixels.astype(stored.newbyteorder("="), order="C", copy=False)


def _rows(
    data: bytes, rows: int, step: int, shape: tuple[int, ...], dtype: np.dtype[np.generic]
) -> Array:
    """`rows` arrays of `shape` that start `step` bytes apart."""
    used = int(np.prod(shape)) * dtype.itemsize
    if step < used:
        raise BadValueError(f"its step is {step} bytes, but a row needs {used}")
    if len(data) < (needed := (rows - 1) * step + used):
        raise BadValueError(f"it has {len(data):,} bytes, but its size needs {needed:,}")
    lines: Array = np.ndarray(
        (rows, used // dtype.itemsize), dtype, data, 0, (step, dtype.itemsize)
    )
    return lines.reshape(rows, *shape)


def _from_yuv(values: Array, layout: str, halved: int) -> Array:
    """`halved` is the size along which two pixels share their colour."""
    if halved % 2:
        raise BadValueError("its size is odd, which its encoding does not allow")
    frame = optional("av", "video").VideoFrame.from_ndarray(np.ascontiguousarray(values), layout)
    return np.asarray(frame.to_ndarray(format="rgb24"))
