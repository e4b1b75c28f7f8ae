#!/usr/bin/env python3
"""Print a Markdown table of the time of a training step in libtrainer and in each peer, measured in one run.

PEERS_DIR is the folder that bench/peers/install_peers filled. Leave the machine otherwise idle.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The name of each peer's folder, and the modules whose versions decide its speed.
PEERS = {
    "torch": {"torch": "PyTorch"},
    "jax": {"jax": "JAX", "keras": "Keras"},
    "tf": {"tensorflow": "TensorFlow", "keras": "Keras"},
}


def output(*command: str | Path) -> str:
    # The peers run on the CPU, so libtrainer must not choose a GPU.
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TRAINER_DEVICE": "cpu"})
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-3000:]}")
    return result.stdout


def our_workloads(bench: Path) -> list[str]:
    listed = output(bench, "--benchmark_list_tests")
    return list(dict.fromkeys(re.findall(r"^fit/(\w+)/", listed, re.MULTILINE)))


def median_milliseconds(command: list[str | Path], name: str) -> float:
    options = [f"--benchmark_filter=^{name}/", "--benchmark_repetitions=7", "--benchmark_format=json"]
    rows = json.loads(output(*command, *options))["benchmarks"]
    medians = [row["ms_per_step"] for row in rows if row.get("aggregate_name") == "median"]
    if len(medians) != 1:
        errors = {row["error_message"] for row in rows if "error_message" in row}
        sys.exit(f"{name}/ gave {len(medians)} medians, and one is needed. {' '.join(errors)}")
    return medians[0]


def our_milliseconds(bench: Path, workload: str) -> float:
    return median_milliseconds([bench], f"fit/{workload}")


def peer_milliseconds(root: Path, peers: list[str], workload: str) -> list[float]:
    times = json.loads(output(sys.executable, HERE / "peers/fastest.py", root, workload, "--peers", ",".join(peers)))
    return [times[peer] for peer in peers]


def peer_versions(root: Path, peer: str) -> str:
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    versions = output(root / peer / "bin/python", "-c", script, *PEERS[peer]).split()
    return " with ".join(f"{name} {version}" for name, version in zip(PEERS[peer].values(), versions, strict=True))


def our_version() -> str:
    project = re.search(r"project\(\w+ VERSION (\S+)", (HERE.parent / "CMakeLists.txt").read_text())
    version = f"libtrainer {project[1]}" if project else "libtrainer"
    if (HERE.parent / ".git").exists():
        version += f" ({output('git', '-C', HERE, 'describe', '--always', '--dirty').strip()})"
    return version


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", about, re.MULTILINE)
    vectors = [title for flag, title in ((" avx512f", "AVX-512"), (" avx2", "AVX2")) if flag in about]
    cores = f"{len(os.sched_getaffinity(0))} logical cores"
    return ", ".join([name[1] if name else platform.machine(), *vectors[:1], cores])


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def milliseconds(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="PEERS_DIR")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all that trainer_bench has")
    parser.add_argument("--bench", type=Path, default=HERE.parent / "build/release/bin/trainer_bench")
    args = parser.parse_args()

    peers = [peer for peer in PEERS if (args.root / peer / "bin/python").exists()]
    if not peers:
        parser.error(f"{args.root} holds no peer. Install them with: {HERE}/peers/install_peers {args.root}")
    if not args.bench.is_file():
        parser.error(f"there is no {args.bench}. `./run compare` builds it.")
    known = our_workloads(args.bench.resolve())
    if not known:
        parser.error(f"{args.bench} has no benchmark named fit/WORKLOAD/")
    if unknown := [workload for workload in args.workloads if workload not in known]:
        parser.error(f"there is no workload {', '.join(unknown)}. Choose from: {', '.join(known)}")

    titles = {peer: next(iter(modules.values())) for peer, modules in PEERS.items()}
    print(f"Milliseconds per training step on {machine()}. The ratio is the fastest peer's time over ours.")
    print("; ".join([our_version(), *(peer_versions(args.root, peer) for peer in peers)]) + ".")
    if absent := [titles[peer] for peer in PEERS if peer not in peers]:
        print(f"Not installed, and so not compared: {', '.join(absent)}.")
    print()
    print_row(["Workload", "libtrainer", *(titles[peer] for peer in peers), "Ratio"])
    print_row(["---"] + ["---:"] * (len(peers) + 2))
    for workload in args.workloads or known:
        ours = our_milliseconds(args.bench.resolve(), workload)
        theirs = peer_milliseconds(args.root, peers, workload)
        print_row([f"`{workload}`", *map(milliseconds, [ours, *theirs]), f"{min(theirs) / ours:.2f}"])


if __name__ == "__main__":
    main()
