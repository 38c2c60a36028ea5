"""Filters and analyses run where their dataset is, need no f64 there, and give the CPU's bits."""

import numpy as np
import pytest
from support.dataset.cutting import LEVELS, sample
from support.dataset.meshes import FILES, mixed_mesh, solid_mesh

import tack
import tack.dataset as td
from tack.dataset import shapes
from tack.runtime.dispatch import backend_of

SEEDS = np.random.default_rng(0).uniform(-0.1, 1.1, (40, 3))


def two_shapes():
    data = mixed_mesh()
    types = data.topology.types.numpy()
    return td.extract_cells(data, np.flatnonzero(np.isin(types, [shapes.TETRA, shapes.PYRAMID])))


def hexahedra():
    return solid_mesh(shapes.Hexahedron)


CASES = {
    "threshold": (two_shapes, lambda d: td.threshold(d, "wave", -0.5, 1, fields="wave")),
    "surface": (two_shapes, lambda d: td.extract_surface(d, fields="index")),
    "probe": (two_shapes, lambda d: td.probe(d, SEEDS, "wave")),
    "extent": (td.wavelet, lambda d: td.extract_extent(d, [0, 5] * 3, 2)),
    "gradients": (hexahedra, lambda d: td.flow_quantities(d, td.gradients(d, "flow"))),
    "cell gradients": (hexahedra, lambda d: td.gradients(d, td.values_at_centers(d, "wave"))),
    "image gradients": (td.wavelet, lambda d: td.gradients(d, "RTData", "points")),
    "centres": (hexahedra, td.cell_centers),
    "faces": (hexahedra, td.face_geometry),
    "integrate": (hexahedra, lambda d: td.integrate(d, "wave").values["wave"]),
    "statistics": (hexahedra, lambda d: td.statistics(d, "wave").kurtosis),
    "streamlines": (hexahedra, lambda d: td.streamlines(d, "flow", SEEDS, 0.05, 30, "rk45")),
}


def contents(result, device):
    if isinstance(result, td.DataSet):
        parts = (result.geometry, *result.fields.values())
        return [result.topology.connectivity.numpy(), *contents(parts, device)]
    if isinstance(result, td.Field):
        assert result.values.device is device
        return [result.values.numpy()]
    if isinstance(result, tuple):
        return [array for part in result for array in contents(part, device)]
    return [result]


@pytest.fixture
def backend(mesh_device):
    if backend_of(mesh_device).memory_domain == backend_of("cpu").memory_domain:
        pytest.skip("the CPU is the reference")
    return backend_of(mesh_device)


@pytest.mark.parametrize("name", CASES)
def test_another_device_gives_the_cpus_bits(name, mesh_device, backend, monkeypatch):
    monkeypatch.setattr(backend, "supported_dtypes", backend.supported_dtypes - {tack.f64})
    monkeypatch.setattr(backend, "supported_atomic_dtypes", {tack.i32, tack.u32, tack.f32})
    assert_as_on_the_cpu(mesh_device, *CASES[name])


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("name", FILES)
def test_each_sample_gives_the_cpus_bits(name, mesh_device):
    def analyse(data, level=LEVELS[name][1]):
        return (
            td.contour(data, "f", level, fields="f"),
            td.clip(data, "f", level, fields="f"),
            td.threshold(data, "f", level, np.inf, fields="f"),
            td.extract_surface(data, fields="f"),
        )

    assert_as_on_the_cpu(mesh_device, lambda: sample(name)[0], analyse)


def assert_as_on_the_cpu(mesh_device, make, analyse):
    with tack.device("cpu") as cpu:
        data = make()
        expected = contents(analyse(data), cpu)
        results = contents(analyse(data.to_device(mesh_device)), mesh_device)
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
