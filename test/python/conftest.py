"""Fixtures for the tests that need a server."""

from servers import serve  # noqa: F401
