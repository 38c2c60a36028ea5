"""The suite of mesh filters runs, on the inputs that it names. Nothing here asserts a time."""

import numpy as np
import pytest
from support.dataset.meshes import vtk_values
from vtkmodules.vtkImagingCore import vtkRTAnalyticSource

from benchmarks import __main__ as command
from benchmarks.contenders import meshes as contenders
from benchmarks.problems import Mismatch
from benchmarks.suites import meshes


def test_the_field_is_vtks_wavelet():
    source = vtkRTAnalyticSource()
    source.Update()

    expected = vtk_values(source.GetOutput(), "RTData")
    np.testing.assert_allclose(contenders.wavelet(21), expected, rtol=1e-5)


def test_every_filter_is_checked_and_gets_its_verdicts(monkeypatch, capsys):
    monkeypatch.setattr(meshes, "SIZES", {"image": 33, "mesh": 27})

    assert command.main(["--suite", "meshes", "--device", "cpu", "--rounds", "1"]) == 0

    lines = [line for line in capsys.readouterr().out.splitlines() if "target" in line]
    for label in [*(each.label for each in meshes.FILTERS.values()), "geometric mean", "uncached"]:
        assert any(label in line for line in lines)
    assert sum("geometric mean" in line for line in lines) == 2  # f32 and f64


def test_a_wrong_result_fails_the_run():
    class Fixed:
        def __init__(self, *integrals):
            self.call = lambda *_: np.array(integrals)

    workers = {"Tack": Fixed(1e6, 150), "VTK": Fixed(1e6, 151)}
    with pytest.raises(Mismatch, match="clip, VTK against Tack"):
        meshes._measure(workers, "clip", 1)
