"""The inputs from which each target starts: the tests' fixtures, and a few that are made here."""

import gzip
import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent


def files(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(TESTS.glob(pattern))]


def members(pattern: str, ending: str) -> Iterator[bytes]:
    for path in sorted(TESTS.glob(pattern)):
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(name) for name in archive.namelist() if name.endswith(ending))


def npy() -> Iterator[bytes]:
    yield from (array for array in members("data/fixtures/mixed.npz", ".npy") if len(array) < 1000)
    for code in ("<f2", ">f4", "<f8", "|i1", ">u2", "<i4", ">u8", "|b1"):
        for order in (False, True):
            header = repr({"descr": code, "fortran_order": order, "shape": (2, 3)}).encode() + b"\n"
            yield b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(6 * int(code[2]))


def idx() -> Iterator[bytes]:
    for code, size in {8: 1, 9: 1, 11: 2, 12: 4, 13: 4, 14: 8}.items():
        plain = struct.pack(">HBBII", 0, code, 2, 2, 3) + bytes(range(6 * size))
        yield from (plain, gzip.compress(plain, mtime=0))


def csv() -> Iterator[bytes]:
    for text in (
        'a,b,c\n1,2.5e3,"x, ""y"""\n-3,NA,"two\nlines"\n4,inf,z\n',
        "\ufeffsep=;\r\na;b;c;;\r\n1.234,5;7 %;2020-01-31;;\r\n-0,5;8 %;2020-02-01 10:00;;\r\n;;;;\r\n",
        '# A note\n\nTitle\na\tb\tc\nm\ts\tkg\n$1,000\t(2)\tTrue\n"$3"\t\u22124\tFalse\nTotal\t5\n',
        '"a" "b"\n"1"  1   2\n"2" .5  ?\n',
        "1|2|3\r4|-200|6\r",
        "\u00e9t\u00e9,A b,a_b,\n1,2,3,\n",
    ):
        yield from (b"\0\0" + text.encode(encoding) for encoding in ("utf-8", "utf-16"))


def exif() -> Iterator[bytes]:
    for mark, order in ((b"II", "<"), (b"MM", ">")):
        yield mark + struct.pack(f"{order}HIH" + "HHIHH" * 2, 42, 8, 2, 0x100, 3, 1, 5, 0, 0x112, 3, 1, 6, 0)


def hdf5_chunk() -> Iterator[bytes]:
    for filters, stored in (
        ([0], zlib.compress(bytes(range(24)))),
        ([1, 0], zlib.compress(bytes(range(24)))),
        ([1, 2], bytes(28)),
        ([1, 3], b"\x03abcd\xe0\x0b\x03"),
    ):
        yield bytes([len(filters), 0, 3, 23, *filters]) + stored


def json_in(image: bytes, start: bytes) -> dict[str, object]:
    return json.JSONDecoder().raw_decode(image[image.index(start) :].decode("latin-1"))[0]


def without_bulk(entries: dict[str, object]) -> dict[str, object]:
    bulk = ("_initializer", "_regularizer", "_constraint", "build_config", "registered_name", "shared_object_id")
    return {
        key: value
        for key, value in entries.items()
        if not key.endswith(bulk) and not (key == "dtype" and isinstance(value, dict))
    }


def keras_config() -> Iterator[bytes]:
    yield b'{"columns": [{"name": "wind", "categories": ["NE", "NW"]}], "outputs": ["wind"]}'
    # Small inputs run faster, so each model loses its bulk, and each kind of layer also stands alone.
    alone = {}
    for text in members("**/*.keras", "config.json"):
        yield json.dumps(json.loads(text, object_hook=without_bulk) | {"keras_version": "3.15.1"}).encode()
        for layer in json.loads(text)["config"]["layers"]:
            if shape := layer.get("build_config", {}).get("input_shape"):
                start = {"class_name": "InputLayer", "config": {"batch_shape": shape}}
                alone[layer["class_name"]] = [start, {key: layer[key] for key in ("class_name", "config")}]
    for layers in alone.values():
        yield json.dumps({"class_name": "Sequential", "config": {"layers": layers}, "keras_version": "3.15.1"}).encode()
    for image in files("models/fixtures/files/old_*.h5"):
        config, settings = json_in(image, b'{"class_name": '), json_in(image, b'{"loss": ')
        yield json.dumps(config | {"keras_version": "2.15.0", "compile_config": settings}).encode()


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "npy": npy,
    "npz": lambda: files("data/fixtures/*.npz"),
    "idx": idx,
    "csv": csv,
    "exif": exif,
    "hdf5_chunk": hdf5_chunk,
    "hdf5_data": lambda: files("data/fixtures/*.h5") + files("models/fixtures/files/filtered.weights.h5"),
    "hdf5_structure": lambda: files("models/fixtures/files/*.h5"),
    "model_file": lambda: files("models/fixtures/files/*chain.[hk]*") + files("models/fixtures/files/shared.keras"),
    "keras_config": keras_config,
    "safetensors": lambda: files("models/fixtures/files/*.safetensors"),
    "checkpoint": list,  # The target makes its own.
}
