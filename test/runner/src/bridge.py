"""Runs SQL in DuckDB for the test runner: a JSON string in, a JSON object out, a line each.

The arguments are the extensions to load.
"""

import faulthandler
import json
import os
import re
import sys

import duckdb

# A statement that hangs fails its file instead of holding up the run.
TIMEOUT_SECONDS = 300


def run(connection: duckdb.DuckDBPyConnection, sql: str) -> dict[str, object]:
    """Runs every statement in `sql`, and returns the last one's rows as DuckDB prints them."""
    reply: dict[str, object] = {}
    for statement in connection.extract_statements(sql):
        result = connection.sql(statement)
        reply = {}
        if result is not None:
            width = len(result.columns)
            texts = ", ".join(f"CAST(#{column + 1} AS VARCHAR)" for column in range(width))
            reply = {"width": width, "rows": result.project(texts).fetchall()}
    return reply


def main() -> None:
    # Whatever else prints must not end up among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    faulthandler.enable()
    connection = duckdb.connect(
        config={"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
    )
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    for extension in sys.argv[1:]:
        connection.load_extension(extension)
    for line in sys.stdin:
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        try:
            reply = run(connection, json.loads(line))
        except (duckdb.InternalException, duckdb.FatalException):
            raise
        except duckdb.Error as error:
            # DuckDB quotes the statement, in which an expected message could be found by accident.
            reply = {"error": re.split(r"\n+LINE \d+:", str(error))[0]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
