"""Noticing that a file is cut short, in the formats whose readers would fill in the rest."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tack.dataset.files.complaints import check_has, damage
from tack.dataset.files.decoding.stl import is_text

_TIFF_SIZES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8}
_NETCDF_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def check_length(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        is_netcdf = re.match(rb"CDF[\x01\x02\x05]", file.read(4))
        file.seek(0)
        measure = _netcdf_length if is_netcdf else _MEASURES.get(path.suffix.lower())
        check_has(measure(file, size) if measure else 0, size)


def _stl_length(file: BinaryIO, size: int) -> int:
    if not is_text(head := file.read(1024)):
        return 84 + 50 * int.from_bytes(head[80:84], "little")
    file.seek(max(size - 4096, 0))
    if b"endsolid" not in file.read().lower().rpartition(b"endfacet")[2]:
        raise damage("it does not end in endsolid")
    return 0


def _tiff_length(file: BinaryIO, size: int) -> int:
    """Where the tags end, which often follow the pixels. Those of each page lead to the next."""
    head = file.read(4)
    if head not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return 0
    width, seen, ends = 8 if b"+" in head else 4, {0}, [0]

    def number(length: int) -> int:
        check_has(file.tell() + length, size)
        return int.from_bytes(file.read(length), "big" if b"M" in head else "little")

    file.seek(width)
    while (page := number(width)) not in seen:
        seen.add(page)
        file.seek(min(page, size))
        for _ in range(number(2 if width == 4 else 8)):
            _, type, count, place = map(number, (2, 2, width, width))
            if (length := count * _TIFF_SIZES.get(type, 1)) > width:
                ends.append(place + length)
    return max(ends)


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


_MEASURES = {
    ".stl": _stl_length,
    ".tif": _tiff_length,
    ".tiff": _tiff_length,
    ".foam": _check_patches,
}
