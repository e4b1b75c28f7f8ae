#!/usr/bin/env python3
"""Print a Markdown table of a training step on CPU replicas and under the invariant mode, beside PyTorch's DDP.

PEERS_DIR is the folder that bench/peers/install_peers filled. Leave the machine otherwise idle.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from report import HERE, PROGRAMS, machine, milliseconds, output, peer_versions, print_header, print_row

# Both processes lie on this machine.
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1"}
TWO_PROCESSES = ["mpirun", "-n", "2", "sh", "-c", '[ $OMPI_COMM_WORLD_RANK = 0 ] || exec >/dev/null; exec "$@"', "sh"]


def median_milliseconds(command: list[str | Path], name: str) -> float:
    options = [f"--benchmark_filter=^{name}/", "--benchmark_repetitions=7", "--benchmark_format=json"]
    rows = json.loads(output(*command, *options))["benchmarks"]
    medians = [row["ms_per_step"] for row in rows if row.get("aggregate_name") == "median"]
    if len(medians) != 1:
        errors = {row["error_message"] for row in rows if "error_message" in row}
        sys.exit(f"{name}/ gave {len(medians)} medians, and one is needed. {' '.join(errors)}")
    return medians[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, metavar="PEERS_DIR")
    parser.add_argument("workloads", nargs="*", default=["lstm_embedding", "gru_stack", "telescope_cnn"])
    parser.add_argument("--bench", type=Path, default=PROGRAMS / "trainer_bench")
    args = parser.parse_args()
    os.environ.update(ENVIRONMENT)

    print(f"Milliseconds per training step on {machine()}; {peer_versions(args.root, 'torch')}.\n")
    replicas = ["One thread", "Two replicas", "Gain", "Two MPI processes", "DDP", "DDP over two replicas"]
    print_header(["Workload", *replicas, "Default", "`invariant`", "Cost"])
    for workload in args.workloads:
        one, two, default, invariant = (
            median_milliseconds([args.bench], name)
            for name in (f"replicas/{workload}/1", f"replicas/{workload}/2", f"fit/{workload}", f"invariant/{workload}")
        )
        processes = median_milliseconds([*TWO_PROCESSES, args.bench], f"processes/{workload}")
        ddp = json.loads(output(args.root / "torch/bin/python", HERE / "peers/ddp.py", workload).splitlines()[-1])
        cells = [milliseconds(one), milliseconds(two), f"{one / two:.2f}", milliseconds(processes)]
        cells += [milliseconds(ddp["ms_per_step"]), f"{ddp['ms_per_step'] / two:.2f}"]
        print_row(
            [f"`{workload}`", *cells, milliseconds(default), milliseconds(invariant), f"{invariant / default:.2f}"]
        )


if __name__ == "__main__":
    main()
