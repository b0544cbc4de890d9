"""Memory follows decoded bytes also where a join repeats a value."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from test_memory import MAX_PEAK, measured

import lance_group

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

# Each frame gets 40 kB, which is 1.2 GB in all.
FRAMES, TEXT = 30_000, "".join(map(str, range(20_000)))[:40_000]
SHORT = [f"line {n}" for n in range(5_000)]


@pytest.mark.parametrize(
    ("values", "options", "length"),
    [
        ([TEXT], "", "strlen(log_text)"),
        ([*SHORT, TEXT], "", "strlen(log_text)"),
        ([[line] for line in [*SHORT, TEXT]], "", "strlen(log_text[1])"),
        ([{"line": line} for line in [*SHORT, TEXT]], "", "strlen(log_text.line)"),
        ([*SHORT, TEXT], ", steps => [-1, 0]", "strlen(log_text[2])"),
    ],
    ids=["one", "last", "in a list", "in a struct", "steps"],
)
def test_a_value_that_every_row_matches(extension_path, tmp_path, values, options, length):
    group = lance_group.create_group(tmp_path / "g")
    with group.edit() as edit:
        edit.write_member("frames", {"timestamp": np.arange(FRAMES) + len(values)})
        edit.write_member("log", {"timestamp": range(len(values)), "text": pa.array(values)})
    rows = f"lance_group_asof_join('{group.uri}', left => 'frames', right => 'log'{options})"
    queries = [f"SELECT {length} FROM {rows} LIMIT 1", f"SELECT sum({length}) FROM {rows}"]
    (first, _), (total, peak) = measured(extension_path, *queries)
    assert (first, total) == (len(TEXT), FRAMES * len(TEXT))
    assert peak < MAX_PEAK
