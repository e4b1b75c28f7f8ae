"""What the comparisons share: running programs, and printing Markdown tables."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE.parent / "build/release/bin"
# Each peer's title and folder, and the modules whose versions decide its speed.
PEERS = {
    "torch": ("PyTorch", "torch", ["torch"]),
    "torch-compile": ("torch.compile", "torch", ["torch"]),
    "jax": ("JAX", "jax", ["jax", "keras"]),
    "tf": ("TensorFlow", "tf", ["tensorflow", "keras"]),
    "tf-xla": ("TensorFlow XLA", "tf", ["tensorflow", "keras"]),
    "onnx": ("ONNX Runtime", "torch", ["onnxruntime"]),
}


def output(*command: str | Path, given: str = "", environment: dict[str, str] | None = None) -> str:
    # The peers run on the CPU, so libtrainer must not choose a GPU.
    variables = os.environ | {"TRAINER_DEVICE": "cpu"} | (environment or {})
    result = subprocess.run(command, input=given, capture_output=True, text=True, env=variables)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr[-3000:]}")
    return result.stdout


def python_of(root: Path, peer: str) -> Path:
    return root / PEERS[peer][1] / "bin/python"


def peer_versions(root: Path, peer: str) -> str:
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    modules = PEERS[peer][2]
    versions = output(python_of(root, peer), "-c", script, *modules).split()
    return " with ".join(f"{module} {version}" for module, version in zip(modules, versions, strict=True))


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", about, re.MULTILINE)
    vectors = [title for flag, title in ((" avx512f", "AVX-512"), (" avx2", "AVX2")) if flag in about]
    cores = f"{len(os.sched_getaffinity(0))} logical cores"
    return ", ".join([name[1] if name else platform.machine(), *vectors[:1], cores])


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(cells: list[str]) -> None:
    print_row(cells)
    print_row(["---"] + ["---:"] * (len(cells) - 1))


def milliseconds(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
