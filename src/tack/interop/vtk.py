"""Exchanging arrays and datasets with VTK, and so with PyVista. VTK loads on first use."""

from tack.dataset.exchange.arrays import array_to_vtk, init_level_zero, vtk_to_array
from tack.dataset.exchange.composites import dataset_to_vtk
from tack.dataset.exchange.importing import vtk_to_dataset
from tack.surface import showing

__all__ = ["array_to_vtk", "dataset_to_vtk", "init_level_zero", "vtk_to_array", "vtk_to_dataset"]
__dir__ = showing(__all__)
