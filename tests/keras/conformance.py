#!/usr/bin/env python3
"""Compare libtrainer with real Keras on random models. Run it with the Python of the peers' jax environment.

conformance.py FOLDER [--seeds 200]   Keras's side of each case goes to FOLDER, and is kept for the next run.
                                      keras_tests then checks ours, and Keras opens the models that we saved.
conformance.py --sample               Rewrites the cases in fixtures/, which ./run test checks.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"
# Compiling takes far longer than running these small models.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"

import jax  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402
from random_model import ROWS, Generator, one_or_all, stateful_layers  # noqa: E402

HERE = Path(__file__).resolve().parent
SAMPLE = [3, 6, 7, 11, 27, 37, 38, 47, 69, 72, 80, 123, 156, 166]
STEPS = 5


def predictions(model: Any, inputs: list[Any]) -> list[Any]:
    return keras.tree.flatten(model.predict_on_batch(one_or_all(inputs)))


def train_step(model: Any, inputs: Any, labels: Any, weights: Any) -> dict[str, float]:
    """On JAX, train_on_batch does not advance a stateful layer's states, so they are taken from a direct call."""
    states = [state for layer in stateful_layers(model) for state in layer.states]
    variables = [*states, *model.non_trainable_variables]
    before = [variable.numpy() for variable in variables]
    if states:
        model(inputs, training=True)
    after = [state.numpy() for state in states]
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
    model.reset_metrics()
    logs = model.train_on_batch(inputs, labels, weights, return_dict=True)
    for state, value in zip(states, after, strict=True):
        state.assign(value)
    return logs


def write_case(stem: Path, seed: int) -> None:
    """STEM.keras is the model, STEM.npz the data and results, and STEM.weights.h5 the weights that SGD ends with."""
    case = Generator(seed)
    model = case.model
    model.save(stem.with_suffix(".keras"))
    groups = dict(x=case.inputs, y=case.labels, w=case.sample_weight or [], p=predictions(model, case.inputs))
    arrays = {f"{letter}{i}": array for letter, group in groups.items() for i, array in enumerate(group)}
    assert all(len(array) == ROWS for array in arrays.values())
    weights = one_or_all(case.sample_weight) if case.sample_weight else None
    steps = [train_step(model, one_or_all(case.inputs), one_or_all(case.labels), weights) for _ in range(STEPS)]
    arrays["losses"] = np.array([logs["loss"] for logs in steps])
    arrays.update({f"log_{name}": np.float64(value) for name, value in steps[0].items()})
    if isinstance(case.optimizer, keras.optimizers.SGD):
        model.save_weights(stem.with_suffix(".weights.h5"))
    np.savez(stem.with_suffix(".npz"), **arrays)


def reopening_error(stem: Path) -> float:
    """How far Keras's predictions from the file that we saved lie from those of its own model."""
    arrays = np.load(stem.with_suffix(".npz"))
    model = keras.saving.load_model(stem.with_suffix(".ours.keras"))
    assert model.compiled
    outputs = predictions(model, [arrays[f"x{i}"] for i in range(len(model.inputs))])
    return max(float(np.abs(p - arrays[f"p{i}"]).max() / np.abs(arrays[f"p{i}"]).max()) for i, p in enumerate(outputs))


def forget() -> None:
    keras.backend.clear_session()
    jax.clear_caches()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", default=HERE / "fixtures")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--tests", type=Path, default=HERE.parents[1] / "build/release/bin/keras_tests")
    args = parser.parse_args()
    if args.sample != (args.folder == HERE / "fixtures"):
        parser.error("give either a folder or --sample")
    warnings.filterwarnings("ignore", message=".*does not support masking")

    args.folder.mkdir(parents=True, exist_ok=True)
    stems = {seed: args.folder / f"seed_{seed:03}" for seed in (SAMPLE if args.sample else range(args.seeds))}
    for seed, stem in stems.items():
        if args.sample or not stem.with_suffix(".npz").exists():
            write_case(stem, seed)
            forget()
    if args.sample:
        return 0

    ours = subprocess.run([args.tests, "--gtest_brief=1"], env=os.environ | {"TRAINER_KERAS_CASES": str(args.folder)})
    errors = []
    for stem in stems.values():
        try:
            errors.append(reopening_error(stem))
        except Exception as error:
            print(f"{stem.name}: Keras cannot use our file: {error}")
            errors.append(float("inf"))
        forget()
    reopened = sum(error <= 1e-5 for error in errors)
    print(
        f"Keras predicts the same from {reopened} of our {len(errors)} files. The largest error is {max(errors):.1e}."
    )
    return int(ours.returncode != 0 or reopened < len(errors))


if __name__ == "__main__":
    sys.exit(main())
