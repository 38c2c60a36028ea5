"""VTK's modules, each loaded when it is first needed."""

from typing import Any

from tack.lang.internal import import_once


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        try:
            module = import_once(f"vtkmodules.{self._name}")
        except ModuleNotFoundError as error:
            problem = "this needs VTK, as in the extra tack-kernels[vtk]: run `pip install vtk`"
            raise ModuleNotFoundError(problem, name=error.name) from error
        return getattr(module, attribute)


core = _Module("vtkCommonCore")
model = _Module("vtkCommonDataModel")
legacy = _Module("vtkIOLegacy")
xml = _Module("vtkIOXML")
execution = _Module("vtkCommonExecutionModel")
hdf = _Module("vtkIOHDF")
image = _Module("vtkIOImage")
parallel = _Module("vtkIOParallel")
xdmf = _Module("vtkIOXdmf2")
numpy_support = _Module("util.numpy_support")


def pyvista(purpose: str) -> Any:
    try:
        return import_once("pyvista")
    except ModuleNotFoundError as error:
        problem = f"{purpose} needs PyVista, as in tack-kernels[vtk]: run `pip install pyvista`"
        raise ModuleNotFoundError(problem, name=error.name) from error


def is_a(value: Any, class_name: str) -> bool:
    return hasattr(value, "IsA") and not isinstance(value, type) and bool(value.IsA(class_name))
