"""Noticing that a file is cut short, in the formats whose readers would fill in the rest."""

import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal

from tack.dataset.files.complaints import damage

_PLY_SIZES = {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"double": 8}
_NETCDF_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def check_length(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        is_netcdf = re.match(rb"CDF[\x01\x02\x05]", file.read(4))
        file.seek(0)
        measure = _netcdf_length if is_netcdf else _MEASURES.get(path.suffix.lower())
        check_has(measure(file, size) if measure else 0, size)


def check_has(needed: int, size: int) -> None:
    if size < needed:
        raise damage(f"its header calls for {needed:,} bytes, but there are {size:,}")


def _stl_length(file: BinaryIO, size: int) -> int:
    """The header of a binary file may begin with "solid" too, but text has no zero bytes."""
    head = file.read(1024)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n")[:5].lower() != b"solid" or b"\0" in head:
        return 84 + 50 * int.from_bytes(head[80:84], "little")
    file.seek(max(size - 4096, 0))
    if b"endsolid" not in file.read().lower().rpartition(b"endfacet")[2]:
        raise damage("it does not end in endsolid")
    return 0


def _ply_length(file: BinaryIO, size: int) -> int:
    contents = file.read()
    if not (end := re.search(rb"end_header[ \t]*\r?\n?", contents)):
        raise damage("its header has no end")
    # For each element its count, and for each of its properties a type, or the two of a list.
    elements: list[tuple[int, list[list[bytes]]]] = []
    for keyword, *words in filter(None, map(bytes.split, contents[: end.start()].splitlines())):
        if keyword == b"element" and words and words[-1].isdigit():
            elements.append((int(words[-1]), []))
        elif keyword == b"property" and elements and len(words) > 1:
            elements[-1][1].append([word for word in words[:-1] if word != b"list"])
    elements, place = [each for each in elements if all(each)], end.end()
    if b"format binary" not in contents[:place]:
        lines = contents[place:].strip().splitlines()
        last = elements[-1][1] if elements else []
        words = lines[-1].split() if lines else []
        listed = int(words[0]) if words and words[0].isdigit() and last and last[0][1:] else 0
        if len(lines) < sum(count for count, _ in elements) or len(words) < len(last) + listed:
            raise damage("it has fewer values than its header calls for")
        return 0
    order: Literal["big", "little"] = "big" if b"big_endian" in contents[:place] else "little"
    for count, properties in elements:
        widths = [list(map(_ply_size, types)) for types in properties]
        if all(len(each) == 1 for each in widths):
            place += count * sum(width for (width,) in widths)
            continue
        check_has(place + count, size)
        for width, *item in itertools.chain.from_iterable(itertools.repeat(widths, count)):
            length = int.from_bytes(contents[place : place + width], order) if item else 0
            place += width + length * sum(item)
    return place


def _ply_size(type: bytes) -> int:
    bits = type.lstrip(b"uintfloa")
    return int(bits) // 8 if bits.isdigit() else _PLY_SIZES.get(type.removeprefix(b"u"), 1)


def _netcdf_length(file: BinaryIO, size: int) -> int:
    """Where the last variable of a classic netCDF file ends. Exodus files are often those."""
    version = file.read(4)[3]

    def number(width: int = 8 if version == 5 else 4) -> int:
        check_has(file.tell() + width, size)
        return int.from_bytes(file.read(width), "big")

    def skip_values(width: int) -> None:
        end = -(-number() * width // 4) * 4 + file.tell()
        check_has(end, size)
        file.seek(end)

    def named_list(read_rest: Callable[[], object]) -> None:
        number(4)  # A tag, which says what the list has.
        for _ in range(number()):
            skip_values(1)
            read_rest()

    def attribute() -> None:
        skip_values(_NETCDF_SIZES.get(number(4), 1))

    def variable() -> None:
        shape = [lengths.get(number(), 1) for _ in range(number())]
        named_list(attribute)
        nbytes = _NETCDF_SIZES.get(number(4), 1) * math.prod(n or 1 for n in shape)
        number()  # The same size, but it overflows in a large file.
        start = number(4 if version == 1 else 8)
        # A length of zero stands for the steps of time, in each of which such variables alternate.
        (repeated if shape[:1] == [0] else fixed).append((start, nbytes))

    lengths: dict[int, int] = {}
    fixed: list[tuple[int, int]] = []
    repeated: list[tuple[int, int]] = []
    steps = number()
    named_list(lambda: lengths.setdefault(len(lengths), number()))
    named_list(attribute)
    named_list(variable)
    sizes = [nbytes for _, nbytes in repeated]
    stride = sizes[0] if len(sizes) == 1 else sum(-(-nbytes // 4) * 4 for nbytes in sizes)
    ends = [start + nbytes + (steps - 1) * stride for start, nbytes in repeated if steps]
    return max([*ends, *map(sum, fixed)], default=0)


def _check_patches(file: BinaryIO, _: int) -> int:
    """VTK takes the patches of an OpenFOAM case for as far as their list goes."""
    for patches in Path(file.name).parent.glob("constant/polyMesh/boundary"):
        text = re.sub(rb"(?s)/\*.*?\*/|//[^\n]*", b"", patches.read_bytes())
        if not text.rstrip(b"; \t\r\n").endswith(b")"):
            raise damage(f"{patches} ends amid its list of patches")
    return 0


_MEASURES = {".stl": _stl_length, ".ply": _ply_length, ".foam": _check_patches}
