import numpy as np
import pytest
from matplotlib.image import imread
from support.dataset.cutting import measure, vtk_contour
from support.dataset.meshes import data_path, read_vtk
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource

from examples import isosurface


def run(folder, *arguments, device="cpu"):
    """The surface as VTK reads it, and the share of the picture that has a colour."""
    path = folder / "new" / "surface.vtp"
    assert isosurface.main(list(map(str, [*arguments, "--device", device, "--output", path]))) == 0
    pixels = imread(path.with_suffix(".png"))
    return read_vtk(path), np.mean(pixels[..., 0] - pixels[..., 2] > 0.1)


def test_the_wavelets_surface_is_vtks_and_is_drawn(device, tmp_path):
    source = vtkRTAnalyticSource(whole_extent=(-20, 21) * 3)
    source.Update()

    surface, painted = run(tmp_path, "--size", 41, "--value", 240, device=device)

    expected = vtk_contour(source.GetOutput(), "RTData", 240)
    assert measure(surface) == pytest.approx(measure(expected), rel=1e-5)
    assert painted > 0.1


@pytest.mark.parametrize(
    ("name", "options", "printed"),
    [
        ("ironProt.vtk", [], "At 127.5"),
        ("VTKCellTypes.vtk", ["--value", 5], "scalars runs from 0 to 26"),
        ("office.binary.vtk", ["--field", "vectors"], "|vectors| runs from 0 to 0.80"),
        ("can.vtu", ["--field", "EQPS"], "EQPS runs from"),
        ("disk_out_ref_surface.vtp", ["--field", "Temp"], "Temp runs from 293.1"),
    ],
)
def test_files_and_their_fields_are_contoured(tmp_path, capsys, name, options, printed):
    surface, painted = run(tmp_path, data_path(name), *options)

    assert surface.GetNumberOfCells() and painted
    assert printed in capsys.readouterr().out


def test_a_value_beyond_the_range_gives_an_empty_surface(tmp_path):
    surface, painted = run(tmp_path, "--size", 8, "--value", 1000)

    assert (surface.GetNumberOfCells(), painted) == (0, 0)
