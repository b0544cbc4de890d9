"""The benchmark harness: its limits, its caches, its server and its expected answers."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from benches import files, report, runs, s3_server, spans, tables
from benches.context import CHECKOUT, Context, sql
from benches.processes import Cost, CutOffError, checked
from benches.workloads import WORKLOADS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness reads /proc")

ENDLESS = sql("SELECT max(hash(range)) FROM range(1000000000000000)")


def answering_one(job: dict[str, object]) -> runs.Prepare:
    return lambda _: lambda: checked(job, [1])


def test_an_engine_that_hangs_or_fails_does_not_stop_the_others(tmp_path: Path) -> None:
    others = {"polars": answering_one(sql("SELECT 2")), "duckdb": answering_one(sql("SELECT 1"))}
    benchmark = runs.Benchmark("name", "shape", answering_one(ENDLESS), others=others)
    engines = ["ours", *others]
    result = runs.measure(benchmark, Context(tmp_path), engines, runs.Effort(2, timeout=1))
    assert list(result.costs) == ["duckdb"] and result.runs["duckdb"] == 2
    assert isinstance(result.failures["ours"], CutOffError) and not result.is_sound
    assert "| cut off after 1 s | **failed** |" in report.row(result, engines)


def test_slow_queries_and_beaten_peers_run_once(tmp_path: Path) -> None:
    def taking(seconds: float) -> runs.Prepare:
        return lambda _: lambda: Cost(seconds, 0, 0, 0, 0)

    others = {"polars": taking(1), "clickhouse": taking(1.5), "duckdb": taking(3)}
    benchmark = runs.Benchmark("name", "shape", taking(6), others=others)
    result = runs.measure(benchmark, Context(tmp_path), runs.ENGINES, runs.Effort(3, once=5))
    assert result.runs == {"ours": 1, "polars": 3, "clickhouse": 3, "duckdb": 1}


def test_a_formulation_that_has_lost_is_cut_off(tmp_path: Path) -> None:
    assert runs.fastest([sql("SELECT 1"), ENDLESS], [1], Context(tmp_path))().seconds > 0
    (remembered,) = (tmp_path / "fastest").iterdir()
    assert "range" not in remembered.read_text()


def test_a_group_is_built_again_only_for_another_build_or_recipe(tmp_path: Path) -> None:
    context, group = Context(tmp_path, extension=tmp_path / "extension"), tmp_path / "group"
    context.extension.touch()
    builds: list[None] = []

    def build() -> int:
        builds.append(group.mkdir())
        return len(builds)

    assert [files.built(group, context, recipe, build) for recipe in "aab"] == [1, 1, 2]
    context.extension.write_text("another")
    assert files.built(group, context, "b", build) == 3


def test_a_baseline_never_gets_our_package(tmp_path: Path) -> None:
    baseline = Context(tmp_path, extension=CHECKOUT / "build/older/lance_group.duckdb_extension")
    assert baseline.packages == CHECKOUT / "build/older/python"


def test_lance_writes_and_reads_through_the_server(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / "bucket").mkdir()
    # Enough for an upload in parts.
    rows = pa.table({"x": np.random.default_rng(0).random(1_500_000)})
    with s3_server.serving(tmp_path / "bucket", delay=0) as server:
        place = {"uri": f"{s3_server.ROOT}/rows.lance", "storage_options": server.options()}
        lance.write_dataset(rows, **place).tags.create("first", 1)
        dataset = lance.write_dataset(rows[:3], mode="append", **place)
        assert dataset.to_table() == pa.concat_tables([rows, rows[:3]])
        assert list(dataset.tags.list()) == ["first"]
        dataset.tags.delete("first")
        assert not dataset.tags.list()


@pytest.mark.parametrize("name", ["ticks-known-at", "intervals"])
def test_the_answers_for_spans_are_those_of_a_search(name: str, tmp_path: Path) -> None:
    workload, layout = WORKLOADS[name], tables.interleaved(400, keys=3, period=tables.SECOND // 4)
    right = replace(workload.rights[0], layout=layout, later=(0.5, 3 * tables.SECOND))
    both = replace(workload.left, layout=layout), right
    paths = [table.path(Context(tmp_path), "lance") for table in both]
    probes, rows = (lance.dataset(path).to_table() for path in paths)
    first, later = (rows[it].to_numpy().astype(np.int64) for it in ("timestamp", "later"))
    keys, matches = rows["key"].to_numpy(), []
    times = probes["timestamp"].to_numpy().astype(np.int64)
    for key, time in zip(probes["key"].to_pylist(), times, strict=True):
        if workload.later == "known_at":
            is_usable = (later <= time) & (time - first <= workload.tolerance)
        else:
            is_usable = time < later
        # The rows are in time order, so the last one is the latest.
        matches.extend(np.flatnonzero((keys == key) & (first <= time) & is_usable)[-1:])
    sums = [rows[it].to_numpy()[matches].sum(dtype=np.float64) for it in right.fields]
    parts = [spans.answer(workload, paths, part, 2) for part in range(2)]
    assert 0 < len(matches) < len(probes)
    assert np.sum(parts, axis=0).tolist()[1:] == [len(matches), *sums]
