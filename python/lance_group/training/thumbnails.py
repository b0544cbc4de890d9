"""Small pictures of a column's images, for notebooks."""

import base64
import io
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..errors import LanceGroupError
from ._common import Array, optional
from .arrays import is_bytes, item_type
from .decode import Origin, decoder_for

if TYPE_CHECKING:
    from ..rows import Rows

_SIDE = 128


def thumbnails(rows: "Rows", count: int) -> dict[str, list[str | None]]:
    """For each column of bytes, markup for its first `count` rows. None stands for no picture."""
    origin = Origin(rows._unselected())
    names = [field.name for field in rows.schema if is_bytes(item_type(field))]
    return {name: _of_column(origin, name, count) for name in names}


def _of_column(origin: Origin, name: str, count: int) -> list[str | None]:
    everything = origin.rows
    decoder = decoder_for(origin, name, lambda columns: [everything.select(columns).head(count)])
    if decoder is None or decoder.gives_points:
        return [None] * count
    table: pa.Table = everything.select(set(decoder.columns.values())).head(count)
    found: list[str | None] = []
    for row in range(count):
        try:
            cells = decoder.load(table.slice(row, 1), np.array([row]), map)
            images = [it() if callable(it) else it for it in cells[:4] if it is not None]
            found.append("".join(map(_markup, images)) or None)
        except (LanceGroupError, ImportError) as error:
            found.append(f'<span title="{escape(str(error))}">not decoded</span>')
    return found


def _markup(pixels: Array) -> str:
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        # Depth is shown from black at zero to white at its greatest value.
        finite = np.nan_to_num(pixels.astype(np.float32), posinf=0).clip(0)
        pixels = (finite / (finite.max() or 1) * 255).astype(np.uint8)
    image, file = optional("PIL.Image", "images").fromarray(pixels), io.BytesIO()
    size = "{} x {}".format(*image.size)
    image.thumbnail((_SIDE, _SIDE))
    image.save(file, "JPEG")
    encoded = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{size}" src="data:image/jpeg;base64,{encoded}">'
