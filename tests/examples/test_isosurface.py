import numpy as np
import pytest
from cut_support import measure, vtk_contour
from matplotlib.image import imread
from mesh_support import data_path, read_vtk
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource

from examples import isosurface


def run(folder, *arguments):
    """The surface as VTK reads it, and the share of the picture that has a colour."""
    path = folder / "new" / "surface.vtp"
    assert isosurface.main([*map(str, arguments), "--device", "cpu", "--output", str(path)]) == 0
    pixels = imread(path.with_suffix(".png"))
    return read_vtk(path), np.mean(pixels[..., 0] - pixels[..., 2] > 0.1)


def test_the_wavelets_surface_is_vtks_and_is_drawn(tmp_path):
    source = vtkRTAnalyticSource(whole_extent=(-40, 40) * 3)
    source.Update()

    surface, painted = run(tmp_path, "--value", 240)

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
    surface, painted = run(tmp_path, "--value", 1000)

    assert (surface.GetNumberOfCells(), painted) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent.vti"], "absent.vti"), (["--field", "heat"], "the fields are: RTData")],
)
def test_a_bad_option_is_explained(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit):
        run(tmp_path, *arguments)

    assert message in capsys.readouterr().err
