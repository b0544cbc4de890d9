"""Shows results as a Markdown table and as a chart."""

from collections.abc import Callable, Iterable
from pathlib import Path

from .processes import CutOffError
from .runs import ENGINES, MB, PEERS, Metric, Result, Target

COLOURS = {
    "ours": "#0072b2",
    "baseline": "#56b4e9",
    "polars": "#e69f00",
    "polars-ipc": "#d55e00",
    "clickhouse": "#cc79a7",
    "duckdb": "#009e73",
    "scan": "#999999",
}


def _size(count: float) -> str:
    if count >= 1_000 * MB:
        return f"{count / (1_000 * MB):.1f} GB"
    return f"{count / MB:.3g} MB" if count >= MB else f"{count / 1_000:.3g} kB"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3f} s"


# What each metric is called, and how its values are written.
METRICS: dict[Metric, tuple[str, Callable[[float], str]]] = {
    "seconds": ("time", _seconds),
    "cpu_seconds": ("CPU time", _seconds),
    "peak_bytes": ("memory", _size),
    "read_bytes": ("bytes read", _size),
    "read_share": ("bytes read", lambda share: f"{100 * share:.3g}% of the dataset"),
    "wait_seconds": ("wait", _seconds),
    "summary_bytes": ("summaries", _size),
}


def _cell(result: Result, name: str) -> str:
    if error := result.failures.get(name):
        return str(error) if isinstance(error, CutOffError) else "**failed**"
    if not (cost := result.costs.get(name)):
        return ""
    figures = [_seconds(cost.seconds) + "†" * (result.runs[name] == 1), _size(cost.peak_bytes)]
    if cost.requests:
        figures.append(f"{cost.requests:,.0f} requests")
    if cost.rows:
        figures.append(f"{cost.rows / cost.seconds:,.0f} rows/s")
    return ", ".join(figures)


def _verdict(target: Target, result: Result) -> str:
    """The target in words, whether it was met, and by what figure."""
    (noun, written), ours = METRICS[target.metric], result.costs.get("ours")
    base = result.versus(target.versus) if target.versus else None
    speedup = target.metric == "seconds" and target.limit < 1
    if not target.versus:
        wanted = f"{noun} under {written(target.limit)}"
    elif speedup:
        wanted = f"{1 / target.limit:.3g}x as fast as {target.versus}"
    else:
        wanted = f"at most {target.limit:.3g}x the {noun} of {target.versus}"
    if target.versus in result.benchmark.references and target.versus in result.failures:
        return f"{wanted}: not measured ({_cell(result, target.versus)} there)"
    if not ours or (target.versus and not getattr(base, target.metric, 0)):
        return f"{wanted}: not measured"
    value = getattr(ours, target.metric)
    reached = written(value)
    if base:
        value /= getattr(base, target.metric)
        reached = f"{1 / value if speedup else value:.3g}x"
        if target.versus in result.benchmark.references:
            reached += f", {written(getattr(ours, target.metric))} against "
            reached += written(getattr(base, target.metric))
    return f"{wanted}: {'met' if value <= target.limit else '**missed**'} ({reached})"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def header(engines: list[str]) -> str:
    """The head of a table with a column for each of `engines`."""
    cells = ["workload", "shape", *(ENGINES[engine] for engine in engines)]
    cells += ["speed-up", "our CPU", "we read", "summary", "required"]
    return f"{_line(cells)}\n{_line(['---'] * len(cells))}"


def row(result: Result, engines: list[str]) -> str:
    """An engine's cell holds its time and its peak memory. † marks a time from one run."""
    benchmark, ours = result.benchmark, result.costs.get("ours")
    figures = [""] * 4
    if ours:
        rivals = {"x": result.versus(PEERS), "x the baseline": result.costs.get("baseline")}
        summary = f"{ours.summary_seconds:.2f} s, {_size(ours.summary_bytes)}"
        figures = [
            ", ".join(f"{it.seconds / ours.seconds:.2f}{x}" for x, it in rivals.items() if it),
            _seconds(ours.cpu_seconds),
            # What comes through a socket is not counted.
            "" if ours.requests else _size(ours.read_bytes),
            summary if ours.summary_bytes else "",
        ]
    costs = [_cell(result, engine) for engine in engines]
    verdicts = "; ".join(_verdict(target, result) for target in benchmark.targets)
    return _line([benchmark.name, benchmark.shape, *costs, *figures, verdicts])


def chart(results: list[Result], path: Path) -> None:
    """Draws time and memory, for the workloads with peers, in the format of `path`'s suffix."""
    import matplotlib
    from matplotlib.figure import Figure

    shown = [result for result in results if result.versus(PEERS)] or results
    engines = [engine for engine in ENGINES if any(engine in it.costs for it in shown)]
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
                label=ENGINES[engine],
            )
            axes.bar_label(bars, fmt=number, padding=3, fontsize=8)
        axes.set_yticks(range(len(shown)), [result.benchmark.name for result in shown])
        axes.set_ylim(len(shown) - 0.5, -0.5)
        axes.set_xlabel(f"{title}, lower is better")
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    # Text stays text and ids are fixed, so that the file is small and its diffs readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lance-group"}):
        figure.savefig(path, metadata={"Date": None})
