"""Meshes, the fields on them, and filters that run on the device that holds them."""

from tack.dataset import algorithms, shapes
from tack.dataset.algorithms import (
    clip,
    contour,
    implicit_values,
    slice,
    slice_plane,
    tetrahedralize,
    triangulate,
)
from tack.dataset.cells import world_gradient
from tack.dataset.dataset import DataSet
from tack.dataset.fields import Field
from tack.dataset.grids import point_cloud, rectilinear_grid, uniform_grid
from tack.dataset.implicit import (
    Box,
    Cylinder,
    Difference,
    Intersection,
    Plane,
    Planes,
    Sphere,
    Union,
)
from tack.dataset.launch import for_each
from tack.dataset.marks import Ghosts, GlobalIds
from tack.dataset.sets import Set
from tack.dataset.sources import tangle, wavelet
from tack.dataset.spaces import H1, L2, Constant, Space, Values
from tack.dataset.topology import (
    PolygonalTopology,
    PolylineTopology,
    StructuredTopology,
    UnstructuredTopology,
)

__all__ = [
    "H1",
    "L2",
    "Box",
    "Constant",
    "Cylinder",
    "DataSet",
    "Difference",
    "Field",
    "Ghosts",
    "GlobalIds",
    "Intersection",
    "Plane",
    "Planes",
    "PolygonalTopology",
    "PolylineTopology",
    "Set",
    "Space",
    "Sphere",
    "StructuredTopology",
    "Union",
    "UnstructuredTopology",
    "Values",
    "algorithms",
    "clip",
    "contour",
    "for_each",
    "implicit_values",
    "point_cloud",
    "rectilinear_grid",
    "shapes",
    "slice",
    "slice_plane",
    "tangle",
    "tetrahedralize",
    "triangulate",
    "uniform_grid",
    "wavelet",
    "world_gradient",
]
