"""The example notebooks run in a real kernel, and show what they say."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

CHECKOUT = Path(__file__).resolve().parents[2]


def outputs_of(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "python"))
    for variable in ("TMPDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(CHECKOUT / f"examples/{name}.ipynb", as_version=4)
    NotebookClient(notebook, startup_timeout=300).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def test_the_notebook_shows_the_group_the_report_and_its_plot(tmp_path, monkeypatch):
    outputs = outputs_of("camera_with_imu", tmp_path, monkeypatch)
    group, report, plot, taken, counted = (it["data"] for it in outputs if "data" in it)
    assert "<td>camera_imu_time</td>" in group["text/html"]
    assert "<td>b</td><td>600</td>" in report["text/html"]
    assert plot["image/png"]
    assert "NaT" in taken["text/plain"]
    assert counted["text/plain"].startswith("[('a', 58")


def test_the_training_notebook_shows_thumbnails_and_learns(tmp_path, monkeypatch):
    outputs = outputs_of("logs_to_training", tmp_path, monkeypatch)
    rows, sample, files = (it["data"] for it in outputs if "data" in it)
    assert rows["text/html"].count("<img") == 5
    assert "'chunk_speed_is_pad': ((8,), 'bool')" in sample["text/plain"]
    printed = "".join(it["text"] for it in outputs if it.get("name") == "stdout")
    losses = [float(line.split()[-1]) for line in printed.splitlines()]
    assert losses[-1] < losses[0] / 4
    assert "meta/stats.json" in files["text/plain"]
