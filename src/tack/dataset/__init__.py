"""Meshes, the fields on them, and filters that run on the device that holds them."""

# ruff: noqa: F403
from tack.dataset import algorithms, shapes
from tack.dataset.algorithms import *
from tack.dataset.authoring.launch import for_each
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.field import Field
from tack.dataset.files.entry import read, times, write
from tack.dataset.files.series import SeriesWriter
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.sets import Set
from tack.dataset.sources.analytic import tangle, wavelet
from tack.dataset.sources.grids_and_clouds import point_cloud, rectilinear_grid, uniform_grid
from tack.dataset.sources.implicit import (
    Box,
    Cylinder,
    Difference,
    Intersection,
    Plane,
    Planes,
    Sphere,
    Union,
)
from tack.dataset.spaces import H1, L2, Constant, Space, Values
from tack.dataset.stored import register_pickling
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    StructuredTopology,
    UnstructuredTopology,
)
from tack.dataset.views.cells import world_gradient
from tack.surface import showing

__all__ = [
    "H1",
    "L2",
    "Box",
    "Collection",
    "Constant",
    "Cylinder",
    "DataSet",
    "Difference",
    "Field",
    "Ghosts",
    "GlobalIds",
    "Intersection",
    "PartitionedDataSet",
    "Plane",
    "Planes",
    "PolygonalTopology",
    "PolylineTopology",
    "SeriesWriter",
    "Set",
    "Space",
    "Sphere",
    "StructuredTopology",
    "Union",
    "UnstructuredTopology",
    "Values",
    "algorithms",
    "for_each",
    "point_cloud",
    "read",
    "rectilinear_grid",
    "shapes",
    "tangle",
    "times",
    "uniform_grid",
    "wavelet",
    "world_gradient",
    "write",
]
__all__ += algorithms.__all__
__dir__ = showing(__all__)

register_pickling()
