"""Fixtures for the tests that need a server or another process."""

from servers import interrupted_read, serve  # noqa: F401
from workers import environment, spawn  # noqa: F401
