#!/usr/bin/env python3
"""Print the rows a second of shuffled batches from gzipped files: ours, and those of h5py with PyTorch's DataLoader.

Run it with a Python that has torch and h5py, and leave the machine otherwise idle.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

FILES_PER_CLASS = 10
ROWS_PER_FILE = 1000
IMAGE = (52, 52)
# With one row in a chunk, which suits the peer best, it decodes no row that it does not need.
CHUNKS = {"1 row": (1, *IMAGE), "64 rows": (64, *IMAGE), "h5py's choice": True}


class Rows(torch.utils.data.Dataset):
    """Each worker opens a file once, at its first use."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files
        self.arrays: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.files) * ROWS_PER_FILE

    def __getitem__(self, index: int) -> tuple[Any, int]:
        file, row = divmod(index, ROWS_PER_FILE)
        if file not in self.arrays:
            self.arrays[file] = h5py.File(self.files[file])["x"]
        return self.arrays[file][row], file // FILES_PER_CLASS


def write_files(folders: list[Path], chunks: Any) -> list[Path]:
    """Photon counts, which gzip shrinks about as much as it does a camera's."""
    first = folders[0] / "0.h5"
    files = [folder / f"{number}.h5" for folder in folders for number in range(FILES_PER_CLASS)]
    for folder in folders:
        folder.mkdir()
    with h5py.File(first, "w") as file:
        images = np.random.default_rng(0).poisson(20, (ROWS_PER_FILE, *IMAGE)).astype(np.float32)
        file.create_dataset("x", data=images, chunks=chunks, compression="gzip")
    for path in files[1:]:
        path.write_bytes(first.read_bytes())
    return files


def peer_rate(files: list[Path], workers: int, seconds: float) -> float:
    """Timed from its first batch, so that starting the workers costs it nothing."""
    batches = iter(torch.utils.data.DataLoader(Rows(files), batch_size=32, shuffle=True, num_workers=workers))
    next(batches)
    rows, start = 0, time.perf_counter()
    for images, _ in batches:
        rows += len(images)
        if time.perf_counter() - start > seconds:
            break
    return rows / (time.perf_counter() - start)


def our_rate(program: Path, folders: list[Path], workers: int) -> float:
    """A whole epoch, with the opening of the files."""
    return float(subprocess.check_output([program, "read", str(workers), "x", *folders]).split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/release/bin/trainer_streaming, which ./run bench builds")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2, 4], help="each side takes its best of these")
    parser.add_argument("--seconds", type=float, default=2, help="the longest that the peer is timed for")
    arguments = parser.parse_args()
    print("| Chunks | libtrainer | h5py and DataLoader | Ratio |\n|---|---|---|---|")
    for name, chunks in CHUNKS.items():
        with tempfile.TemporaryDirectory() as root:
            folders = [Path(root) / label for label in "01"]
            files = write_files(folders, chunks)
            ours = max(our_rate(arguments.program, folders, workers) for workers in arguments.workers)
            theirs = max(peer_rate(files, workers, arguments.seconds) for workers in arguments.workers)
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
