"""What is measured, and the figures that it has to reach.

Each workload joins backward by key and keeps every left row. Its query counts the matches, and
sums one left value and all right values.
"""

from dataclasses import dataclass, replace
from typing import Literal

from . import tables
from .tables import MILLISECOND, SECOND, START, Table

MB = 1_000_000
Metric = Literal["seconds", "peak_bytes", "read_bytes"]
# As `Target.versus`: the faster of Polars and DuckDB on the same workload.
PEERS = "the fastest peer"


@dataclass(frozen=True)
class Target:
    """Our `metric` is at most `limit`, or at most `limit` times that of `versus`."""

    metric: Metric
    limit: float
    # `PEERS`, or the name of another workload.
    versus: str | None = None


@dataclass(frozen=True)
class Slice:
    """The left rows of one key, from `start` up to but not including `stop`."""

    key: str
    start: int
    stop: int


@dataclass(frozen=True)
class Workload:
    """One query. With no `rights` it is a scan of `left`."""

    name: str
    shape: str
    left: Table
    rights: tuple[Table, ...]
    tolerance: int | None
    targets: tuple[Target, ...] = ()
    only: Slice | None = None
    # Whether `only` is a plain WHERE on the v2 build, rather than `filter =>`.
    pushdown: bool = False
    select_payload: bool = True
    # Instead of a match: how far back each left row's window reaches.
    window: int | None = None
    # In place of `left`: the step at which the first right table is resampled. Any others are
    # joined to its ticks, without a tolerance.
    every: int | None = None
    # Whether `left` is given to the query as a Parquet file, in place of the member.
    own_rows: bool = False
    # The option that names the right's column `later`, in a known-at or an interval join.
    later: Literal["known_at", "right_end"] | None = None
    # Whether `every` gives bars of the right: open, high, low, close and a weighted mean.
    bars: bool = False
    # Whether the right has a clock. It moves nothing, so that the answer stays the same.
    clock: bool = False
    # DuckDB settings for our engine.
    settings: tuple[str, ...] = ()
    # Whether the other engines are timed too. Our answer is checked either way.
    peers: bool = True
    # Where the expected answer takes too much memory at once: the keys to add it up from.
    key_ranges: tuple[range, ...] = ()


def _faster(times: float, megabytes: int) -> tuple[Target, ...]:
    return Target("seconds", 1 / times, PEERS), Target("peak_bytes", megabytes * MB)


_CAMERA = Table("camera", tables.recordings(100, hertz=30), values=1)
_ROBOT = Workload(
    "robot",
    "3M x 20M, ordered by (key, time)",
    _CAMERA,
    (Table("imu", tables.recordings(100, hertz=200), values=6),),
    tolerance=5 * MILLISECOND,
    targets=_faster(3, megabytes=500),
)

_SLICE = replace(
    _ROBOT,
    name="slice",
    shape="10 s of one of robot's recordings",
    only=Slice(tables.key_name(42), START + 500 * SECOND, START + 510 * SECOND),
    targets=(Target("seconds", 1 / 20, "robot"), Target("read_bytes", 0.02, "robot")),
)

_LABELS = replace(
    _ROBOT,
    name="labels",
    shape="100,000 of robot's left rows x 20M",
    left=Table("labels", tables.sample(_CAMERA, 100_000), values=1),
    targets=(),
    peers=False,
)
_SENSORS = tuple(Table(f"sensor{n}", tables.recordings(100, hertz=50), values=2) for n in range(8))

_IMAGES = Table(
    "images",
    tables.interleaved(20_000, keys=1, period=SECOND, batch_rows=500),
    values=1,
    payload_bytes=100_000,
    blob=True,
)
_BLOBS = Workload(
    "blobs",
    "200 x 20,000 blobs of 100 KB; 20 MB match",
    Table("events", tables.interleaved(200, keys=1, period=100 * SECOND), values=1),
    (_IMAGES,),
    tolerance=2 * SECOND,
    targets=(Target("read_bytes", 25 * MB),),
    peers=False,
)

_TICKS = Workload(
    "ticks",
    "5M x 20M, 1,000 interleaved keys",
    Table("trades", tables.interleaved(5_000_000, 1_000, 4 * MILLISECOND), values=1),
    (Table("quotes", tables.interleaved(20_000_000, 1_000, MILLISECOND), values=2),),
    tolerance=2 * SECOND,
    targets=_faster(3, megabytes=500),
)


def _known_at(plain: Workload, delay: int) -> Workload:
    (right,) = plain.rights
    return replace(
        plain,
        name=f"{plain.name}-known-at",
        shape=f"{plain.name}, with 5% of the right rows up to {delay // MILLISECOND:,} ms late",
        rights=(replace(right, name=f"late_{right.name}", later=(0.05, delay)),),
        later="known_at",
        targets=(Target("seconds", 2, plain.name), Target("peak_bytes", 500 * MB)),
        peers=False,
    )


_ALL = [
    _ROBOT,
    _TICKS,
    _known_at(_ROBOT, 100 * MILLISECOND),
    _known_at(_TICKS, 10 * SECOND),
    replace(
        _TICKS,
        name="bars",
        shape="ticks' 20M rows to one-minute bars",
        every=60 * SECOND,
        bars=True,
        targets=_faster(1, megabytes=500),
    ),
    replace(
        _ROBOT,
        name="robot-clock",
        shape="robot, with a clock for each key",
        clock=True,
        targets=(Target("seconds", 1.2, "robot"), Target("peak_bytes", 500 * MB)),
        peers=False,
    ),
    Workload(
        "intervals",
        "3M x 100,000 overlapping spans of up to 3 s",
        _CAMERA,
        (Table("segments", tables.recordings(100, hertz=1), values=2, later=(1, 3 * SECOND)),),
        tolerance=None,
        later="right_end",
        targets=_faster(1, megabytes=500),
    ),
    Workload(
        "shuffled",
        "1M x 10M, 10,000 skewed keys, no order",
        Table("shuffled_1m", tables.shuffled(1_000_000, 10_000, 10 * MILLISECOND), 1, False),
        (Table("shuffled_10m", tables.shuffled(10_000_000, 10_000, MILLISECOND), 2, False),),
        tolerance=60 * SECOND,
        targets=_faster(2, megabytes=800),
    ),
    replace(
        _ROBOT,
        name="sparse",
        shape="1,000 of robot's left rows x 20M",
        left=Table("camera_sample", tables.sample(_CAMERA, 1_000), values=1),
        targets=_faster(10, megabytes=500),
    ),
    _SLICE,
    replace(_SLICE, name="slice-where", shape="slice, with a plain WHERE", pushdown=True),
    Workload(
        "duckdb-shape",
        "5M x 5M, 50 integer keys, half of them shared",
        Table("probe", tables.minutes(key_step=2, shift=-30 * SECOND), values=1),
        (Table("build", tables.minutes(key_step=1, shift=0), values=1),),
        tolerance=None,
    ),
    Workload(
        "eight",
        "3M x eight members of 5M",
        _CAMERA,
        _SENSORS,
        tolerance=20 * MILLISECOND,
    ),
    replace(
        _ROBOT,
        name="window-50ms",
        shape="robot, count and 6 sums over 50 ms",
        window=50 * MILLISECOND,
    ),
    replace(_ROBOT, name="window-5s", shape="robot, count and 6 sums over 5 s", window=5 * SECOND),
    replace(_ROBOT, name="resample", shape="robot's 20M rows to 10M ticks", every=10 * MILLISECOND),
    replace(
        _ROBOT,
        name="ten-hertz",
        shape="robot at 10 Hz with three members: 20M, 5M and 5M rows to 1M",
        rights=(*_ROBOT.rights, *_SENSORS[:2]),
        every=100 * MILLISECOND,
    ),
    _LABELS,
    replace(
        _LABELS,
        name="own-rows",
        shape="labels, given as a Parquet file",
        own_rows=True,
        targets=(Target("seconds", 1.5, "labels"),),
    ),
    _BLOBS,
    replace(
        _BLOBS,
        name="binary",
        shape="blobs, in a plain binary column",
        rights=(replace(_IMAGES, name="binary_images", blob=False),),
    ),
    replace(
        _BLOBS,
        name="blobs-unselected",
        shape="blobs, without the blob column",
        select_payload=False,
        targets=(Target("read_bytes", 1 * MB),),
    ),
    replace(
        _BLOBS,
        name="blobs-scan",
        shape="all 2 GB of blobs",
        left=_IMAGES,
        rights=(),
        targets=(Target("peak_bytes", 1_000 * MB),),
    ),
    replace(
        _ROBOT,
        name="one-thread",
        shape="robot, threads = 1",
        settings=("threads = 1",),
        targets=(),
        peers=False,
    ),
    replace(
        _ROBOT,
        name="two-threads",
        shape="robot, threads = 2",
        settings=("threads = 2",),
        targets=(Target("seconds", 1 / 1.7, "one-thread"),),
        peers=False,
    ),
    Workload(
        "over-limit",
        "4M x 40M, no order, memory_limit = 256MB",
        Table("shuffled_4m", tables.shuffled(4_000_000, 10_000, 10 * MILLISECOND), 1, False),
        (Table("shuffled_40m", tables.shuffled(40_000_000, 10_000, MILLISECOND), 2, False),),
        tolerance=60 * SECOND,
        settings=("memory_limit = '256MB'",),
        peers=False,
    ),
    Workload(
        "tenfold",
        "30M x 200M, ordered by (key, time)",
        Table("camera_tenfold", tables.recordings(1_000, hertz=30), values=1),
        (Table("imu_tenfold", tables.recordings(1_000, hertz=200), values=6),),
        tolerance=5 * MILLISECOND,
        targets=(Target("seconds", 12, "robot"), Target("peak_bytes", 1.5, "robot")),
        key_ranges=tuple(range(first, first + 100) for first in range(0, 1_000, 100)),
        peers=False,
    ),
]
WORKLOADS = {workload.name: workload for workload in _ALL}
