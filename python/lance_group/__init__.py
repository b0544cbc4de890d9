"""Pinned groups of Lance datasets, with views aligned in time."""

from ._native import VERSION as __version__
from .connection import connect
from .edit import Edit
from .errors import (
    AlreadyExistsError,
    BrokenPinError,
    ConflictError,
    InvalidError,
    LanceGroupError,
    LimitError,
    NotFoundError,
    StorageError,
)
from .group import Group, create_group, open_group
from .many import Groups, list_groups, open_groups
from .report import Report
from .robotics import ingest, read_video
from .rows import Rows

__all__ = [
    "AlreadyExistsError",
    "BrokenPinError",
    "ConflictError",
    "Edit",
    "Group",
    "Groups",
    "InvalidError",
    "LanceGroupError",
    "LimitError",
    "NotFoundError",
    "Report",
    "Rows",
    "StorageError",
    "__version__",
    "connect",
    "create_group",
    "ingest",
    "list_groups",
    "open_group",
    "open_groups",
    "read_video",
]
