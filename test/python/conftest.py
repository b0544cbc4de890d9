"""Fixtures for the tests that need a server."""

from servers import interrupted_read, serve  # noqa: F401
