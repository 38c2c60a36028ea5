"""Reading and writing VTK's files. VTK does that, so the code is with `tack.interop.vtk`."""

import os
from pathlib import Path
from typing import Any

from tack.dataset.arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.runtime.locks import import_late


def read(path: str | os.PathLike[str], **options: Any) -> DataSet:
    """The dataset in a legacy `.vtk` file, or a `.vti`, `.vtr`, `.vts`, `.vtu` or `.vtp` file.

    It is on the default device, with every array in the file. The options are those of
    `tack.interop.vtk.vtk_to_dataset`. A damaged or cut file is a `ValueError`.
    """
    file = Path(os.fsdecode(path))
    reading, vtk = import_late("tack.interop.vtk.reading"), import_late("tack.interop.vtk")
    try:
        data: DataSet = vtk.vtk_to_dataset(reading.read_grid(file), **options)
    except ValueError as error:
        raise type(error)(f"cannot read {file}: {error}") from None
    return data


def write(data: DataSet, path: str | os.PathLike[str]) -> None:
    """Write the kind of VTK file that the extension names. If that fails, an old file stays whole.

    `.vtk` and `.vtu` take any dataset, `.vtp` one without solids, `.vts` any grid, `.vtr` a
    rectilinear grid or an image along the axes, and `.vti` an image.
    """
    check_dataset(data)
    import_late("tack.interop.vtk.writing").write_file(data, Path(os.fsdecode(path)))
