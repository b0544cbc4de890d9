"""States the known-at and interval workloads for DuckDB, which has neither operator.

Both become an as-of join with the times at which a key's match changes. For a known-at join those
are the times at which rows become usable. For an interval join they are the spans' ends, and the
span that holds each is found by an equality join on the second that it lies in.
"""

from .tables import SECOND
from .workloads import Workload


def duckdb(workload: Workload, left: str, right: str) -> str:
    """The query on the quoted paths of two Parquet files."""
    sums = ", ".join(f"sum(r.v{value})" for value in range(workload.rights[0].values))
    sides = f"""
        l AS (SELECT key, epoch_ns(timestamp) AS t, v0 FROM read_parquet({left})),
        r AS (SELECT *, epoch_ns(timestamp) AS t, epoch_ns(later) AS u
            FROM read_parquet({right}))"""
    if workload.later == "known_at":
        within = f"AND l.t - c.latest <= {workload.tolerance}" if workload.tolerance else ""
        return f"""
            WITH {sides},
            changes AS (SELECT key, greatest(t, u) AS t,
                max(r.t) OVER (PARTITION BY key ORDER BY greatest(r.t, u)) AS latest FROM r),
            found AS (SELECT l.key, l.v0, CASE WHEN true {within} THEN latest END AS latest
                FROM l ASOF LEFT JOIN changes c ON l.key = c.key AND l.t >= c.t)
            SELECT sum(f.v0), count(r.v0), {sums}
            FROM found f LEFT JOIN r ON f.key = r.key AND f.latest = r.t"""
    last = ", ".join(f"arg_max(v{n}, s.t) AS v{n}" for n in range(workload.rights[0].values))
    return f"""
        WITH {sides},
        cuts AS (SELECT key, t FROM r UNION SELECT key, u FROM r),
        seconds AS (SELECT *, unnest(generate_series(t // {SECOND}, u // {SECOND})) AS n FROM r),
        changes AS (SELECT c.key, c.t, {last} FROM cuts c LEFT JOIN seconds s
            ON c.key = s.key AND c.t // {SECOND} = s.n AND s.t <= c.t AND c.t < s.u GROUP BY ALL)
        SELECT sum(l.v0), count(r.v0), {sums}
        FROM l ASOF LEFT JOIN changes r ON l.key = r.key AND l.t >= r.t"""
