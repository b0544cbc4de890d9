"""Public recordings, imported with no options, against pandas and the published answers."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation, Slerp

DIRECTIONS = ["backward", "forward", "nearest"]


@pytest.fixture
def group(tmp_path):
    return tmp_path / "group"


def import_file(con, group, member, path):
    """Imports `path`, and returns the member's column names and its number of rows."""
    con.execute("CALL lance_group_import(?, ?, ?)", [str(group), member, str(path)])
    scan = con.sql(f"FROM lance_group_scan('{group}', '{member}')")
    return scan.columns, len(scan)


def join(con, group, columns, options):
    return con.execute(
        f"SELECT {columns} FROM lance_group_asof_join('{group}', {options})"
    ).fetchall()


def merge_asof(left, right, **options):
    """For each left time, the right's row as pandas matches it. Times are whole nanoseconds."""
    positions = pd.DataFrame({"t": [row[0] for row in right], "at": range(len(right))})
    merged = pd.merge_asof(pd.DataFrame({"t": left}), positions, on="t", **options)
    return [(None,) * len(right[0]) if pd.isna(at) else right[int(at)] for at in merged["at"]]


def records(path, separator=None):
    lines = path.read_text().splitlines()
    return [line.split(separator) for line in lines if line and not line.startswith("#")]


def nanos(seconds):
    return None if seconds is None else int(Decimal(str(seconds)) * 10**9)


def floats(values):
    return tuple(None if value is None else float(value) for value in values)


def tie_break(direction):
    """pandas takes the last of equal times behind, and the first of those ahead."""
    return "latest" if direction == "backward" else "earliest"


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("file", "rows", "tolerance_ms"), [("imu0.csv", 22_212, 5), ("groundtruth.csv", 13_075, 10)]
)
def test_tum_vi_frames_agree_with_pandas(con, group, data, direction, file, rows, tolerance_ms):
    folder = data / "tum_vi_room4"
    (frame_time,), frame_count = import_file(con, group, "camera", folder / "cam0_times.txt")
    (sample_time, *_), sample_count = import_file(con, group, "sensor", folder / file)
    assert (frame_count, sample_count) == (2_228, rows)

    con.execute(f"""
        CALL lance_group_add_relationship('{group}', 'link', left => 'camera', right => 'sensor',
            left_time => '{frame_time}', right_time => '{sample_time}', time_unit => 'ns',
            direction => '{direction}', tolerance => '{tolerance_ms}ms',
            tie_break => '{tie_break(direction)}');
        CALL lance_group_add_view('{group}', 'aligned', base => 'camera', include => ['sensor'])""")
    ours = con.execute(f"FROM lance_group_view('{group}', 'aligned')").fetchall()

    frames = [int(time) for (time,) in records(folder / "cam0_times.txt")]
    samples = [(int(time), *floats(values)) for time, *values in records(folder / file, ",")]
    expected = merge_asof(frames, samples, direction=direction, tolerance=tolerance_ms * 10**6)
    assert [row[0] for row in ours] == frames
    assert [(row[1], *floats(row[2:])) for row in ours] == expected
    assert sum(row[1] is not None for row in ours) > 2_000


def test_no_tum_vi_frame_lies_exactly_on_an_imu_sample(con, group, data):
    (frame_time,), _ = import_file(con, group, "camera", data / "tum_vi_room4/cam0_times.txt")
    (sample_time, *_), _ = import_file(con, group, "imu", data / "tum_vi_room4/imu0.csv")
    options = f"""left => 'camera', right => 'imu', left_time => '{frame_time}',
        right_time => '{sample_time}', tolerance => 0"""
    assert join(con, group, f'count(*), count("imu_{sample_time}")', options) == [(2_228, 0)]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(("sensor", "rows"), [("accelerometer", 14_070), ("groundtruth", 2_742)])
def test_tum_rgbd_frames_agree_with_pandas(con, group, data, direction, sensor, rows):
    folder = data / "tum_rgbd_fr1_rpy"
    assert import_file(con, group, "rgb", folder / "rgb.txt") == (["timestamp", "filename"], 723)
    assert import_file(con, group, "sensor", folder / f"{sensor}.txt")[1] == rows
    options = f"""left => 'rgb', right => 'sensor', time_unit => 's', tolerance => '8ms',
        direction => '{direction}', tie_break => '{tie_break(direction)}'"""
    ours = join(con, group, "* EXCLUDE (timestamp, filename)", options)

    frames = [nanos(time) for time, _ in records(folder / "rgb.txt")]
    samples = [(nanos(time), *floats(rest)) for time, *rest in records(folder / f"{sensor}.txt")]
    expected = merge_asof(frames, samples, direction=direction, tolerance=8_000_000)
    assert [(nanos(time), *floats(rest)) for time, *rest in ours] == expected
    assert sum(row[0] is not None for row in ours) > 400


def test_tum_rgbd_nearest_depth_agrees_with_pandas_and_the_published_pairs(con, group, data):
    folder = data / "tum_rgbd_fr1_rpy"
    import_file(con, group, "rgb", folder / "rgb.txt")
    assert import_file(con, group, "depth", folder / "depth.txt")[1] == 722
    options = """left => 'rgb', right => 'depth', direction => 'nearest', time_unit => 's',
        tolerance => '20ms', tie_break => 'earliest', output => 'inner'"""
    columns = "timestamp::VARCHAR, filename, depth_timestamp::VARCHAR, depth_filename"
    ours = join(con, group, columns, options)
    assert len(ours) == 723

    frames = [nanos(time) for time, _ in records(folder / "rgb.txt")]
    depths = [(nanos(time), name) for time, name in records(folder / "depth.txt")]
    expected = merge_asof(frames, depths, direction="nearest", tolerance=20_000_000)
    assert [(nanos(row[2]), row[3]) for row in ours] == expected

    # The published pairing uses no depth frame twice. So a pair differs from the nearest one only
    # where that depth frame went to another colour frame.
    published = {rgb: depth for _, rgb, _, depth in records(folder / "rgbd_assoc.txt")}
    nearest = {rgb: depth for _, rgb, _, depth in ours}
    assert len(published) == 694
    differing = [rgb for rgb in published if published[rgb] != nearest[rgb]]
    assert all(nearest[rgb] in published.values() for rgb in differing)
    assert len(differing) == 16


def test_tum_rgbd_one_to_one_gives_the_published_pairs(con, group, data):
    folder = data / "tum_rgbd_fr1_rpy"
    import_file(con, group, "rgb", folder / "rgb.txt")
    import_file(con, group, "depth", folder / "depth.txt")
    options = """left => 'rgb', right => 'depth', direction => 'nearest', time_unit => 's',
        tolerance => '20ms', one_to_one => true, output => 'inner'"""
    published = [(rgb, depth) for _, rgb, _, depth in records(folder / "rgbd_assoc.txt")]
    assert len(published) == 694
    assert join(con, group, "filename, depth_filename", options) == published


def test_tum_vi_poses_at_frames_agree_with_numpy_and_scipy(con, group, data):
    folder = data / "tum_vi_room4"
    (frame_time,), _ = import_file(con, group, "camera", folder / "cam0_times.txt")
    (pose_time, *names), _ = import_file(con, group, "pose", folder / "groundtruth.csv")
    options = f"""left => 'camera', right => 'pose', left_time => '{frame_time}',
        right_time => '{pose_time}', interpolate => 'linear', output => 'inner',
        quaternions => ['{",".join(names[3:])}']"""
    ours = join(con, group, "*", options)

    poses = records(folder / "groundtruth.csv", ",")
    start = int(poses[0][0])
    times = [int(time) - start for time, *_ in poses]
    values = np.array([floats(rest) for _, *rest in poses])
    frames = [int(time) - start for (time,) in records(folder / "cam0_times.txt")]
    frames = [time for time in frames if 0 <= time <= times[-1]]
    assert [row[0] - start for row in ours] == frames
    assert len(frames) > 2_000

    found = np.array([row[2:] for row in ours])
    for axis in range(3):
        assert np.abs(found[:, axis] - np.interp(frames, times, values[:, axis])).max() < 1e-12
    expected = Slerp(times, Rotation.from_quat(values[:, 3:], scalar_first=True))(frames)
    turned = Rotation.from_quat(found[:, 3:], scalar_first=True)
    assert (turned * expected.inv()).magnitude().max() < 1e-12


@pytest.mark.parametrize(
    ("answer", "exact"), [("asof.csv", True), ("allow_exact_matches.csv", False)]
)
def test_trades_get_the_published_quotes(con, group, data, answer, exact):
    folder = data / "trades_quotes"
    assert import_file(con, group, "trades", folder / "trades.csv")[1] == 27
    assert import_file(con, group, "quotes", folder / "quotes.csv")[1] == 16
    options = f"""left => 'trades', right => 'quotes', by => ['ticker'], left_time => 'time',
        right_time => 'time', allow_exact_match => {exact}"""
    columns = """time::TIMESTAMP, ticker, price::DOUBLE, quantity, marketCenter,
        quotes_bid::DOUBLE, quotes_ask::DOUBLE"""
    ours = join(con, group, columns, options)

    def read(name):
        return pd.read_csv(folder / name, parse_dates=["time"])

    def rows(frame):
        return [tuple(None if pd.isna(v) else v for v in row) for row in frame.to_numpy()]

    merged = pd.merge_asof(
        read("trades.csv"), read("quotes.csv"), on="time", by="ticker", allow_exact_matches=exact
    )
    assert ours == rows(read(answer))
    assert ours == rows(merged)
