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
from lance_group.training import Samples

from . import s3_server
from .context import scaled
from .measure import process_counter

FPS, EPISODE_FRAMES, HORIZON, BATCH = 25, 250, 16, 64
EPISODES = {"numeric": 400, "jpeg": 8, "video": 8}
CAMERAS = {"jpeg": "observation_images_top", "video": "observation_images_top_data"}
# How many times LeRobot's best rate we must reach, and what share of our own through the store.
SPEEDUPS = {"numeric": 8, "jpeg": 2, "video": 1.5}
STORE_SHARE = 0.5
BUFFERS = {"numeric": 8192, "jpeg": 1024, "video": 192}
OURS, BLOCKS = "Lance Group", "Lance Group, by blocks"
STORE = f"{BLOCKS}, 30 ms store"
THREADS = os.cpu_count() or 1


def prepare(folder: Path, workload: str, scale: float = 1) -> None:
    """Writes the LeRobot folder `lerobot` and the group `group`, unless they are there."""
    if (folder / "done").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    episodes = scaled(EPISODES[workload], scale)
    random, rows = np.random.default_rng(0), episodes * EPISODE_FRAMES
    episode, frame = np.divmod(np.arange(rows), EPISODE_FRAMES)
    table: dict[str, Any] = {"session_id": episode, "timestamp": frame / FPS}
    for name in ("observation_state", "action"):
        table[name] = pa.FixedSizeListArray.from_arrays(random.random(rows * 26, np.float32), 26)
    if workload != "numeric":
        scene = Image.fromarray(random.integers(0, 256, (60, 120, 3), np.uint8)).resize((960, 480))
        files = [io.BytesIO() for _ in range(EPISODE_FRAMES)]
        for shift, file in enumerate(files):
            scene.crop((shift, 0, shift + 640, 480)).save(file, "JPEG")
        table["top_data"] = [file.getvalue() for file in files] * episodes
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


def samples(uri: str, workload: str, storage: dict[str, str]) -> Samples:
    """The decoded samples of the group at `uri`."""
    camera = [CAMERAS[workload]] if workload in CAMERAS else []
    view = lance_group.open_group(uri, storage_options=storage).view("train")
    return view.select("observation_state", "chunk_action", camera).samples(decode=True)


def by_blocks(workload: str) -> dict[str, Any]:
    """The options of a shuffle in which a batch mixes eight places."""
    return {"block_size": BUFFERS[workload] // 8, "buffer_size": BUFFERS[workload]}


def ours(uri: str, workload: str, storage: dict[str, str], blocks: bool) -> Iterator[Any]:
    source, options = samples(uri, workload, storage), by_blocks(workload) if blocks else {}
    epochs = (
        source.batches(BATCH, epoch=it, drop_last=True, threads=THREADS, **options)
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


def verdict(workload: str, engine: str, rates: dict[str, float]) -> str:
    """What is required of `engine`, given its rate and those that were measured before it."""
    peers = [rate for name, rate in rates.items() if name.startswith("LeRobot")]
    if engine == STORE:
        least, versus, base = STORE_SHARE, "our best local rate", max(rates[OURS], rates[BLOCKS])
    elif engine == OURS and peers:
        least, versus, base = SPEEDUPS[workload], "LeRobot's best rate", max(peers)
    else:
        return ""
    ratio = rates[engine] / base
    return f"{least}x {versus}: {'met' if ratio >= least else '**missed**'} ({ratio:.3g}x)"


def compare(folder: Path, workload: str, seconds: float) -> None:
    """Prints a row for each engine."""
    engines: dict[str, tuple[Any, ...]] = {}
    for backend in ["torchcodec", "pyav"] if workload == "video" else ["pyav"]:
        name = f"LeRobot, {backend}" if workload == "video" else "LeRobot"
        engines[name] = (theirs, folder / "lerobot", backend)
    local, rates = str(folder / "group"), {}
    with s3_server.serving(folder) as store:
        engines[OURS] = (ours, local, workload, {}, False)
        engines[BLOCKS] = (ours, local, workload, {}, True)
        engines[STORE] = (ours, f"{s3_server.ROOT}/group", workload, store.options(), True)
        for name, job in engines.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rates[name], memory = process.submit(measure, seconds, *job).result()
            figures = f"{rates[name]:,.0f} | {memory:,.0f} | {verdict(workload, name, rates)}"
            print(f"| {workload} | {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.training", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(EPISODES))
    parser.add_argument("--folder", type=Path, required=True, help="for the data")
    parser.add_argument("--seconds", type=float, default=20, help="for each engine")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - EPISODES.keys():
        parser.error(f"there is no workload '{min(unknown)}'")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    print("| workload | engine | samples/s | peak MB of the main process | required |")
    print("|---|---|---:|---:|---|")
    for workload in arguments.workloads or EPISODES:
        folder = arguments.folder / workload
        prepare(folder, workload)
        compare(folder, workload, arguments.seconds)


if __name__ == "__main__":
    main()
