"""The jobs that run in DuckDB, with or without our extension."""

import threading
import time
from typing import Any

import duckdb

from .measure import Job, Query


def _connect(job: Job) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"allow_unsigned_extensions": True})
    connection.execute("SET enable_progress_bar = false")
    for statement in job["setup"]:
        connection.execute(statement).fetchall()
    return connection


def sql(job: Job) -> Query:
    """The first row of a query."""
    connection = _connect(job)
    return lambda: list(connection.execute(job["query"]).fetchall()[0])


def interrupted(job: Job) -> Query:
    """Interrupts a query after some seconds, and answers how much longer it went on, if at all."""
    connection, asked = _connect(job), []

    def interrupt() -> None:
        asked.append(time.perf_counter())
        connection.interrupt()

    def query() -> list[Any]:
        timer = threading.Timer(job["after"], interrupt)
        timer.start()
        try:
            connection.execute(job["query"]).fetchall()
        except duckdb.Error as error:
            if not any(word in str(error).lower() for word in ("interrupt", "cancelled")):
                raise
        finally:
            timer.cancel()
        return [time.perf_counter() - asked[0] if asked else None]

    return query
