"""A table with awkward values of many types, and random expressions on it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import pyarrow as pa

ROWS = 48
NOON = datetime(2025, 3, 10, 14)
TIMES = [NOON, NOON + timedelta(seconds=1.5), datetime(2024, 1, 31), datetime(1969, 12, 31, 23, 59)]
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, -1.5, 2.5, 3.5, 1e-7, 12345.678, nan, -nan, inf, -inf]
TEXTS = ["", "a", "abc", "A_b%", " a b ", "é,ß,İ", "a\\b", "12", "a\nb"]
NANOS = 1_741_615_200 * 10**9

COLUMNS = {
    "i8": (pa.int8(), [0, 1, -1, 2, 7, -5]),
    "u8": (pa.uint8(), [0, 1, 2, 3, 9]),
    "i16": (pa.int16(), [1, -2, 3, 100]),
    "i": (pa.int32(), [0, 1, 2, 3, -1, -7, 25, 1000]),
    "u32": (pa.uint32(), [1, 2, 4_000_000_000]),
    "l": (pa.int64(), [1, -3, 15, 2**53, 2**53 + 1, -(2**40)]),
    "u": (pa.uint64(), [0, 2, 2**63, 2**64 - 1]),
    "f": (pa.float32(), FLOATS),
    "d": (pa.float64(), FLOATS),
    "x": (pa.float64(), [0.5, 1.5, -2.5, 0.285, 99.995, 1 / 3]),
    "m": (pa.decimal128(9, 2), [Decimal(it) for it in ("0", "2.5", "-2.5", "12.35", "0.1")]),
    "wide": (pa.decimal128(30, 10), [Decimal(it) for it in ("1.5", "-1234567890.0123456789")]),
    "b": (pa.bool_(), [True, False]),
    "s": (pa.string(), TEXTS),
    "long": (pa.large_string(), TEXTS),
    "kind": (pa.dictionary(pa.int8(), pa.string()), ["a", "abc", "B"]),
    "digits": (pa.string(), ["1", " 12 ", "2.5", "-3", "1e2"]),
    "ts": (pa.timestamp("us"), TIMES),
    "ms": (pa.timestamp("ms"), TIMES),
    "ns": (pa.timestamp("ns"), [NANOS, NANOS + 1, NANOS + 123_456_789, NANOS - 500]),
    "zoned": (pa.timestamp("us", "Europe/Berlin"), TIMES),
    "day": (pa.date32(), [date(2025, 3, 10), date(2024, 2, 29), date(1969, 12, 31)]),
    "clock": (pa.time64("us"), [time(14), time(0, 0, 1, 500_000)]),
    "span": (pa.duration("ms"), [0, 90_000, -1500, 86_400_000]),
    "nanos": (pa.duration("ns"), [0, 1, 5_000_000]),
    "bytes": (pa.binary(), [b"", b"ab", b"\xff"]),
    "list": (pa.list_(pa.int32()), [[], [1], [1, 2, 3], [None, 2]]),
    "tags": (pa.large_list(pa.string()), [[], ["a"], ["abc", None, "a"]]),
    "vector": (pa.list_(pa.float32(), 2), [[0.1, -0.0], [nan, 2.5]]),
    "header": (
        pa.struct({"Seq": pa.int32(), "frame": pa.struct({"id": pa.string()})}),
        [{"Seq": 1, "frame": {"id": "a"}}, {"Seq": None, "frame": None}],
    ),
    "points": (pa.list_(pa.struct({"z": pa.int32()})), [[], [{"z": 1}, {"z": 2}]]),
    "odd `name": (pa.int32(), [1, 2]),
}


def table(random):
    """Each column has each of its values, and NULL."""
    columns = {"id": pa.array(range(1, ROWS + 1))}
    for name, (kind, values) in COLUMNS.items():
        repeated = (([*values, None]) * ROWS)[:ROWS]
        columns[name] = pa.array(random.sample(repeated, ROWS), kind)
    return pa.table(columns)


# For each kind of value, its leaves and then the forms that have others inside, in braces.
GRAMMAR = {
    "whole": (
        "i8; u8; i16; i; I; u32; l; u; nanos; header.seq; list[1]; list[-1]; 0; 1; 2; 3; (-2); 300",
        """{whole} + {whole}; {whole} - {whole}; {whole} * {whole}; - {whole}; abs({whole});
        {whole} // nullif({whole}, 0); {whole} % nullif({whole}, 0); {whole} // 2; {whole} % 3;
        ({whole} & {whole}); ({whole} | {whole}); ({whole} >> 1); TRY_CAST({number} AS INTEGER);
        TRY_CAST({number} AS UTINYINT); TRY_CAST({text} AS BIGINT); length({text}); sign({number});
        strpos({text}, {text}); coalesce({whole}, {whole}); greatest({whole}, {whole});
        CASE WHEN {truth} THEN {whole} ELSE {whole} END; CASE {whole} WHEN 1 THEN {whole} END;
        hour({time}); dayofweek({time}); extract(year FROM {time}); millisecond({time});
        epoch_ms({time}); epoch_us({span}); date_diff('day', {time}, {time}); ({truth})::INTEGER;
        round({whole}, -1); list[{small}]; len(list[{small}:{small}]); ({whole})""",
    ),
    "small": ("i8; u8; 0; 1; 2; (-1); (-3); 9", "{small} + 1"),
    "number": (
        "f; d; x; m; wide; vector[1]; i; l; 0.1; 2.5; (-0.5); 1e0; 1e-1; 0.0; 'nan'::DOUBLE; NULL",
        """{whole}; {number} + {number}; {number} - {number}; {number} * {number}; - {number};
        {number} / {number}; {number} % 2; {number} // 2.0; {number} ^ 2; abs({number});
        sqrt({number}); ln({number}); sin({number}); floor({number}); ceil({number});
        round({number}); round({number}, 1); trunc({number}); atan2({number}, {number});
        TRY_CAST({number} AS FLOAT); ({number})::DOUBLE; TRY_CAST({number} AS DECIMAL(9, 1));
        coalesce({number}, {number}); (least({number}, {number}) + 0); nullif({number}, {number});
        if({truth}, {number}, {number}); epoch({time}); ({number})""",
    ),
    "text": (
        "s; long; kind; digits; header.frame.id; tags[1]; 'a'; ''; 'b'; ','; 'é'",
        """({text} || {text}); lower({text}); upper({text}); trim({text}); rtrim({text}, {text});
        substring({text}, {small}); substring({text}, {small}, {small}); left({text}, {small});
        right({text}, {small}); replace({text}, {text}, {text}); concat({text}, {whole});
        split_part({text}, {text}, {small}); concat_ws({text}, {text}, {text}); s[{small}];
        s[{small}:{small}]; coalesce({text}, {text}); ({whole})::VARCHAR; least({text}, {text})""",
    ),
    "time": (
        "ts; ms; ns; day; TIMESTAMP '2025-03-10 14:00'; DATE '2024-01-31'",
        """({time} + {span}); ({time} - {span}); ({time} + INTERVAL 1 MONTH); ({time})::DATE;
        ({time})::TIMESTAMP_S; ({time})::TIMESTAMP; date_trunc('hour', {time}); (day + {small});
        date_trunc('week', {time}); date_trunc('quarter', {time}); coalesce({time}, {time});
        time_bucket(INTERVAL 7 MINUTE, ({time})::TIMESTAMP)""",
    ),
    "span": (
        "span; INTERVAL 90 SECOND; INTERVAL '1 day 2 hours'; INTERVAL '1.5 seconds'; (ts - ms)",
        """({span} + {span}); (- {span}); ({span} * {small}); (INTERVAL ({small}) MINUTE);
        (({time})::TIMESTAMP - {time}); to_seconds(x)""",
    ),
    "comparison": ("=; <>; <; <=; >; >=; IS DISTINCT FROM; IS NOT DISTINCT FROM", "="),
    "truth": (
        "b; true; i > 1; s = 'a'; d < 1",
        r"""{whole} {comparison} {whole}; {number} {comparison} {number};
        {whole} {comparison} {number}; {text} {comparison} {text}; {time} {comparison} {time};
        {span} {comparison} {span}; {truth} AND {truth}; {truth} OR {truth}; NOT {truth};
        ({truth}); ({truth}) IS NOT TRUE; ({truth}) IS FALSE; {number} IS NULL; isnan({number});
        {number} BETWEEN {number} AND {number}; {whole} NOT IN ({whole}, {number});
        {number} IN (0, 1, 2.5, 0.1, -1.5, 3); {whole} NOT IN (0, 1, 2, 2.5, 300, NULL);
        {text} IN ('a', 'abc', '', '12', 'B', {text}); {text} LIKE {text}; {text} LIKE 'a%';
        {text} NOT LIKE '_\_'; {text} ILIKE '%B$%' ESCAPE '$'; contains({text}, {text});
        starts_with({text}, {text}); regexp_matches({text}, '^\w+$'); list_contains(list, {whole});
        coalesce(ts, {time}) {comparison} '2025-03-10 14:00'""",
    ),
}


def expression(random, kind, depth):
    """Parentheses are left out where SQL allows it, so precedence is tested too."""
    leaves, forms = GRAMMAR[kind]
    choices = leaves if depth <= 0 or kind == "comparison" else forms
    form = random.choice(choices.split(";")).strip()
    return re.sub(
        r"\{(\w+)\}", lambda inner: expression(random, inner[1], random.randrange(depth)), form
    )
