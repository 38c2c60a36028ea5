"""Reading and writing files."""

import inspect
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tack.arrays.parameters import as_real
from tack.communication.world import World
from tack.dataset.exchange.importing import checked_options, imported
from tack.dataset.exchange.notices import UnsupportedError
from tack.dataset.files.reading import is_series, snapshot_from, times_in
from tack.dataset.files.requests import Request
from tack.dataset.files.series import note_reading
from tack.dataset.files.writing import write_file


def read(
    path: str | os.PathLike[str],
    time: float | None = None,
    world: World | None = None,
    **options: Any,
) -> Any:
    """The dataset, pieces or collection in any file that VTK reads, on the default device.

    It has every array and block in the file, at the step nearest to `time`, by default the last.
    With a `world`, all its ranks call this, and each mesh is a `PartitionedDataSet` of which each
    has read its share. The options are those of `tack.interop.vtk.vtk_to_dataset`. A file that
    is damaged or cut, or lacks one of its parts, is a `ValueError`.
    """
    if time is not None and math.isnan(time := as_real(time, "time")):
        raise ValueError("time must be a number, not NaN")
    if world is not None and not isinstance(world, World):
        raise TypeError(f"world must be a tack.communication.World, not {world!r}")
    request = Request(time) if world is None else Request(time, world.rank, world.size)
    file, ranks = Path(os.fsdecode(path)), World() if world is None else world
    known = inspect.signature(checked_options).parameters
    for name in options.keys() - known:
        raise TypeError(f"read has no option {name!r}: it has time, world, {', '.join(known)}")
    settings = checked_options(**options)._replace(memory="taken")
    with _naming(file):
        data = imported(ranks._agree(lambda: snapshot_from(file, request)), settings, ranks)
        if file.suffix.lower() == ".pvd" and is_series(file):
            note_reading(file, data, request)
        return data


def times(path: str | os.PathLike[str]) -> list[float]:
    """The times of the steps in a file, ascending. There are none if it records no time."""
    with _naming(file := Path(os.fsdecode(path))):
        return times_in(file)


def write(data: Any, path: str | os.PathLike[str], fields: Any = None) -> None:
    """Write the format that the extension names. If that fails, an old file stays whole.

    `.vtk` and `.vtu` take any dataset, `.vtp` one without solids, `.vts` any grid, `.vtr` a
    rectilinear grid or an image along the axes, `.vti` an image, and `.stl`, `.ply` and `.obj` a
    surface. `.pvtu` takes pieces, and `.vtm` and `.vtkhdf` collections too. All the ranks that
    hold pieces call this. A field that the format cannot hold is a `ValueError`, unless `fields`
    leaves it out.
    """
    write_file(data, Path(os.fsdecode(path)), fields)


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        kind = UnsupportedError if isinstance(error, UnsupportedError) else ValueError
        raise kind(f"cannot read {file}: {error}") from None
