"""A DuckDB process that a test can kill or give a bad disk. It answers lines of JSON.

A request has `sql`, a list of statements, and may have `fail`, the arguments of `disk_fail`.
"""

import ctypes
import json
import sys

import duckdb

con = duckdb.connect(config={"allow_unsigned_extensions": True, "threads": 2})
con.load_extension(sys.argv[1])
disk = ctypes.CDLL(None)

for line in sys.stdin:
    request, answer = json.loads(line), {}
    if "fail" in request:
        folder, *steps = request["fail"]
        disk.disk_fail(folder.encode(), *steps)
    try:
        for statement in request["sql"]:
            answer["rows"] = con.execute(statement).fetchall()
    except duckdb.Error as error:
        answer = {"error": str(error)}
    if "fail" in request:
        answer["steps"] = disk.disk_steps()
        disk.disk_fail(b"", 0, 0, 0)
    print(json.dumps(answer, default=str), flush=True)
