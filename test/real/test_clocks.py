"""Clocks that are estimated from public recordings."""

import numpy as np
import pyarrow as pa
import pytest

import lance_group

SHIFTS = [0, 0.0013, -0.0377, 0.08, -0.5021, 2.4, -2.4]


def test_shifted_tum_vi_poses_come_back_to_the_gyro(data, tmp_path):
    def read(name):
        path = data / "tum_vi_room4" / name
        times = np.loadtxt(path, delimiter=",", usecols=0, dtype=np.int64)
        return times, np.loadtxt(path, delimiter=",")[:, 1:]

    (imu_times, imu), (pose_times, poses) = read("imu0.csv"), read("groundtruth.csv")
    turns = poses[:, 3:] / np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    angles = 2 * np.arccos(np.abs((turns[4:] * turns[:-4]).sum(axis=1)).clip(0, 1))
    spans = pose_times[4:] - pose_times[:-4]
    middles, rates = pose_times[:-4] + spans // 2, angles / spans * 1e9

    gyro, mocap = [], []
    for key, shift in enumerate(SHIFTS):
        axes = dict(zip("xyz", imu[:, :3].T, strict=True))
        gyro.append(pa.table({"k": [key] * len(imu), "timestamp": imu_times, **axes}))
        times = middles + round(shift * 1e9)
        mocap.append(pa.table({"k": [key] * len(rates), "timestamp": times, "rate": rates}))
    group = lance_group.create_group(tmp_path / "g")
    group.write_member("gyro", pa.concat_tables(gyro))
    group.write_member("mocap", pa.concat_tables(mocap))
    group.add_relationship("link", "gyro", "mocap", by=["k"], time_unit="ns")
    found = group.clocks(
        "link", left_signal="sqrt(x * x + y * y + z * z)", right_signal="rate", max_offset="3s"
    )
    assert all(found["confident"].to_pylist())
    assert -found["offset_seconds"].to_numpy() == pytest.approx(SHIFTS, abs=2e-4)


def test_the_husky_imu_drifts_against_its_arrival(con, data, tmp_path):
    bag = data / "logs/ros1/husky_test1.bag"
    con.execute("CALL lance_group_ingest(?, ?)", [str(tmp_path), str(bag)])
    group, drifts = lance_group.open_group(tmp_path), {}
    for name in group.members()["name"].to_pylist():
        if "header" not in group.scan(name).schema.names:
            continue
        query = """SELECT drift_ppm FROM lance_group_clocks(?, NULL, left => ?, right => ?,
            by => ['session_id'], left_time => 'log_time', right_time => 'header.stamp',
            reference => 'log_time')"""
        ((drifts[name],),) = con.execute(query, [str(tmp_path), name, name]).fetchall()
    assert drifts.pop("imu_data") == pytest.approx(-39, abs=2)
    assert drifts
    assert all(abs(drift) < 1 for drift in drifts.values())
