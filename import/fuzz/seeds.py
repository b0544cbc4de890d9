"""Writes the small files that the mutation test and the fuzzer start from."""

from pathlib import Path

import duckdb

SEEDS = Path(__file__).with_name("seeds")
TEXTS = {
    "commas.csv": (
        '# a log\n#t [s],ax,at,note\n1700000000.25,-0.5,2024-01-31T10:00:00Z,"a, ""b""\nc"\r\n'
        "1700000000.5,1e-3,2024-01-31 11:00:00.123456789+01:00,NA\n1700000001,nan,,x\n"
    ),
    "semicolons.csv": "sep=;\nday;v;ok\n31.01.2024;1.234,5;true\n01.02.2024;2,5;false\n",
    "blanks.txt": "time x n\n2024-01-31 10:00:00  1.5\t007\n2024-01-31 10:00:01 2.5 8 # remark\n",
    "records.json": (
        '[{"t": 1.5, "pose": {"v": [1, NaN], "at": "2024-01-31"}, "s": "\\u00e9}\\""},\n'
        '{"t": 12345678901234567890, "any": [{"k": null}], "pose": {"w": true}}, {"any": 1}]'
    ),
}
ROWS = """
SELECT range AS n, to_seconds(range) AS span, md5(range::VARCHAR)::UUID AS id,
    [range, NULL] AS list,
    (['{"a":1,"z":[1,2.5,"x",{"k":[true]}]}', '{"a":"two"}', '3'][range + 1])::JSON::VARIANT AS v
FROM range(3)
"""

for name, text in TEXTS.items():
    (SEEDS / name).write_bytes(text.encode())
duckdb.sql(f"COPY ({ROWS}) TO '{SEEDS / 'types.parquet'}' (COMPRESSION uncompressed)")
