"""The two examples that go from a file to a picture."""

import numpy as np
import pytest
import pyvista
from matplotlib.image import imread
from support.dataset.meshes import data_path, not_on_opencl, require_pictures

from examples import scan_to_stl, vortices

pytestmark = not_on_opencl


def run(program, output, *arguments, device="cpu"):
    require_pictures()
    assert program.main(list(map(str, [*arguments, "--device", device, "--output", output]))) == 0
    return imread(output.with_suffix(".png"))[..., :3]


def shares_of_surface_and_tubes(pixels):
    red, green, blue = pixels.transpose(2, 0, 1)
    is_pale_blue = (blue > green + 0.03) & (green > red + 0.03) & (red > 0.1)
    return is_pale_blue.mean(), (red > green + 0.15).mean()


def test_the_vortices_are_vtks_and_are_drawn_with_their_streamlines(device, tmp_path, capsys):
    pixels = run(vortices, tmp_path / "flow.png", "--size", 20, "--q", 8, device=device)
    assert min(shares_of_surface_and_tubes(pixels)) > 0.005
    mesh = pyvista.read(tmp_path / "flow.ex2").combine()
    [name] = [name for name in mesh.point_data if name.startswith("V")]
    expected = mesh.compute_derivative(name, qcriterion=True).contour([8], "qcriterion").n_cells
    assert f"Q = 8: {expected:,} triangles" in capsys.readouterr().out


def test_a_real_exodus_flow_is_drawn(tmp_path):
    pixels = run(vortices, tmp_path / "flow.png", data_path("formats/disk_out_ref.ex2"))
    assert min(shares_of_surface_and_tubes(pixels)) > 0.002


@pytest.mark.parametrize("name", [None, "formats/HeadMRVolume.mhd"])
def test_a_scan_becomes_one_smaller_surface(device, tmp_path, name):
    source = data_path(name) if name else tmp_path / "part.vti"
    arguments = [source, "--level", 60.5] if name else ["--size", 64, "--level", 500.5]
    pixels = run(scan_to_stl, tmp_path / "part.stl", *arguments, device=device)
    assert np.mean(pixels[..., 0] > 0.3) > 0.1
    expected = pyvista.read(source).contour([arguments[-1]]).connectivity("largest")
    surface = pyvista.read(tmp_path / "part.stl")
    assert surface.n_cells == pytest.approx(0.2 * expected.n_cells, rel=0.02)
    assert surface.volume == pytest.approx(expected.volume, rel=0.05)
    assert surface.connectivity()["RegionId"].max() == 0


@pytest.mark.parametrize(
    ("program", "arguments", "message"),
    [
        (vortices, "absent.ex2", "absent.ex2"),
        (vortices, "--size 4 --velocity wind", "there is no field 'wind'"),
        (vortices, "--output a.doc", "must end in"),
        (scan_to_stl, "--size 8 --level 1e6", "nothing in the scan"),
        (scan_to_stl, "--device abacus", "unknown device type"),
    ],
)
def test_a_bad_value_is_explained(program, arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        program.main(arguments.split())
    assert message in capsys.readouterr().err
