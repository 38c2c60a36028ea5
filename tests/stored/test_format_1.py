"""What release 0.1.0 stored opens whole. The files in `format_1` must never be made again.

That release wrote them. `objects.pickle` has arrays and datasets, two of which are also in
`clip.vtu` and `image.vti`. `more_objects.pickle` pairs the remaining kinds of object with what
they held, as plain NumPy arrays.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support.engines import DEVICE

import tack.dataset as td

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="they were stored from the CPU")

FOLDER = Path(__file__).with_name("format_1")
SUMS = {"scalars": 6, "vectors": 66, "soa": 28, "counting": 12}
MESHES = {
    "image": (64, 64),
    "clip": (194, 31.6633),
    "surface": (120, 44.4988),
    "rectilinear": (2, 4),
    "piece": (48, 32),
}


@pytest.fixture(params=["as stored", "pickled again"])
def opened(request):
    def load(name):
        objects = pickle.loads((FOLDER / name).read_bytes())
        return objects if request.param == "as stored" else pickle.loads(pickle.dumps(objects))

    return load


def test_arrays_have_their_sums(opened):
    objects = opened("objects.pickle")
    assert {name: objects[name].numpy().sum() for name in SUMS} == SUMS
    assert objects["soa"].layout == "soa"


@pytest.mark.parametrize("name", MESHES)
def test_a_dataset_has_its_cells_and_can_be_filtered(opened, name):
    data, (cells, measure) = opened("objects.pickle")[name], MESHES[name]
    assert data.num_cells == cells
    assert td.integrate(data).measure == pytest.approx(measure, rel=1e-5)
    assert list(td.extract_cells(data, [0]).fields) == list(data.fields)


@pytest.mark.parametrize("file", ["clip.vtu", "image.vti"])
def test_a_written_file_has_what_its_dataset_had(file):
    pytest.importorskip("vtk")
    stored = pickle.loads((FOLDER / "objects.pickle").read_bytes())[Path(file).stem]
    data = td.read(FOLDER / file)
    assert data.num_cells == stored.num_cells
    np.testing.assert_array_equal(data.world_positions(), stored.world_positions())
    assert list(data.fields) == list(stored.fields)
    for name, field in stored.fields.items():
        np.testing.assert_array_equal(data.fields[name].values.numpy(), field.values.numpy())


def test_every_kind_of_implicit_array_has_its_values(opened):
    arrays = opened("more_objects.pickle")["arrays"]
    assert len(arrays) == 13
    for array, values in arrays:
        np.testing.assert_array_equal(array.numpy(), values, strict=True)


def contents(data):
    marks = {
        f"{kind} {on}": getattr(getattr(data, kind), on, None)
        for kind in ("ghosts", "global_ids")
        for on in ("points", "cells")
    }
    fields = {
        f"{key if isinstance(key, str) else key[0]} {type(x.space).__name__} {x.unit}": x.values
        for key, x in data.fields.items()
    }
    sets = {f"{name} {members.on}": members.ids for name, members in data.sets.items()}
    cells = {name: getattr(data.topology, name) for name in ("types", "offsets", "connectivity")}
    arrays = {k: x.numpy() for k, x in (marks | fields | sets | cells).items() if x is not None}
    labels = type(data.topology).__name__, data.origin, data.unit, data.time, data.time_unit
    return {**arrays, **data.field_data, "positions": data.positions(), "labels": repr(labels)}


def test_every_kind_of_dataset_has_its_parts(opened):
    objects = opened("more_objects.pickle")
    pieces, of_pieces = objects["pieces"]
    pairs = [*objects["datasets"], *zip(pieces, of_pieces, strict=True)]
    assert len(pairs) == 9
    for data, held in pairs:
        np.testing.assert_equal(contents(data), held)
    assert td.merge_pieces(pieces).num_cells == 4**3
