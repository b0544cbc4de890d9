"""Tables for notebooks. Every name and value is the user's text, and is escaped."""

from collections.abc import Mapping, Sequence
from html import escape

import pyarrow as pa

PREVIEW_ROWS = 5
_MAX_ROWS = 50
_MAX_ITEMS = 8
_MAX_CHARACTERS = 120


def table(caption: str, rows: pa.Table) -> str:
    """`rows` without the columns that hold nothing, or no markup if there are no rows."""
    if not rows.num_rows:
        return ""
    shown = rows.slice(0, _MAX_ROWS)
    names = [name for name in shown.column_names if shown[name].null_count < len(shown)]
    if len(rows) > len(shown):
        caption += f" (the first {len(shown)} of {len(rows):,})"
    body = [[escape(_text(row[name])) for name in names] for row in shown.to_pylist()]
    return _markup(caption, list(map(escape, names)), body)


def preview(caption: str, rows: pa.Table, pictures: Mapping[str, Sequence[str | None]]) -> str:
    """The columns with their types, and `rows` in short. `pictures` is markup for some values."""
    head, columns = [], []
    for field, values in zip(rows.schema, rows.columns, strict=True):
        head.append(f"{escape(field.name)}<br><small>{escape(_cut(str(field.type)))}</small>")
        pairs = zip(pictures.get(field.name, [None] * len(rows)), values, strict=True)
        columns.append([picture or escape(_cut(_brief(value))) for picture, value in pairs])
    return _markup(caption, head, list(zip(*columns, strict=True)))


def _markup(caption: str, head: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    names = "".join(f"<th>{name}</th>" for name in head)
    rows = "".join("<tr>" + "".join(f"<td>{it}</td>" for it in row) + "</tr>" for row in body)
    return (
        f'<table><caption style="text-align: left">{escape(caption)}</caption>'
        f"<thead><tr>{names}</tr></thead><tbody>{rows}</tbody></table>"
    )


def _brief(value: pa.Scalar) -> str:
    if not value.is_valid:
        return "NULL"
    if isinstance(value, pa.StructScalar):
        return "{" + ", ".join(f"{name}: {_brief(it)}" for name, it in value.items()) + "}"
    if isinstance(value, pa.ListScalar):
        more = ["…"] if len(value) > _MAX_ITEMS else []
        return "[" + ", ".join([*map(_brief, value.values[:_MAX_ITEMS]), *more]) + "]"
    if pa.types.is_temporal(value.type):
        # Python's own times hold neither nanoseconds nor every year.
        return str(value.cast(pa.string()))
    plain = value.as_py()
    return f"{len(plain):,} bytes" if isinstance(plain, bytes) else _text(plain)


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else text[:_MAX_CHARACTERS] + "…"


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)
