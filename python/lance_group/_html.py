"""Tables for notebooks. Every name and value is the user's text, and is escaped."""

from html import escape

import pyarrow as pa

_MOST_ROWS = 50


def table(caption: str, rows: pa.Table) -> str:
    """`rows` without the columns that hold nothing, or no markup if there are no rows."""
    if not rows.num_rows:
        return ""
    shown = rows.slice(0, _MOST_ROWS)
    names = [name for name in shown.column_names if shown[name].null_count < len(shown)]
    if len(rows) > len(shown):
        caption += f" (the first {len(shown)} of {len(rows):,})"
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(_text(row[name]))}</td>" for name in names) + "</tr>"
        for row in shown.to_pylist()
    )
    return (
        f'<table><caption style="text-align: left">{escape(caption)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)
