"""Reading and writing files."""

import os
from pathlib import Path
from typing import Any

from tack.dataset.authoring.arguments import check_dataset
from tack.dataset.dataset import DataSet
from tack.dataset.exchange.importing import vtk_to_dataset
from tack.dataset.files.reading import read_grid
from tack.dataset.files.writing import write_file


def read(path: str | os.PathLike[str], **options: Any) -> DataSet:
    """The dataset in a legacy `.vtk` file, or a `.vti`, `.vtr`, `.vts`, `.vtu` or `.vtp` file.

    It is on the default device, with every array in the file. The options are those of
    `tack.interop.vtk.vtk_to_dataset`. A damaged or cut file is a `ValueError`.
    """
    file = Path(os.fsdecode(path))
    try:
        data: DataSet = vtk_to_dataset(read_grid(file), **options)
    except ValueError as error:
        raise type(error)(f"cannot read {file}: {error}") from None
    return data


def write(data: DataSet, path: str | os.PathLike[str]) -> None:
    """Write the kind of VTK file that the extension names. If that fails, an old file stays whole.

    `.vtk` and `.vtu` take any dataset, `.vtp` one without solids, `.vts` any grid, `.vtr` a
    rectilinear grid or an image along the axes, and `.vti` an image.
    """
    check_dataset(data)
    write_file(data, Path(os.fsdecode(path)))
