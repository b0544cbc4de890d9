"""A process that a test can kill, hold up or give a bad disk. It answers lines of JSON.

A request has `sql`, a list of statements, or `python`, which is run with the package imported and
the request's `group` open. It may have `fail`, `gate` and `log`, the arguments of the functions
in disk.c.
"""

import ctypes
import json
import sys
from functools import cache

disk = ctypes.CDLL(None)


@cache
def connection():
    import duckdb

    con = duckdb.connect(config={"allow_unsigned_extensions": True, "threads": 2})
    con.load_extension(sys.argv[1])
    return con


def run_sql(request):
    import duckdb

    try:
        rows = [connection().execute(statement).fetchall() for statement in request["sql"]]
    except duckdb.Error as error:
        return {"error": str(error)}
    return {"rows": rows[-1]}


def run_python(request):
    import lance_group

    try:
        group = lance_group.open_group(request["group"], storage_options=request.get("options"))
        if "gate" in request:
            disk.disk_gate(request["gate"].encode())
        exec(request["python"], {"group": group})
    except lance_group.LanceGroupError as error:
        return {"error": str(error)}
    finally:
        if "gate" in request:
            disk.disk_gate(b"")
    return {"version": group.version}


for line in sys.stdin:
    request = json.loads(line)
    if "fail" in request:
        folder, *steps = request["fail"]
        disk.disk_fail(folder.encode(), *steps)
    if "log" in request:
        disk.disk_log(request["log"].encode())
    answer = run_python(request) if "python" in request else run_sql(request)
    if "fail" in request:
        answer["steps"] = disk.disk_steps()
    if "fail" in request or "gate" in request:
        disk.disk_fail(b"", 0, 0, 0)
    print(json.dumps(answer, default=str), flush=True)
