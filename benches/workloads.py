"""The queries that are measured, and the figures that each has to reach.

Each workload joins backward by key and keeps every left row. Its query counts the matches, and
sums one left value and all right values.
"""

from dataclasses import dataclass, replace
from typing import Literal

from . import tables
from .runs import MB, MEMORY, PEERS, POLARS, Target
from .tables import MILLISECOND, SECOND, START, Table


@dataclass(frozen=True)
class Slice:
    """The left rows of one key, or of a range of times that leaves out its end, or both."""

    # The key's number. Below the usual scale it shrinks, as the number of keys does.
    key: int | None = None
    times: tuple[int, int] | None = None

    def key_at(self, scale: float) -> int | None:
        """The number of the key at `scale`."""
        return None if self.key is None else int(self.key * min(scale, 1))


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
    # A condition in SQL on the left rows, in place of `only`.
    condition: str | None = None
    # Whether the v2 build is used, with a plain WHERE rather than `filter =>`.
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
    # Whether rows are paired with the nearest one. The tables must make that the backward match.
    one_to_one: bool = False
    # How many scattered rows are taken through the Python package, instead of reading all.
    taken: int = 0
    # Whether the query is `count(*)`.
    counts: bool = False
    # What was done to our members, or to the group, before the query:
    # - sorted: pylance wrote them in the order of (key, time);
    # - optimized: `lance_group_optimize` sorted them;
    # - materialized: the view has a stored copy;
    # - repinned: the summaries were deleted, and then `lance_group_repin` was called.
    stored: Literal["sorted", "optimized", "materialized", "repinned"] | None = None
    # Whether the peers also try to leave out right rows that are far from every left row.
    prunable: bool = False
    # DuckDB settings for our engine.
    settings: tuple[str, ...] = ()
    # Whether the other engines are timed too. Our answer is checked either way.
    peers: bool = True

    @property
    def tables(self) -> tuple[Table, ...]:
        """The left, and then the rights."""
        return self.left, *self.rights


def _faster(times: float, versus: str = PEERS) -> tuple[Target, ...]:
    return Target("seconds", 1 / times, versus), MEMORY


_CAMERA = Table("camera", tables.recordings(100, hertz=30), values=1)
_ROBOT = Workload(
    "robot",
    "3M x 20M, ordered by (key, time)",
    _CAMERA,
    (Table("imu", tables.recordings(100, hertz=200), values=6),),
    tolerance=5 * MILLISECOND,
    targets=_faster(6),
)
# What its operators have to reach.
_OPERATOR = replace(_ROBOT, targets=_faster(3))

_SLICE = replace(
    _ROBOT,
    name="slice",
    shape="10 s of one of robot's recordings",
    only=Slice(42, (START + 500 * SECOND, START + 510 * SECOND)),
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
    targets=_faster(2.5),
)
_SHUFFLED = Workload(
    "shuffled",
    "1M x 10M, 10,000 skewed keys, no order",
    Table("shuffled_1m", tables.shuffled(1_000_000, 10_000, 10 * MILLISECOND), 1, False),
    (Table("shuffled_10m", tables.shuffled(10_000_000, 10_000, MILLISECOND), 2, False),),
    tolerance=60 * SECOND,
    targets=_faster(1.5),
)


def _known_at(plain: Workload, delay: int) -> Workload:
    (right,) = plain.rights
    return replace(
        plain,
        name=f"{plain.name}-known-at",
        shape=f"{plain.name}, with 5% of the right rows up to {delay // MILLISECOND:,} ms late",
        rights=(replace(right, name=f"late_{right.name}", later=(0.05, delay)),),
        later="known_at",
        targets=(Target("seconds", 2, plain.name), MEMORY),
        peers=False,
    )


def _reordered(plain: Workload) -> list[Workload]:
    return [
        replace(
            plain,
            name=f"{plain.name}-sorted",
            shape=f"{plain.name}, stored by (key, time)",
            stored="sorted",
            targets=_faster(5),
        ),
        replace(
            plain,
            name=f"{plain.name}-optimized",
            shape=f"{plain.name}, after `optimize` with `order_by => 'auto'`",
            stored="optimized",
            targets=_faster(3, plain.name),
            peers=False,
        ),
    ]


def _many_keys() -> list[Workload]:
    layout = tables.short_runs(1_000_000, rows=5, period=SECOND)
    whole = Workload(
        "many-keys",
        "5M x 5M, 1M keys of 5 rows, ordered",
        Table("orders", layout, values=1, integer_keys=True),
        (Table("prices", layout, values=2, integer_keys=True),),
        tolerance=SECOND,
        targets=_faster(2, POLARS),
    )
    part = replace(whole, targets=(Target("read_share", 0.02), MEMORY), peers=False)
    return [
        whole,
        replace(part, name="many-keys-take", shape="`take` of 32 rows of many-keys", taken=32),
        replace(
            part,
            name="many-keys-where",
            shape="one key of many-keys, with a plain WHERE",
            only=Slice(key=777),
            pushdown=True,
        ),
    ]


def _one_to_one(name: str, apart: int, *targets: Target) -> Workload:
    """At 5 ms each row ties between two. The last left row has but one, and so settles all."""
    rows, period = 1_000_000, 10 * MILLISECOND
    return Workload(
        name,
        f"1M x 1M at 100 Hz, {apart} ms apart, one to one",
        Table("stream", tables.regular(rows, period), values=1),
        (Table(f"stream_{apart}ms", tables.regular(rows, period, -apart * MILLISECOND), values=2),),
        tolerance=period,
        one_to_one=True,
        targets=(*targets, MEMORY),
        peers=False,
    )


def _small_reads() -> list[Workload]:
    """Queries that need a small share of the bytes, or none."""
    targets = (Target("read_share", 0.05), MEMORY)
    times = Slice(times=(START + 100 * SECOND, START + 300 * SECOND))
    ticks = replace(_TICKS, only=times, targets=targets, peers=False)
    member = replace(ticks, left=_TICKS.rights[0], rights=())
    copy = replace(ticks, stored="materialized")
    slices = [
        replace(member, name="slice-member", shape="1% of the time of a member by itself"),
        replace(copy, name="slice-copy", shape="1% of the time of ticks' stored copy"),
    ]
    view = replace(_SHUFFLED, counts=True, targets=targets, peers=False)
    scan = replace(view, left=_SHUFFLED.rights[0], rights=())
    return [
        *slices,
        *(
            replace(it, name=f"{it.name}-where", shape=f"{it.name}, with WHERE", pushdown=True)
            for it in slices
        ),
        replace(
            _ROBOT,
            name="slice-resample",
            shape="5 s of each recording of resample, with a plain WHERE",
            every=10 * MILLISECOND,
            only=Slice(times=(START + 500 * SECOND, START + 505 * SECOND)),
            pushdown=True,
            targets=targets,
            peers=False,
        ),
        replace(scan, name="count", shape="`count(*)` of a member of 10M rows"),
        replace(scan, name="count-v2", shape="count, on the v2 build", pushdown=True),
        replace(view, name="count-view", shape="`count(*)` of shuffled"),
    ]


_WHERE = Workload(
    "function-where",
    "20M rows, WHERE with a function",
    _TICKS.rights[0],
    (),
    tolerance=None,
    condition="sqrt(v0 * v0 + v1 * v1) > 1.3",
    pushdown=True,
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
        targets=_faster(1),
    ),
    replace(
        _ROBOT,
        name="robot-clock",
        shape="robot, with a clock for each key",
        clock=True,
        targets=(Target("seconds", 1.2, "robot"), MEMORY),
        peers=False,
    ),
    Workload(
        "intervals",
        "3M x 100,000 overlapping spans of up to 3 s",
        _CAMERA,
        (Table("segments", tables.recordings(100, hertz=1), values=2, later=(1, 3 * SECOND)),),
        tolerance=None,
        later="right_end",
        targets=_faster(1),
    ),
    _SHUFFLED,
    *_reordered(_TICKS),
    *_reordered(_SHUFFLED),
    replace(
        _ROBOT,
        name="sparse",
        shape="1,000 of robot's left rows x 20M",
        left=Table("camera_sample", tables.sample(_CAMERA, 1_000), values=1),
        prunable=True,
    ),
    _SLICE,
    replace(_SLICE, name="slice-where", shape="slice, with a plain WHERE", pushdown=True),
    Workload(
        "duckdb-shape",
        "5M x 5M, 50 integer keys, half of them shared",
        Table("probe", tables.minutes(key_step=2, shift=-30 * SECOND), values=1, integer_keys=True),
        (Table("build", tables.minutes(key_step=1, shift=0), values=1, integer_keys=True),),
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
        _OPERATOR,
        name="window-50ms",
        shape="robot, count and 6 sums over 50 ms",
        window=50 * MILLISECOND,
    ),
    replace(
        _OPERATOR, name="window-5s", shape="robot, count and 6 sums over 5 s", window=5 * SECOND
    ),
    replace(
        _OPERATOR, name="resample", shape="robot's 20M rows to 10M ticks", every=10 * MILLISECOND
    ),
    replace(
        _OPERATOR,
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
    *_many_keys(),
    _one_to_one("one-to-one-2ms", 2),
    _one_to_one("one-to-one", 5, Target("seconds", 2, "one-to-one-2ms")),
    _WHERE,
    replace(
        _WHERE,
        name="function-filter",
        shape="function-where, with `filter =>`",
        pushdown=False,
        targets=(Target("seconds", 1.5, _WHERE.name), MEMORY),
    ),
    *_small_reads(),
    replace(
        _SLICE,
        name="slice-repinned",
        shape="slice, once `repin` has had to rebuild the summaries",
        stored="repinned",
        targets=(Target("read_bytes", 1.1, "slice"),),
        peers=False,
    ),
    Workload(
        "nested",
        "600,000 x 4M rows as ingest writes them: structs, lists and NULLs",
        Table("frames", tables.recordings(20, hertz=30), values=1),
        (Table("messages", tables.recordings(20, hertz=200), values=0, nested=True),),
        tolerance=5 * MILLISECOND,
        targets=_faster(3),
    ),
]
WORKLOADS = {workload.name: workload for workload in _ALL}
