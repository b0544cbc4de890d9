"""How well a relationship matches, as a table and as a picture."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import _html

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_KEYS = 8
_SHOWN = ["left_rows", "matched", "match_rate", "lag_p50", "lag_p99", "lag_max", "tolerance_99"]
_DELAYS = ["unknown_rows", "left_delay", "right_delay", "delay_stands_out"]


class Report:
    """From `Group.report`. `table` has one row per key, with the columns of the SQL function."""

    def __init__(self, name: str, table: pa.Table) -> None:
        self.name, self.table = name, table
        self._keys = table.column_names[: table.column_names.index("left_rows")]

    def plot(self) -> "Figure":
        """All keys at a glance, and the lags and longest gaps of the eight that match worst.

        Keys whose delay stands out come first. It needs matplotlib.
        """
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        odd = self.table["delay_stands_out"].fill_null(False)
        table = self.table.append_column("is odd", odd)
        table = table.sort_by([("is odd", "descending"), ("match_rate", "ascending")])
        rows = table.slice(0, _MOST_KEYS).to_pylist()
        has_fleet = len(table) > 1
        height = max(len(rows), 1) + has_fleet
        # A dollar sign in a name is no formula.
        with rc_context({"text.parse_math": False}):
            figure = Figure(figsize=(10, 0.6 + 1.9 * height), layout="constrained")
            some = (
                f": {len(rows)} of {len(self.table):,} keys" if len(self.table) > len(rows) else ""
            )
            figure.suptitle(self.name + some)
            panels = figure.subplots(height, 2, squeeze=False)
            if has_fleet:
                _draw_fleet(panels[0][0], panels[0][1], self.table)
            for row, (lags, gaps) in zip(rows, panels[int(has_fleet) :], strict=False):
                counts = f"{row['matched']:,} of {row['left_rows']:,} matched"
                title = f"{self._key(row)}: {counts} in {row['right_member']}"
                lags.set_title(title, loc="left", fontsize=10)
                _draw_lags(lags, row)
                _draw_gaps(gaps, row)
        return figure

    def _key(self, row: dict[str, Any]) -> str:
        return ", ".join(f"{name} = {row[name]}" for name in self._keys) or "all rows"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        matched, rows = (sum(self.table[name].to_pylist()) for name in ("matched", "left_rows"))
        odd = self.table.filter(self.table["delay_stands_out"])
        named = "; ".join(self._key(row) for row in odd.slice(0, _MOST_KEYS).to_pylist())
        named += f" and {len(odd) - _MOST_KEYS:,} more" if len(odd) > _MOST_KEYS else ""
        note = f"; the delay stands out for {named}" if named else ""
        return f"<Report on {self.name!r}: {matched:,} of {rows:,} rows matched{note}>"

    def _repr_html_(self) -> str:
        joins = ["join_name"] if len(self.table["join_name"].unique()) > 1 else []
        delays = [name for name in _DELAYS if self.table[name].null_count < len(self.table)]
        shown = self.table.select(joins + self._keys + _SHOWN + delays)
        return _html.table(f"Report on {self.name}", shown)


def _draw_fleet(rates: "Axes", delays: "Axes", table: pa.Table) -> None:
    has_delays = table["right_delay"].null_count < len(table)
    column, label = ("right_delay", "delay") if has_delays else ("lag_p50", "median lag")
    scale = 1000 if table["unit"][0].as_py() else 1
    colors = ["#d55e00" if odd else "#0072b2" for odd in table["delay_stands_out"].to_pylist()]
    for axes, name, factor in ((rates, "match_rate", 100), (delays, column, scale)):
        axes.scatter(range(len(table)), factor * table[name].to_numpy(), s=12, c=colors)
        axes.set(xlabel="row of the report")
        axes.locator_params(axis="x", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    rates.set_title("all keys: matched (%)", loc="left", fontsize=10)
    unit = " (ms)" if scale > 1 else ""
    delays.set_title(f"all keys: {label}{unit}", loc="left", fontsize=10)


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
    axes.set_yticks(range(len(sides)), [row[f"{side}_member"] or side for side in sides])
    axes.set_title("longest gaps, in orange", loc="left", fontsize=10)
    axes.set_xlabel("time since the first row" + (" (s)" if row["unit"] else ""))
    axes.spines[["top", "right"]].set_visible(False)
