#!/usr/bin/env python3
"""Print Markdown tables of libtrainer's speed and memory beside its peers', all measured in one run.

PEERS_DIR is the folder that bench/peers/install_peers filled. Leave the machine otherwise idle.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from report import (
    HERE,
    PEERS,
    PROGRAMS,
    machine,
    milliseconds,
    output,
    peer_versions,
    print_header,
    print_row,
    python_of,
)

sys.path.insert(0, str(HERE / "peers"))
import workloads  # noqa: E402
from tables import SCENARIOS, Row, Table, tables  # noqa: E402

# glibc would hand large buffers back to the kernel after every step, which slows the peers' convolutions.
BEST_CASE = dict(MALLOC_TRIM_THRESHOLD_="8000000000", MALLOC_MMAP_MAX_="0", TF_ENABLE_ONEDNN_OPTS="1")
AVX2_ONLY = dict(
    TRAINER_INSTRUCTION_SET="avx2",
    ATEN_CPU_CAPABILITY="avx2",
    ONEDNN_MAX_CPU_ISA="AVX2",
    MKL_ENABLE_INSTRUCTIONS="AVX2",
    XLA_FLAGS="--xla_cpu_max_isa=AVX2",
)
# Runs a program, and prints its peak resident memory. A child's peak starts from that of the process that forked it.
PEAK_OF = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


class Comparison:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.known: dict[tuple[str, str], float | None] = {}  # By peer and job.

    def files_of(self, w: workloads.Workload) -> Path:
        """Keras writes the model that libtrainer times, so that the two cannot differ."""
        stem = self.folder / f"{w.family}-{hashlib.sha1(repr(w).encode()).hexdigest()[:8]}"
        if not stem.with_suffix(".npz").exists():
            workloads.keras_model(w).save(stem.with_suffix(".keras"))
            inputs, labels = workloads.data(w, w.batch)
            np.savez(stem.with_suffix(".npz"), *inputs, labels)
        return stem

    def our_command(self, row: Row) -> list[str]:
        options = row.more | {"seconds": row.seconds}
        if w := row.workload:
            options |= {"files": self.files_of(w), "loss": w.loss}
            options |= {"lengths": ",".join(map(str, w.lengths))} if w.lengths else {}
            options |= {"own-cell": w.size["units"]} if w.family == "own_cell" else {}
        return [str(PROGRAMS / "trainer_job"), row.kind, *(f"--{name}={value}" for name, value in options.items())]

    def ours(self, row: Row, **environment: str) -> float:
        return float(output(*self.our_command(row), environment=environment))

    def peer_command(self, peer: str) -> list[str]:
        return [str(python_of(self.root, peer)), str(HERE / "peers/jobs.py"), peer]

    def theirs(self, peer: str, rows: list[Row]) -> list[float | None]:
        jobs = [job_of(row) for row in rows]
        if new := [job for job in jobs if (peer, job) not in self.known]:
            printed = output(*self.peer_command(peer), given=f"[{','.join(new)}]", environment=BEST_CASE)
            self.known.update(zip([(peer, job) for job in new], json.loads(printed.splitlines()[-1]), strict=True))
        return [self.known[peer, job] for job in jobs]

    def print_times(self, table: Table) -> None:
        for row in table.rows:  # First, since Keras's threads stay busy for a while.
            self.our_command(row)
        peers = [self.theirs(peer, table.rows) for peer in table.peers]
        lines = [(row.label, [self.ours(row), *(times[i] for times in peers)]) for i, row in enumerate(table.rows)]
        print_table(table, lines)

    def print_starts(self, table: Table) -> None:
        times, peaks = [], []
        for row in table.rows:
            commands = [self.our_command(row), *map(self.peer_command, table.peers)]
            measured = [time_and_peak(command, f"[{job_of(row)}]") for command in commands]
            times.append((row.label, [figures[0] for figures in measured]))
            peaks.append((row.label, [figures[1] for figures in measured]))
        print_table(replace(table, title=f"{table.title}: milliseconds"), times)
        print_table(replace(table, title=f"{table.title}: MiB at its peak"), peaks)

    def print_scaling(self) -> None:
        print("\nHow many times as long a step takes.\n")
        print_header(["Model", "10× the rows", "10× the steps or pixels", "10× the layers"])
        for name, shape, layer, last in (
            ("GRU", [20, 32], ["gru_sequence", 48], ["mean1d"]),
            ("Conv2D", [20, 20, 32], ["conv2d", 32, 3, 1], ["mean2d"]),
        ):
            base = workloads.Workload("stack", 16, workloads.MSE, shape=shape, layers=[layer, layer, last])
            longer = replace(base, shape=[10 * shape[0], *shape[1:]])
            deeper = replace(base, layers=[layer] * 20 + [last])
            first, *others = (self.ours(Row("", "fit", w)) for w in (base, replace(base, batch=160), longer, deeper))
            print_row([name, *(f"{other / first:.1f}" for other in others)])
        print()
        print_header(["Workload", "Beside a busy process", "With 4× as many threads as cores"])
        for name in [*SCENARIOS, "mlp"]:
            row = Row("", "fit", workloads.WORKLOADS[name], 0.7)
            alone, crowded = self.ours(row), self.ours(row, TRAINER_THREADS=str(4 * len(os.sched_getaffinity(0))))
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    print_row([f"`{name}`", f"{self.ours(row) / alone:.2f}", f"{crowded / alone:.2f}"])
                finally:
                    busy.kill()


def job_of(row: Row) -> str:
    kind = "fit" if row.kind == "loop" else row.kind  # A peer's best step is the same either way.
    return json.dumps(dict(kind=kind, seconds=row.seconds, workload=row.workload and asdict(row.workload), **row.more))


def time_and_peak(command: list[str], given: str) -> tuple[float | None, float | None]:
    start = time.perf_counter()
    kibibytes = output(sys.executable, "-S", "-c", PEAK_OF, *command, given=given).split()[-1]
    return 1e3 * (time.perf_counter() - start), int(kibibytes) / 1024


def print_table(table: Table, lines: list[tuple[str, list[float | None]]]) -> None:
    """Each line has our figure first."""
    print(f"\n{table.title}.\n")
    print_header(["", "libtrainer", *(PEERS[peer][0] for peer in table.peers), "Ratio"])
    ratios = []
    for label, figures in lines:
        ours, *theirs = (figure for figure in figures if figure is not None)
        ratios += [min(theirs) / ours] if theirs else []
        cells = ["" if figure is None else milliseconds(figure * table.scale) for figure in figures]
        print_row([label, *cells, f"{ratios[-1]:.2f}" if theirs else ""])
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nThe ratios' geometric mean is {mean:.2f}, and the least {min(ratios):.2f}.")


def main() -> None:
    names = [*tables(0), "scaling"]
    parser = argparse.ArgumentParser(prog="./run compare", description=__doc__)
    parser.add_argument("root", type=Path, metavar="PEERS_DIR")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"by default all of: {', '.join(names)}")
    parser.add_argument("--rows", default="", metavar="PATTERN", help="only the rows whose labels match")
    parser.add_argument("--peers", help=f"in place of each table's own, some of: {','.join(PEERS)}")
    parser.add_argument("--seed", type=int, default=0, help="of the random sizes")
    parser.add_argument("--avx2", action="store_true", help="keep all from using AVX-512")
    parser.add_argument("--folder", type=Path, help="keeps the models and data, for trainer_job")
    args = parser.parse_args()
    chosen = None if args.peers is None else [peer for peer in args.peers.split(",") if peer]
    if unknown := {*args.tables} - {*names} | {*(chosen or [])} - {*PEERS}:
        parser.error(f"there is no table or peer named {', '.join(sorted(unknown))}")
    os.environ.update(AVX2_ONLY if args.avx2 else {})

    installed = [peer for peer in PEERS if python_of(args.root, peer).exists()]
    print(f"On {machine()}{', kept to AVX2' if args.avx2 else ''}. A ratio is the best peer's figure over ours.")
    print("; ".join(dict.fromkeys(peer_versions(args.root, peer) for peer in installed if "-" not in peer)) + ".")
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(args.root, args.folder or Path(scratch))
        comparison.folder.mkdir(parents=True, exist_ok=True)
        for name in args.tables or names:
            if name == "scaling":
                comparison.print_scaling()
                continue
            table = tables(args.seed)[name]
            peers = [peer for peer in (table.peers if chosen is None else chosen) if peer in installed]
            table = replace(table, peers=peers, rows=[row for row in table.rows if re.search(args.rows, row.label)])
            (comparison.print_starts if name == "start" else comparison.print_times)(table)


if __name__ == "__main__":
    main()
