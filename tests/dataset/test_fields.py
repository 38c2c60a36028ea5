"""The shapes and labels that a field takes."""

import numpy as np
import pytest

import tack
import tack.dataset as td

pytestmark = pytest.mark.usefixtures("mesh_device")


@pytest.mark.parametrize(
    ("dims", "space", "shape"),
    [
        ((4, 3, 2), td.H1, (2, 3, 4)),
        ((4, 3, 2), td.H1, (24, 1)),
        ((4, 1, 2), td.H1, (2, 4)),
        ((4, 1, 2), td.H1, (2, 1, 4)),
        ((4, 3, 2), td.Constant, (1, 2, 3)),
        ((4, 3, 2), td.L2, (6, 8)),
    ],
)
def test_several_dimensions_have_the_grids_shape_reversed(dims, space, shape):
    field = td.Field(space(td.uniform_grid(dims)), tack.zeros(shape))
    assert field.values.shape == (np.prod(shape),)


@pytest.mark.parametrize(
    ("space", "shape", "message"),
    [
        (td.H1, (4, 3, 2), r"\(2, 3, 4\), not \(4, 3, 2\).*transpose"),
        (td.H1, (6, 4), r"\(2, 3, 4\), not \(6, 4\).*reshape"),
        (td.Constant, (3, 2, 1), "transpose"),
        (td.H1, (2, 3, 4, 3), r"tack.vec\(3\)"),
    ],
)
def test_any_other_shape_is_refused_with_a_hint(space, shape, message):
    with pytest.raises(ValueError, match=message):
        td.Field(space(td.uniform_grid((4, 3, 2))), tack.zeros(shape))


def test_labels_follow_a_filter():
    data = td.uniform_grid((3,))
    labels = {"roles": ["scalars"], "component_names": ["rock"], "strings": ["clay", "sand"]}
    data.fields["layer"] = td.Field(td.Constant(data), tack.array([0, 1]), **labels)
    field = td.extract_cells(data, [1]).fields["layer"]
    assert (field.roles, field.component_names) == ({"scalars"}, ("rock",))
    assert [field.strings[k] for k in field.values.numpy()] == ["sand"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"roles": "colours"}, "roles must be among"),
        ({"component_names": ["x", "y"]}, "a string for each of 1"),
        ({"strings": ["clay"]}, "positions among the 1 strings"),
    ],
)
def test_labels_must_fit_the_values(labels, message):
    with pytest.raises(ValueError, match=message):
        td.Field(td.H1(td.uniform_grid((2,))), tack.array([0, 1]), **labels)


def test_an_update_in_place_keeps_the_labels_that_still_hold():
    data = td.uniform_grid((2,))
    data.fields["v"] = td.Field(td.H1(data), tack.ones(2, tack.vec3()), "m", roles="vectors")
    data.fields["v"] += data.fields["v"]
    assert (data.fields["v"].roles, data.fields["v"].unit) == ({"vectors"}, "m")
    data.fields["v"] *= 3
    assert (data.fields["v"].roles, data.fields["v"].unit) == ({"vectors"}, None)
    assert data.fields["v"].values.numpy().tolist() == [[6, 6, 6]] * 2


@pytest.mark.parametrize("function", [np.mean, np.linalg.norm, np.asarray])
def test_numpys_other_functions_refuse_a_field(function):
    with pytest.raises(TypeError, match=r"\.values\.numpy\(\)"):
        function(td.point_ids(td.uniform_grid((2,))))


def test_a_contour_takes_the_point_field_of_a_name_that_cells_have_too():
    data = td.uniform_grid((3,))
    data.fields["u"], data.fields["u", td.Constant] = td.point_ids(data), td.cell_ids(data)
    assert td.contour(data, "u", 0.5).positions().tolist() == [[0.5, 0, 0]]
