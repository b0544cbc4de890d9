"""Measures shuffled training batches beside LeRobot's, as a Markdown table.

Both read the same data set: `to_lerobot` writes it, and `ingest` reads that folder back. A sample
has a state, the next 16 actions with their mask and, except in `numeric`, a 640 x 480 uint8 image.
Each engine runs in a process of its own with a worker or a thread for each core. The clock starts
after its first batch. `make bench-lerobot` provides PyTorch and LeRobot.
"""

import argparse
import importlib
import io
import multiprocessing
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

import lance_group

from .measure import process_counter

FPS, EPISODE_FRAMES, HORIZON, BATCH = 25, 250, 16, 64
EPISODES = {"numeric": 400, "jpeg": 8, "video": 8}
CAMERAS = {"jpeg": "observation_images_top", "video": "observation_images_top_data"}
STORE_DELAY_SECONDS = 0.03
THREADS = os.cpu_count() or 1


def prepare(folder: Path, workload: str) -> None:
    """Writes the LeRobot folder `lerobot` and the group `group`, unless they are there."""
    if (folder / "done").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    random, rows = np.random.default_rng(0), EPISODES[workload] * EPISODE_FRAMES
    episode, frame = np.divmod(np.arange(rows), EPISODE_FRAMES)
    table: dict[str, Any] = {"session_id": episode, "timestamp": frame / FPS}
    for name in ("observation_state", "action"):
        table[name] = pa.FixedSizeListArray.from_arrays(random.random(rows * 26, np.float32), 26)
    if workload != "numeric":
        scene = Image.fromarray(random.integers(0, 256, (60, 120, 3), np.uint8)).resize((960, 480))
        files = [io.BytesIO() for _ in range(EPISODE_FRAMES)]
        for shift, file in enumerate(files):
            scene.crop((shift, 0, shift + 640, 480)).save(file, "JPEG")
        table["top_data"] = [file.getvalue() for file in files] * EPISODES[workload]
    source = lance_group.create_group(folder / "source").write_member("frames", table)
    source.scan("frames").to_lerobot(
        folder / "lerobot", fps=FPS, video="h264" if workload == "video" else None
    )
    lance_group.ingest(folder / "group", folder / "lerobot")
    cameras = ["observation_images_top"] if workload == "video" else []
    chunk = {"source": "frames", "by": ["session_id"], "time_unit": "s", "columns": ["action"]}
    joins: Any = {"chunk": chunk | {"steps": list(range(HORIZON))}}
    lance_group.open_group(folder / "group").add_view(
        "train", "frames", [*cameras, "chunk"], joins=joins
    )
    (folder / "done").touch()


def ours(uri: str, workload: str, storage: dict[str, str], blocks: bool) -> Iterator[Any]:
    columns = [
        "observation_state",
        "chunk_action",
        *([CAMERAS[workload]] if workload in CAMERAS else []),
    ]
    rows = lance_group.open_group(uri, storage_options=storage).view("train").select(columns)
    samples, buffer = (
        rows.samples(decode=True),
        {"numeric": 8192, "jpeg": 1024, "video": 192}[workload],
    )
    options: Any = {"block_size": buffer // 8, "buffer_size": buffer} if blocks else {}
    epochs = (
        samples.batches(BATCH, epoch=it, drop_last=True, threads=THREADS, **options)
        for it in count()
    )
    return chain.from_iterable(epochs)


def theirs(root: Path, backend: str) -> Iterator[Any]:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(root.parent / "huggingface"))
    dataset = importlib.import_module("lerobot.datasets.lerobot_dataset").LeRobotDataset(
        "local/bench",
        root,
        delta_timestamps={"action": [step / FPS for step in range(HORIZON)]},
        video_backend=backend,
        return_uint8=True,
    )
    loader = importlib.import_module("torch.utils.data").DataLoader(
        dataset,
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=THREADS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return chain.from_iterable(loader for _ in count())


def measure(seconds: float, engine: Any, *arguments: Any) -> tuple[float, float]:
    """Samples per second, and the peak memory in MB of this process without any workers."""
    batches = engine(*arguments)
    next(batches)
    start, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        next(batches)
        done += BATCH
    return done / elapsed, process_counter("status", "VmHWM") / 1024


def slow_store(group: Path) -> Any:
    """An S3 server on the loopback interface that holds `group`, and delays each request."""
    store = importlib.import_module("servers").S3()
    for file in filter(Path.is_file, group.rglob("*")):
        key = f"/{store.bucket}/group/{file.relative_to(group)}"
        store.moto.test_client().put(key, data=file.read_bytes())
    store.fault = lambda _: time.sleep(STORE_DELAY_SECONDS)
    return store


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.training", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(EPISODES))
    parser.add_argument("--folder", type=Path, required=True, help="for the data")
    parser.add_argument("--seconds", type=float, default=20, help="for each engine")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - EPISODES.keys():
        parser.error(f"there is no workload '{min(unknown)}'")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    print("| workload | engine | samples/s | peak MB of the main process |\n|---|---|---:|---:|")
    for workload in arguments.workloads or EPISODES:
        folder = arguments.folder / workload
        prepare(folder, workload)
        local, store = str(folder / "group"), slow_store(folder / "group")
        remote = f"{store.root}/group"
        engines: dict[str, tuple[Any, ...]] = {
            "Lance Group": (ours, local, workload, {}, False),
            "Lance Group, by blocks": (ours, local, workload, {}, True),
            "Lance Group, by blocks, 30 ms store": (ours, remote, workload, store.options(), True),
        }
        for backend in ["torchcodec", "pyav"] if workload == "video" else ["pyav"]:
            name = f"LeRobot, {backend}" if workload == "video" else "LeRobot"
            engines[name] = (theirs, folder / "lerobot", backend)
        for name, job in engines.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rate, memory = process.submit(measure, arguments.seconds, *job).result()
            print(f"| {workload} | {name} | {rate:,.0f} | {memory:,.0f} |", flush=True)
        store.stop()


if __name__ == "__main__":
    main()
