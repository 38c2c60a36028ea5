"""What roles, component names and text mean to the analyses, `transform` and `surface_normals`."""

import numpy as np
import pytest
from support.dataset.analysis import assert_close, values
from support.dataset.meshes import (
    flat_mesh,
    mesh_of,
    not_on_opencl,
    run_vtk,
    to_vtk,
    vtk_values,
    with_fields,
)
from vtkmodules.vtkCommonTransforms import vtkPerspectiveTransform, vtkTransform
from vtkmodules.vtkFiltersGeneral import vtkTransformFilter

import tack
import tack.dataset as td
from tack.dataset import shapes

pytestmark = pytest.mark.usefixtures("mesh_device")


def text_of(field):
    return [field.strings[k] for k in field.values.numpy()]


def labelled():
    data = td.uniform_grid((3, 2))
    flow, words = with_fields(td.uniform_grid((3, 2))).fields["flow"].values, list("abcdef")
    data.fields.update(
        rock=td.Field(
            td.Constant(data), tack.array([1, 0]), roles="scalars", strings=["lime", "sand"]
        ),
        name=td.Field(td.H1(data), tack.array([5, 0, 4, 1, 3, 2]), strings=words),
        id=td.Field(td.H1(data), tack.arange(0, 60, 10), roles="pedigree_ids"),
        heat=td.Field(td.H1(data), tack.ones(6), roles="scalars"),
        flow=td.Field(td.H1(data), flow, "m/s", roles="vectors", component_names=list("uvw")),
    )
    return data


POINTS = [(0.4, 0.1, 0), (0.6, 0.1, 0), (1.7, 0.8, 0), (5, 5, 5)]


def test_text_and_ids_are_probed_at_the_nearest_corner():
    probed = td.probe(labelled(), POINTS, ["name", "rock", "id"])
    assert text_of(probed.fields["name"]) == ["f", "a", "c", ""]
    assert text_of(probed.fields["rock"]) == ["sand", "sand", "lime", ""]
    assert values(probed, "id").tolist() == [0, 10, 50, 0]


@not_on_opencl
def test_a_full_list_of_strings_still_has_room_for_a_miss():
    data, strings = td.uniform_grid((2,)), map(str, range(256))
    data.fields["n"] = td.Field(td.Constant(data), tack.array([255], tack.u8), strings=strings)
    assert text_of(td.probe(data, [(0.5, 0, 0), (2, 0, 0)]).fields["n"]) == ["255", ""]


@not_on_opencl
def test_pieces_may_list_different_strings():
    pieces = td.split(labelled(), 2)
    for piece, rock in zip(pieces, ["sand", "lime"], strict=True):
        piece.fields["rock"] = td.Field(td.Constant(piece), tack.array([0]), strings=[rock])
    probed = td.probe(pieces, POINTS)
    assert text_of(probed.fields["name"]) == ["f", "a", "c", ""]
    assert text_of(probed.fields["rock"]) == ["sand", "sand", "lime", ""]
    assert probed.fields["flow"].component_names == ("u", "v", "w")
    assert [text_of(piece.fields["rock"]) for piece in pieces] == [["sand"], ["lime"]]


@not_on_opencl
def test_labels_follow_a_field_to_other_places():
    data, where = labelled(), td.point_cloud(POINTS)
    where.fields["own"] = td.Field(td.H1(where), tack.ones(4), roles="scalars")
    probed = td.probe(data, where)
    assert [name for name, x in probed.fields.items() if "scalars" in x.roles] == ["heat"]
    assert where.fields["own"].roles == {"scalars"}
    elsewhere = [td.project(data, "flow", space) for space in (td.H1, td.Constant, td.L2)]
    for flow in probed.fields["flow"], td.values_at_centers(data, "flow"), *elsewhere:
        assert (flow.unit, flow.roles, flow.component_names) == ("m/s", {"vectors"}, tuple("uvw"))
    assert not td.magnitude(data, "flow").roles
    assert text_of(td.project(data, "rock", td.L2)) == ["sand"] * 4 + ["lime"] * 4
    assert text_of(td.values_at_centers(data, "name")) == ["f", "a"]
    assert list(td.integrate(data).values) == ["heat", "flow"]


@not_on_opencl
@pytest.mark.parametrize(
    "call",
    [
        td.statistics,
        td.gradients,
        td.finite_differences,
        td.magnitude,
        td.composite,
        td.integrate,
        td.flow_quantities,
        lambda data, name: td.dot(data, "heat", name),
        lambda data, name: td.project(data, name, td.Constant),
        lambda data, name: td.statistics(data, "heat", weights=name),
        lambda data, name: td.warp(data, (0, 0, 1), scale_by=name),
    ],
)
def test_arithmetic_on_text_is_refused(call):
    with pytest.raises(TypeError, match=r"the field 'name'.* holds text"):
        call(labelled(), "name")


@not_on_opencl
def test_ids_have_a_range_but_no_mean_over_a_cell():
    assert td.statistics(labelled(), "id").max == 50
    with pytest.raises(TypeError, match="cannot average the field 'id'"):
        td.project(labelled(), "id", td.Constant)


def with_arrows(data):
    """On the points and the cells, "n" and "v" have the two roles, and "other" has none."""
    random = np.random.default_rng(0)
    for space in td.H1(data), td.Constant(data):
        for name, roles in ("n", "normals"), ("v", "vectors"), ("other", ()):
            arrows = tack.array(random.normal(size=(space.size, 3)), tack.vec3())
            data.fields[name, space] = td.Field(space, arrows, roles=roles)
    return data


def vtk_transformed(data, move):
    grid = to_vtk(data)
    for arrays in grid.GetPointData(), grid.GetCellData():
        arrays.SetActiveNormals("n")
        arrays.SetActiveVectors("v")
    return run_vtk(vtkTransformFilter, grid, Transform=move)


def test_transform_turns_normals_and_vectors_as_vtk_does():
    data, move = with_arrows(flat_mesh(2)), vtkTransform()
    move.RotateWXYZ(40, 1, 2, 3)
    move.Translate(1, -2, 0.5)
    move.Scale(2, 1, -3)
    theirs = vtk_transformed(data, move)
    ours = td.transform(data, -2 * np.reshape(move.GetMatrix().GetData(), (4, 4)))
    for space in td.H1(data), td.Constant(data):
        for name in "n", "v", "other":
            assert_close(values(ours, (name, space)), vtk_values(theirs, name, space.on))
            assert ours.fields[name, space].roles == data.fields[name, space].roles


@not_on_opencl
def test_perspective_turns_vectors_on_points_and_corners_and_integers_too():
    data, move = with_arrows(flat_mesh(2)), vtkPerspectiveTransform()
    matrix = np.array([[2, 0, 1, 3], [0, 1, 0, 0], [0, 1, 3, 1], [0.1, 0.2, 0.3, 2]])
    move.SetMatrix(matrix.ravel())
    expected = vtk_values(vtk_transformed(data, move), "v")
    data.fields["corners"] = td.project(data, ("v", td.H1), td.L2)
    ours = td.transform(data, matrix)
    assert_close(values(ours, ("v", td.H1)), expected)
    assert_close(values(ours, "corners"), expected[data.topology.connectivity.numpy()])
    steps = tack.array(np.ones((9, 3), np.int32), tack.vec3(tack.i32))
    data.fields["steps"] = td.Field(td.H1(data), steps, roles="vectors")
    assert_close(values(td.transform(data, np.diag([0.5, 1, 2, 1])), "steps"), [(0.5, 1, 2)] * 9)
    data.fields["flat"] = td.Field(td.H1(data), tack.zeros(9, tack.vec2()), roles="vectors")
    with pytest.raises(TypeError, match=r"'flat'.* 3-vectors"):
        td.transform(data, matrix)


def test_new_normals_take_the_role_and_the_older_follow_the_winding():
    square = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]
    data = mesh_of([(shapes.TRIANGLE, (0, 1, 2)), (shapes.TRIANGLE, (0, 3, 2))], square)
    up, down = (0.6, 0, 0.8), (-0.6, 0, -0.8)
    older = {td.H1: [up, up, up, down], td.Constant: [up, down], td.L2: [up] * 3 + [down] * 3}
    for space, arrows in older.items():
        normals = tack.array(arrows, tack.vec3())
        data.fields["old", space] = td.Field(space(data), normals, roles="normals")
    result = td.surface_normals(data)
    assert result.fields["normals"].roles == result.fields["cell_normals"].roles == {"normals"}
    for space, arrows in older.items():
        assert_close(values(result, ("old", space)), [up] * len(arrows))
        assert result.fields["old", space].roles == ({"normals"} if space is td.L2 else set())
        assert data.fields["old", space].roles == {"normals"}
