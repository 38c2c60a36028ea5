"""Arithmetic on fields, formulas that a dataset keeps, pieces and collections."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from support.dataset.meshes import not_on_opencl, with_fields

import tack
import tack.dataset as td
import tack.expr as fx

pytestmark = [pytest.mark.usefixtures("mesh_device"), not_on_opencl]


@pytest.fixture
def box():
    return with_fields(td.uniform_grid((6, 5, 4), spacing=(0.2, 0.25, 0.3)))


def host(field):
    return field.values.numpy()


def close(actual, expected):
    np.testing.assert_allclose(host(actual), expected, 1e-5, 1e-5)


def speed_of(data):
    return np.linalg.norm(host(data.fields["flow"]), axis=1)


@pytest.mark.parametrize(
    "compute",
    [
        lambda a, b: (2 - a) * b / (1 + abs(b)) ** 1.5 + 2**-a + (+a),
        lambda a, b: b % 0.3 + a // 0.37 + np.fmod(b, 0.3) + np.float32(2) * a,
        lambda a, b: ((a > 1.01) & ~(b <= 0) | (0.51 >= a)) * 1.0,
        lambda a, b: np.arctan2(np.maximum(b, 0.1), np.sqrt(a)) + np.sign(b) * np.square(a),
    ],
)
def test_operators_and_ufuncs_are_numpys(box, compute):
    a, b = box.fields["linear"], box.fields["wave"]
    tree = compute(a, b)
    assert tree.space is a.space and host(tree).dtype == np.float32
    close(tree, compute(host(a), host(b)))


def test_trees_are_evaluated_compiled_and_stored(box):
    a, v = box.fields["linear"], box.fields["flow"]
    tree = fx.where(a > 1.01, v[0], fx.mag(fx.ref("flow") * np.array([1, 0, 2])))
    expected = np.where(host(a) > 1.01, host(v)[:, 0], np.linalg.norm(host(v) * [1, 0, 2], axis=1))
    for result in (tree.eval(box), tree.compile(box)(box), tree.field(box)):
        close(result, expected)
    box.fields["linear"] = a + 1
    assert type(box.fields["linear"]) is td.Field
    close(box.fields["linear"], host(a) + 1)
    before = box.positions()
    box.geometry = box.geometry + 0.5 * v
    v.values.fill(0)
    close(
        box.geometry,
        before + 0.5 * np.c_[0.5 - before[:, 1], before[:, 0] - 0.5, before[:, 0] * before[:, 2]],
    )


def test_arithmetic_needs_no_import():
    program = """if True:
    import sys, tack.dataset as td
    data = td.tangle((2, 2, 2))
    data.fields["c"] = data.fields["tangle"] * 2
    assert "tack.expr" not in sys.modules
    import tack
    tack.expr.evaluate"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_misuse_of_fields_is_refused(box):
    a = box.fields["linear"]
    assert a in [box.fields["wave"], a] and (a == box.fields["wave"]) is False
    for misuse, kind, cause in [
        (lambda: 0 < a < 1, TypeError, "no single truth value"),
        (lambda: fx.where(a == 1, 1, 0), TypeError, "use equal"),
        (lambda: a * host(a), TypeError, "in a Field"),
        (lambda: list(a), TypeError, "not iterable"),
        (lambda: a[:3], TypeError, "picks a component"),
        (lambda: np.add.reduce(a), TypeError, "NotImplemented"),
        (lambda: fx.grad(a).values, fx.ExprError, r"\.eval\(data\)"),
        (lambda: fx.field("wave").values, fx.ExprError, "needs a dataset"),
        (lambda: (a + td.tangle().fields["tangle"]).values, ValueError, "another topology"),
    ]:
        with pytest.raises(kind, match=cause):
            misuse()


def test_algorithms_take_expressions(box):
    stored = td.Field(td.H1(box), tack.array(2 * host(box.fields["wave"])))
    expected = td.clip(box, stored, 0.4).positions()
    for doubled in (2 * box.fields["wave"], fx.field("2 * wave"), 2 * fx.ref("wave")):
        np.testing.assert_array_equal(td.clip(box, doubled, 0.4).positions(), expected)
    pieces = td.split(box, 2)
    assert td.statistics(pieces, fx.field("2 * wave")).max == host(stored).max()


def test_a_formula_follows_its_inputs(box):
    box.fields["speed"] = fx.field("mag(flow)")
    box.fields["energy"] = (box.fields["linear"] * fx.ref("speed") ** 2).field()
    box.fields["later"] = box.fields["wave"]
    box.fields["speed"].unit = "m/s"
    pieces = td.split(box, 2)
    for data in [
        td.contour(box, "wave", 0.2),
        td.threshold(box, "index", 3, 9, fields=["energy", "speed", "linear", "flow"]),
        pickle.loads(pickle.dumps(box)),
        copy.deepcopy(box),
        copy.deepcopy(box).to_device("cpu"),
        copy.deepcopy(box).rebased((1, 2, 3)),
        pieces[0],
        td.ghost_cells(pieces)[1],
        td.merge_pieces(pieces),
        box,
    ]:
        speed = data.fields["speed"]
        close(speed, speed_of(data))
        data.fields["flow"] = data.fields["flow"] * 3
        close(speed, speed_of(data))
        close(data.fields["energy"], host(data.fields["linear"]) * speed_of(data) ** 2)
        assert speed.unit == "m/s"
    assert list(td.contour(box, "wave", 0.2).fields) == list(box.fields)


def test_a_formula_that_cannot_follow_is_carried_as_values(box):
    box.fields["speed"], box.fields["slope"] = fx.field("mag(flow)"), fx.field("grad(linear)")
    kept = td.extract_cells(box, range(box.num_cells), fields=["speed"])
    assert list(kept.fields) == ["speed"]
    close(kept.fields["speed"], speed_of(box))
    cut = td.contour(box, fx.field("coordsZ"), 0.4)
    close(cut.fields["slope"], [[1, 2, 3]] * cut.num_cells)


def test_a_formula_cannot_need_itself(box):
    box.fields["twice"] = fx.field("2 * wave")
    for name, formula in [
        ("new", fx.field("new + 1")),
        ("wave", fx.field("twice + 1")),
        ("flow", fx.field("flow_X")),
        ("wave", (box.fields["wave"] + 1).field()),
    ]:
        with pytest.raises(fx.ExprError, match="from itself"):
            box.fields[name] = formula
    del box.fields["wave"]
    with pytest.raises(fx.ExprError, match="no field or function 'wave'"):
        host(box.fields["twice"])
    del box.fields["twice"]
    assert list(box.fields) == ["linear", "flow", "index"]


def test_a_formula_does_not_keep_its_dataset_alive(box):
    gc.disable()
    try:
        data = copy.copy(box)
        data.fields["speed"] = fx.field("mag(flow)", data)
        speed, reference = data.fields["speed"], weakref.ref(data)
        del data
        close(speed, speed_of(box))
        del speed
        assert reference() is None
    finally:
        gc.enable()


def test_trees_and_gradients_are_pickled(box):
    tree = fx.ref("wave")
    for _ in range(2000):
        tree = tree + 1
    assert repr(pickle.loads(pickle.dumps(tree))) == repr(tree)
    box.fields["wave"].gradient = box.fields["flow"]
    for data in (pickle.loads(pickle.dumps(box)), box.to_device("cpu")):
        close(data.fields["wave"].gradient, host(box.fields["flow"]))


def test_a_compiled_expression_serves_other_datasets(box):
    heat = fx.compile_expression("k * T", box, "points", fields={"k": 2, "T": "wave"})
    close(heat(box), 2 * host(box.fields["wave"]))
    other = with_fields(td.uniform_grid((3, 2), dtype=tack.f64))
    other.fields["wave"] = other.fields["flow"]
    np.testing.assert_array_equal(host(heat(other)), 2 * host(other.fields["flow"]))


def test_a_device_without_f64_computes_in_f32(box, monkeypatch):
    monkeypatch.setattr(type(box.device._backend), "supports_f64", False)
    box.origin = 100, 0, 0
    result = fx.evaluate("index / 2 + coordsX", box)
    assert host(result).dtype == np.float32
    close(result, np.arange(60) / 2 + 100.1 + 0.2 * (np.arange(60) % 5))


def test_each_piece_gets_a_field_and_ghosts_their_owners(box):
    whole = host(fx.evaluate("grad(wave)", box, "points", project=True))
    pieces = td.ghost_cells(td.split(box, 2))
    for updates in (False, True):
        results = fx.evaluate("grad(wave)", pieces, "points", project=True, update_ghosts=updates)
        pairs = zip(pieces, results, strict=True)
        errors = [abs(host(y) - whole[x.global_ids.points.numpy()]).max() for x, y in pairs]
        assert (max(errors) < 1e-5) == updates
    again = fx.evaluate("2 * g", pieces, "points", fields={"g": results})
    close(again[1], 2 * host(results[1]))
    with_empty = td.PartitionedDataSet([td.uniform_grid((0, 0, 0)), box])
    assert [host(x).shape for x in fx.evaluate("flow", with_empty, "points")] == [(0, 3), (120, 3)]


def test_a_collection_leaves_out_the_blocks_that_lack_a_field(box):
    bare = td.uniform_grid((2, 2))
    inner = td.Collection({"wall": bare, "parts": td.PartitionedDataSet([box])})
    blocks = td.Collection({"fluid": box, "none": None, "inner": inner, "bare": bare})
    results = fx.evaluate("2 * wave", blocks, "points")
    assert list(results) == ["fluid", "inner"] and list(results["inner"]) == ["parts"]
    for field in (results["fluid"], results["inner"]["parts"][0]):
        close(field, 2 * host(box.fields["wave"]))
    with pytest.raises(fx.ExprError, match="did you mean 'wave'"):
        fx.evaluate("2 * wav", blocks)
