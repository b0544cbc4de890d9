"""The jobs that run in ClickHouse, which has an environment of its own."""

import json

from chdb.session import Session

from .measure import Job, Query


def sql(job: Job) -> Query:
    """The first row of a query."""
    session = Session(job["database"])
    for statement in ["SET output_format_json_quote_64bit_integers = 0", *job["setup"]]:
        session.query(statement)
    return lambda: list(json.loads(session.query(job["query"], "JSONCompactEachRow").bytes()))
