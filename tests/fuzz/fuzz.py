#!/usr/bin/env python3
"""Build the fuzzer from a release build, and run its targets.

Only the parsers are compiled again, by clang with coverage and sanitizers. The other objects are the build's own.
"""

import argparse
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

# With the allocator, which tells AddressSanitizer where each tensor ends.
PARSERS = re.compile(
    r"\.dir/(core/allocator|data/(idx|csv/|hdf5/|numpy/|images/pixels)|models/(io|config|checkpoints)/)"
    r"(?!save\.|model_writer\.)"
)
SANITIZERS = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize=vptr,function", "-fno-sanitize-recover=all"]
# Leaks are sought once, at the end, since the searches after single inputs would take most of the time.
LIMITS = ["-timeout=20", "-malloc_limit_mb=512", "-rss_limit_mb=2048", "-detect_leaks=0"]


def commands(build: Path, target: str) -> list[list[str]]:
    """Those that make the target, of which the last links it if it is linked."""
    lines = subprocess.check_output(["ninja", "-C", build, "-t", "commands", target], text=True).splitlines()
    return [shlex.split(line) for line in lines]


def object_of(command: list[str]) -> str:
    return command[command.index("-o") + 1]


def instrument(build: Path, command: list[str]) -> str:
    """Returns the new object's path."""
    output = f"fuzz/{object_of(command)}"
    (build / output).parent.mkdir(parents=True, exist_ok=True)
    first = next(i for i, word in enumerate(command) if word.startswith("-"))
    flags = command[first : command.index("-MD")]
    extra = ["-w", "-O1", "-g1", *SANITIZERS]
    subprocess.run(["ccache", "clang++", *flags, *extra, "-o", output, "-c", command[-1]], cwd=build, check=True)
    return output


def build_fuzzer(build: Path, jobs: int) -> Path:
    *compiles, link = commands(build, "trainer")
    parsers = {object_of(command): command for command in compiles if PARSERS.search(object_of(command))}
    targets = [object_of(command) for command in commands(build, "fuzz_targets") if "/tests/fuzz/" in command[-1]]
    with ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(lambda command: instrument(build, command), parsers.values()))
    # They come after the instrumented objects, since the linker takes the first copy of each template.
    others = [word for word in link[link.index("-o") + 2 :] if word not in {*parsers, "&&", ":"}]
    subprocess.run(["clang++", *SANITIZERS, "-o", "fuzz/fuzzer", *objects, *targets, *others], cwd=build, check=True)
    return build / "fuzz/fuzzer"


def run(fuzzer: Path, target: str, seconds: int, folder: Path) -> bool:
    """Whether it found no fault."""
    corpus = folder / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in SEEDS[target]():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    log = folder / f"{target}.log"
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={folder / target}-", "-print_final_stats=1"]
    with tempfile.TemporaryDirectory() as scratch, log.open("w") as output:
        environment = os.environ | {"TRAINER_FUZZ_TARGET": target, "TMPDIR": scratch}
        status = subprocess.call(["setarch", "-R", fuzzer, *LIMITS, *options, corpus], env=environment, stderr=output)
    summary = re.findall(r"^(?:Done \d+ runs|SUMMARY).*", log.read_text(errors="replace"), re.MULTILINE)
    print(f"{target}:" if status == 0 else f"{target} FAILS, see {log}.", *summary, flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all of: {', '.join(SEEDS)}")
    parser.add_argument("--seconds", type=int, required=True, help="for each target")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="keeps the corpora, the logs and inputs that fail")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if args.seconds < 1 or not set(args.targets) <= set(SEEDS):
        parser.error(f"give 1 second or more, and targets out of: {', '.join(SEEDS)}")

    fuzzer = build_fuzzer(args.build.resolve(), args.jobs)
    with ThreadPoolExecutor(args.jobs) as pool:
        clean = list(pool.map(lambda target: run(fuzzer, target, args.seconds, args.folder), args.targets or SEEDS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
