"""Samples, batches, statistics and splits."""

import multiprocessing
import pickle
import re
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from media import with_steps
from numpy.testing import assert_allclose, assert_array_equal

import lance_group
from lance_group import InvalidError, NotFoundError
from lance_group.training import stats
from lance_group.training.order import Order, permute


@pytest.fixture
def group(tmp_path):
    return lance_group.create_group(tmp_path / "g")


def rows_of(group, table):
    return group.write_member("m", table, mode="overwrite").scan("m")


def numbers_in(batches):
    return [batch["n"].tolist() for batch in batches]


def test_each_type_becomes_a_writable_array(group):
    tensors = np.arange(12, dtype="u1").reshape(2, 2, 3)
    table = {
        "n": pa.array([1, 2], pa.int16()),
        "text": ["a", "b"],
        "time": pa.array([5, 6], pa.timestamp("ns")),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "pose": [{"x": 1.0, "names": ["p"]}, {"x": 2.0, "names": ["q"]}],
        "matrix": [[[1], [2]], [[3], [4]]],
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "tags": pa.array([[("k", 1)], [("l", 2)]], pa.map_(pa.string(), pa.int8())),
    }
    samples = rows_of(group, table).samples()
    sample = samples[-1]
    texts = {key: sample.pop(key) for key in ("text", "pose.names", "tags.key")}
    assert texts == {"text": "b", "pose.names": ["q"], "tags.key": ["l"]}
    assert {key: (it.dtype.name, it.tolist()) for key, it in sample.items()} == {
        "n": ("int16", 2),
        "time": ("int64", 6),
        "vector": ("float32", [3, 4]),
        "pose.x": ("float64", 2),
        "matrix": ("int64", [[3], [4]]),
        "tensor": ("uint8", tensors[1].tolist()),
        "tags.value": ("int8", [2]),
    }
    assert all(it.flags.writeable for it in sample.values())
    assert samples.batch([1, 0, 1])["vector"].tolist() == [[3, 4], [1, 2], [3, 4]]
    assert [it["text"] for it in samples] == ["a", "b"]
    with pytest.raises(IndexError, match="sample 2 is out of range"):
        samples[2]


@pytest.mark.parametrize(
    ("pad", "expected"),
    [
        ("edge", [[1, 1, 2], [3, 3, 4], [5, 5, 5], [0] * 3]),
        ("zero", [[0, 1, 2], [3, 0, 4], [5, 0, 0], [0] * 3]),
    ],
)
def test_steps_are_padded_whatever_else_is_in_the_batch(group, pad, expected):
    steps = [[None, 1, 2], [3, None, 4], [5, None, None], None]
    vectors = [row and [it and [it, it] for it in row] for row in steps]
    table = with_steps(pa.table({"x": steps, "v": vectors}), 3, "x", "v")
    samples = rows_of(group, table).samples(pad=pad)
    masks = [[it is None for it in row or [None] * 3] for row in steps]
    for indices in ([0, 1, 2, 3], [3], [2]):
        batch = samples.batch(indices)
        assert_array_equal(batch["x"], np.array(expected)[indices], strict=True)
        assert_array_equal(batch["v"], np.stack([batch["x"]] * 2, axis=2), strict=True)
        assert (
            batch["x_is_pad"].tolist() == batch["v_is_pad"].tolist() == [masks[i] for i in indices]
        )


def test_a_null_is_nan_or_masked_or_refused(group):
    rows = rows_of(group, {"f": [1.5, None], "v": [[1.0, None], None], "n": [1, None]})
    sample = rows.select("f", "v").samples()[1]
    assert_array_equal(sample["f"], np.nan)
    assert_array_equal(sample["v"], [np.nan, np.nan], strict=True)
    with pytest.raises(InvalidError, match=r"'n' in row 1 is NULL.*nulls='mask'"):
        rows.samples()[1]
    assert {key: it.tolist() for key, it in rows.samples(nulls="mask").batch([0, 1]).items()} == {
        "f": [1.5, 0],
        "f_is_null": [False, True],
        "v": [[1, 0], [0, 0]],
        "v_is_null": [True, True],
        "n": [1, 0],
        "n_is_null": [False, True],
    }


def test_lists_of_several_lengths_are_samples_but_no_batch(group):
    samples = rows_of(group, {"v": [[1], [2], [3, 4]]}).samples()
    assert [it["v"].tolist() for it in samples.__getitems__([2, 0])] == [[3, 4], [1]]
    assert next(samples.batches(2, shuffle=False))["v"].tolist() == [[1], [2]]
    with pytest.raises(InvalidError, match=r"shapes \(1,\) and \(2,\) in rows 0 and 2"):
        samples.batch([0, 1, 2])


def test_a_permutation_is_uniform_and_stays_as_released():
    firsts = [permute(np.arange(1), 5, str(seed))[0] for seed in range(500)]
    assert np.bincount(firsts).min() > 70
    assert permute(np.arange(4), 10**12, "0 0").tolist() == [
        667510876563,
        504443155512,
        246426973659,
        509323004996,
    ]


@pytest.mark.parametrize("block_size", [None, 7])
def test_ranks_get_equally_many_batches_and_no_sample_twice(block_size):
    random = np.random.default_rng(0)
    for total, size, world, drop in random.integers([0, 1, 1, 0], [150, 9, 5, 2], (60, 4)).tolist():
        orders = [
            Order(total, size, "k", rank, world, drop, block_size, 3) for rank in range(world)
        ]
        (count,) = {len(order) for order in orders}
        taken = [order.samples(0, count).tolist() for order in orders]
        every = [number for own in taken for number in own]
        assert len(set(every)) == len(every)
        assert set(every) <= set(range(total))
        assert total - len(every) < (world * size if drop else world)
        assert orders[0].samples(2, count).tolist() == taken[0][2 * size :]


@pytest.mark.parametrize("options", [{}, {"block_size": 10, "buffer_size": 30}])
def test_batches_resume_without_reading_what_they_skip(group, monkeypatch, options):
    samples = rows_of(group, {"n": range(203)}).samples()
    whole = numbers_in(samples.batches(8, seed=3, threads=1, **options))
    assert sorted(n for batch in whole for n in batch) == list(range(203))
    assert whole == numbers_in(samples.batches(8, seed=3, threads=3, **options))
    assert whole != numbers_in(samples.batches(8, seed=3, epoch=1, **options))
    read, take = [], lance_group.Rows.take
    monkeypatch.setattr(lance_group.Rows, "take", lambda it, n: read.extend(n) or take(it, n))
    resumed = samples.batches(8, seed=3, start=17, **options)
    assert len(resumed) == 9
    assert numbers_in(resumed) == whole[17:]
    assert sorted(read) == sorted(n for batch in whole[17:] for n in batch)
    assert list(samples.batches(8, start=99, **options)) == []


def test_a_buffer_is_read_as_a_few_runs():
    buffer = np.sort(Order(10**9, 32, "k", 1, 4, False, 64, 8).samples(8, 16))
    assert 3 <= (np.diff(buffer) != 1).sum() + 1 <= 6


def test_dropped_batches_have_read_little_and_leave_no_thread(group, monkeypatch):
    samples = rows_of(group, {"n": range(500), "data": [b"x"] * 500}).samples()
    read, take = [], lance_group.Rows.take
    monkeypatch.setattr(lance_group.Rows, "take", lambda it, n: read.extend(n) or take(it, n))
    next(samples.batches(4, threads=2))
    for _ in range(3000):
        if not (left := [it for it in threading.enumerate() if "lance-group-" in it.name]):
            break
        time.sleep(0.01)
    assert not left
    assert len(read) <= 4 * 6


def test_bad_options_are_refused_at_once(group):
    rows = rows_of(group, {"n": [1]})
    for options in ({"rank": 1}, {"start": -1}, {"threads": 0}, {"block_size": 0}, {"seed": 0.5}):
        with pytest.raises(InvalidError, match=f"'{next(iter(options))}' is"):
            rows.samples().batches(1, **options)
    with pytest.raises(InvalidError, match="'pad' is 'wrap'"):
        rows.samples(pad="wrap")
    with pytest.raises(InvalidError, match="only bytes are decoded"):
        rows.samples(decode=["n"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_samples_survive_pickling_and_fork(group):
    samples = rows_of(group, {"n": range(9)}).filter("n > 2").samples()
    assert samples[0]["n"] == pickle.loads(pickle.dumps(samples))[0]["n"] == 3
    context = multiprocessing.get_context("fork")
    queue = context.SimpleQueue()
    child = context.Process(target=lambda: queue.put(numbers_in(samples.batches(4))))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert queue.get() == numbers_in(samples.batches(4))


def test_stats_equal_numpys_and_pass_over_nulls(group):
    values = np.random.default_rng(0).normal(1e9, [1, 5], (300, 2))
    values[7, 1] = values[9] = np.nan
    table = {
        "v": [None if at == 9 else row for at, row in enumerate(values.tolist())],
        "s": [{"n": at if at else None, "text": "a"} for at in range(300)],
        "text": ["a"] * 300,
    }
    rows = rows_of(group, table)
    found = rows.stats()
    assert list(found) == ["v", "s.n"]
    expected = {
        name: getattr(np, f"nan{name}")(values, 0) for name in ("mean", "std", "min", "max")
    }
    expected |= {f"q{it:02}": np.nanpercentile(values, it, 0) for it in (1, 50, 99)}
    assert list(found["v"]) == [*expected, "count"]
    for name, value in expected.items():
        assert_allclose(found["v"][name], value, rtol=0, atol=1e-5)
    assert found["v"]["count"].tolist() == [299, 298]
    assert (found["s.n"]["count"], found["s.n"]["mean"]) == (299, 150)
    assert rows.filter("text = 'b'").stats("s")["s.n"]["count"] == 0
    with pytest.raises(InvalidError, match="'text' holds no numbers"):
        rows.stats(["text"])
    with pytest.raises(InvalidError, match="several shapes"):
        rows_of(group, {"v": [[1], [2, 3]]}).stats()


def test_quantiles_of_more_values_than_are_kept_are_close_in_rank(monkeypatch):
    monkeypatch.setattr(stats, "_EXACT_VALUES", 4096)
    values = np.random.default_rng(0).standard_cauchy((200_000, 2))
    values[:, 1].sort()
    summary = stats.Summary((2,))
    for part in np.array_split(values, 77):
        summary.add(part)
    found = summary.result([1, 50, 99])
    assert sum(summary._sizes) < 20_000
    assert_allclose(found["std"], values.std(0))
    for percent in (1, 50, 99):
        assert_allclose((values < found[f"q{percent:02}"]).mean(0), percent / 100, atol=0.002)


def keys_by_side(rows, by="key", seed=0):
    parts = rows.split(by=by, fractions={"train": 0.8, "val": 0.2}, seed=seed)
    return {name: set(part.to_table()["key"].to_pylist()) for name, part in parts.items()}


def test_a_keys_side_depends_only_on_the_key_and_the_seed(group):
    many = keys_by_side(rows_of(group, {"key": [None, *range(6000)] * 2}))
    assert not many["train"] & many["val"]
    assert len(many["train"] | many["val"]) == 6001
    assert 1100 < len(many["val"]) < 1300
    few = rows_of(group, {"key": pa.array(range(50, 0, -1), pa.uint8())})
    assert keys_by_side(few)["val"] == many["val"] & set(range(1, 51)) == {32, 3, 13, 46, 23, 29}
    assert keys_by_side(few, seed=1) != keys_by_side(few)


def test_a_side_is_rows_like_any_other(group, tmp_path):
    rows = rows_of(group, {"key": [f"it's {n // 3}" for n in range(90)], "n": range(90)})
    parts = rows.select("n").split("key", {"a": 0.5, "b": 0.5, "none": 0})
    a, b = (parts[name].to_table()["n"].to_pylist() for name in "ab")
    assert sorted(a + b) == list(range(90))
    assert not {n // 3 for n in a} & {n // 3 for n in b}
    part = pickle.loads(pickle.dumps(parts["a"]))
    assert part.count_rows() == len(a)
    assert part.take([-1, 4])["n"].to_pylist() == [a[-1], a[4]]
    assert pa.table(part.filter("n > 40"))["n"].to_pylist() == [n for n in a if n > 40]
    assert part.to_lance(tmp_path / "a.lance").to_table()["n"].to_pylist() == a
    assert numbers_in(part.samples().batches(99, shuffle=False)) == [a]
    assert part.stats()["n"]["mean"] == pytest.approx(np.mean(a))
    again = part.split("key", {"x": 0.5, "y": 0.5})
    assert all(it.count_rows() for it in again.values())
    assert sum(it.count_rows() for it in again.values()) == len(a)
    assert list(parts["none"].samples().batches(4)) == []
    assert "part 'a'" in repr(part)
    with pytest.raises(InvalidError, match="add up to 1"):
        rows.split("key", {"a": 0.5, "b": 0.6})
    with pytest.raises(NotFoundError, match="column 'episode'"):
        rows.split("episode", {"a": 1})


def test_the_manual_prints_what_it_says(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).resolve().parents[2] / "docs/training.md").read_text()
    code = "".join(re.findall(r"```python\n([^`]*)```", page))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)


def test_a_list_of_fractions_a_slice_and_a_mask_are_refused(group):
    rows = rows_of(group, {"n": range(3)})
    with pytest.raises(InvalidError, match="give each part a name"):
        rows.split("n", [0.8, 0.2])
    samples, mask = rows.samples(), np.array([True, False, True])
    with pytest.raises(InvalidError, match=r"slice\(0, 3, None\) is not.*batch\(range"):
        samples[0:3]
    for given in (mask, mask.tolist()):
        with pytest.raises(InvalidError, match="flatnonzero"):
            samples.batch(given)
    assert samples.batch(np.flatnonzero(mask))["n"].tolist() == [0, 2]


def test_the_element_that_is_null_is_named(group):
    points = [[{"x": 1.0, "n": 1}] * 2, [{"x": None, "n": 1}, {"x": 1.0, "n": None}]]
    rows = rows_of(group, {"v": [[1, 2, 3], [4, 5, None]], "p": points})
    for column, problem in [("v", "'v' in row 1 is NULL at v[2] "), ("p", "NULL at p[1].n ")]:
        with pytest.raises(InvalidError, match=re.escape(problem) + ".*result_filter"):
            rows.select(column).samples().batch([0, 1])
