#!/usr/bin/env python3
"""Time a workload's step in PyTorch's DistributedDataParallel, on one-thread CPU processes that share the batch."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile

import peer
import torch
import workloads


def train(rank: int, processes: int, name: str, meeting_file: str) -> None:
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=processes)
    step, wait = peer.torch_step(workloads.find(name), "cpu", "ddp")
    peer.seconds_per_step(step, wait, 3)
    # A fixed count, since every process must take the same steps.
    seconds = statistics.median(peer.seconds_per_step(step, wait, 3) for _ in range(7))
    if rank == 0:
        print(json.dumps(dict(peer="torch-ddp", workload=name, ms_per_step=round(1e3 * seconds, 4))), flush=True)
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(train, (args.processes, name, f"{folder}/meeting"), args.processes)


if __name__ == "__main__":
    main()
