#!/usr/bin/env python3
"""Print a Markdown table of the time to load CSV files with load_csv and with pandas.read_csv.

Run it with a Python that has pandas, after building the target trainer_load_csv. Leave the machine otherwise idle.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from report import milliseconds, print_row


def tables() -> Iterator[tuple[str, pd.DataFrame]]:
    random = np.random.default_rng(0)

    def words(count: int, rows: int) -> list[str]:
        return [f"w{number * 2654435761 % 2**32:x}" for number in random.integers(count, size=rows).tolist()]

    yield "Small, 3 decimals", pd.DataFrame(random.normal(size=(100, 10)).round(3))
    yield "One column", pd.DataFrame(random.normal(size=(2_000_000, 1)).round(4))
    yield "3 decimals", pd.DataFrame(random.normal(size=(500_000, 10)).round(3))
    yield "17 digits", pd.DataFrame(random.normal(size=(200_000, 10)))
    yield "Pixels", pd.DataFrame(random.integers(256, size=(10_000, 784)))
    yield "Wide, 3 decimals", pd.DataFrame(random.normal(size=(100, 20_000)).round(3))
    yield "Text, 20 categories", pd.DataFrame({column: words(20, 500_000) for column in range(6)})
    yield "Text, nearly all distinct", pd.DataFrame({0: words(2**31, 500_000), 1: random.integers(9, size=500_000)})


def compare(program: Path, name: str, path: Path) -> None:
    repeats = 3 if path.stat().st_size > 5e6 else 15
    ours = float(subprocess.run([program, path, str(repeats)], check=True, stdout=subprocess.PIPE).stdout)
    frames = []
    times = timeit.repeat(lambda: frames.append(pd.read_csv(path)), number=1, repeat=repeats)
    theirs = 1e3 * min(times)
    rows, columns = frames[0].shape
    size = path.stat().st_size / 1e6
    figures = [f"{size:.2f}", milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.1f}"]
    print_row([name, f"{rows:,} × {columns:,}", *figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="build/release/bin/trainer_load_csv")
    parser.add_argument("files", type=Path, nargs="*", help="more files with commas and a header")
    arguments = parser.parse_args()
    print(f"| File | Rows × columns | MB | libtrainer, ms | pandas {pd.__version__}, ms | Ratio |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table in tables():
            table.add_prefix("c").to_csv(path, index=False)
            compare(arguments.program, name, path)
    for path in arguments.files:
        compare(arguments.program, f"`{path.name}`", path)


if __name__ == "__main__":
    main()
