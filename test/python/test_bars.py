"""Bars, calendars and the aggregates of windows, against DuckDB and plain Python."""

import datetime
import random
import statistics

import duckdb
import pyarrow as pa
import pytest

import lance_group

AGGREGATES = {
    "count(*) AS n": "count(*)",
    "first(price) AS open": "first(price ORDER BY timestamp, id)",
    "last(price) AS close": "last(price ORDER BY timestamp, id)",
    "max(price) AS high": "max(price)",
    "sum(price * size) AS turnover": "sum(price * size)",
    "median(price) AS middle": "median(price)",
    "quantile(abs(size - 3), 0.9) AS large": "quantile_cont(abs(size - 3), 0.9)",
}


@pytest.fixture(scope="module")
def ticks():
    draw = random.Random(7)
    start = datetime.datetime(2024, 1, 20, tzinfo=datetime.UTC)
    rows = [
        {
            "id": at,
            "symbol": draw.choice("abc"),
            "timestamp": start + datetime.timedelta(minutes=30 * draw.randrange(20_000)),
            "price": None if draw.random() < 0.1 else float(draw.randrange(100)),
            "size": draw.randrange(9),
        }
        for at in range(6_000)
    ]
    return pa.Table.from_pylist(rows)


def grouped(path, **members):
    group = lance_group.create_group(path)
    for name, rows in members.items():
        group.write_member(name, rows)
    return group


@pytest.fixture(scope="module")
def market(tmp_path_factory, ticks):
    return grouped(tmp_path_factory.mktemp("bars") / "market", ticks=ticks)


def listed(table):
    table = table.set_column(1, "timestamp", table.column(1).cast(pa.int64()))
    return sorted(tuple(row.values()) for row in table.to_pylist())


def bars(group, **options):
    return group.resample("ticks", by=["symbol"], **options).to_table()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Asia/Kolkata"])
@pytest.mark.parametrize("every", ["7 hours", "1 day", "2 days", "1 week", "3 months", "1 year"])
def test_bars_agree_with_time_bucket(market, ticks, every, zone):
    connection = duckdb.connect()
    connection.register("ticks", ticks)
    bucket = f"time_bucket(INTERVAL '{every}', timestamp, '{zone or 'UTC'}')"
    sql = f"SELECT symbol, {bucket}, {', '.join(AGGREGATES.values())} FROM ticks GROUP BY ALL"
    expected = pa.table(connection.sql(sql))
    found = bars(market, every=every, time_zone=zone, aggregates=list(AGGREGATES))
    assert found.column_names[:3] == ["symbol", "timestamp", "n"]
    found, expected = listed(found), listed(expected)
    assert [row[:-1] for row in found] == [row[:-1] for row in expected]
    assert [row[-1] for row in found] == pytest.approx([row[-1] for row in expected])


@pytest.mark.parametrize("fill", ["null", "previous"])
def test_empty_bars_are_filled(market, fill):
    options = {"every": "6h", "aggregates": ["count(*)", "last(price)", "median(size)"]}
    step, expected = 6 * 3_600_000_000, []
    for row in listed(bars(market, **options)):
        while expected and expected[-1][0] == row[0] and expected[-1][1] + step < row[1]:
            values = expected[-1][3:] if fill == "previous" else (None, None)
            expected.append((row[0], expected[-1][1] + step, 0, *values))
        expected.append(row)
    assert any(row[2] == 0 for row in expected)
    assert listed(bars(market, fill=fill, **options)) == expected


def test_a_view_keeps_its_bars(tmp_path, ticks):
    group = grouped(tmp_path / "g", ticks=ticks)
    options = {"every": "1 month", "time_zone": "Europe/Berlin", "aggregates": list(AGGREGATES)}
    group.add_view("monthly", type="temporal_resample", base="ticks", by=["symbol"], **options)
    assert lance_group.open_group(tmp_path / "g").view("monthly").to_table() == bars(
        group, **options
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_zone": "Mars/Olympus"}, "Mars/Olympus.*unknown time zone"),
        ({"aggregates": ["quantile(price, 1.5)"]}, "1.5.*from 0 to 1"),
        ({"aggregates": ["median(symbol)"]}, "symbol.*cannot take"),
        ({"aggregates": ["sum(size)"], "method": "linear"}, "'method' does not apply to bars"),
        ({"aggregates": ["sum(size) AS symbol"]}, "given twice"),
        ({"fill": "null"}, "only applies to bars"),
    ],
)
def test_bad_bars_are_refused(market, options, message):
    with pytest.raises(lance_group.LanceGroupError, match=message):
        bars(market, every="1d", **options)


@pytest.mark.parametrize("closed", ["both", "none"])
def test_the_prevailing_row_belongs_to_the_window(tmp_path, closed):
    draw = random.Random(closed)
    left, right = (
        [{"k": draw.randrange(3), "timestamp": draw.randrange(400), "x": at} for at in range(300)]
        for _ in range(2)
    )
    group = grouped(tmp_path / "g", a=pa.Table.from_pylist(left), b=pa.Table.from_pylist(right))
    names = ["list", "count", "sum", "first", "last", "median"]
    found = group.window(
        left="a",
        right="b",
        by=["k"],
        before=4,
        after=2,
        closed=closed,
        prevailing=True,
        aggregates=[f"{name}(x)" for name in names],
    )
    for row in found.to_table().to_pylist():
        start, end = row["timestamp"] - 4 + (closed == "none"), row["timestamp"] + 2
        own = sorted((it["timestamp"], it["x"]) for it in right if it["k"] == row["k"])
        xs = [x for time, x in own if time < start][-1:]
        xs += [x for time, x in own if start <= time <= end - (closed == "none")]
        expected = [None, 0, None, None, None, None]
        if xs:
            expected = [xs, len(xs), sum(xs), xs[0], xs[-1], statistics.median(xs)]
        assert [row[f"b_{name}_x"] for name in names] == expected


def test_large_integers_have_an_exact_deviation(tmp_path):
    rows = pa.table({"timestamp": [0, 1], "x": [17 * 10**17, 17 * 10**17 + 1]})
    found = grouped(tmp_path / "g", a=rows).resample("a", every=10, aggregates=["stddev(x)"])
    assert found.to_table()["stddev_x"].to_pylist() == [0.5**0.5]


def test_a_day_that_a_zone_skipped_has_no_bar(tmp_path):
    start = datetime.datetime(2011, 12, 28, 10, tzinfo=datetime.UTC)
    times = [start + datetime.timedelta(hours=hour) for hour in range(96)]
    group = grouped(tmp_path / "g", ticks=pa.table({"timestamp": times}))
    options = {"every": "1d", "time_zone": "Pacific/Apia", "aggregates": ["count(*) AS n"]}
    found = group.resample("ticks", **options).to_table()
    assert found["n"].to_pylist() == [24] * 4
    assert found["timestamp"].to_pylist() == times[::24]
