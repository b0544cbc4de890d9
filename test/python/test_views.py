"""Views that compose: their options, own rows, explanations, staleness and renames."""

import pickle

import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lance_group
from lance_group import InvalidError, LanceGroupError

SPEC = """
members: {trades: trades.lance, quotes: quotes.lance, symbols: symbols.lance}
views:
  from_n:
    base: quotes
    filter: venue = 'N'
    columns: [symbol, timestamp, bid, (bid + ask) / 2 AS mid]
  priced:
    base: trades
    joins:
      n: {source: from_n, by: [symbol]}
      any: {source: quotes, by: [symbol], columns: [venue, ask - bid AS spread]}
      recent: {source: quotes, by: [symbol], before: 10, aggregates: [count(*), max(bid)]}
      symbols: {type: foreign_key, by: [symbol]}
    filter: size > 0
    result_filter: symbols_listed
    columns: [symbol, timestamp, n_bid, n_mid AS mid, any_venue, spread, recent_count,
              recent_max_bid]
"""
PRICED = [
    ("a", 10, 1.0, 1.5, "Q", 4.0, 2, 3.0),
    ("a", 30, 5.0, 5.5, "N", 1.0, 1, 5.0),
]


def tuples(rows):
    return [tuple(row.values()) for row in rows.to_table().to_pylist()]


@pytest.fixture
def group(tmp_path):
    group = lance_group.create_group(tmp_path / "g")
    with group.edit() as edit:
        trades = {"symbol": list("abaa"), "timestamp": [10, 10, 20, 30], "size": [1, 2, 0, 4]}
        edit.write_member("trades", trades)
        quotes = {"symbol": list("aaba"), "timestamp": [1, 5, 2, 25], "venue": list("NQNN")}
        edit.write_member("quotes", quotes | {"bid": [1.0, 3, 9, 5], "ask": [2.0, 7, 10, 6]})
        edit.write_member("symbols", {"symbol": ["a", "b"], "listed": [True, False]})
    return group.apply(SPEC)


def test_a_view_over_a_view_with_every_kind_of_join(group):
    assert tuples(group.view("priced")) == PRICED
    assert tuples(group.view("priced", filter="size = 4")) == PRICED[1:]
    for condition in ["mid > 2", "n_mid > 2", "mid > 2 AND size = 4", "mid * size > 2"]:
        assert tuples(group.view("priced", result_filter=condition)) == PRICED[1:], condition
    version = group.version
    assert group.apply(group.spec()).version == version


def test_joins_in_sql(con, group):
    con.execute(
        """CALL lance_group_add_view(?, 'last_two', base => 'trades', include => ['q'],
               joins => {'q': {'source': 'quotes', 'by': ['symbol'], 'steps': [-1, 0],
                               'filter': 'venue = ''N'''}},
               columns => ['timestamp', 'q_bid AS bids'])""",
        [group.uri],
    )
    rows = con.execute("FROM lance_group_view(?, 'last_two')", [group.uri]).fetchall()
    assert rows == [(10, [None, 1]), (10, [None, 9]), (20, [None, 1]), (30, [1, 5])]


def test_a_relationship_over_a_view_and_with_a_filter(group):
    group.add_relationship("to_n", left="trades", right="from_n", by="symbol")
    group.add_relationship("to_q", left="trades", right="quotes", by="symbol", right_filter="bid>2")
    assert tuples(group.asof_join(relationship="to_n").select("from_n_bid")) == [
        (bid,) for bid in [1, 9, 1, 5]
    ]
    assert tuples(group.asof_join(relationship="to_q").select("quotes_bid")) == [
        (bid,) for bid in [3, 9, 3, 5]
    ]
    assert group.report("to_q").table["matched"].to_pylist() == [3, 1]
    with pytest.raises(LanceGroupError, match=r"would break .*'(to_n|priced)'"):
        group.drop("from_n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "v"}, "is made of itself: v -> v"),
        ({"base": "trades", "columns": ["price"]}, "column 'price' does not exist"),
        ({"base": "trades", "columns": ["size + 1"]}, "has no name"),
        ({"base": "trades", "columns": ["size", "symbol AS size"]}, "given twice"),
        ({"base": "trades", "columns": ["symbol * 2 AS twice"]}, r"symbol \* 2"),
        ({"base": "trades", "filter": "size"}, "size"),
        ({"base": "trades", "filter": "random() < 0.5"}, "cannot be stored"),
        ({"base": "trades", "result_filter": "quotes_bid > 1"}, "'quotes_bid' does not exist"),
        ({"base": "trades", "joins": {"quotes": {"tolerance": 1}}}, "give the join's 'by'"),
        ({"base": "trades", "joins": {"quotes": {"bye": 1}}}, "option 'bye' does not exist"),
        ({"base": "trades", "joins": {"quotes": {"by": [], "steps": [10**6]}}}, "over the limit"),
        ({"base": "trades", "include": ["symbols"], "joins": {"q": {}}}, "does not include"),
    ],
)
def test_a_bad_view_is_refused_when_it_is_added(group, options, message):
    version = group.version
    with pytest.raises(LanceGroupError, match=message):
        group.add_view("v", **options)
    assert lance_group.open_group(group.uri).version == version


def test_a_write_that_makes_a_lookup_ambiguous_is_refused(group):
    with pytest.raises(InvalidError, match=r"view 'priced'.*has the key 'a' more than once"):
        group.write_member("symbols", {"symbol": ["a"], "listed": [False]}, mode="append")
    assert tuples(lance_group.open_group(group.uri).view("priced")) == PRICED


def test_cycles_and_depth(group):
    with pytest.raises(InvalidError, match=r"made of itself: (from_n|priced) -> .* -> "):
        group.apply(SPEC.replace("base: quotes", "base: priced"))
    with group.edit() as edit:
        for level in range(16):
            edit.add_view(f"v{level}", base=f"v{level - 1}" if level else "trades")
    assert group.view("v15").count_rows() == 4
    with pytest.raises(LanceGroupError, match="16 levels of views"):
        group.add_view("v16", base="v15")


def test_own_rows(con, group, tmp_path):
    labels = pa.table({"label": [7, 8, 9], "timestamp": [30, 0, 10], "symbol": list("aaa")})
    labels = labels.append_column("size", pa.array([1, 1, 1]))
    expected = [(*PRICED[1], 7, 1), ("a", 0, *[None] * 4, 0, None, 8, 1), (*PRICED[0], 9, 1)]
    pq.write_table(labels, tmp_path / "labels.parquet")
    labels.to_pandas().to_csv(tmp_path / "labels.csv", index=False)
    lance.write_dataset(labels, tmp_path / "labels.lance")
    files = [tmp_path / f"labels.{suffix}" for suffix in ("parquet", "csv", "lance")]
    version = group.version
    for rows in [labels, labels.to_reader(), pd.DataFrame(labels.to_pydict()), *files]:
        found = group.view("priced", rows=rows)
        assert tuples(found) == tuples(pickle.loads(pickle.dumps(found))) == expected
        assert found.select("label").take([2, 0])["label"].to_pylist() == [9, 7]

    con.execute("SET VARIABLE labels = (SELECT list(l) FROM read_parquet(?) l)", [str(files[0])])
    call = "FROM lance_group_view(?, 'priced', rows => getvariable('labels'))"
    assert con.execute(call, [group.uri]).fetchall() == expected
    joined = group.asof_join(right="quotes", by="symbol", rows=labels).select("label", "quotes_bid")
    assert tuples(joined) == [(7, 5), (8, None), (9, 3)]
    counted = group.window(right="quotes", by="symbol", before=10, rows=labels)
    assert tuples(counted.select("quotes_count")) == [(1,), (0,), (2,)]
    with pytest.raises(LanceGroupError, match="'symbol' does not exist in the argument 'rows'"):
        group.view("priced", rows=labels.drop(["symbol"]))
    assert lance_group.open_group(group.uri).version == version


def test_a_copy_goes_stale_when_anything_under_it_changes(group):
    def reason():
        return group.views().to_pandas().set_index("name").loc["priced", "stale_reason"]

    group.materialize("priced")
    assert group.explain("priced")["kind"].to_pylist() == ["stored_copy"]
    assert tuples(group.view("priced", result_filter="mid > 2")) == PRICED[1:]
    assert tuples(group.view("priced", result_filter="size = 4", filter="size > 1")) == PRICED[1:]
    group.materialize("from_n")
    assert pd.isna(reason())

    group.apply(SPEC.replace("venue = 'N'", "venue = 'Q'"))
    assert reason() == "the definition of view 'from_n' changed"
    assert [row[2] for row in tuples(group.view("priced"))] == [3, 3]
    assert "stored copy is stale" in group.explain("priced")["detail"][0].as_py()
    group.apply(SPEC).materialize("priced")
    group.write_member("quotes", group.scan("quotes").head(1), mode="append")
    assert "member 'quotes' moved" in reason()


def test_renames_are_followed_through_views(group, tmp_path):
    def rename(member, **names):
        changes = [{"path": old, "name": new} for old, new in names.items()]
        lance.dataset(tmp_path / "g" / f"{member}.lance").alter_columns(*changes)

    rename("quotes", bid="buy", ask="sell price", symbol="ticker", timestamp="at", venue="place")
    rename("trades", size="shares")
    rename("symbols", listed="active")
    group.repin()
    priced = group.view("priced")
    assert tuples(priced) == PRICED
    assert priced.schema.names[2:] == [
        *("n_buy", "mid", "any_place", "spread", "recent_count", "recent_max_buy")
    ]
    lance.dataset(tmp_path / "g" / "quotes.lance").drop_columns(["sell price"])
    with pytest.raises(InvalidError, match=r"'sell price' of member 'quotes'.*was dropped"):
        group.repin()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """50 episodes of 20,000 rows each, of which one is for validation."""
    group = lance_group.create_group(tmp_path_factory.mktemp("fleet"))
    rows = np.arange(1_000_000)
    stream = {"episode": rows // 20_000, "timestamp": rows % 20_000 * 10, "n": rows}
    with group.edit() as edit:
        edit.write_member("joints", stream)
        edit.write_member("action", stream | {"valid": rows % 3 > 0})
        splits = ["val" if episode == 7 else "train" for episode in range(50)]
        edit.write_member("episodes", {"episode": range(50), "split": splits})
        edit.add_view("grid", type="temporal_resample", base="joints", by="episode", every=100)
        joins = {
            "episodes": {"type": "foreign_key", "by": "episode"},
            "action": {"by": "episode", "steps": [0, 1], "filter": "valid"},
        }
        edit.add_view("train", base="grid", joins=joins)
    return group


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"filter": "episode = 7 AND timestamp BETWEEN 5000 AND 5900"}, 10),
        ({"result_filter": "episode = 7 AND n % 100 = 0"}, 200),
        ({"result_filter": "episodes_split = 'val'"}, 2000),
    ],
)
def test_filters_prune_through_the_whole_tree(fleet, options, rows):
    steps = fleet.explain("train", measure=True, **options).to_pylist()
    assert steps[0]["rows"] == rows
    scans = {step["name"]: step for step in steps if step["kind"] == "scan"}
    for name in ("joints", "action"):
        assert 0 < scans[name]["blocks_read"] <= 7 and scans[name]["blocks"] == 245
        assert scans[name]["bytes_read"] > 0 and scans[name]["requests"] > 0


def test_an_explanation_is_the_tree(fleet):
    steps = fleet.explain("train")
    assert steps.schema.names == ["node", "depth", "kind", "name", "version", "detail"]
    assert [(it["depth"], it["kind"], it["name"]) for it in steps.to_pylist()] == [
        (0, "asof", "action"),
        (1, "lookup", "episodes"),
        (2, "project", "grid"),
        (3, "asof", "joints"),
        (4, "grid", "joints"),
        (4, "scan", "joints"),
        (2, "scan", "episodes"),
        (1, "filter", "action"),
        (2, "scan", "action"),
    ]
    assert "; stored summary" in steps["detail"][0].as_py()
    measured = fleet.explain("train", measure=True)
    assert "passes" in measured["detail"][0].as_py() and measured["rows"][0].as_py() == 100_000


def test_a_lost_summary_is_shown_and_logged(tmp_path, caplog):
    group, rows = lance_group.create_group(tmp_path / "g"), {"timestamp": np.arange(20_000)}
    with group.edit() as edit:
        edit.write_member("a", rows).write_member("b", rows)
        edit.add_relationship("near", left="a", right="b")
    for file in (tmp_path / "g" / "_summaries").iterdir():
        file.write_bytes(b"damaged")
    assert "no stored summary" in group.explain("near")["detail"][0].as_py()
    assert "is damaged" in caplog.text
    assert "; stored summary" in group.repin().explain("near")["detail"][0].as_py()


def test_many_groups_that_differ(con, tmp_path):
    for name, member, x in [("a", "m", [1, 2]), ("b", "m", ["3"]), ("c", "other", [4])]:
        lance_group.create_group(tmp_path / name).write_member(member, {"n": range(len(x)), "x": x})
    groups = lance_group.open_groups(tmp_path / "*")
    with pytest.raises(LanceGroupError, match="member 'm' does not exist"):
        groups.scan("m")
    rows = groups.scan("m", missing="skip")
    assert tuples(rows.select("n", "group_name")) == [(0, "a"), (1, "a"), (0, "b")]
    assert rows.select("group_name").take([2, 0, 2])["group_name"].to_pylist() == list("bab")
    with pytest.raises(InvalidError, match=r"column 'x' is Int64 .* but Utf8 .*'types'"):
        rows.to_table()
    call = "SELECT sum(x) FROM lance_group_scan(?, 'm', missing => 'skip', types => {'x': 'INT'})"
    assert con.execute(call, [str(tmp_path / "*")]).fetchall() == [(6,)]
    with pytest.raises(LanceGroupError, match="every group was skipped"):
        groups.scan("typo", missing="skip")


def test_names_that_are_used_in_the_wrong_place(group):
    with pytest.raises(LanceGroupError, match=r"only 'result_filter' sees .*'n_bid'"):
        group.view("priced", filter="n_bid > 1")
    rows = {"symbol": ["a"], "timestamp": [30], "size": [1], "mid": ["mine"]}
    with pytest.raises(InvalidError, match="column 'mid' of the given rows is named like"):
        group.view("priced", rows=rows)
