"""Filters, derived fields and summaries. Each is also in `tack.dataset`."""

from tack.dataset.algorithms.centers import cell_centers, values_at_centers
from tack.dataset.algorithms.clip import clip
from tack.dataset.algorithms.contour import contour
from tack.dataset.algorithms.extract_cells import extract_cells
from tack.dataset.algorithms.extract_edges import extract_edges
from tack.dataset.algorithms.extract_extent import extract_extent
from tack.dataset.algorithms.extract_geometry import extract_geometry, extract_points
from tack.dataset.algorithms.feature_edges import EdgeKind, feature_edges
from tack.dataset.algorithms.flow_quantities import FlowQuantities, flow_quantities
from tack.dataset.algorithms.geometry import (
    CellGeometry,
    FaceGeometry,
    cell_geometry,
    face_geometry,
)
from tack.dataset.algorithms.gradients import gradients
from tack.dataset.algorithms.ids import cell_ids, point_ids
from tack.dataset.algorithms.implicit_values import implicit_values
from tack.dataset.algorithms.integrate import Integrals
from tack.dataset.algorithms.interpolate import interpolate
from tack.dataset.algorithms.merge_points import merge_points
from tack.dataset.algorithms.particles import ParticleStatus
from tack.dataset.algorithms.pieces.advect import advect
from tack.dataset.algorithms.pieces.connected_components import connected_components
from tack.dataset.algorithms.pieces.ghost_cells import ghost_cells
from tack.dataset.algorithms.pieces.global_ids import generate_global_ids
from tack.dataset.algorithms.pieces.integrate import integrate
from tack.dataset.algorithms.pieces.merge_pieces import merge_pieces
from tack.dataset.algorithms.pieces.probe import probe
from tack.dataset.algorithms.pieces.remove_ghosts import remove_ghosts
from tack.dataset.algorithms.pieces.split import split
from tack.dataset.algorithms.pieces.statistics import statistics
from tack.dataset.algorithms.pieces.streamlines import streamlines
from tack.dataset.algorithms.pieces.surface import extract_surface
from tack.dataset.algorithms.pieces.update_ghosts import update_ghosts
from tack.dataset.algorithms.pointwise import composite, cross, dot, magnitude
from tack.dataset.algorithms.project import project
from tack.dataset.algorithms.slice import slice, slice_plane
from tack.dataset.algorithms.statistics import Statistics
from tack.dataset.algorithms.surface import boundary_faces
from tack.dataset.algorithms.surface_normals import surface_normals
from tack.dataset.algorithms.tetrahedralize import tetrahedralize, triangulate
from tack.dataset.algorithms.threshold import threshold, threshold_points
from tack.dataset.algorithms.transform import transform
from tack.dataset.algorithms.warp import warp
from tack.dataset.locator.cell_locator import CellLocator, Locations
from tack.surface import showing

__all__ = [
    "CellGeometry",
    "CellLocator",
    "EdgeKind",
    "FaceGeometry",
    "FlowQuantities",
    "Integrals",
    "Locations",
    "ParticleStatus",
    "Statistics",
    "advect",
    "boundary_faces",
    "cell_centers",
    "cell_geometry",
    "cell_ids",
    "clip",
    "composite",
    "connected_components",
    "contour",
    "cross",
    "dot",
    "extract_cells",
    "extract_edges",
    "extract_extent",
    "extract_geometry",
    "extract_points",
    "extract_surface",
    "face_geometry",
    "feature_edges",
    "flow_quantities",
    "generate_global_ids",
    "ghost_cells",
    "gradients",
    "implicit_values",
    "integrate",
    "interpolate",
    "magnitude",
    "merge_pieces",
    "merge_points",
    "point_ids",
    "probe",
    "project",
    "remove_ghosts",
    "slice",
    "slice_plane",
    "split",
    "statistics",
    "streamlines",
    "surface_normals",
    "tetrahedralize",
    "threshold",
    "threshold_points",
    "transform",
    "triangulate",
    "update_ghosts",
    "values_at_centers",
    "warp",
]
__dir__ = showing(__all__)
