"""Struct classes, their instances and their arrays, on the host and as arguments."""

import copy
import pickle

import numpy as np
import pytest
from support.native_path import go_native
from support.structs import MIXED, PARTICLE, Mixed, Particle, assert_records, records

import tack

LAYOUTS = pytest.mark.parametrize("layout", ["aos", "soa"])


def test_an_instance():
    m = Mixed(3, count=-(2**40), frame=[[1, 2], [3, 4]])
    m.body.position[1] = 0.1
    m.body.velocity += 2
    assert (m.flag, m.count, m.body.mass) == (3, -(2**40), 1.5)
    assert repr(m.body) == (
        "Particle(position=[0.0, 0.1, 0.0], velocity=[2.0, 2.0, 2.0], mass=1.5, kind=7)"
    )
    assert eval(repr(m)) == pickle.loads(pickle.dumps(m)) == copy.copy(m) == m != Mixed()
    assert np.dtype(Mixed) == MIXED
    for kind, change in [
        (AttributeError, lambda: setattr(m, "flags", 1)),
        (OverflowError, lambda: setattr(m, "flag", 256)),
        (ValueError, lambda: setattr(m, "frame", [1, 2])),
        (TypeError, lambda: Mixed(flags=1)),
        (TypeError, lambda: Mixed(1, flag=1)),
        (TypeError, lambda: Mixed(body=Mixed())),
    ]:
        with pytest.raises(kind):
            change()


def test_a_struct_inherits_fields_and_defaults():
    @tack.struct
    class Charged(Particle):
        charge: "tack.f64" = -1

    assert Charged(1, charge=2).mass == 1.5
    assert np.dtype(Charged).names == (*PARTICLE.names, "charge")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("y = 1.0", "has no annotation"),
        ("y = tack.f32", "has no annotation"),
        ("y: tack.Array", "cannot be of type Array"),
        ("y: str", "cannot be of type str"),
        ("y: 'Missing'", "is unknown"),
        ("y: 'Bad'", "cannot hold itself"),
        ("shape: int", "named like an attribute"),
        ("_y: int", "underscore"),
        ("y: tack.vec3 = (1, 2)", "default"),
        ("def __init__(self): pass", "cannot define __init__"),
    ],
)
def test_a_bad_definition_is_refused_at_its_line(load, line, problem):
    with pytest.raises(TypeError, match=problem) as caught:
        load(f"import tack\n@tack.struct\nclass Bad:\n    x: float\n    {line}\n")
    assert str(caught.value).splitlines()[1].strip() == line


@LAYOUTS
def test_arrays_on_the_host(layout):
    expected = records(MIXED, (4, 5))
    m = tack.array(expected, Mixed, device="cpu", layout=layout)
    assert (m.dtype, m.layout, m.shape, m.numpy().dtype) == (Mixed, layout, (4, 5), MIXED)
    assert_records(m.body.position, expected["body"]["position"])
    assert_records(m[::-2, 1:].T["body"], expected[::-2, 1:].T["body"])
    assert_records(m.reshape(-1)[3:7], expected.reshape(-1)[3:7])
    assert type(m[1, -2]) is Mixed and m[1, -2].body.kind == expected[1, -2]["body"]["kind"]
    with pytest.raises(AttributeError, match="would be lost"):
        m[1, 2].body.mass = 1

    m[0, 0], expected[0, 0] = m[3, 4], expected[3, 4]
    m.count, expected["count"] = 5, 5
    m.body[1], expected["body"][1] = Particle(1), (1, 0, 1.5, 7)
    m[2:], expected[2:] = m[1:3], expected[1:3].copy()
    assert_records(m, expected)
    other = "soa" if layout == "aos" else "aos"
    target = tack.zeros_like(m, layout=other)
    assert_records(target, np.zeros((4, 5), MIXED))
    tack.copyto(target, m)
    for same in (target, m.copy(), pickle.loads(pickle.dumps(m))):
        assert same.dtype is Mixed
        assert_records(same, expected)
    assert_records(tack.concat([m[0], m[1]]), expected[:2].reshape(-1))
    m.body.fill(Particle(kind=2))
    expected["body"] = (0, 0, 1.5, 2)
    assert_records(m, expected)


@LAYOUTS
def test_arrays_move_between_devices(device, layout):
    expected = records(np.dtype("i4, f4"), 7)
    p = tack.array(expected, device="cpu", layout=layout).to_device(device)
    p[::2], expected[::2] = (1, 2), (1, 2)
    assert p[5] == expected[5]
    assert_records(p[::-1].to_device("cpu"), expected[::-1])


@LAYOUTS
def test_selecting_mapping_and_showing(layout):
    expected = records(PARTICLE, 6)
    p = tack.array(expected, Particle, device="cpu", layout=layout)
    assert_records(p[p.mass > 0], expected[expected["mass"] > 0])
    p[[4, 1]], expected[[4, 1]] = Particle(kind=1), (0, 0, 1.5, 1)
    assert_records(p[[1, 0, -1]], expected[[1, 0, -1]])
    assert [q.kind for q in p] == expected["kind"].tolist()
    momenta = expected["mass"][:, None] * expected["velocity"]
    assert_records(tack.map(Particle.momentum, p), momenta)
    assert str(p) == str(expected) and repr(p).endswith("dtype=Particle)")


def test_arrays_from_python_data(device):
    expected = np.array([(1, 2, 1.5, 7), (0, 0, 3, 4)], PARTICLE)
    assert_records(tack.array([Particle(1, 2), Particle(mass=3, kind=4)]), expected)
    assert_records(tack.array([(1, 2, 1.5, 7), (0, 0, 3, 4)], Particle), expected)
    assert_records(
        tack.array(expected[["kind", "mass", "velocity", "position"]], Particle), expected
    )
    assert_records(tack.array([], Particle), expected[:0])
    packed = records(np.dtype([("a", "u1"), ("b", "f4")]), 3)
    assert_records(tack.array(packed), packed)
    assert tack.array(packed)[1] == packed[1]
    with pytest.raises(TypeError, match="fields a, b"):
        tack.array(packed, Particle)


def test_a_field_may_be_named_like_a_reduction(device):
    @tack.struct
    class Box:
        min: tack.vec2
        max: tack.vec2

    assert tack.full(2, Box(1, 2)).max.numpy().tolist() == [[2, 2], [2, 2]]


def test_libraries_refuse_structs_by_name(device):
    p = tack.zeros(4, Particle)
    for name, call in {
        "sum": lambda: p.sum(),
        "inclusive_scan": lambda: tack.algorithms.inclusive_scan(p, p, 4),
        "argsort": lambda: tack.algorithms.argsort(p),
        "arange": lambda: tack.arange(3, dtype=Particle),
    }.items():
        with pytest.raises(TypeError, match=rf"{name}\(\).*Particle"):
            call()
    with pytest.raises(BufferError, match="one field"):
        np.from_dlpack(p)


def drifting():
    @tack.kernel
    def drift(p, m):
        for i in range(len(p)):
            p[i].position += p[i].velocity * m.body.mass
            p[i].kind = m.short + (m.big >> 28) + m.flag + m.count

    return drift


def drifted(p, m):
    p["position"] += p["velocity"] * m.body.mass
    p["kind"] = m.short + (m.big >> 28) + m.flag + m.count


@pytest.mark.parametrize("kind", ["aos", "soa", "numpy"])
@pytest.mark.parametrize("step", [1, -2])
def test_calls_stay_native_for_other_sizes_and_values(kind, step):
    def make(values):
        return values.copy() if kind == "numpy" else tack.array(values, device="cpu", layout=kind)

    drift, m = drifting(), Mixed()
    with tack.device("cpu"):
        native = go_native(drift, make(records(PARTICLE, 20))[::step], m)
        m.flag, m.short, m.big, m.count, m.body.mass = 200, -3, 2**32 - 1, -5, 2
        expected = records(PARTICLE, 33)
        p = make(expected)
        native(p[::step], m)
    drifted(expected[::step], m)
    assert_records(p, expected)


def test_a_struct_in_a_device_object_stays_native():
    @tack.device_class
    class World:
        def __init__(self):
            self.p, self.model = tack.zeros(3, Particle), Particle()

        @tack.kernel
        def reset(self):
            for i in range(len(self.p)):
                self.p[i] = self.model

    with tack.device("cpu"):
        world = World()
        native = go_native(World.reset, world)
        world.model = Particle(1, 2, 3, 4)
        native(world)
    assert world.p[2] == world.model


def test_numpy_records_are_arguments_where_their_fields_are_aligned():
    @tack.kernel
    def total(a):
        for q in a:
            q.y += q.x

    packed, padded = np.dtype("i4, f4"), np.dtype("u1, f8", align=True)
    packed.names = padded.names = ("x", "y")
    nested = records(np.dtype([("w", "i4"), ("inner", packed)]), 9)["inner"]
    for a in (records(packed, 9), records(padded, 9).view(np.recarray), nested):
        expected = a["x"] + a["y"]
        total(a)
        assert a["y"].tolist() == expected.tolist()

    @tack.kernel
    def set_all(a, one):
        for i in range(len(a)):
            a[i] = one

    set_all(nested, np.array([(4, 200)], [("y", "f8"), ("x", "u1")])[0])
    assert nested.tolist() == [(200, 4)] * 9
    with pytest.raises(ValueError, match=r"'y' is at byte 1.*align=True"):
        total(np.zeros(3, [("x", "u1"), ("y", "f4")]))
    with pytest.raises(TypeError, match="field 'x' has dtype"):
        total(np.zeros(3, [("x", "U1"), ("y", "f4")]))
    with pytest.raises(ValueError, match="read-only"):
        total(np.broadcast_to(np.zeros(1, packed), 3))


@LAYOUTS
def test_a_graph_replays_calls_and_copies(device, layout):
    expected, m, drift = records(PARTICLE, 9), Mixed(1), drifting()
    p = tack.array(expected, Particle, layout=layout)
    kept = tack.empty_like(p)
    with tack.Graph() as graph:
        drift(p, m)
        tack.copyto(kept, p)
        kept[:2].fill(Particle())
    for _ in range(2):
        graph.launch()
        drifted(expected, m)
    expected[:2] = (0, 0, 1.5, 7)
    assert_records(kept, expected)


def test_code_follows_a_class_that_is_defined_again(device):
    for default in (1, 2):

        @tack.struct
        class Changing:
            x: int = default
            SCALE = 10 * default

        @tack.kernel(parallel=False)
        def first() -> int:
            q = Changing()
            return q.x * q.SCALE

        assert first() == 10 * default**2
