#!/usr/bin/env python3
"""Time jobs in one peer: jobs.py PEER. It reads a JSON list of jobs, and prints a list of milliseconds.

A job has a `kind`, `seconds`, and a Workload's fields as `workload`. One that the peer cannot do gives null.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import layers
import numpy as np
import peer
import workloads
from workloads import Workload


def nothing() -> None:
    pass


def predict(name: str, w: Workload, folder: Path) -> peer.Step:
    inputs = workloads.data(w, w.batch)[0]
    if name.startswith(("jax", "tf")):
        os.environ["KERAS_BACKEND"] = "jax" if name == "jax" else "tensorflow"
        model, x = workloads.keras_model(w), inputs if len(inputs) > 1 else inputs[0]
        if name == "jax":
            import jax

            variables = [[v.value for v in g] for g in (model.trainable_variables, model.non_trainable_variables)]
            x, call = jax.device_put(x), jax.jit(lambda variables, x: model.stateless_call(*variables, x)[0])
            return lambda: jax.block_until_ready(call(variables, x)), nothing
        import tensorflow as tf

        x, call = tf.nest.map_structure(tf.constant, x), tf.function(model, jit_compile=name == "tf-xla")
        return lambda: call(x), nothing

    import torch
    import torch_models

    torch.set_flush_denormal(True)
    model, xs = torch_models.build(w).eval(), peer.torch_inputs(inputs)
    if name != "onnx":
        call = torch.inference_mode()(torch.compile(model) if name == "torch-compile" else model)
        return lambda: call(*xs), nothing
    import onnxruntime

    torch.onnx.export(model, tuple(xs), folder / "model.onnx", dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feed = {given.name: x.contiguous().numpy() for given, x in zip(session.get_inputs(), xs, strict=True)}
    return lambda: session.run(None, feed), nothing


def file_job(name: str, w: Workload, folder: Path, loads: bool) -> peer.Step:
    """With Adam's state."""
    if name == "torch":
        import torch
        import torch_models

        model = torch_models.build(w)
        optimizer = torch.optim.Adam(model.parameters())
        model(*peer.torch_inputs(workloads.data(w, 1)[0])).sum().backward()
        optimizer.step()
        save = lambda: torch.save([model.state_dict(), optimizer.state_dict()], folder / "model.pt")
        load = lambda: [
            part.load_state_dict(state)
            for part, state in zip((model, optimizer), torch.load(folder / "model.pt"), strict=True)
        ]
    else:
        model = peer.compiled_keras(w, "jax" if name == "jax" else "tensorflow")[0]
        import keras

        save = lambda: model.save(folder / "model.keras")
        load = lambda: keras.saving.load_model(folder / "model.keras")
    save()
    return load if loads else save, nothing


def eager(name: str, operation: str, side: int) -> peer.Step:
    """The operations of bench/job.cpp, on a square matrix."""
    finish: Callable[[Any], Any] = lambda result: result
    if name == "torch":
        import torch as library

        convert, total, softmax, transpose = library.from_numpy, library.sum, library.softmax, library.t
    elif name == "jax":
        import jax
        import jax.numpy as library

        convert, total, softmax, transpose = jax.device_put, library.sum, jax.nn.softmax, library.transpose
        finish = jax.block_until_ready
    else:
        import tensorflow as library

        convert, total, softmax, transpose = library.constant, library.reduce_sum, library.nn.softmax, library.transpose
    x, y = (convert(np.random.default_rng(seed).random((side, side), np.float32)) for seed in (0, 1))
    row = y[0]
    call = {
        "add": lambda: x + y,
        "add_row": lambda: x + row,
        "add_transposed": lambda: x + transpose(y),
        "multiply_strided": lambda: x[:, ::2] * 2.0,
        "tanh": lambda: library.tanh(x),
        "sum_rows": lambda: total(x, 1),
        "sum_columns": lambda: total(x, 0),
        "softmax": lambda: softmax(x, -1),
        "matmul": lambda: x @ y,
    }[operation]
    return lambda: finish(call()), nothing


def milliseconds(name: str, job: dict[str, Any], folder: Path) -> float | None:
    kind, seconds = job["kind"], job["seconds"]
    if kind == "eager":
        return peer.median_milliseconds(eager(name, job["operation"], job["side"]), seconds)
    w = Workload(**job["workload"])
    if kind == "predict":
        return peer.median_milliseconds(predict(name, w, folder), seconds)
    if kind in ("save", "load"):
        return peer.median_milliseconds(file_job(name, w, folder, kind == "load"), seconds)
    if name.startswith("torch") and w.family in layers.KERAS and layers.torch_model(w.family) is None:
        return None
    if (name, w.family) == ("jax", "random_crop_2d"):  # Keras cannot compile that layer for JAX.
        return None
    if kind == "start":
        return 1e3 * peer.seconds_per_step(*peer.PEERS[name](w, "cpu"), 3)
    return peer.ms_per_step(name, w, "cpu", seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps([milliseconds(sys.argv[1], job, Path(folder)) for job in json.load(sys.stdin)]))


if __name__ == "__main__":
    main()
