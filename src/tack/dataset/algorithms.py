"""Filters, derived fields and summaries. Each is also in `tack.dataset`.

An algorithm is written for one dataset. The table here says what it does with more.
"""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import tack.dataset.analysis.centers as _centers
import tack.dataset.analysis.derivatives.finite_differences as _finite_differences
import tack.dataset.analysis.flow_quantities as _flow_quantities
import tack.dataset.analysis.geometry as _geometry
import tack.dataset.analysis.pointwise as _pointwise
import tack.dataset.filters.reshaping.tetrahedralize as _tetrahedralize
import tack.dataset.filters.selection.connected_components as _connected_components
import tack.dataset.filters.selection.extract_geometry as _extract_geometry
import tack.dataset.filters.selection.threshold as _threshold
import tack.dataset.filters.surfaces.surface as _surface
import tack.dataset.pieces.connected_components as _connected_components_in_pieces
from tack.dataset.analysis.flow_quantities import FlowQuantities
from tack.dataset.analysis.geometry import CellGeometry, FaceGeometry
from tack.dataset.analysis.gradients import gradients as _gradients
from tack.dataset.analysis.ids import cell_ids as _cell_ids, point_ids as _point_ids
from tack.dataset.analysis.implicit_values import implicit_values as _implicit_values
from tack.dataset.analysis.integrate import Integrals, integrate as _integrate
from tack.dataset.analysis.interpolate import interpolate
from tack.dataset.analysis.probe import probe as _probe
from tack.dataset.analysis.project import project as _project
from tack.dataset.analysis.quality.cell_quality import cell_quality as _cell_quality
from tack.dataset.analysis.statistics import Statistics, statistics as _statistics
from tack.dataset.analysis.voxelize import voxelize as _voxelize
from tack.dataset.blocks import summaries
from tack.dataset.blocks.each import derive_each, filter_each
from tack.dataset.blocks.whole import across_blocks
from tack.dataset.collection import Collection
from tack.dataset.dataset import DataSet
from tack.dataset.filters.cutting.clip import clip as _clip, isovolume as _isovolume
from tack.dataset.filters.cutting.contour import contour as _contour
from tack.dataset.filters.cutting.slice import slice as _slice, slice_plane as _slice_plane
from tack.dataset.filters.modelling.decimation.decimate import decimate as _decimate
from tack.dataset.filters.modelling.glyphs import glyphs as _glyphs
from tack.dataset.filters.modelling.shrink import shrink as _shrink
from tack.dataset.filters.modelling.smooth import smooth as _smooth
from tack.dataset.filters.modelling.tubes import tubes as _tubes
from tack.dataset.filters.reshaping.merge_points import merge_points as _merge_points
from tack.dataset.filters.reshaping.transform import transform as _transform
from tack.dataset.filters.reshaping.warp import warp as _warp
from tack.dataset.filters.selection.extract_cells import extract_cells as _extract_cells
from tack.dataset.filters.selection.extract_extent import extract_extent as _extract_extent
from tack.dataset.filters.selection.mask_points import mask_points as _mask_points
from tack.dataset.filters.surfaces.extract_edges import extract_edges as _extract_edges
from tack.dataset.filters.surfaces.feature_edges import EdgeKind, feature_edges as _feature_edges
from tack.dataset.filters.surfaces.surface_normals import surface_normals as _surface_normals
from tack.dataset.locator.cell_locator import CellLocator, Locations
from tack.dataset.partitioned import PartitionedDataSet
from tack.dataset.pieces.ghost_cells import ghost_cells
from tack.dataset.pieces.global_ids import generate_global_ids
from tack.dataset.pieces.integrate import integrate as _integrate_in_pieces
from tack.dataset.pieces.merge_pieces import as_one_piece, merge_pieces, on_merged
from tack.dataset.pieces.remove_ghosts import remove_ghosts as _remove_ghosts
from tack.dataset.pieces.split import split
from tack.dataset.pieces.statistics import statistics as _statistics_in_pieces
from tack.dataset.pieces.surface import extract_surface as _extract_surface_in_pieces
from tack.dataset.pieces.update_ghosts import update_ghosts
from tack.dataset.pieces.visiting.advect import advect as _advect_in_pieces
from tack.dataset.pieces.visiting.probe import probe as _probe_in_pieces
from tack.dataset.pieces.visiting.streamlines import streamlines as _streamlines_in_pieces
from tack.dataset.temporal.advection import Advection
from tack.dataset.temporal.derivative import TimeDerivative
from tack.dataset.temporal.lines import Pathlines, Streaklines, extend_paths
from tack.dataset.temporal.running_statistics import RunningStatistics
from tack.dataset.tracing.advect import advect as _advect
from tack.dataset.tracing.particles import ParticleStatus
from tack.dataset.tracing.streamlines import streamlines as _streamlines
from tack.surface import showing

__all__ = [
    "Advection",
    "CellGeometry",
    "CellLocator",
    "EdgeKind",
    "FaceGeometry",
    "FlowQuantities",
    "Integrals",
    "Locations",
    "ParticleStatus",
    "Pathlines",
    "RunningStatistics",
    "Statistics",
    "Streaklines",
    "TimeDerivative",
    "advect",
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
    "point_ids",
    "probe",
    "project",
    "remove_ghosts",
    "shrink",
    "slice",
    "slice_plane",
    "smooth",
    "split",
    "statistics",
    "streamlines",
    "surface_normals",
    "tetrahedralize",
    "threshold",
    "threshold_points",
    "transform",
    "triangulate",
    "tubes",
    "update_ghosts",
    "values_at_centers",
    "voxelize",
    "warp",
]
__dir__ = showing(__all__)

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)
Parameters = ParamSpec("Parameters")
Function = Callable[..., Any]
Local = Callable[Concatenate[DataSet, Parameters], Result]


class Algorithm(Protocol[Parameters, Result_co]):
    @overload
    def __call__(
        self, data: DataSet, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result_co: ...
    @overload
    def __call__(self, data: PartitionedDataSet | Collection, *args: Any, **kwargs: Any) -> Any: ...


def _algorithm(
    local: Local[Parameters, Result], pieces: Function, blocks: Function
) -> Algorithm[Parameters, Result]:
    """One function, which calls one of these three by the kind of its first argument."""

    @functools.wraps(local, assigned=("__name__", "__qualname__", "__annotations__"))
    def algorithm(data: Any, *args: Any, **kwargs: Any) -> Any:
        if type(data) is DataSet or not isinstance(data, (PartitionedDataSet, Collection)):
            return local(data, *args, **kwargs)
        return (blocks if isinstance(data, Collection) else pieces)(data, *args, **kwargs)

    described = [x for x in (local, pieces, blocks) if not isinstance(x, functools.partial)]
    algorithm.__doc__ = "\n\n    ".join(x.__doc__.rstrip() for x in described if x.__doc__)
    return cast("Algorithm[Parameters, Result]", algorithm)


def _filter(
    local: Local[Parameters, Result], pieces: Function | None = None, *, is_batched: bool = False
) -> Algorithm[Parameters, Result]:
    """Runs on each block, and on each piece unless `pieces` takes them together.

    If it `is_batched`, many small blocks run as one mesh. For that its output must be unstructured,
    carry the point fields, and depend only on the cells nearby.
    """
    each = functools.partial(filter_each, local, pieces, is_batched)
    return _algorithm(local, pieces or each, each)


def _derived(local: Local[Parameters, Result]) -> Algorithm[Parameters, Result]:
    """Gives a field for each block or piece."""
    each = functools.partial(derive_each, local)
    return _algorithm(local, each, each)


def _across(local: Local[Parameters, Result], pieces: Function) -> Algorithm[Parameters, Result]:
    """Takes the blocks as one mesh."""
    return _algorithm(local, pieces, functools.partial(across_blocks, local))


clip = _filter(_clip, is_batched=True)
contour = _filter(_contour, is_batched=True)
extract_edges = _filter(_extract_edges, is_batched=True)
extract_geometry = _filter(_extract_geometry.extract_geometry, is_batched=True)
extract_points = _filter(_extract_geometry.extract_points, is_batched=True)
feature_edges = _filter(_feature_edges, is_batched=True)
isovolume = _filter(_isovolume, is_batched=True)
shrink = _filter(_shrink, is_batched=True)
slice = _filter(_slice, is_batched=True)
slice_plane = _filter(_slice_plane, is_batched=True)
threshold = _filter(_threshold.threshold, is_batched=True)
threshold_points = _filter(_threshold.threshold_points, is_batched=True)
extract_surface = _filter(_surface.extract_surface, _extract_surface_in_pieces, is_batched=True)
tubes = _filter(_tubes, is_batched=True)

decimate = _filter(_decimate, functools.partial(as_one_piece, _decimate))
extract_cells = _filter(_extract_cells)
extract_extent = _filter(_extract_extent)
glyphs = _filter(_glyphs)
largest_region = _filter(
    _connected_components.largest_region,
    functools.partial(as_one_piece, _connected_components.largest_region),
)
mask_points = _filter(_mask_points)
merge_points = _filter(_merge_points)
remove_ghosts = _filter(_remove_ghosts)
smooth = _filter(_smooth, functools.partial(as_one_piece, _smooth))
surface_normals = _filter(_surface_normals)
tetrahedralize = _filter(_tetrahedralize.tetrahedralize)
transform = _filter(_transform)
triangulate = _filter(_tetrahedralize.triangulate)
warp = _filter(_warp)
connected_components = _filter(
    _connected_components.connected_components, _connected_components_in_pieces.connected_components
)

boundary_faces = _derived(_surface.boundary_faces)
cell_centers = _derived(_centers.cell_centers)
cell_geometry = _derived(_geometry.cell_geometry)
cell_ids = _derived(_cell_ids)
cell_quality = _derived(_cell_quality)
composite = _derived(_pointwise.composite)
cross = _derived(_pointwise.cross)
dot = _derived(_pointwise.dot)
face_geometry = _derived(_geometry.face_geometry)
finite_differences = _derived(_finite_differences.finite_differences)
flow_quantities = _derived(_flow_quantities.flow_quantities)
gradients = _derived(_gradients)
implicit_values = _derived(_implicit_values)
magnitude = _derived(_pointwise.magnitude)
point_ids = _derived(_point_ids)
project = _derived(_project)
values_at_centers = _derived(_centers.values_at_centers)

advect = _across(_advect, _advect_in_pieces)
probe = _across(_probe, _probe_in_pieces)
streamlines = _across(_streamlines, _streamlines_in_pieces)
voxelize = _across(_voxelize, functools.partial(on_merged, _voxelize))

integrate = _algorithm(_integrate, _integrate_in_pieces, summaries.integrate)
statistics = _algorithm(_statistics, _statistics_in_pieces, summaries.statistics)
