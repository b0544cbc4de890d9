"""What only the v2 build does: WHERE pushdown, ordered parallel scans and progress."""

import random
import re
import threading
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

ROWS = 20_000


@pytest.fixture(scope="module")
def con(extension_path):
    config = {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
    with duckdb.connect(config=config | {"threads": 4}) as connection:
        connection.load_extension(str(extension_path.parent / "v2" / extension_path.name))
        connection.execute("SET TimeZone = 'Asia/Kolkata'")
        yield connection


def make_group(con, group, left, right, options="tolerance => 2"):
    for member, query in [("l", left), ("r", right)]:
        con.execute(f"COPY ({query}) TO '{group}/{member}' (FORMAT lance_group)")
    link = f"left => 'l', right => 'r', by => ['s'], {options}"
    con.execute(f"CALL lance_group_add_relationship('{group}', 'near', {link})")
    con.execute(f"CALL lance_group_add_view('{group}', 'v', base => 'l', include => ['r'])")
    return f"lance_group_view('{group}', 'v')"


def instants(kind):
    texts = ["00:00:00", "00:00:07", "00:00:07.0005", "00:00:12.25", "05:30:09", "00:00:10+00"]
    casts = ["", "::TIMESTAMP", "::TIMESTAMPTZ", f"::{kind}"]
    return [f"'1970-01-01 {text}'{cast}" for text in texts for cast in casts] + ["'infinity'"]


FLOATS = ["0", "'-0.0'", "0.1", "0.1::DOUBLE", "0.1::FLOAT", "'nan'", "'inf'", "'-inf'", "2"]
FLOAT = "['0', '-0.0', '0.1', 'nan', '-nan', 'inf', '-inf', '2', NULL][i % 9 + 1]"
# Each column of the base: its values, and constants to compare it with.
COLUMNS = {
    "timestamp": ("i % 5000", ["0", "100", "4095", "4096", "100.5", "4999", "'7'", "1e3"]),
    "s": ("nullif('s' || i // 5000, 's3')", ["'s0'", "'s1'", "'s2'", "'S1'", "''", "'s1 '"]),
    "tiny": ("nullif(i % 7 - 3, 2)::TINYINT", ["-3", "0", "1", "0.5", "-2.5", "1000", "-1000"]),
    "huge": ("(18446744073709551615 - i % 3)::UBIGINT", ["-1", "18446744073709551614", "1e19"]),
    "price": ("(i % 11 / 4)::DECIMAL(6,2)", ["0.25", "0.251", "1", "2.5", "0.25::DOUBLE"]),
    "single": (f"{FLOAT}::FLOAT", FLOATS),
    "dbl": (f"{FLOAT}::DOUBLE", FLOATS),
    "flag": ("[true, false, NULL][i % 3 + 1]", ["true", "false"]),
    "zoned": ("to_timestamp(nullif(i, 5) / 1000)", instants("TIMESTAMPTZ")),
    "millis": ("make_timestamp(i * 1000)::TIMESTAMP_MS", instants("TIMESTAMP_MS")),
    "nanos": ("make_timestamp_ns(i * 1000001)", instants("TIMESTAMP_NS")),
    "day": ("DATE '1969-12-31' + (i % 4)::INTEGER", instants("DATE")),
    "span": ("to_hours(i % 50)", ["INTERVAL 1 DAY", "INTERVAL 3 HOUR", "INTERVAL 1 MONTH"]),
}
CONSTANTS = {name: constants for name, (_, constants) in COLUMNS.items()}
CONSTANTS |= {"r_timestamp": ["0", "99", "4000"], "r_value": ["0", "3", "4"]}
CONSTANTS |= {"s COLLATE nocase": CONSTANTS["s"], "dbl::FLOAT": FLOATS, "single::DOUBLE": FLOATS}
CONSTANTS |= {"price::INTEGER": ["0", "1"], "zoned::TIMESTAMP": instants("TIMESTAMP")}


def condition(rng, depth):
    if depth and rng.random() < 0.7:
        parts = [condition(rng, depth - 1) for _ in range(rng.randint(2, 3))]
        return f"{rng.choice(['', '', 'NOT '])}({rng.choice([' AND ', ' OR ']).join(parts)})"
    column = rng.choice([*CONSTANTS, "timestamp", "timestamp", "s", "s"])
    a, b, *more = (rng.choice([*CONSTANTS[column], "NULL"]) for _ in range(rng.choice([3, 9])))
    negation, operator = rng.choice(["", "NOT "]), rng.choice(["=", "<>", "<", "<=", ">", ">="])
    forms = [
        f"{column} {operator} {a}",
        f"{a} {operator} {column}",
        f"{column} {negation}BETWEEN {a} AND {b}",
        f"{negation}({column} > {a} AND {column} < {b})",
        f"{column} {negation}IN ({', '.join([a, b, *more])})",
        f"{column} IS {negation}NULL",
        f"{column} IS {negation}DISTINCT FROM {a}",
    ]
    return rng.choice(forms)


@pytest.fixture(scope="module")
def view(con, tmp_path_factory):
    values = ", ".join(f"{value} AS {name}" for name, (value, _) in COLUMNS.items())
    left = f"SELECT i AS id, {values} FROM range({ROWS}) t(i)"
    right = "SELECT i % 6000 // 4 * 4 AS timestamp, 's' || i // 6000 AS s, i % 5 AS value"
    view = make_group(con, tmp_path_factory.mktemp("g"), left, f"{right} FROM range(18000) t(i)")
    con.execute(f"CREATE TABLE plain AS FROM {view}")
    return view


def test_pushed_filters_give_the_rows_of_a_plain_copy(con, view):
    rng, selective = random.Random(6), 0
    for _ in range(150):
        where = condition(rng, rng.randint(0, 2))
        query = f"SELECT count(*), sum(hash(id, r_timestamp, r_value)) FROM {{}} WHERE {where}"
        try:
            # A table's own scan rewrites filters too, which the OFFSET keeps out of it.
            expected = con.execute(query.format("(FROM plain OFFSET 0)")).fetchone()
        except (duckdb.BinderException, duckdb.ConversionException):
            continue
        assert con.execute(query.format(view)).fetchone() == expected, where
        selective += 0 < expected[0] < ROWS
    assert selective > 60


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM {0} WHERE s = 's0' UNION ALL SELECT count(*) FROM {0} WHERE s = 's1'",
        "SELECT id FROM {0} WHERE timestamp IN (1, 2, 3, 4, 5, 6, 7) AND id < 9000 "
        "UNION ALL SELECT id FROM {0} WHERE timestamp IN (1, 2, 3, 4, 5, 6, 7) AND id > 9000",
        "SELECT sum(id) FROM {0} WHERE timestamp IN (1, 2, 3, 4, 5, 6, 7) "
        "UNION ALL SELECT sum(id) FROM {0} WHERE timestamp NOT IN (1, 2, 3, 4, 5, 6, 7)",
        "WITH c AS NOT MATERIALIZED (FROM {0} WHERE id < 6000) "
        "SELECT a.id, b.id FROM c a JOIN c b USING (timestamp) WHERE a.s = 's0' AND b.s = 's1'",
        "SELECT id, n FROM (SELECT *, row_number() OVER (ORDER BY id) n FROM {0}) WHERE id = 7000",
        "SELECT id, count(*) OVER (PARTITION BY s) FROM {0} WHERE id % 1000 = 0 AND id < 7000 "
        "UNION ALL SELECT id, sum(id) OVER (PARTITION BY s) FROM {0} WHERE id IN (1, 19000) "
        "UNION ALL SELECT count(*), max(n) FROM (SELECT count(*) OVER (PARTITION BY s) n FROM {0})",
    ],
)
def test_each_use_of_a_view_keeps_its_own_filter(con, view, query):
    expected = sorted(con.execute(query.format("plain")).fetchall())
    assert sorted(con.execute(query.format(view)).fetchall()) == expected


def test_where_adds_to_a_filter_and_follows_parameters(con, view):
    filtered = view[:-1] + ", filter => 'timestamp < 10')"
    con.execute(f"PREPARE few AS SELECT min(id), count(*) FROM {filtered} WHERE s = $1")
    assert con.execute("EXECUTE few('s1')").fetchall() == [(5000, 10)]
    assert con.execute("EXECUTE few('s2')").fetchall() == [(10000, 10)]


def test_the_documented_copy_runs(con, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()
    plain, as_struct = re.findall(r"```sql\n(COPY .*?)```", page, re.S)
    for example in [plain, as_struct]:
        assert con.execute(example.replace("build/", f"{tmp_path}/")).fetchall() == [(8,)]


LONG = "SELECT i AS id, 's' || i // 20000 AS s, i % 20000 AS timestamp FROM range(400000) t(i)"


@pytest.fixture(scope="module")
def runs(con, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    make_group(con, folder / "a", LONG, f"SELECT *, hash(id) AS noise FROM ({LONG})")
    # Its order ends half way, where chunks have to grow while other threads are further on.
    make_group(con, folder / "b", f"{LONG} ORDER BY if(i < 140000, i, hash(i))", LONG)
    return folder


def bytes_read(con, query, parameters=()):
    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = so_far()
    con.execute(query, parameters).fetchall()
    return so_far() - before


def test_where_prunes_both_sides_and_whole_groups(con, runs):
    total = f"SELECT sum(r_noise) FROM lance_group_view('{runs}/a', 'v')"
    whole = bytes_read(con, total)
    assert bytes_read(con, f"{total} WHERE s = ? AND timestamp BETWEEN 5 AND 9", ["s7"]) < whole / 8
    many = f"SELECT sum(r_noise), count(*) FROM lance_group_view('{runs}/*', 'v')"
    where = "WHERE group_name = 'a' AND s IN ('s7', 's9') AND timestamp < 9"
    assert bytes_read(con, f"{many} {where}") < whole / 4
    assert con.execute(f"{many} {where}").fetchone()[1] == 18
    assert con.execute(f"{many} WHERE group_name = 'c'").fetchall() == [(None, 0)]


def test_a_prepared_statement_keeps_its_pushdown(con, runs):
    total = f"SELECT sum(r_noise) FROM lance_group_view('{runs}/a', 'v')"
    whole = bytes_read(con, total)
    con.execute(f"PREPARE narrow AS {total} WHERE s = 's7' AND timestamp < 9")
    for verb in ["DESCRIBE", "EXPLAIN"]:
        con.execute(f"{verb} {total}").fetchall()
    assert bytes_read(con, "EXECUTE narrow") < whole / 8


def test_a_parallel_scan_keeps_the_order_of_the_base(con, runs):
    threads = set()

    def note(values):
        threads.add(threading.get_ident())
        time.sleep(0.001)
        return values

    con.create_function("note", note, ["BIGINT"], "BIGINT", type="arrow", side_effects=True)
    query = f"SELECT note(id) AS id, r_id FROM lance_group_view('{runs}/*', 'v')"
    con.execute(f"CREATE TABLE kept AS {query}")
    assert len(threads) > 1
    con.execute("SET threads = 1")
    alone = pa.table(con.sql(f"SELECT id, r_id FROM lance_group_view('{runs}/*', 'v')"))
    con.execute("SET threads = 4")
    assert pa.table(con.sql("FROM kept")).equals(alone)
    assert alone["id"][:400_000].to_pylist() == list(range(400_000))


def test_progress_rises_during_a_scan(con, runs):
    seen, own = [], con.cursor()

    def watch(values):
        seen.append(own.query_progress())
        time.sleep(0.002)
        return values

    con.create_function("watch", watch, ["BIGINT"], "BIGINT", type="arrow", side_effects=True)
    own.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    # DuckDB asks for the progress between the calling thread's tasks, of which it then has all.
    own.execute("SET progress_bar_time = 0; SET threads = 1")
    own.execute(f"SELECT sum(watch(id)) FROM lance_group_scan('{runs}/a', 'l')").fetchall()
    own.execute("SET threads = 4")
    assert any(10 < percent < 90 for percent in seen)


def test_an_interrupt_ends_a_long_wait(con, interrupted_read):
    with pytest.raises(duckdb.InterruptException):
        interrupted_read(con)
    assert len(interrupted_read.callers) == 1
