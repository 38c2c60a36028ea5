"""NRRD's voxels. VTK takes text, big-endian gzip and short axes for something else."""

import bz2
import gzip
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.files.complaints import check_has, damage
from tack.dataset.files.xml_reading import naming
from tack.lang.internal import HostArray

_SIZES = {"char": 8, "short": 16, "longlong": 64, "int": 32}
_TEXT = "ascii", "text", "txt"
_DECODERS: dict[str, Callable[[bytes], bytes]] = {
    **dict.fromkeys(("raw", *_TEXT), bytes),
    **dict.fromkeys(("gzip", "gz"), gzip.decompress),
    **dict.fromkeys(("bzip2", "bz2"), bz2.decompress),
    "hex": lambda text: bytes.fromhex("".join(text.decode().split())),
}


def nrrd_contents(path: Path) -> tuple[dict[str, str], HostArray]:
    """The header, without the blanks in its keys, and the values, whose last axis is its first."""
    head, *body = re.split(rb"\r?\n\r?\n", path.read_bytes(), maxsplit=1)
    lines = [line for line in head.decode("latin-1").splitlines() if not line.startswith("#")]
    pairs = (line.partition(": ") for line in lines)
    header = {key.replace(" ", "").lower(): value.strip() for key, _, value in pairs}
    if not head.startswith(b"NRRD") or not header.keys() >= {"type", "sizes", "encoding"}:
        raise damage("its header lacks NRRD, the type, the sizes or the encoding")
    sizes, parts = [int(size) for size in header["sizes"].split()], []
    for file in _data_files(header.get("datafile"), lines):
        with naming(part := path.parent / file):
            parts.append(part.read_bytes())
    parts = parts or body or [b""]
    values = np.concatenate([_decoded(x, header, math.prod(sizes) // len(parts)) for x in parts])
    if values.size != math.prod(sizes) or min(sizes, default=0) < 1:
        raise damage(f"it has {values.size} values, for the sizes {sizes}")
    return header, values.reshape(sizes[::-1])


def _data_files(entry: str | None, lines: list[str]) -> list[str]:
    if entry is None:
        return []
    if entry.split()[:1] == ["LIST"]:
        return lines[next(k for k, line in enumerate(lines) if line.rstrip().endswith(entry)) + 1 :]
    if numbered := re.match(r"(\S*%\d*d\S*) +(-?\d+) +(-?\d+) +(-?\d+)", entry):
        first, last, step = map(int, numbered.groups()[1:])
        return [numbered[1] % k for k in range(first, last + (1 if step > 0 else -1), step)]
    return [entry]


def _type_of(name: str) -> np.dtype:
    word = re.sub(r"(?<=short) int|(?<=long) int|^(un)?signed|^u|_t$| ", "", name)
    if word in ("float", "double"):
        return np.dtype("f4" if word == "float" else "f8")
    if word not in (*_SIZES, "int8", "int16", "int32", "int64"):
        raise UnsupportedError(f"the NRRD type {name!r} is not supported")
    return np.dtype("u" * name.startswith("u") + f"int{_SIZES.get(word, word[3:])}")


def _decoded(contents: bytes, header: dict[str, str], count: int) -> HostArray:
    type, encoding = _type_of(header["type"].lower()), header["encoding"].lower()
    if encoding not in _DECODERS:
        raise UnsupportedError(f"the NRRD encoding {encoding!r} is not supported")
    skipped = int(header.get("byteskip", 0))  # At -1, the values are the last bytes.
    try:
        contents = _DECODERS[encoding](contents.split(b"\n", int(header.get("lineskip", 0)))[-1])
        contents = contents[skipped if skipped >= 0 else -count * type.itemsize :]
        if encoding in _TEXT:
            return np.array(contents.replace(b",", b" ").split()[:count]).astype(type)
    except (EOFError, OSError, ValueError, OverflowError, zlib.error) as error:
        raise damage(str(error)) from None
    check_has(count * type.itemsize, len(contents))
    is_big = header.get("endian", "").lower() == "big"
    return np.frombuffer(contents, type.newbyteorder(">" if is_big else "<"), count).astype(type)
