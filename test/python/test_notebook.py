"""The example notebook runs in a real kernel, and shows what it says."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

CHECKOUT = Path(__file__).resolve().parents[2]


def test_the_notebook_shows_the_group_the_report_and_its_plot(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "python"))
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(CHECKOUT / "examples/camera_with_imu.ipynb", as_version=4)
    NotebookClient(notebook, startup_timeout=300).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    group, report, plot, taken, counted = (it["data"] for it in outputs if "data" in it)
    assert "<td>camera_imu_time</td>" in group["text/html"]
    assert "<td>b</td><td>600</td>" in report["text/html"]
    assert plot["image/png"]
    assert "NaT" in taken["text/plain"]
    assert counted["text/plain"].startswith("[('a', 58")
