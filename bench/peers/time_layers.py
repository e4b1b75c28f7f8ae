#!/usr/bin/env python3
"""Time the models of layers.py in one peer, and print one JSON line. JAX also saves each model, with data, in FOLDER.

time_layers.py PEER FOLDER NAME ...
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import layers
import numpy as np
import peer
import workloads


def main() -> None:
    name_of_peer, folder, *names = sys.argv[1:]
    times = {}
    for name in names:
        workload = workloads.Workload(name, 32, workloads.MSE)
        if name_of_peer == "torch" and layers.torch_model(name) is None:
            continue
        if (name_of_peer, name) != ("jax", "random_crop_2d"):  # Keras cannot compile that layer for JAX.
            times[name] = peer.ms_per_step(name_of_peer, workload, "cpu", 0.35)
        if name_of_peer == "jax":
            layers.keras_model(name).save(Path(folder, f"{name}.keras"))
            (x,), y = workloads.data(workload, 20 * workload.batch)
            np.savez(Path(folder, f"{name}.npz"), x=x, y=y)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
