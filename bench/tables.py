"""What bench/compare.py times: each table's title, peers and rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import layers
import stacks
from workloads import MSE, WORKLOADS, Workload

SCENARIOS = ["lstm_embedding", "gru_stack", "telescope_cnn"]
FRAMEWORKS = ["torch", "jax", "tf"]
OPERATIONS = "add add_row add_transposed multiply_strided tanh sum_rows sum_columns softmax matmul".split()


@dataclass(frozen=True)
class Row:
    label: str
    kind: str  # A job of bench/job.cpp.
    workload: Workload | None = None
    seconds: float = 0.35
    more: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    title: str
    peers: list[str]
    rows: list[Row]
    scale: float = 1  # From milliseconds to the title's unit.


def describe(fields: dict[str, Any]) -> str:
    sizes = [sizes[-1 if kind == "embedding" else 0] for kind, *sizes in fields["layers"] if sizes]
    return f"{'×'.join(map(str, [fields['batch'], *fields['shape']]))} → {', '.join(map(str, sizes))}"


def tables(seed: int) -> dict[str, Table]:
    step = "Milliseconds per training step"
    batch_of = lambda name, rows: replace(WORKLOADS[name], batch=rows)  # noqa: E731
    sized = [
        Row(f"{name}, {describe(fields)}", "fit", Workload("stack", loss=MSE, **fields))
        for name, fields in stacks.random_stacks(seed, 3)
    ]
    predictions = [
        Row(f"`{name}`, batch {rows}", "predict", batch_of(name, rows)) for rows in (1, 256) for name in SCENARIOS
    ]
    predictions.append(Row("YOLOv3, 416×416", "predict", Workload("yolo_v3", 1, MSE, {"side": 416})))
    eager = [
        Row(f"`{operation}`, {side}×{side}", "eager", None, 0.15, {"operation": operation, "side": side})
        for operation in OPERATIONS
        for side in (3, 100, 1000 if operation == "matmul" else 3163)
    ]
    files = [
        Row(f"`{name}`, {kind}", kind, WORKLOADS[name])
        for name in ("gru_stack", "wide_mlp")
        for kind in ("save", "load")
    ]
    looped = [*SCENARIOS, "mlp", "own_cell_short"]
    return {
        "training": Table(step, FRAMEWORKS, [Row(f"`{name}`", "fit", w, 1.4) for name, w in WORKLOADS.items()]),
        "sizes": Table(f"{step}, at sizes from seed {seed}", FRAMEWORKS, sized),
        "layers": Table(step, FRAMEWORKS, [Row(f"`{name}`", "fit", Workload(name, 32, MSE)) for name in layers.KERAS]),
        "loops": Table(step, FRAMEWORKS, [Row(f"`{name}`", "loop", WORKLOADS[name], 1.4) for name in looped]),
        "predict": Table("Milliseconds per prediction", [*FRAMEWORKS, "onnx"], predictions),
        "eager": Table("Microseconds per operation", FRAMEWORKS, eager, 1e3),
        "files": Table("Milliseconds per file, with Adam's state", ["torch", "jax"], files),
        "start": Table(
            "A process that takes three steps", FRAMEWORKS, [Row(f"`{n}`", "start", WORKLOADS[n]) for n in SCENARIOS]
        ),
    }
