"""What the headers of a video packet say. Nothing here decodes a picture."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# FFmpeg's decoder for each name that a `format` column may hold.
DECODERS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "av1": "libdav1d", "vp9": "vp9"}

_START_CODE = b"\0\0\1"
_H264_RECOVERY_POINT = 6
_AV1_SEQUENCE_HEADER, _AV1_FRAME_HEADER, _AV1_FRAME = 1, 3, 6


class Header(NamedTuple):
    """What one packet holds."""

    has_picture: bool
    # Whether decoding can start here, given the parameter sets.
    is_keyframe: bool
    # The parameter sets or the sequence header, ready to be put before another packet.
    parameters: bytes
    # Whether it is an H.264 keyframe whose successors may still name pictures before it.
    is_open: bool = False


def header(format: str, packet: bytes) -> Header:
    """H.264 and H.265 are in Annex B form, and AV1 in its low-overhead form."""
    if format == "av1":
        return _av1(packet)
    if format == "vp9":
        first = packet[0] if packet else 0
        # After the marker and the profile come `show_existing_frame` and `frame_type`.
        flags = first >> (1 if first >> 4 & 3 == 3 else 2) & 3
        return Header(bool(packet), first >> 6 == 2 and flags == 0, b"")
    is_keyframe, parameters = False, b""
    for start in (found.end() for found in re.finditer(_START_CODE + b"(?=..)", packet, re.DOTALL)):
        if format == "h264":
            kind = packet[start] & 0x1F
            is_picture, is_parameter = 1 <= kind <= 5, kind in (7, 8)
            is_keyframe |= kind == 5 or (kind == 6 and packet[start + 1] == _H264_RECOVERY_POINT)
        else:
            kind = packet[start] >> 1 & 0x3F
            is_picture, is_parameter = kind < 32, 32 <= kind <= 34
            is_keyframe |= 16 <= kind <= 21
        if is_picture:
            return Header(
                True, is_keyframe, parameters, is_keyframe and format == "h264" and kind != 5
            )
        if is_parameter:
            end = packet.find(_START_CODE, start)
            parameters += _START_CODE + packet[start : end if end >= 0 else None]
    return Header(False, False, parameters)


def _av1(packet: bytes) -> Header:
    parameters = b""
    for kind, start, body, end in _av1_units(packet):
        if kind == _AV1_SEQUENCE_HEADER:
            parameters = packet[start:end]
        elif kind in (_AV1_FRAME_HEADER, _AV1_FRAME) and body < end:
            # The bits are `show_existing_frame`, two of `frame_type`, and `show_frame`.
            return Header(True, packet[body] >> 4 == 1, parameters)
    return Header(False, False, parameters)


def _av1_units(packet: bytes) -> Iterator[tuple[int, int, int, int]]:
    """The type of each unit, and where it starts, where its body does and where it ends."""
    start = 0
    while start < len(packet):
        first = packet[start]
        body = start + (2 if first & 4 else 1)
        size = len(packet) - body
        if first & 2:
            size = 0
            for at, byte in enumerate(packet[body : body + 8]):
                size, body = size | (byte & 0x7F) << 7 * at, body + 1
                if byte < 0x80:
                    break
        if body + size > len(packet):
            return
        yield first >> 3 & 15, start, body, body + size
        start = body + size


def could_be_video(packet: bytes) -> bool:
    """Whether bytes without a `format` start as a packet of H.264, H.265 or AV1 does."""
    return packet.startswith((_START_CODE, b"\0" + _START_CODE)) or _av1(packet).has_picture
