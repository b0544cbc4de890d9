"""An expression in `filter =>` means what it means in DuckDB's WHERE, or is refused by name."""

import os
import re
from random import Random

import duckdb
import lance
import pyarrow as pa
import pytest
from expressions import NANOS, expression, table
from groups import group_of

SEEDS = range(50 if os.environ.get("LANCE_GROUP_SOAK") else 2)
# What those seeds draw of the differences that docs/expressions.md lists.
DIFFERENCES = {
    "- u < atan2(TRY_CAST(NULL AS FLOAT), trunc(m))",
    "if(d < 1, 0.0 + NULL, ceil(0.1))",
    "abs(l * x // 2.0)",
}


class Member:
    """A member, and its rows as the table `t` of DuckDB."""

    def __init__(self, con, folder, rows):
        self.con, self.group = con, group_of(con, folder, m=rows)
        con.execute(f"CREATE TABLE t AS FROM lance_group_scan('{self.group.path}', 'm')")
        con.execute("SET TimeZone = 'UTC'")

    def ids(self, condition):
        sql = "SELECT id FROM lance_group_scan(?, 'm', filter => ?)"
        return [id for (id,) in self.con.execute(sql, [str(self.group.path), condition]).fetchall()]

    def where(self, condition):
        rows = self.con.execute(f"SELECT id FROM t WHERE {condition} ORDER BY id").fetchall()
        return [id for (id,) in rows]

    def expected(self, sql):
        """DuckDB's values as text, which shows much of their type too."""
        if self.con.execute(f"DESCRIBE SELECT {sql} FROM t").fetchall()[0][1] == "FLOAT":
            # DuckDB writes some large FLOATs with more digits than they need.
            sql = f"({sql})::DOUBLE"
        text = f"replace(({sql})::VARCHAR, '-nan', 'nan')"
        rows = self.con.execute(f"SELECT {text} FROM t ORDER BY id").fetchall()
        return text, [value for (value,) in rows]

    def differences(self, text, values):
        """The ids and DuckDB's values of the rows in which ours are others."""
        items = ["NULL" if it is None else "'" + it.replace("'", "''") + "'" for it in values]
        try:
            ids = self.ids(f"{text} IS DISTINCT FROM ([{', '.join(items)}]::VARCHAR[])[id]")
        except duckdb.Error as error:
            return str(error)[-200:]
        return [(id, values[id - 1]) for id in ids[:3]]


@pytest.fixture
def member(con, tmp_path):
    return Member(con, tmp_path, table(Random(0)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_conditions_keep_the_rows_of_a_where_clause(member, seed):
    random, wrong, compared = Random(seed), {}, 0
    for _ in range(150):
        condition = expression(random, "truth", 3)
        try:
            # This fails if any row does, whichever way DuckDB orders the parts of a WHERE clause.
            member.expected(condition)
            expected = member.where(condition)
        except duckdb.Error:
            continue
        compared += 1
        try:
            if differing := set(member.ids(condition)) ^ set(expected):
                wrong[condition] = sorted(differing)[:3]
        except duckdb.Error as error:
            wrong[condition] = str(error)[-200:]
    assert wrong.keys() <= DIFFERENCES, wrong
    assert compared > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_random_expressions_have_duckdbs_values(member, seed):
    random, found = Random(seed), {}
    for kind in ["whole", "number", "text", "time", "truth"] * 30:
        sql = expression(random, kind, 3)
        try:
            expected = member.expected(sql)
        except duckdb.Error:
            continue
        found[sql] = member.differences(*expected)
    assert {sql: wrong for sql, wrong in found.items() if wrong and sql not in DIFFERENCES} == {}
    assert len(found) > 100


CHOSEN = r"""
i / 2; i ^ 2; 2 ** i8; -i ^ 2; 2 ^ 3 ^ 2; d * 2 < 0; i / 0; d % 0; -i // 2; ~i + 1; u8 << 2;
xor(i, 5); 1 | i & 4; 'a' || i + 2; i IS DISTINCT FROM 1 AND b; b = i IN (1, 2); mod(i, 2);
f = 0.1; f = 1e-1; f = '0.1'; f BETWEEN 0.1 AND 1e0; d = -0.0; d IN (0, 'nan', 1, 2, 3);
l = 9007199254740993; l = 9007199254740992e0; l > 9007199254740992.5; u > 9223372036854775807;
u = 18446744073709551615; u > -1; i8 < 300; i < '2.5'; m = '12.354'; digits = 12; l + u; i IN ();
u32 > f; x = 0.3333333333333333; 1_000 + .5; m * m; m % 0.7; wide * m; round(m, -1); ceil(wide);
x::INTEGER; m::INTEGER; digits::INTEGER; x::DECIMAL(5, 2); wide::DOUBLE; wide::FLOAT; d::BOOLEAN;
TRY_CAST(s AS BOOLEAN); TRY_CAST(s AS DOUBLE); d * 1e16; '0x1f'::INT8; b::DOUBLE PRECISION;
CASE WHEN i = 0 THEN 0 ELSE 6 // i END; ifnull(i, 0);
CASE WHEN s = '12' THEN s::INTEGER END; (i, s) IN ((1, 'a'), (2, NULL)); (i, b) <> (1, true);
ts = '2025-03-10 14:00'; ts < '2025-3-10T14:00:01.5Z'; ts >= '2025/03/10'; day = '2025-03-10 14:00';
ms = '2025-03-10 14:00:01.5004'; ns > '2025-03-10 14:00:00.000000001'; ns::TIMESTAMP; ns::DATE;
zoned = '2025-03-10 15:00+01'; zoned = TIMESTAMPTZ '2025-03-10 15:00:00 Europe/Berlin'; zoned;
hour(zoned); zoned > ts; ts::TIME; clock > '13:59'; minute(clock); day - DATE '2025-01-01';
ts - INTERVAL '1 year 2 days'; ts + INTERVAL '-1 day 2 hours'; ts + INTERVAL '01:02:03';
ts + INTERVAL 1.5 SECONDS; ts + INTERVAL '1.5' HOUR; ts + '50ms'; ts + INTERVAL (i) MONTH;
span > '1 minute'; span < INTERVAL 1 MONTH; epoch(span / 7); epoch(span * 1.5); nanos // 1000;
epoch_ns(ns); epoch_us(ns); epoch_ms(i); make_timestamp(l); make_timestamp_ns(l); to_timestamp(x);
date_part('doy', ts); week(ts); isoyear(ts); isodow(day); quarter(ts); month(ts); day(ns);
second(ts); microsecond(ns); date(ts); date_trunc('month', zoned); date_diff('week', day, ts);
date_diff('month', day, ts); time_bucket(INTERVAL 1 WEEK, day); make_date(2025, 1, u8 + 1);
round(cbrt(x), 9); day(ns + INTERVAL 10 HOUR); extract(day FROM ns + INTERVAL 10 HOUR);
exp(d); log(x); log2(d); log(2, x); cos(d); round(tan(x), 9); round(cot(x), 9); asin(d);
acos(d); atan(d); sinh(x); cosh(x); tanh(x); round(asinh(x), 9); round(acosh(x), 9); degrees(x);
round(atanh(x), 9); radians(x); pi(); pow(d, x); isinf(f); isfinite(d); gcd(i, 6); lcm(i, 6);
s LIKE 'a\b'; s LIKE 'a_b'; s ILIKE 'É%'; s ~~ 'a%'; s ~ 'b'; s !~* 'B'; s SIMILAR TO 'a|abc';
regexp_matches(s, 'A.B', 'is'); regexp_matches(s, '\bb|\d'); regexp_matches(s, kind); s ^@ 'a';
regexp_replace(s, '(a|b)', '\1$x', 'g'); regexp_replace(s, '\w', ''); position('b' IN s); md5(s);
trim(BOTH 'a' FROM s); ltrim(s); substring(s FROM 2 FOR 2); strlen(s); bit_length(s); ascii(s);
ends_with(s, 'b'); chr(u8 + 65); repeat(s, i8); lpad(s, u8, 'xy'); rpad(s, 4, '.'); $$it's$$ || s;
translate(s, 'ab', 'x'); levenshtein(s, kind); bytes = 'ab'; bytes > '\x80'; octet_length(bytes);
"odd `name" + 1; HEADER."seq"; header['frame'].id; (header).frame IS NULL; points[2].z; list[0];
vector[2] = 0; len(vector); list[2:][1]; list[:-2] = [1, 2]; list < [1, 2]; 2 = ANY(list);
3 = ANY(list); list_position(list, 2); list_contains(vector, 'nan'); array_has(tags, s);
list_has_any(tags, ['a', NULL]); array_has_all(list, [1, i]); [i, 2.5][1]; len([]);
([x, 1]::FLOAT[2])[1]; 2 < ANY(list); i >= ALL(list); 2 <> ANY(list); i <> ALL(list); list @> [2];
[1] <@ list; list && [3, 7]; list || [4] = [1, 4]; reverse(kind); to_hex(u8 + 9); sha256(s);
factorial(u8); list_max(list); list_sort(list)[1]; array_sort(list, 'DESC')[1]; round(x, u8);
len(list_distinct(tags)); len(list_intersect(list, [2, NULL])); list_append(list, i)[2];
list_concat(list, [9])[2]; list_reverse(list)[1]; string_to_array(kind, 'b')[1]; range(u8)[2];
list_distance([coalesce(x, 0), 1], [0.5, 1]); hour(zoned AT TIME ZONE 'Asia/Tokyo');
epoch(ts AT TIME ZONE 'Europe/Berlin')
"""


def test_chosen_expressions_have_duckdbs_values(member):
    chosen = [sql.strip() for sql in CHOSEN.split(";")]
    found = {sql: member.differences(*member.expected(sql)) for sql in chosen}
    assert {sql: wrong for sql, wrong in found.items() if wrong} == {}


def test_a_row_that_is_ruled_out_raises_no_error(member):
    for guarded, plain in {
        "i <> 0 AND 6 // i > 1": "i IN (1, 2, 3)",
        "6 // i > 1 AND i <> 0": "i IN (1, 2, 3)",
        "i = 0 OR 6 % i = 0": "abs(i) <= 3",
        "nullif(s, 'a') = '12' AND s::INTEGER = 12": "s = '12'",
    }.items():
        assert member.ids(guarded) == member.where(plain) != [], guarded


def test_what_fails_in_duckdb_fails_with_the_cause(member):
    for condition, cause in {
        "6 // i > 1": "division by zero",
        "m % 0 > 1": "division by zero",
        "d // 0 > 1": "division by zero",
        "i8 * 100 > i": "overflows TINYINT",
        "u8 - 1 > i": "overflows UTINYINT",
        "d::INTEGER > i": "cannot be cast from DOUBLE to INTEGER",
        "ts > '2025-03-10 14'": "'2025-03-10 14' cannot be cast from VARCHAR to TIMESTAMP",
        "s < 1": "VARCHAR and INTEGER cannot be compared",
        "s + 1 > 0": "VARCHAR + INTEGER is not supported",
        "0 < i < 5": "chains comparisons",
        "s LIKE 'a$' ESCAPE '$'": "ends with its escape character",
        "header.sec = 1": "column 'header.sec' does not exist in member 'm'",
    }.items():
        with pytest.raises(duckdb.Error):
            member.expected(condition)
        with pytest.raises(duckdb.Error, match=re.escape(cause)):
            member.ids(condition)


def test_what_we_lack_is_refused_by_name(member):
    for condition, name in {
        "strip_accents(s) = 'a'": "strip_accents(VARCHAR) is not supported",
        "sum(i) > 1": "sum(INTEGER) is not supported",
        "i IN (SELECT 1)": "a subquery is not supported",
        "i::BIT IS NULL": "the type BIT is not supported",
        "i + 1": "a condition is of type INTEGER",
    }.items():
        with pytest.raises(duckdb.Error, match=re.escape(name)):
            member.ids(condition)


def test_what_duckdb_lacks_has_lances_meaning(member):
    for ours, duckdbs in {
        "`odd ``name` = 1": '"odd `name" = 1',
        "`header.Seq` = 1": "header.seq = 1",
        "ns = TIMESTAMP '2025-03-10 14:00:00.000000001'": f"epoch_ns(ns) = {NANOS + 1}",
        "ts = '2025-03-10 16:00:00+02:00'": "ts = '2025-03-10 14:00'",
        "nanos >= INTERVAL '1 ns' AND nanos < '5ms'": "nanos = 1",
        "CAST(i8 AS BIGINT UNSIGNED) = 1 AND i8 >= 0": "i8 = 1",
        "bytes = X'6162'": "bytes = 'ab'",
        "is_valid(s) AND regexp_like(s, 'B', 'i')": "s ILIKE '%b%'",
        "contains_tokens(s, 'b a')": r"regexp_matches(s, 'a\Wb')",
        "ts > to_timestamp('2025-03-10T14:00:00')": "ts > '2025-03-10 14:00'",
        "date_bin(INTERVAL 1 HOUR, ts) = '2025-03-10 14:00'": "hour(ts) = 14",
        "arrow_cast(i, 'Utf8') = '25' OR nanvl(d, 0.25) = 0.25": "i = 25 OR isnan(d)",
        "signum(i) = 1 AND iszero(d) AND nvl2(i, 1, 2) = 1 OR i = 2": "i > 0 AND d = 0 OR i = 2",
        "array_max(list) = 3 AND NOT empty(list) AND array_ndims(vector) < 9": (
            "list[3] = 3 AND vector IS NOT NULL"
        ),
        "initcap(s) = 'Abc' OR to_char(day, '%Y') = '2025'": "s = 'abc' OR year(day) = 2025",
        "get_field(named_struct('a', i), 'a') = 1": "i = 1",
        "ts < now() AND random() < 2 AND len(uuid()) = 36": "ts IS NOT NULL",
        "encode(sha256(s), 'hex') LIKE 'ca97%'": "s = 'a'",
        "list_remove(list, 1) = [2, 3] AND arrow_typeof(i) = 'Int32'": "list[3] = 3",
    }.items():
        assert member.ids(ours) == member.where(duckdbs) != [], ours


def test_json_maps_and_uuids(con, tmp_path):
    rows = {
        "id": [1, 2, 3],
        "j": pa.array(['{"a": {"n": 7}, "b": "x", "c": [1, 2]}', '{"b": "y"}', None], pa.json_()),
        "map": pa.array([{"k": 1}, {"j": 2}, None], pa.map_(pa.string(), pa.int32())),
        "uuid": pa.array([bytes(15) + bytes([n]) for n in (1, 2, 3)], pa.uuid()),
    }
    member = Member(con, tmp_path, pa.table(rows))
    for condition in [
        "json_get_string(j, 'b') = 'x'",
        "json_get_int(json_get(j, 'a'), 'n') = 7",
        "json_extract(j, '$.b') = '\"x\"'",
        "json_exists(j, '$.c') AND json_array_length(j, '$.c') = 2",
        "json_array_contains(j, '$.c', 2)",
        "map['k'] = 1 AND map.k = 1 AND map_keys(map) = ['k'] AND map_values(map)[1] = 1",
        "uuid = '00000000-0000-0000-0000-000000000001'",
    ]:
        assert member.ids(condition) == [1], condition


def test_a_list_of_100000_items(member):
    items = ", ".join(str(-2 * n - 1) for n in range(100_000))
    assert member.ids(f"-id IN ({items})") == member.ids("id % 2 = 1")


def test_summaries_and_indices_drop_no_row_that_passes(con, tmp_path):
    count = 40_000
    rows = pa.table(
        {
            "id": range(count),
            "key": [None if n % 9000 == 0 else "abcd"[n // 10_000] for n in range(count)],
            "timestamp": pa.array([NANOS + n // 2 for n in range(count)]),
        }
    )
    member = Member(con, tmp_path, rows)
    lance.dataset(tmp_path / "m.lance").create_scalar_index("id", "BTREE")
    member.group.call("add_member", "indexed", tmp_path / "m.lance")
    member.group.call("add_relationship", "r", left="m", right="indexed", by=["key"])
    for condition in [
        f"timestamp = {NANOS + 9000}e0",
        f"NOT (timestamp < {NANOS + 19_990}.5 AND id % 2 = 0) AND key = 'd'",
        "key IN ('a', 'x', 'y', 'z', 'w', NULL) AND id > 9990.5",
        "NOT (key <> 'b' OR id % 1000 > 0) OR key IS NULL",
        "timestamp < 1e30 AND id IN (5, 6.5, 7, 8, 9, 10)",
    ]:
        for name in ("m", "indexed"):
            found = member.group.column("id", "scan", name, filter=condition)
            assert found == member.where(condition) != [], condition
