"""Users' kernels over cells, faces and edges."""

import collections

import numpy as np
import pytest
from support.dataset.meshes import (
    SOLIDS,
    cell_lists,
    flat_mesh,
    mesh_of,
    mixed_mesh,
    not_on_opencl,
    read_data,
    solid_mesh,
    to_vtk,
    vtk_measures,
    with_fields,
)
from vtkmodules.vtkCommonCore import reference

import tack
import tack.dataset as td
from tack.dataset import shapes
from tack.dataset.authoring.launch import launch

pytestmark = pytest.mark.usefixtures("device")


def host(data, name):
    return data.fields[name].values.numpy()


@tack.kernel
def peak(cells, u, out):
    for c in cells:
        top = u.corner_value(c, 0)
        for j in range(1, cells.num_points(c)):
            top = max(top, u.corner_value(c, j))
        out[cells.entity_id(c)] = top


@pytest.mark.parametrize(
    "make",
    [
        mixed_mesh,
        lambda: flat_mesh(polygons=True),
        lambda: with_fields(td.uniform_grid((4, 3, 2))),
        lambda: with_fields(td.rectilinear_grid([0, 1, 3], z=[0, 1, 2, 5])),
    ],
)
def test_every_cell_or_those_of_a_set(make):
    data = make()
    expected = np.array([host(data, "wave")[list(ids)].max() for _, ids in cell_lists(data)])
    out = tack.full(data.num_cells, 9.0)
    data.sets["some"] = td.Set(data, "cells", range(1, data.num_cells, 2))
    td.for_each(peak, data, "some", data.fields["wave"], out)
    assert (out.numpy() == np.where(np.arange(data.num_cells) % 2, expected, 9)).all()
    td.for_each(peak, data, "cells", data.fields["wave"], out)
    assert (out.numpy() == expected).all()


@tack.kernel
def list_ids(cells, out):
    for c in cells:
        out[cells.slot(c)] = cells.entity_id(c)


@not_on_opencl
def test_a_selection_keeps_its_order():
    for data in mixed_mesh(2), td.uniform_grid((5, 4, 4)):
        ids, out = [20, 0, 7, 20, 3], tack.zeros(5, tack.i32)
        launch(list_ids, data, out, ids=tack.array(ids))
        assert out.numpy().tolist() == ids


PC = tack.constant([0.2, 0.3, 0.1])


@tack.kernel
def evaluate(cells, u, positions, values, gradients):
    for c in cells:
        i = cells.entity_id(c)
        positions[i], values[i] = cells.position(c, PC), u.value(c, PC)
        gradients[i] = td.world_gradient(cells, u, c, PC)


def check_interpolation(data, tolerance):
    vectors = [tack.zeros(data.num_cells, tack.vec3(data.dtype)) for _ in range(2)]
    values = tack.zeros(data.num_cells, data.dtype)
    td.for_each(evaluate, data, "cells", data.fields["wave"], vectors[0], values, vectors[1])
    grid, wave = to_vtk(data), host(data, "wave").astype(np.float64)
    for i, (_, ids) in enumerate(cell_lists(grid)):
        cell, position, weights, gradient = grid.GetCell(i), [0.0] * 3, [0.0] * len(ids), [0.0] * 3
        cell.EvaluateLocation(reference(0), list(PC), position, weights)
        cell.Derivatives(0, list(PC), wave[list(ids)].tolist(), 1, gradient)
        np.testing.assert_allclose(vectors[0][i], position, atol=tolerance)
        np.testing.assert_allclose(values[i], wave[list(ids)] @ weights, atol=tolerance)
        np.testing.assert_allclose(vectors[1][i], gradient, atol=10 * tolerance)


@not_on_opencl
def test_interpolation_is_vtks_in_f64():
    check_interpolation(mixed_mesh(2, dtype=tack.f64, id_dtype=tack.i64), 1e-13)
    tilted = flat_mesh(2, dtype=tack.f64)
    tilted.geometry = tilted.positions() @ [[1, 0, 2], [0, 1, -1], [0, 0, 1]]
    check_interpolation(tilted, 1e-13)


def test_interpolation_is_vtks_in_f32():
    check_interpolation(solid_mesh(shapes.Wedge, 2), 1e-6)


@not_on_opencl
def test_gradients_of_tiny_cells_flat_cells_and_lines():
    corners = np.array(shapes.Tetra._corners)
    points = np.concatenate([corners * 1e-18, corners * [1, 1, 0] + [0, 0, 1]])
    data = mesh_of([(10, (0, 1, 2, 3)), (10, (4, 5, 6, 7)), (3, (4, 5))], points)
    vectors, gradients = tack.zeros(3, tack.vec3()), tack.ones(3, tack.vec3())
    td.for_each(evaluate, data, "cells", data.fields["linear"], vectors, tack.zeros(3), gradients)
    np.testing.assert_allclose(gradients.numpy(), [[1, 2, 3], [np.nan] * 3, [1, 0, 0]], rtol=1e-6)


@tack.kernel
def read_spaces(cells, corner, whole, plain, small, flow, out, jacobians):
    for c in cells:
        pc, last = cells.parametric_center(), corner.NODES - 1
        out[cells.entity_id(c)] = [
            corner.value(c, pc),
            corner.dof_index(c, last) + corner.node_parametric(last).sum(),
            whole.value(c, pc) + whole.parametric_gradient(c, pc).sum() + whole.NODES,
            plain.at(c),
            small.parametric_gradient(c, pc).x,
        ]
        jacobians[cells.entity_id(c)] = flow.parametric_gradient(c, pc) @ (
            cells.geometry_jacobian(c, pc).inverse()
        )


def test_each_space_has_its_view():
    data = with_fields(td.uniform_grid((3, 2, 2), spacing=(2, 1, 4)))
    fields = (
        td.Field(td.L2(data), tack.arange(16.0)),
        td.Field(td.Constant(data), tack.array([10.0, 20.0])),
        td.Field(td.Values(data, "cells"), tack.array([5, 6])),
        td.Field(td.H1(data), tack.array([250, 3, 0] * 4, tack.u8)),
        data.fields["flow"],
    )
    out, jacobians = tack.zeros(2, tack.vec(5)), tack.zeros(2, tack.mat3())
    td.for_each(read_spaces, data, "cells", *fields, out, jacobians)
    assert out.numpy().tolist() == [[3.5, 9, 11, 5, -247], [11.5, 17, 21, 6, -3]]
    assert jacobians[1].tolist() == [[0, -1, 0], [1, 0, 0], [2, 0, 3]]


def test_a_bad_domain_or_field_is_refused():
    data, out = with_fields(td.uniform_grid((2, 2))), tack.zeros(1)
    data.sets["corner"] = td.Set(data, "points", [0])
    for domain, message in ("points", "points"), ("corner", "points"), ("walls", "'walls'"):
        with pytest.raises(ValueError, match=message):
            td.for_each(peak, data, domain, data.fields["wave"], out)
    with pytest.raises(ValueError, match="another topology"):
        td.for_each(peak, data, "cells", flat_mesh().fields["wave"], out)
    with pytest.raises(TypeError, match=r"tack\.kernel"):
        td.for_each(print, data, "cells")


@tack.kernel
def count_corners(cells, out):
    for c in cells:
        out[cells.entity_id(c)] = cells.NUM_POINTS


def test_polygons_have_no_fixed_count_of_points():
    data = flat_mesh(2, polygons=True)
    with pytest.raises(ValueError, match="NUM_POINTS"):
        td.for_each(count_corners, data, "cells", tack.zeros(data.num_cells))


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("u.value(c, [0.5, 0.5, 0.0]).x", "a Polygon has no reference cell"),
        ("u.NODES", "a Polygon has no reference cell"),
        ("cells.parametric_center().x", "a Polygon has no reference cell"),
        ("cells.geometry_jacobian(c, [0.5, 0.5, 0.0])[0, 0]", "a Polygon has no reference cell"),
        ("cells.face_id(c, 0) + cells.position(c, [0.5, 0.5, 0.0]).x", "a Polygon has no refer"),
        ("cells.misspelt", "a Cells object has no attribute 'misspelt'"),
    ],
)
def test_what_needs_a_reference_cell_is_refused_for_polygons(load, expression, problem):
    source = f"@tack.kernel\ndef read(cells, u, out):\n  for c in cells:\n    out[0] = {expression}"
    data = flat_mesh(2, polygons=True)
    with pytest.raises(ValueError, match=rf"generated_\d+\.py:6: {problem}"):
        td.for_each(load(source).read, data, "cells", data.geometry, tack.zeros(1))


# --- Faces and edges ---


def vtk_sides(data):
    """The cell and the local number of each use of each face, by its set of points."""
    grid, uses = to_vtk(data), collections.defaultdict(list)
    for i in range(data.num_cells):
        cell, is_solid = grid.GetCell(i), data.topology.dimension == 3
        if cell.GetCellDimension() == data.topology.dimension:
            for k in range(cell.GetNumberOfFaces() if is_solid else cell.GetNumberOfEdges()):
                side = cell.GetFace(k) if is_solid else cell.GetEdge(k)
                uses[frozenset(map(side.GetPointId, range(side.GetNumberOfPoints())))] += [i, k]
    return uses


def check_faces(data):
    faces = data.topology.faces()
    expected = [[*uses, -1, -1][:4] for uses in vtk_sides(data).values()]
    assert faces is data.topology.faces()
    assert (faces.num_faces, faces.sides.numpy().tolist()) == (len(expected), expected)
    assert faces.boundary().numpy().tolist() == [f for f, s in enumerate(expected) if s[2] < 0]


def test_faces_pair_the_cells():
    check_faces(mixed_mesh())
    check_faces(flat_mesh(polygons=True))


@not_on_opencl
def test_faces_of_other_meshes():
    for shape in SOLIDS:
        check_faces(solid_mesh(shape, 2))
    check_faces(
        td.DataSet(td.StructuredTopology((4, 3, 2)), td.uniform_grid((4, 3, 2)).positions())
    )
    check_faces(
        mesh_of([(5, (0, 1, 2)), (3, (0, 1)), (5, (1, 0, 3)), (5, (0, 1, 4))], np.eye(5, 3))
    )


@pytest.mark.parametrize("name", ["AngularSector.vtk", "VTKCellTypes.vtk"])
@not_on_opencl
def test_faces_of_real_meshes(name):
    check_faces(read_data(name))


def test_a_point_in_very_many_cells():
    rim = np.arange(1, 200_001)
    ids = np.stack([0 * rim, rim, np.roll(rim, -1)], axis=1).ravel()
    fan = td.UnstructuredTopology(np.full(len(rim), 5), np.arange(0, len(ids) + 1, 3), ids)
    assert (fan.faces().num_faces, fan.faces().boundary().size) == (400_000, 200_000)


@tack.kernel
def face_flux(faces, u, flux, ends):
    """Of the position, by a fan from the first corner."""
    for f in faces:
        a, total = faces.corner_position(f, 0), 0.0
        for j in range(2, faces.num_points(f)):
            total += a.dot(
                (faces.corner_position(f, j - 1) - a).cross(faces.corner_position(f, j) - a)
            )
        flux[faces.entity_id(f)] = total / 2
        last = faces.num_sides(f) - 1
        ends[faces.entity_id(f)] = [u.at(faces.side_cell(f, last)), faces.side_local(f, last)]


@tack.kernel
def volume_from_faces(cells, flux, by_faces, by_sides):
    for c in cells:
        for k in range(cells.num_faces(c)):
            by_faces[cells.entity_id(c)] += (
                flux.at(cells.face_id(c, k)) * (1 - 2 * cells.face_side(c, k)) / 3
            )
            a = cells.side_position(c, k, 0)
            for j in range(2, cells.side_num_points(c, k)):
                area = (cells.side_position(c, k, j - 1) - a).cross(
                    cells.side_position(c, k, j) - a
                )
                by_sides[cells.entity_id(c)] += a.dot(area) / 6


@pytest.mark.parametrize("shape", [shapes.Voxel, shapes.Pyramid, shapes.Wedge])
@not_on_opencl
def test_the_divergence_theorem_gives_each_cells_volume(shape):
    data = solid_mesh(shape, 2, jitter=0)
    space = td.Values(data, "faces", oriented=True)
    flux, ends = tack.zeros(space.size), tack.zeros(space.size, tack.vec2(tack.i32))
    td.for_each(face_flux, data, "faces", data.fields["index"], flux, ends)
    sides = data.topology.faces().sides.numpy()
    assert (ends.numpy() == np.where(sides[:, 2:] < 0, sides[:, :2], sides[:, 2:])).all()
    volumes = [tack.zeros(data.num_cells) for _ in range(2)]
    td.for_each(volume_from_faces, data, "cells", td.Field(space, flux), *volumes)
    for each in volumes:
        np.testing.assert_allclose(each.numpy(), vtk_measures(data), rtol=1e-5)


@tack.kernel
def count_visits(cells, visits):
    for c in cells:
        for k in range(cells.num_faces(c)):
            tack.atomic_add(visits, cells.face_id(c, k), 1)


def test_faces_are_found_only_for_a_kernel_that_asks():
    data = flat_mesh(2, polygons=True)
    td.for_each(peak, data, "cells", data.fields["wave"], tack.zeros(data.num_cells))
    assert not data.topology._kept
    expected = [len(uses) // 2 for uses in vtk_sides(data).values()]
    for _ in range(2):
        visits = tack.zeros(len(expected), tack.i32)
        td.for_each(count_visits, flat_mesh(2, polygons=True), "cells", visits)
        assert visits.numpy().tolist() == expected


@tack.kernel
def measure_edges(edges, weight, out):
    for e in edges:
        length = (edges.corner_position(e, 1) - edges.corner_position(e, 0)).norm()
        out[edges.entity_id(e)] = [
            edges.point_id(e, 0),
            edges.point_id(e, 1),
            length * weight.at(e),
        ]


def test_edges_and_a_set_of_them():
    data = td.DataSet(td.PolylineTopology([0, 3, 5], [2, 1, 0, 1, 2]), np.diag([3.0, 4, 3]))
    weight = td.Field(td.Values(data, "edges"), tack.array([1.0, 2.0]))
    data.sets["second"], out = td.Set(data, "edges", [1]), tack.zeros(2, tack.vec3())
    td.for_each(measure_edges, data, "second", weight, out)
    assert out.numpy().tolist() == [[0, 0, 0], [0, 1, 10]]
    td.for_each(measure_edges, data, "edges", weight, out)
    assert out[0].tolist() == [1, 2, 5]


# --- interpolate ---


@tack.func
def itself(p):
    return p


@tack.func
def east_of_a_billion(p):
    return p.x - 1e9


@not_on_opencl
def test_interpolate_samples_at_the_nodes_of_each_space():
    for data in solid_mesh(shapes.Hexahedron, 2), flat_mesh(2, polygons=True):
        points, cells = data.positions(), [list(ids) for _, ids in cell_lists(data)]
        expected = {
            td.H1(data): points,
            td.L2(data): points[np.concatenate(cells)],
            td.Constant(data): [points[ids].mean(axis=0) for ids in cells],
            td.Values(data, "faces"): [points[list(ids)].mean(axis=0) for ids in vtk_sides(data)],
        }
        for space, nodes in expected.items():
            field = td.interpolate(data, itself, space, tack.vec3(), unit="m")
            assert (field.space, field.unit) == (space, "m")
            np.testing.assert_allclose(field.values.numpy(), nodes, atol=1e-6)


def test_interpolate_sees_world_positions():
    cloud = td.point_cloud([[0.25, 0, 0]], origin=(1e9, 0, 0))
    field = td.interpolate(cloud, east_of_a_billion, td.H1(cloud))
    assert (field.values.dtype, field.values[0]) == (tack.f32, 0.25)
    with pytest.raises(TypeError, match=r"tack\.func"):
        td.interpolate(cloud, abs, td.H1(cloud))


@not_on_opencl
def test_a_geometry_may_jump_between_cells():
    data = td.uniform_grid((3,))
    corners = tack.array(np.outer([0, 1, 5, 7], [1, 0, 0]), tack.vec3())
    data.geometry = td.Field(td.L2(data), corners)
    centers = td.interpolate(data, itself, td.Constant(data), tack.vec3())
    assert centers.values.numpy()[:, 0].tolist() == [0.5, 6]
    with pytest.raises(NotImplementedError, match="L2"):
        td.extract_edges(data)


@tack.kernel
def list_edge_ends(edges, ends):
    for e in edges:
        ends[edges.entity_id(e)] = [edges.point_id(e, 0), edges.point_id(e, 1)]


@tack.kernel
def count_wrong_edges(cells, ends, wrong):
    for c in cells:
        for k in range(cells.NUM_EDGES):
            own = [
                cells.point_id(c, cells.edge_corner(k, 0)),
                cells.point_id(c, cells.edge_corner(k, 1)),
            ]
            listed = ends[cells.edge_id(c, k)]
            wrong[cells.entity_id(c)] += tack.any(
                own != (listed if cells.edge_sign(c, k) > 0 else listed.yx)
            )


@pytest.mark.parametrize("incidence", ["edges", ("faces", "edges"), ()])
def test_a_cells_edge_is_the_meshs_edge_in_the_direction_of_its_sign(incidence):
    data = mixed_mesh(2)
    ends = tack.zeros(data.topology.edges().num_edges, tack.vec2(tack.i32))
    wrong = tack.full(data.num_cells, 100)
    td.for_each(list_edge_ends, data, "edges", ends)
    td.for_each(count_wrong_edges, data, "cells", ends, wrong, incidence=incidence)
    assert wrong.numpy().tolist() == [100] * data.num_cells
    with pytest.raises(ValueError, match="incidence takes"):
        td.for_each(count_wrong_edges, data, "cells", ends, wrong, incidence="points")
