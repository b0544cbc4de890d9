"""The as-of join over members that pylance wrote, in layouts and types that SQL cannot produce."""

import itertools
import random
from decimal import Decimal

import lance
import pyarrow as pa
import pytest

NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Pair:
    """A group with the members `l` and `r`."""

    def __init__(self, con, folder, stored):
        self.con, self.folder, self.stored = con, folder, stored
        self.groups = itertools.count()

    def write(self, name, *fragments, **options):
        for columns in fragments:
            path = self.folder / f"{name}.lance"
            mode = "append" if path.exists() else "create"
            dataset = lance.write_dataset(pa.table(columns), path, mode=mode, **options)
        return dataset

    def join(self, columns, options="", filter=None):
        """Pins the members' latest versions in a new group, and joins them."""
        group = self.folder / f"group{next(self.groups)}"
        self.con.execute(f"CALL lance_group_create('{group}')")
        for name in "lr":
            uri = self.folder / f"{name}.lance"
            self.con.execute(f"CALL lance_group_add_member('{group}', '{name}', '{uri}')")
        arguments = "left => 'l', right => 'r'" + (f", {options}" if options else "")
        if self.stored:
            self.con.execute(f"CALL lance_group_add_relationship('{group}', 'lr', {arguments})")
            arguments = "relationship => 'lr'"
        if filter:
            arguments += f", filter => $${filter}$$"
        query = f"SELECT {columns} FROM lance_group_asof_join('{group}', {arguments})"
        rows = self.con.execute(query).fetchall()
        return [row[0] if len(row) == 1 else row for row in rows]


# A stored relationship has block summaries to plan with, and an ad hoc join has none.
@pytest.fixture(params=["stored", "ad_hoc"])
def pair(request, con, tmp_path):
    return Pair(con, tmp_path, stored=request.param == "stored")


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_fragments_out_of_order_then_deleted_updated_and_compacted(pair, stable_row_ids):
    pair.write("l", {"timestamp": [5]})
    fragments = [{"timestamp": [time], "v": [f"was {time}"]} for time in (9, 2, 4)]
    right = pair.write("r", *fragments, enable_stable_row_ids=stable_row_ids)
    assert pair.join("r_timestamp, r_v") == [(4, "was 4")]
    right.delete("timestamp = 4")
    assert pair.join("r_timestamp, r_v") == [(2, "was 2")]
    right.update({"timestamp": "3"}, where="timestamp = 9")
    assert pair.join("r_timestamp, r_v") == [(3, "was 9")]
    right.optimize.compact_files()
    assert pair.join("r_timestamp, r_v") == [(3, "was 9")]


def test_an_update_moves_a_row_to_the_end_of_its_ties(pair):
    pair.write("l", {"timestamp": [1]})
    right = pair.write("r", {"timestamp": [1, 1, 1], "v": ["a", "b", "c"]})
    assert pair.join("r_v") == ["c"]
    right.update({"v": "'moved'"}, where="v = 'a'")
    assert pair.join("r_v") == ["moved"]
    assert pair.join("r_v", "tie_break => 'earliest'") == ["b"]


def test_a_right_with_every_row_deleted_gives_typed_nulls(pair):
    pair.write("l", {"timestamp": [1, 2]})
    pair.write("r", {"timestamp": [0, 1], "v": pa.array([1, 2], pa.int16())}).delete("true")
    assert pair.join("timestamp, r_v, typeof(r_v)") == [(t, None, "SMALLINT") for t in (1, 2)]


def dictionary(values, indices, index_type="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, index_type), values)


@pytest.mark.parametrize(
    "left_keys",
    [
        pa.array(["a", "b", None]),
        pa.array(["a", "b", None], pa.large_string()),
        dictionary(["unused", "b", "a"], [2, 1, None], "int32"),
    ],
    ids=["string", "large_string", "dictionary"],
)
def test_dictionary_keys_match_by_value_in_every_fragment(pair, left_keys):
    pair.write("l", {"k": left_keys, "timestamp": [2] * 3}, {"k": left_keys, "timestamp": [9] * 3})
    pair.write(
        "r",
        {"k": dictionary(["a", "b"], [0, 1, None]), "timestamp": [1, 2, 2]},
        {"k": dictionary(["b", "a"], [0, 1]), "timestamp": [3, 4]},
    )
    assert pair.join("r_timestamp", "by => ['k']") == [1, 2, None, 4, 3, None]


def test_dictionary_values_are_gathered_across_fragments(pair):
    # Together the fragments hold more values than an 8-bit index can tell apart.
    names = [[f"{fragment}-{n}" for n in range(100)] for fragment in range(3)]
    fragments = [
        {"timestamp": range(100 * at, 100 * at + 100), "v": dictionary(values, range(100))}
        for at, values in enumerate(names)
    ]
    pair.write("l", {"timestamp": range(-1, 300)})
    pair.write("r", *fragments)
    assert pair.join("r_v") == [None, *itertools.chain(*names)]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/Los_Angeles"])
def test_zoned_nanoseconds_survive_in_any_session_zone(pair, zone):
    start = 1_700_000_000 * 10**9
    pair.con.execute(f"SET TimeZone = '{zone}'")
    pair.write("l", {"timestamp": pa.array([start + 500], pa.timestamp("ns", "Europe/Paris"))})
    times = pa.array([start + 100, start + 900], pa.timestamp("ns", "UTC"))
    pair.write("r", {"timestamp": times, "v": [1, 2]})
    assert pair.join("r_v, epoch_ns(r_timestamp)") == [(1, start + 100)]


@pytest.mark.parametrize("kind", [pa.timestamp, pa.duration])
@pytest.mark.parametrize(("left_unit", "right_unit"), list(itertools.combinations(NANOS, 2)))
def test_mixed_units_compare_exactly(pair, kind, left_unit, right_unit):
    # The right rows lie one tick of the finer unit on either side of -7 s and of 7 s.
    second = NANOS["s"] // NANOS[right_unit]
    left = [seconds * NANOS["s"] // NANOS[left_unit] for seconds in (-7, 7)]
    right = [seconds * second + tick for seconds in (-7, 7) for tick in (-1, 1)]
    pair.write("l", {"timestamp": pa.array(left, kind(left_unit))})
    pair.write("r", {"timestamp": pa.array(right, kind(right_unit)), "v": range(4)})
    assert pair.join("r_v", f"tolerance => '1{right_unit}'") == [0, 2]
    assert pair.join("r_v", f"direction => 'forward', tolerance => '1{right_unit}'") == [1, 3]
    too_tight = f"direction => 'nearest', tolerance => '{NANOS[right_unit] - 1}ns'"
    assert pair.join("r_v", too_tight) == [None, None]


@pytest.mark.parametrize(
    "times",
    [
        *(pa.array([1, 3], f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *(pa.array([1.0, 3.0]).cast(f"float{bits}") for bits in (16, 32, 64)),
        pa.array([Decimal(1), Decimal(3)], pa.decimal128(38, 20)),
        pa.array([Decimal(1), Decimal(3)], pa.decimal256(50, 3)),
    ],
    ids=lambda times: str(times.type),
)
def test_every_numeric_type_is_a_time(pair, times):
    pair.write("l", {"timestamp": pa.array([999, 1000, 2999, 3000], pa.duration("ms"))})
    pair.write("r", {"timestamp": times, "v": [1, 3]})
    assert pair.join("r_v", "time_unit => 's'") == [None, 1, 1, 3]


def test_both_date_types_are_times(pair):
    pair.write("l", {"timestamp": pa.array([0, 1, 2, 3], pa.date32())})
    pair.write("r", {"timestamp": pa.array([86_400_000], pa.date64()), "v": [1]})
    assert pair.join("r_v", "tolerance => INTERVAL 1 DAY") == [None, 1, 1, None]


def test_a_nested_time_is_null_where_its_parent_is(pair):
    def headers(stamps, missing):
        stamp = pa.StructArray.from_arrays([pa.array(stamps)], ["stamp"])
        return pa.StructArray.from_arrays([stamp], ["header"], mask=pa.array(missing))

    pair.write("l", {"message": headers([5, 5, None], [False, True, False])})
    pair.write("r", {"message": headers([1, 4, 6], [False, True, False])})
    options = "left_time => 'message.header.stamp', right_time => 'message.header.stamp'"
    assert pair.join("r_message", options) == [{"header": {"stamp": 1}}, None, None]


def test_columns_that_were_added_renamed_and_dropped(pair):
    pair.write("l", {"timestamp": [15, 35]})
    right = pair.write("r", {"old": [0, 0], "n": [1, 2]}, {"old": [0, 0], "n": [3, 4]})
    right.add_columns({"timestamp": "n * 10"})
    right.add_columns(pa.field("unfilled", pa.string()))
    right.alter_columns({"path": "n", "name": "number"})
    right.drop_columns(["old"])
    # A fragment may lack a nullable column.
    pair.write("r", {"timestamp": [34], "unfilled": ["filled"]})
    assert pair.join("*") == [(15, 1, 10, None), (35, None, 34, "filled")]


@pytest.mark.parametrize("file_format", ["legacy", "2.0", "2.1", "2.2"])
def test_every_file_format_with_deleted_rows(pair, file_format):
    options = {"data_storage_version": file_format, "max_rows_per_file": 7_000}
    rows = range(20_000)
    keys = [f"k{n // 5_000}" for n in rows]
    left = pair.write("l", {"k": keys, "timestamp": rows}, **options)
    right = pair.write("r", {"k": keys, "timestamp": rows, "v": list(map(str, rows))}, **options)
    left.delete("timestamp % 3 = 0")
    right.delete("timestamp % 10 != 0")
    expected = [(n, str(n - n % 10)) for n in rows if n % 3]
    assert pair.join("timestamp, r_v", "by => ['k']") == expected
    assert pair.join("r_v", "by => ['k']", filter="timestamp = 14003") == ["14000"]


def naive_match(left, rights, direction, tolerance, exact, tie_break):
    """The position of the right row that `left` matches, straight from the definition."""
    key, time = left
    candidates = [
        (abs(other - time), other, position)
        for position, (other_key, other) in enumerate(rights)
        if None not in (key, time, other)
        and other_key == key
        and (exact or other != time)
        and {"backward": other <= time, "forward": other >= time, "nearest": True}[direction]
        and (tolerance is None or abs(other - time) <= tolerance)
    ]
    closest = sorted(it for it in candidates if it[0] == min(candidates)[0])
    return closest[-1 if tie_break == "latest" else 0][2] if closest else None


@pytest.mark.parametrize("seed", range(18))
def test_random_members_and_options_agree_with_the_definition(pair, seed):
    rng = random.Random(seed)

    def member(name):
        keys, times = ["a", "b", "", "c", None], [*range(60), None]
        rows = [(rng.choice(keys), rng.choice(times)) for _ in range(150)]
        order = rng.choice([lambda _: 0, lambda r: r[1] or 0, lambda r: (str(r[0]), r[1] or 0)])
        rows.sort(key=order)
        columns = {"k": [r[0] for r in rows], "timestamp": [r[1] for r in rows], "id": range(150)}
        dataset = pair.write(name, columns, max_rows_per_file=rng.choice([13, 64, 1000]))
        dataset.delete("id % 11 = 3")
        return {id: row for id, row in enumerate(rows) if id % 11 != 3}

    lefts, rights = member("l"), member("r")
    direction = ["backward", "forward", "nearest"][seed % 3]
    tolerance, exact = rng.choice([None, 0, 2]), rng.choice([True, False])
    tie_break, output = rng.choice(["latest", "earliest"]), rng.choice(["left_outer", "inner"])
    options = (
        f"by => ['k'], direction => '{direction}', allow_exact_match => {exact}, "
        f"tie_break => '{tie_break}', output => '{output}'"
    ) + ("" if tolerance is None else f", tolerance => {tolerance}")
    expected = []
    for id, left in lefts.items():
        position = naive_match(left, rights.values(), direction, tolerance, exact, tie_break)
        if position is not None or output == "left_outer":
            expected.append((id, None if position is None else list(rights)[position]))
    assert pair.join("id, r_id", options) == expected
    in_range = [row for row in expected if lefts[row[0]][1] in range(20, 31)]
    assert pair.join("id, r_id", options, filter="timestamp BETWEEN 20 AND 30") == in_range
