"""How well a relationship matches, as a table and as a picture."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _html

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_KEYS = 8
_SHOWN = ["left_rows", "matched", "match_rate", "lag_p50", "lag_p99", "lag_max", "tolerance_99"]


class Report:
    """From `Group.report`. `table` has one row per key, with the columns of the SQL function."""

    def __init__(self, name: str, table: pa.Table) -> None:
        self.name, self.table = name, table
        self._keys = table.column_names[: table.column_names.index("left_rows")]

    def plot(self) -> "Figure":
        """Lags, and each side's longest gaps, for the eight keys that match worst.

        It needs matplotlib.
        """
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        rows = self.table.sort_by("match_rate").slice(0, _MOST_KEYS).to_pylist()
        # A dollar sign in a name is no formula.
        with rc_context({"text.parse_math": False}):
            figure = Figure(figsize=(10, 0.6 + 1.9 * max(len(rows), 1)), layout="constrained")
            some = (
                f": {len(rows)} of {len(self.table):,} keys" if len(self.table) > len(rows) else ""
            )
            figure.suptitle(self.name + some)
            panels = figure.subplots(max(len(rows), 1), 2, squeeze=False)
            for row, (lags, gaps) in zip(rows, panels, strict=False):
                key = ", ".join(f"{name} = {row[name]}" for name in self._keys) or "all rows"
                title = f"{key}: {row['matched']:,} of {row['left_rows']:,} matched"
                lags.set_title(title, loc="left", fontsize=10)
                _draw_lags(lags, row)
                _draw_gaps(gaps, row)
        return figure

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        matched, rows = (sum(self.table[name].to_pylist()) for name in ("matched", "left_rows"))
        return f"<Report on {self.name!r}: {matched:,} of {rows:,} rows matched>"

    def _repr_html_(self) -> str:
        return _html.table(f"Report on {self.name}", self.table.select(self._keys + _SHOWN))


def _draw_lags(axes: "Axes", row: dict[str, Any]) -> None:
    bins, scale = row["lag_bins"] or [], 1000 if row["unit"] else 1
    axes.bar(
        [scale * it["low"] for it in bins],
        [it["count"] for it in bins],
        [scale * (it["high"] - it["low"]) for it in bins],
        align="edge",
        color="#0072b2",
        # A bin without width still shows as a line.
        edgecolor="#004a75",
    )
    axes.set(xlabel="lag (ms)" if row["unit"] else "lag", ylabel="rows")
    axes.spines[["top", "right"]].set_visible(False)


def _draw_gaps(axes: "Axes", row: dict[str, Any]) -> None:
    sides = [side for side in ("right", "left") if row[f"{side}_first"] is not None]
    start = min((row[f"{side}_first"] for side in sides), default=0)
    for place, side in enumerate(sides):
        first, last, lane = row[f"{side}_first"], row[f"{side}_last"], (place - 0.3, 0.6)
        axes.broken_barh([(first - start, last - first)], lane, color="#cccccc")
        # Every stream has longest gaps, but only those well over its period lack a sample.
        period = 1 / row[f"{side}_rate"] if row[f"{side}_rate"] else 0
        gaps = [gap for gap in row[f"{side}_gaps"] or [] if gap["length"] > 1.5 * period]
        spans = [(gap["start"] - start, gap["length"]) for gap in gaps]
        axes.broken_barh(spans, lane, color="#d55e00")
    axes.set_yticks(range(len(sides)), sides)
    axes.set_title("longest gaps, in orange", loc="left", fontsize=10)
    axes.set_xlabel("time since the first row" + (" (s)" if row["unit"] else ""))
    axes.spines[["top", "right"]].set_visible(False)
