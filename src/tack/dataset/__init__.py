"""Meshes, the fields on them, and filters that run on the device that holds them."""

# ruff: noqa: F403, F405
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
    "Advection",
    "Box",
    "CellGeometry",
    "CellLocator",
    "Collection",
    "Constant",
    "Cylinder",
    "DataSet",
    "Difference",
    "EdgeKind",
    "FaceGeometry",
    "Field",
    "FlowQuantities",
    "Ghosts",
    "GlobalIds",
    "Integrals",
    "Intersection",
    "Locations",
    "ParticleStatus",
    "PartitionedDataSet",
    "Pathlines",
    "Plane",
    "Planes",
    "PolygonalTopology",
    "PolylineTopology",
    "RunningStatistics",
    "SeriesWriter",
    "Set",
    "Space",
    "Sphere",
    "Statistics",
    "Streaklines",
    "StructuredTopology",
    "TimeDerivative",
    "Union",
    "UnstructuredTopology",
    "Values",
    "advect",
    "algorithms",
    "boundary_faces",
    "cell_centers",
    "cell_geometry",
    "cell_ids",
    "cell_quality",
    "clip",
    "composite",
    "connected_components",
    "contour",
    "cross",
    "decimate",
    "dot",
    "extend_paths",
    "extract_cells",
    "extract_edges",
    "extract_extent",
    "extract_geometry",
    "extract_points",
    "extract_surface",
    "face_geometry",
    "feature_edges",
    "finite_differences",
    "flow_quantities",
    "for_each",
    "generate_global_ids",
    "ghost_cells",
    "glyphs",
    "gradients",
    "implicit_values",
    "integrate",
    "interpolate",
    "isovolume",
    "largest_region",
    "magnitude",
    "mask_points",
    "merge_pieces",
    "merge_points",
    "point_cloud",
    "point_ids",
    "probe",
    "project",
    "read",
    "rectilinear_grid",
    "remove_ghosts",
    "shapes",
    "shrink",
    "slice",
    "slice_plane",
    "smooth",
    "split",
    "statistics",
    "streamlines",
    "surface_normals",
    "tangle",
    "tetrahedralize",
    "threshold",
    "threshold_points",
    "times",
    "transform",
    "triangulate",
    "tubes",
    "uniform_grid",
    "update_ghosts",
    "values_at_centers",
    "voxelize",
    "warp",
    "wavelet",
    "world_gradient",
    "write",
]
__dir__ = showing(__all__)

register_pickling()
