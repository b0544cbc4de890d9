"""The keyword arguments that methods pass on to the SQL functions, with their types.

Type checkers and editors read the classes through `Unpack`. `keywords` puts the same names into
each method's signature, where `help()` and notebooks look. The native module checks the values.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

import numpy as np

from ._values import Place

Texts: TypeAlias = str | Sequence[str]
# Text such as "5ms", or a number in a numeric time column's own units.
Length: TypeAlias = str | float | Decimal | timedelta | np.timedelta64
Moment: TypeAlias = Length | date | np.datetime64
Unit: TypeAlias = Literal["s", "ms", "us", "ns"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def keywords(function: _Function) -> _Function:
    """Lists each key of the function's `**options: Unpack[...]` as a parameter of its own."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (options,) = get_args(rest.annotation)
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in options.__annotations__.items()
    ]
    function.__dict__["__signature__"] = signature.replace(parameters=own + more)
    return function


class _Versioned(TypedDict, total=False):
    # Kept in the group's history.
    message: str | None
    # Fails unless this is the latest version.
    expect_version: int | None


class CommitOptions(_Versioned, total=False):
    """The keyword arguments of every commit."""

    # The default is to show it in a terminal or a notebook.
    progress: bool | None


class _Shared(TypedDict, total=False):
    by: Texts | None
    time_unit: Unit | None


class _Sides(_Shared, total=False):
    right_by: Texts | None
    left_time: str | None
    right_time: str | None
    left_unit: Unit | None
    right_unit: Unit | None
    right_offset: Length | None
    clock: str | None
    right_filter: str | None
    prefix: str | None
    known_at: str | None
    left_known_at: str | None
    tie_by: str | None
    closed: Literal["both", "left", "right", "none"] | None


class _Closest(TypedDict, total=False):
    tolerance: Length | None
    tie_break: Literal["latest", "earliest"] | None
    quaternions: Texts | None
    skip_nulls: bool | None


class _Join(_Sides, _Closest, total=False):
    direction: Literal["backward", "forward", "nearest"] | None
    allow_exact_match: bool | None
    output: Literal["left_outer", "inner"] | None
    interpolate: Literal["none", "linear"] | None
    one_to_one: bool | None
    offsets: Sequence[Length] | None
    steps: Sequence[int] | None
    right_start: str | None
    right_end: str | None
    matches: Literal["one", "list"] | None


class _Grid(_Shared, _Closest, total=False):
    time: str | None
    every: Length | None
    rate: float | str | None
    method: Literal["previous", "next", "nearest", "linear"] | None
    origin: Moment | None
    start: Moment | None
    stop: Moment | None
    fill: Literal["none", "null", "previous"] | None
    time_zone: str | None


class _Window(TypedDict, total=False):
    before: Length | None
    after: Length | None
    aggregates: Texts | None
    prevailing: bool | None


class _Filters(TypedDict, total=False):
    filter: str | None
    result_filter: str | None


class _Shape(TypedDict, total=False):
    joins: Mapping[str, Mapping[str, Any]] | None
    columns: Texts | None


class ViewOptions(_Filters, total=False):
    # A DataFrame, an Arrow stream or a file that stands in for the base.
    rows: Any


class AlignOptions(_Join, _Shape, ViewOptions, total=False):
    pass


class JoinOptions(_Join, ViewOptions, total=False):
    relationship: str | None


class ResampleOptions(_Grid, _Filters, total=False):
    aggregates: Texts | None


class WindowOptions(_Window, _Sides, ViewOptions, total=False):
    relationship: str | None


class TransformOptions(_Sides, ViewOptions, total=False):
    # The member or view that has the edges.
    source: str | None
    tolerance: Length | None
    output: Literal["left_outer", "inner"] | None


class ReportOptions(_Join, total=False):
    filter: str | None
    arrival: str | None


class _Evidence(TypedDict, total=False):
    reference: str | None
    left_signal: str | None
    right_signal: str | None
    max_offset: Length | None
    drift: bool | None


class ClockOptions(_Evidence, _Join, total=False):
    pass


class CalibrateOptions(_Evidence, _Versioned, total=False):
    # The member that the clock is stored as.
    clock: str | None


class UnionOptions(TypedDict, total=False):
    missing: Literal["error", "skip"] | None
    types: Mapping[str, str] | None


class UnionViewOptions(UnionOptions, total=False):
    result_filter: str | None


class MemberOptions(CommitOptions, total=False):
    version: int | None
    tag: str | None
    branch: str | None
    protect: bool | None
    description: str | None


class RelationshipOptions(_Join, CommitOptions, total=False):
    type: str | None
    description: str | None


class StoredViewOptions(_Join, _Grid, _Window, _Shape, _Filters, CommitOptions, total=False):
    type: str | None
    relationship: str | None
    relationships: Texts | None
    description: str | None


class CheckOptions(CommitOptions, total=False):
    condition: str | None
    unique_key: Texts | None
    min_match_rate: float | None
    description: str | None


class ImportOptions(_Versioned, total=False):
    mode: Literal["create", "append", "overwrite", "merge"] | None
    key: Texts | None
    format: Literal["csv", "json", "parquet"] | None
    delimiter: str | None
    header: bool | None
    skip: int | None
    comment: str | None
    names: Texts | None
    types: Mapping[str, str] | Sequence[str | None] | None
    timestamp_format: str | None
    date_format: str | None
    decimal_separator: Literal[".", ","] | None
    null_text: Texts | None
    encoding: str | None
    recover: bool | None
    rebind: bool | None
    # DuckDB's names for some of the above.
    delim: str | None
    sep: str | None
    timestampformat: str | None
    dateformat: str | None
    nullstr: Texts | None


class MaterializeOptions(_Versioned, total=False):
    uri: Place | None


class ExpireOptions(_Versioned, total=False):
    keep_last: int | None
    older_than: Length | None
    dry_run: bool | None


class VacuumOptions(_Versioned, total=False):
    older_than: Moment | None
    dry_run: bool | None
