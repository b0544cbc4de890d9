"""States the window and resample workloads in SQL, for our extension and for DuckDB.

A window answers with the number of rows in all windows and then, for each value, the total of the
windows' sums rounded down. A resampling answers with the number of ticks and the sum of each value.
Neither peer has these operators for two tables, so each gets as-of joins: a window is the
difference of running totals at its two ends, and a resampling joins a generated grid.
"""

from .workloads import Workload

# A bar's price is `v0`, and its size `v1`.
_BAR_TOTALS = "count(*), sum(open), sum(high), sum(low), sum(close), sum(floor(turnover / size))"
_BAR = ["max(v0) AS high", "min(v0) AS low", "sum(v0 * v1) AS turnover", "sum(v1 + 1) AS size"]


def ours(workload: Workload, group: str) -> str:
    """The query on the quoted `group`."""
    right, *others = workload.rights
    values = [f"v{value}" for value in range(right.values)]
    if workload.bars:
        aggregates = ["first(v0) AS open", "last(v0) AS close", *_BAR]
        return (
            f"SELECT {_BAR_TOTALS} FROM lance_group_resample({group}, '{right.name}', "
            f"by => ['key'], every => '{workload.every}ns', aggregates => {aggregates})"
        )
    if workload.every and others:
        values += [f"{it.name}_v{value}" for it in others for value in range(it.values)]
        totals = ", ".join(f"sum({value})" for value in values)
        return f"SELECT count(*), {totals} FROM lance_group_view({group}, 'on_grid')"
    if workload.every:
        totals = ", ".join(f"sum({value})" for value in values)
        return (
            f"SELECT count(*), {totals} FROM lance_group_resample({group}, '{right.name}', "
            f"by => ['key'], every => '{workload.every}ns')"
        )
    aggregates = ["count(*) AS n", *(f"sum({value}) AS sum_{value}" for value in values)]
    totals = ", ".join(f"sum(floor(sum_{value}))" for value in values)
    return (
        f"SELECT sum(n), {totals} FROM lance_group_window({group}, relationship => "
        f"'to_{right.name}', before => '{workload.window}ns', aggregates => {aggregates})"
    )


def views(workload: Workload, group: str) -> list[str]:
    """The calls that add the views over a grid to the quoted `group`, if the workload has one."""
    if not workload.every or len(workload.rights) < 2:
        return []
    right, *others = (table.name for table in workload.rights)
    return [
        f"CALL lance_group_add_view({group}, 'grid', type => 'temporal_resample', "
        f"base => '{right}', by => ['key'], every => '{workload.every}ns')",
        f"CALL lance_group_add_view({group}, 'on_grid', base => 'grid', include => {others}, "
        "by => ['key'])",
    ]


def duckdb(workload: Workload, *sources: str) -> str:
    """The query on subqueries with the rows of the left, and then of each right."""
    values = [f"v{value}" for value in range(workload.rights[0].values)]
    left, right, *others = (
        f"(SELECT * EXCLUDE (timestamp), epoch_ns(timestamp) AS t FROM {source})"
        for source in sources
    )
    if workload.bars:
        return f"""
            SELECT {_BAR_TOTALS} FROM (
                SELECT arg_min(v0, t) AS open, arg_max(v0, t) AS close, {", ".join(_BAR)}
                FROM {right} GROUP BY key, t // {workload.every})"""
    if step := workload.every:
        values, joins = [f"r.{value}" for value in values], ""
        for table, rows in zip(workload.rights[1:], others, strict=True):
            name = table.name
            values += [f"{name}.v{value}" for value in range(table.values)]
            joins += f" ASOF LEFT JOIN {rows} {name} ON l.key = {name}.key AND l.t >= {name}.t"
        times = workload.only and workload.only.times
        where = f" WHERE l.t >= {times[0]} AND l.t < {times[1]}" if times else ""
        return f"""
            WITH ends AS (SELECT key, min(t) AS first, max(t) AS last FROM {right} GROUP BY key),
            ticks AS (SELECT key, unnest(generate_series(
                (first + {step - 1}) // {step} * {step}, last, {step})) AS t FROM ends)
            SELECT count(*), {", ".join(f"sum({value})" for value in values)}
            FROM ticks l ASOF LEFT JOIN {right} r ON l.key = r.key AND l.t >= r.t{joins}{where}"""
    running = ", ".join(f"sum({value}) OVER so_far AS {value}" for value in values)
    totals = ", ".join(f"sum(floor(b.{value} - coalesce(a.{value}, 0)))" for value in values)
    return f"""
        WITH running AS MATERIALIZED (
            SELECT key, t, row_number() OVER so_far AS n, {running} FROM {right}
            WINDOW so_far AS (PARTITION BY key ORDER BY t ROWS UNBOUNDED PRECEDING))
        SELECT sum(b.n - coalesce(a.n, 0)), {totals} FROM {left} l
        ASOF LEFT JOIN running b ON l.key = b.key AND l.t >= b.t
        ASOF LEFT JOIN running a ON l.key = a.key AND l.t - {workload.window} > a.t"""
