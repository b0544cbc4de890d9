"""Action chunks on a real LeRobot data set."""

import pyarrow as pa
import pyarrow.parquet as pq

import lance_group


def test_sixteen_steps_are_the_next_sixteen_actions(data, tmp_path):
    files = sorted((data / "lerobot_g1" / "data").rglob("*.parquet"))
    group = lance_group.create_group(tmp_path / "g").import_files("frames", files)
    chunk = {"source": "frames", "by": "episode_index", "steps": list(range(16))}
    group.add_view("train", base="frames", joins={"next": chunk | {"columns": ["action"]}})

    expected = []
    for file in files:
        actions = pq.read_table(file)["action"].to_pylist()
        expected += [(actions + [None] * 16)[frame : frame + 16] for frame in range(len(actions))]
    found = group.view("train").to_table()["next_action"]
    assert len(expected) > 100 and pa.types.is_list(found.type)
    assert found.to_pylist() == expected
