"""Generated images and video, and members that hold them."""

import io
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
from PIL import Image

ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0"}),
    "h264-open": ("libx264", {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}),
    "h264-low-delay": ("libx264", {"x264-params": "keyint=8:bframes=0:scenecut=0"}),
    "h265": ("libx265", {"x265-params": "keyint=8:bframes=3:b-adapt=0:log-level=none:pools=1"}),
    "av1": ("libsvtav1", {"g": "8", "preset": "12", "svtav1-params": "lp=1"}),
    "vp9": ("libvpx-vp9", {"g": "8", "deadline": "realtime"}),
}


def picture(n, height=64, width=64):
    """A smooth image, in which every `n` looks different."""
    rows, columns = np.mgrid[:height, :width]
    waves = [np.sin((rows + 2 * n) / 9), np.cos((columns - 3 * n) / 7), np.sin(rows * 0 + n / 5)]
    return (np.stack(waves, axis=2) * 100 + 128).astype(np.uint8)


def encoded(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


def write_video(path, kind="h264", count=20, first=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(ENCODERS[kind][0], 10, dict(ENCODERS[kind][1]))
        stream.width = stream.height = 64
        for n in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(first + n), "rgb24")))
        container.mux(stream.encode(None))
    return path


def frames_of(path):
    """PyAV's decoding in sequence."""
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def stream_of(kind, count=20, first=0):
    """A camera's packets as (frame number, bytes) in the order of sending, and the frames."""
    encoder = av.CodecContext.create(ENCODERS[kind][0], "w")
    encoder.width = encoder.height = 64
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 10)
    encoder.options = dict(ENCODERS[kind][1])
    packets = []
    for n in range(count):
        frame = av.VideoFrame.from_ndarray(picture(first + n), "rgb24")
        frame.pts = n
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    name = {"h265": "hevc", "av1": "libdav1d"}.get(kind, kind.partition("-")[0])
    decoder = av.CodecContext.create(name, "r")
    frames = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
    pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
    return [(packet.pts, bytes(packet)) for packet in packets], pixels


def with_steps(table, steps, *names):
    """`table` with its list columns `names` marked as a join with `steps` marks them."""
    mark = {"lance-group:steps": str(steps)}
    fields = [it.with_metadata(mark) if it.name in names else it for it in table.schema]
    return table.cast(pa.schema(fields))
