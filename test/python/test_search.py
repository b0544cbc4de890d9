"""Vector search through a view, with and without the pin's index."""

import lance
import numpy as np
import pyarrow as pa
import pytest

import lance_group
from lance_group import LanceGroupError

ROWS = 2000
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 16)).astype("f4")
QUERY = VECTORS[77] + np.float32(0.01)
DISTANCES = {
    "l2": ((VECTORS - QUERY) ** 2).sum(axis=1),
    "dot": 1 - VECTORS @ QUERY,
    "cosine": 1 - VECTORS @ QUERY / np.linalg.norm(VECTORS, axis=1) / np.linalg.norm(QUERY),
}


@pytest.fixture
def group(tmp_path):
    group = lance_group.create_group(tmp_path / "g")
    with group.edit() as edit:
        edit.write_member("frames", {"timestamp": np.arange(ROWS), "embedding": VECTORS})
        edit.write_member("imu", {"timestamp": np.arange(0, ROWS, 2), "v": np.arange(ROWS // 2)})
        edit.add_relationship("near", "frames", "imu")
        edit.add_view("aligned", base="frames", include=["imu"], columns=["timestamp", "imu_v"])
    return group


def nearest(metric="l2", k=5, among=slice(None)):
    rows = np.arange(ROWS)[among]
    return rows[np.argsort(DISTANCES[metric][rows])[:k]].tolist()


@pytest.mark.parametrize("metric", DISTANCES)
def test_the_nearest_rows_come_with_their_matches(group, metric):
    found = group.view("aligned").nearest("embedding", QUERY, 5, metric=metric).to_pydict()
    assert found["timestamp"] == nearest(metric)
    assert found["imu_v"] == [row // 2 for row in nearest(metric)]
    assert found["_distance"] == pytest.approx(DISTANCES[metric][nearest(metric)], abs=1e-4)


def test_filters_come_first_and_an_index_sees_its_own_version(con, group, tmp_path):
    dataset = lance.dataset(tmp_path / "g" / "frames.lance")
    dataset.create_index("embedding", "IVF_FLAT", num_partitions=4)
    version = group.repin().version
    group.delete(["frames"], "timestamp = 77")
    call = """SELECT timestamp FROM lance_group_search(?, 'aligned', vector_column => 'embedding',
                  query => ?, k => 5, filter => ?, version => ?)"""
    for condition, at, expected in [
        ("true", version, nearest()),
        ("true", group.version, nearest(k=6)[1:]),
        ("timestamp % 300 = 0", group.version, nearest(among=slice(None, None, 300))),
        ("timestamp < 2", group.version, nearest(among=slice(2))),
    ]:
        rows = con.execute(call, [group.uri, QUERY.tolist(), condition, at]).fetchall()
        assert [row for (row,) in rows] == expected, condition


def test_rows_without_a_vector_and_bad_queries(group):
    vectors = pa.array([[3.0, 0], None, [1.0, None], [1.0, 0]], pa.list_(pa.float64()))
    rows = group.write_member("m", {"n": range(4), "v": vectors}).scan("m")
    found = rows.select("n").nearest("v", [0, 0])
    assert found.to_pydict() == {"n": [3, 0], "_distance": [1, 9]}
    for column, query, k, message in [
        ("n", [0], 1, "not a vector"),
        ("v", [0, 0, 0], 1, "not of 3 numbers"),
        ("v", [0, 0], 0, "expected 1 to 100,000"),
        ("v", [0, float("nan")], 1, "finite"),
    ]:
        with pytest.raises(LanceGroupError, match=message):
            rows.nearest(column, query, k)
    with pytest.raises(LanceGroupError, match="has 2 numbers for the 16"):
        group.view("aligned").nearest("embedding", [0, 0])
