"""Filters, derived fields and summaries. Each is also in `tack.dataset`.

An algorithm is written for one dataset. This table says what it does with pieces and collections.
"""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from tack.dataset.analysis.centers import cell_centers, values_at_centers
from tack.dataset.analysis.flow_quantities import FlowQuantities, flow_quantities
from tack.dataset.analysis.geometry import (
    CellGeometry,
    FaceGeometry,
    cell_geometry,
    face_geometry,
)
from tack.dataset.analysis.gradients import gradients
from tack.dataset.analysis.ids import cell_ids, point_ids
from tack.dataset.analysis.implicit_values import implicit_values
from tack.dataset.analysis.integrate import Integrals, integrate as _integrate
from tack.dataset.analysis.interpolate import interpolate
from tack.dataset.analysis.pointwise import composite, cross, dot, magnitude
from tack.dataset.analysis.probe import probe as _probe
from tack.dataset.analysis.project import project
from tack.dataset.analysis.statistics import Statistics, statistics as _statistics
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.clip import clip
from tack.dataset.filters.cutting.contour import contour
from tack.dataset.filters.cutting.slice import slice, slice_plane
from tack.dataset.filters.reshaping.merge_points import merge_points
from tack.dataset.filters.reshaping.tetrahedralize import tetrahedralize, triangulate
from tack.dataset.filters.reshaping.transform import transform
from tack.dataset.filters.reshaping.warp import warp
from tack.dataset.filters.selection.connected_components import (
    connected_components as _connected_components,
)
from tack.dataset.filters.selection.extract_cells import extract_cells
from tack.dataset.filters.selection.extract_extent import extract_extent
from tack.dataset.filters.selection.extract_geometry import extract_geometry, extract_points
from tack.dataset.filters.selection.threshold import threshold, threshold_points
from tack.dataset.filters.surfaces.extract_edges import extract_edges
from tack.dataset.filters.surfaces.feature_edges import EdgeKind, feature_edges
from tack.dataset.filters.surfaces.surface import (
    boundary_faces,
    extract_surface as _extract_surface,
)
from tack.dataset.filters.surfaces.surface_normals import surface_normals
from tack.dataset.locator.cell_locator import CellLocator, Locations
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces import (
    advect as advect_in_pieces,
    connected_components as regions_in_pieces,
    integrate as integrate_pieces,
    probe as probe_pieces,
    statistics as statistics_of_pieces,
    streamlines as lines_in_pieces,
    surface as surface_of_pieces,
)
from tack.dataset.pieces.ghost_cells import ghost_cells
from tack.dataset.pieces.global_ids import generate_global_ids
from tack.dataset.pieces.merge_pieces import merge_pieces
from tack.dataset.pieces.remove_ghosts import remove_ghosts
from tack.dataset.pieces.split import split
from tack.dataset.pieces.update_ghosts import update_ghosts
from tack.dataset.tracing.advect import advect as _advect
from tack.dataset.tracing.particles import ParticleStatus
from tack.dataset.tracing.streamlines import streamlines as _streamlines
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

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
Parameters = ParamSpec("Parameters")


class Algorithm(Protocol[Parameters, Result_co]):
    @overload
    def __call__(
        self, data: DataSet, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result_co: ...
    @overload
    def __call__(self, data: PartitionedDataSet, *args: Any, **kwargs: Any) -> Any: ...


def _algorithm(
    local: Callable[Concatenate[DataSet, Parameters], Result], pieces: Callable[..., Any]
) -> Algorithm[Parameters, Result]:
    @functools.wraps(local, assigned=("__name__", "__qualname__", "__annotations__"))
    def algorithm(data: Any, *args: Any, **kwargs: Any) -> Any:
        function = pieces if isinstance(data, PartitionedDataSet) else local
        return function(data, *args, **kwargs)

    algorithm.__doc__ = f"{(local.__doc__ or '').rstrip()}\n\n    {pieces.__doc__}"
    return cast("Algorithm[Parameters, Result]", algorithm)


advect = _algorithm(_advect, advect_in_pieces.advect)
connected_components = _algorithm(_connected_components, regions_in_pieces.connected_components)
extract_surface = _algorithm(_extract_surface, surface_of_pieces.extract_surface)
integrate = _algorithm(_integrate, integrate_pieces.integrate)
probe = _algorithm(_probe, probe_pieces.probe)
statistics = _algorithm(_statistics, statistics_of_pieces.statistics)
streamlines = _algorithm(_streamlines, lines_in_pieces.streamlines)
