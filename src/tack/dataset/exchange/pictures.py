"""Drawing with PyVista."""

from typing import Any

from tack.dataset.exchange.exporting import dataset_to_vtk
from tack.runtime.locks import import_once


def to_pyvista(data: Any) -> Any:
    return import_once("pyvista").wrap(dataset_to_vtk(data))


def plot(data: Any, field: Any, **options: Any) -> Any:
    return to_pyvista(data).plot(scalars=field, **options)
