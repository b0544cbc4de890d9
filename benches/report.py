"""Shows results as a Markdown table and as a chart."""

from pathlib import Path

from .runs import Cost, Result
from .workloads import MB, PEERS, Target

LABELS = {
    "ours": "Lance Group",
    "polars": "Polars, Parquet",
    "duckdb": "DuckDB ASOF, Parquet",
    "scan": "plain Lance scan",
}
COLOURS = {"ours": "#0072b2", "polars": "#e69f00", "duckdb": "#009e73", "scan": "#999999"}
NOUNS = {"seconds": "time", "peak_bytes": "memory", "read_bytes": "bytes read"}


def _size(count: float) -> str:
    if count >= 1_000 * MB:
        return f"{count / (1_000 * MB):.1f} GB"
    return f"{count / MB:.3g} MB" if count >= MB else f"{count / 1_000:.3g} kB"


def _cost(cost: Cost | None) -> str:
    return f"{cost.seconds:.3f} s, {_size(cost.peak_bytes)}" if cost else ""


def _fastest_peer(result: Result) -> Cost | None:
    peers = [result.costs[engine] for engine in ("polars", "duckdb") if engine in result.costs]
    return min(peers, key=lambda cost: cost.seconds, default=None)


def _verdict(target: Target, result: Result) -> str:
    """The target in words, and whether it was met."""
    noun, base = NOUNS[target.metric], None
    speedup = target.metric == "seconds" and target.limit < 1
    if target.versus is None:
        wanted = f"{noun} under {_size(target.limit)}"
    else:
        base = (
            _fastest_peer(result)
            if target.versus == PEERS
            else result.references.get(target.versus)
        )
        wanted = (
            f"{1 / target.limit:g}x as fast as {target.versus}"
            if speedup
            else f"at most {target.limit:g}x the {noun} of {target.versus}"
        )
    if "ours" not in result.costs or (target.versus and not base):
        return f"{wanted}: not measured"
    value = getattr(result.costs["ours"], target.metric)
    reached = ""
    if base:
        value /= getattr(base, target.metric)
        reached = f" ({1 / value if speedup else value:.3g}x)"
    return f"{wanted}: {'met' if value <= target.limit else '**missed**'}{reached}"


def table(results: list[Result]) -> str:
    """One row for each workload. An engine's cell holds its time and its peak memory."""
    engines = [engine for engine in LABELS if any(engine in it.costs for it in results)]
    header = ["workload", "shape", *(LABELS[engine] for engine in engines)]
    header += ["speed-up", "we read", "summary", "required"]
    rows = [header, ["---"] * len(header)]
    for result in results:
        workload, cost, peer = result.workload, result.costs.get("ours"), _fastest_peer(result)
        summary = f"{result.summary_seconds:.2f} s, {_size(result.summary_bytes)}"
        rows.append(
            [
                workload.name,
                workload.shape,
                *(_cost(result.costs.get(engine)) for engine in engines),
                f"{peer.seconds / cost.seconds:.1f}x" if cost and peer else "",
                _size(cost.read_bytes) if cost else "",
                summary if cost and workload.rights else "",
                "; ".join(_verdict(target, result) for target in workload.targets),
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(results: list[Result], path: Path) -> None:
    """Draws time and memory, for the workloads with peers, in the format of `path`'s suffix."""
    import matplotlib
    from matplotlib.figure import Figure

    shown = [result for result in results if _fastest_peer(result)] or results
    engines = [engine for engine in LABELS if any(engine in it.costs for it in shown)]
    figure = Figure(figsize=(10, 1.2 + 0.2 * len(shown) * (len(engines) + 1)), layout="constrained")
    panels = [
        ("seconds", 1, "{:.3f}", "time (s)"),
        ("peak_bytes", MB, "{:,.0f}", "peak memory (MB)"),
    ]
    height = 1 / (len(engines) + 1)
    for axes, (metric, unit, number, title) in zip(
        figure.subplots(1, 2, sharey=True), panels, strict=True
    ):
        for place, engine in enumerate(engines):
            costs = {at: it.costs[engine] for at, it in enumerate(shown) if engine in it.costs}
            bars = axes.barh(
                [at + (place - (len(engines) - 1) / 2) * height for at in costs],
                [getattr(cost, metric) / unit for cost in costs.values()],
                height,
                color=COLOURS[engine],
                label=LABELS[engine],
            )
            axes.bar_label(bars, fmt=number, padding=3, fontsize=8)
        axes.set_yticks(range(len(shown)), [result.workload.name for result in shown])
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.set_xlabel(f"{title}, lower is better")
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(engines), frameon=False)
    # Text stays text and ids are fixed, so that the file is small and its diffs readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lance-group"}):
        figure.savefig(path, metadata={"Date": None})
