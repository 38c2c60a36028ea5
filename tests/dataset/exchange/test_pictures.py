"""plot and to_pyvista."""

import numpy as np
import pytest
from support.dataset.meshes import flat_mesh, from_vtk, not_on_opencl, require_pictures

import tack
import tack.dataset as td

pyvista = pytest.importorskip("pyvista")
pytestmark = [pytest.mark.usefixtures("device"), not_on_opencl]

RED, GREEN, BLUE = [255, 0, 0], [0, 255, 0], [0, 0, 255]


def colours(data, field, tmp_path, **options):
    """Four pixels from left to right, where 0 is blue, 1 is red and no value is green."""
    require_pictures()
    options |= {"cmap": "bwr", "clim": (0, 1), "nan_color": "#00ff00", "lighting": False}
    options |= {
        "cpos": "xy",
        "parallel_projection": True,
        "window_size": (100, 100),
        "zoom": "tight",
    }
    data.plot(field, screenshot=tmp_path / "a.png", show_scalar_bar=False, **options)
    pixels = np.asarray(pytest.importorskip("PIL.Image").open(tmp_path / "a.png"))
    return pixels[len(pixels) // 2, (np.array([1, 3, 5, 7]) * pixels.shape[1]) // 8, :3].tolist()


def strip(start=0):
    data = td.uniform_grid((3, 2), origin=(start, 0, 0))
    data.fields["u"] = td.Field(td.Constant(data), tack.array([0.0, 1.0]))
    return data


def test_a_picture_shows_the_field(tmp_path):
    data = strip()
    jump = td.Field(td.L2(data), tack.array([1.0] * 4 + [0.0] * 4))
    assert colours(data, jump, tmp_path) == [RED, RED, BLUE, BLUE]
    data.fields["u", td.H1] = td.Field(td.H1(data), tack.ones(6))
    assert colours(data, ("u", td.Constant), tmp_path) == [BLUE, BLUE, RED, RED]
    bare = td.uniform_grid((3, 2), origin=(2, 0, 0))
    blocks = td.Collection(
        {"a": td.PartitionedDataSet([strip()]), "b": td.Collection({"c": bare}), "none": None}
    )
    assert colours(blocks, "u", tmp_path) == [BLUE, RED, GREEN, GREEN]
    for block, strings in (blocks["a"][0], "ba"), (bare, "ab"):
        block.fields["rock"] = td.Field(td.Constant(block), tack.arange(2), strings=list(strings))
    assert colours(blocks, "rock", tmp_path) == [RED, BLUE, BLUE, RED]


def test_a_picture_takes_an_expression_or_fields_by_block_and_shades_our_normals(tmp_path):
    blocks = td.Collection({"a": strip(), "bare": td.uniform_grid((3, 2), origin=(2, 0, 0))})
    assert colours(blocks, tack.expr.field("1 - u"), tmp_path) == [RED, BLUE, GREEN, GREEN]
    assert colours(blocks, blocks.fields["u"], tmp_path) == [BLUE, RED, GREEN, GREEN]
    ball, path = td.contour(td.wavelet(3), "RTData", 200), tmp_path / "ball.png"
    pixels = td.surface_normals(ball).plot(
        "RTData", smooth_shading=True, screenshot=path, return_img=True
    )
    assert (pixels.std(axis=2) > 10).mean() > 0.05


def test_with_no_opengl_it_is_refused_and_does_not_crash(monkeypatch):
    def absent(name):
        raise OSError(name)

    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr("tack.dataset.exchange.pictures.CDLL", absent)
    with pytest.raises(RuntimeError, match="libEGL"):
        strip().plot()


def test_a_field_that_cannot_be_drawn():
    data = strip()
    for whole in data, td.Collection({"a": data, "b": strip(2)}):
        with pytest.raises(KeyError, match=r"'v'.*\['u'\]"):
            whole.plot("v")
    with pytest.raises(ValueError, match="on the edges"):
        data.plot(td.Field(td.Values(data, "edges"), tack.zeros(7)))


def test_pyvistas_objects():
    sphere = pyvista.Sphere()
    data = from_vtk(sphere)
    assert data.to_pyvista() == sphere
    assert (td.point_cloud(sphere.points).positions() == sphere.points).all()
    blocks = td.Collection(
        {"ball": data, "in": td.Collection({"p": td.PartitionedDataSet([flat_mesh(2)])})}
    )
    blocks.field_data["cycle"] = np.array([3])
    wrapped = blocks.to_pyvista()
    assert isinstance(wrapped["ball"], pyvista.PolyData) and wrapped.field_data["cycle"] == 3
    assert sum(piece.n_cells for piece in wrapped["in"]["p"]) == 6
    assert list(from_vtk(wrapped)) == ["ball", "in"]
