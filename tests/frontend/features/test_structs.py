"""Structs in kernels: as values, as arguments and in arrays."""

import numpy as np
import pytest
from support.structs import MIXED, PARTICLE, Mixed, Particle, assert_records, records

import tack
from tack.ir.diagnostics import RaceError

LAYOUTS = pytest.mark.parametrize("layout", ["aos", "soa"])


@tack.func
def heavier(a: Particle, b: Particle) -> Particle:
    if a.mass > b.mass:
        return a
    return b


@tack.func
def collide(a, b):
    a.velocity, b.velocity = b.velocity, a.velocity


@tack.kernel
def values(p, out):
    for i in range(len(p)):
        out[i, 0] = Particle()
        out[i, 1] = Particle(1, (2, 3, i), kind=2.9)
        original: Particle = p[i]
        copy = original
        copy.position.x = 100
        copy.velocity[i % 3] += 1
        out[i, 2], out[i, 3] = original, copy
        out[i, 4] = heavier(original, Particle.at(i))
        out[i, 5] = copy if i % 2 else original
        best = Particle(mass=-100)
        for q in p:
            if q.mass > best.mass:
                best = q
        out[i, 6] = best
        moving, other = p[i], Particle(velocity=8)
        for _ in range(2):
            moving.step(2)
        collide(moving, other)
        out[i, 7], out[i, 8] = moving, other


def stepped(q, dt):
    q = q.copy()
    q["velocity"] *= 0.5
    q["position"] += dt * q["velocity"]
    return q


def test_structs_are_values(engine):
    p, rows = records(PARTICLE, 11), np.arange(11)
    out = tack.empty((11, 9), Particle)
    values(tack.array(p, Particle), out)

    expected = np.zeros((11, 9), PARTICLE)
    expected[...] = (0, 0, 1.5, 7)
    expected[:, 1] = [(1, (2, 3, i), 1.5, 2) for i in rows]
    expected[:, 2] = expected[:, 3] = p
    expected["position"][:, 3, 0] = 100
    expected["velocity"][rows, 3, rows % 3] += 1
    expected["position"][:, 4, 0] = rows
    expected[:, 4] = np.where(p["mass"] > 1.5, p, expected[:, 4])
    expected[:, 5] = np.where(rows % 2, expected[:, 3], p)
    expected[:, 6] = p[p["mass"].argmax()]
    expected[:, 7] = stepped(stepped(p, 2), 2)
    expected["velocity"][:, 8] = expected["velocity"][:, 7]
    expected["velocity"][:, 7] = 8
    assert_records(out, expected)


@tack.kernel
def in_place(m, by):
    for i in range(len(m)):
        m[i].body.step(by.mass)
        m[i].flag += 250
        m[i].frame[1, 0] = m[i].body.momentum().y
        m.count[i] *= 2**33
    for q in m:
        q.short -= 1
        q.body.position.z = q.flag
    for i in range(len(m) - 1):
        m[1:].big[i] = m[i].flag
    for i in range(1):
        own = m[i]
        own.flag = 300
        own.body.push(by.velocity)
        m[i] = own


def after_in_place(m):
    m = m.copy()
    m["body"] = stepped(m["body"], 2)
    m["flag"] += 250
    m["frame"][:, 1, 0] = m["body"]["mass"] * m["body"]["velocity"][:, 1]
    m["count"] *= 2**33
    m["short"] -= 1
    m["body"]["position"][:, 2] = m["flag"]
    m["big"][1:] = m["flag"][:-1]
    m["flag"][0] = 300 % 256
    m["body"]["velocity"][0] += 3
    return m


@pytest.mark.parametrize(("layout", "step"), [("aos", 1), ("soa", 1), ("aos", -2), ("soa", 3)])
def test_fields_change_in_place(engine, layout, step):
    expected = records(MIXED, 75)
    m = tack.array(expected, Mixed, layout=layout)
    in_place(m[::step], Particle(velocity=3, mass=2))
    expected[::step] = after_in_place(expected[::step])
    assert_records(m, expected)


@tack.kernel
def scatter(cells, p):
    for i in range(len(p)):
        cells[p[i].kind % len(cells)].push(p[i].position)
        cells[0].mass += 1
        tack.atomic_max(cells.kind, 1, i)


@LAYOUTS
def test_updates_that_meet_are_atomic_and_leave_other_fields(device, layout):
    p, expected = records(PARTICLE, 20_000), records(PARTICLE, 5, seed=1)
    expected["position"][0] = -0.0
    cells = tack.array(expected, Particle, layout=layout)
    scatter(cells, tack.array(p, Particle))
    np.add.at(expected["velocity"], p["kind"] % 5, p["position"])
    expected["mass"][0] += len(p)
    expected["kind"][1] = len(p) - 1
    assert cells.numpy().tobytes() == expected.tobytes()


@tack.kernel
def attract(p):
    for i in range(len(p)):
        for other in p:
            p[i].velocity += other.mass * (other.position - p[i].position)


@tack.kernel
def shift(p):
    for i in range(len(p) - 1):
        p[i].mass = p[i + 1].mass


@LAYOUTS
def test_the_race_analysis_tells_fields_apart(device, layout):
    expected = records(PARTICLE, 40)
    p = tack.array(expected, Particle, layout=layout)
    attract(p)
    gaps = expected["position"] - expected["position"][:, None]
    expected["velocity"] += (expected["mass"][:, None] * gaps).sum(axis=1)
    assert_records(p, expected)
    assert "atomic" not in tack.inspect(attract, p, mode="ir")
    with pytest.raises(RaceError, match=r"p\.mass"):
        shift(p)


def test_debug_mode_tells_fields_apart():
    @tack.kernel
    def follow(m, is_racing):
        for i in range(len(m)):
            m[i].count = m[m[i].flag].short
            if is_racing and m[i].flag:
                m[i].short = 99

    m = tack.array(records(MIXED, 30), Mixed, device="cpu")
    tack.set_debug(True)
    try:
        follow(m, False)
        with pytest.raises(RaceError, match=r"m\.short"):
            follow(m, True)
    finally:
        tack.set_debug(False)


def test_reading_a_field_loads_only_that_field():
    @tack.kernel
    def masses(m, out):
        for i in range(len(m)):
            out[i] = m[i].body.mass

    text = tack.inspect(masses, tack.empty(9, Mixed, device="cpu"), np.zeros(9, "f4"), mode="ir")
    assert text.count("load") == 1


def test_scalar_fields_move_as_one_record_in_lanes():
    @tack.struct
    class Point:
        x: float
        y: float
        z: float

    @tack.kernel
    def turn(p):
        for i in range(len(p)):
            p[i] = Point(p[i].y, p[i].z, p[i].x + 1)

    expected = records(Point.dtype, 101)
    p = tack.array(expected, Point, device="cpu")
    turn(p)
    assert p.numpy().tolist() == [(y, z, x + 1) for x, y, z in expected.tolist()]
    source = tack.inspect(turn, p)
    assert "SIMD" in source.splitlines()[0]
    assert "gather" not in source and "scatter" not in source


def test_two_dimensions_rows_and_overlapping_arguments(engine):
    @tack.kernel
    def grid(p, masses):
        for i, j in tack.ndindex(p.shape):
            row = p[i]
            row[j].kind = p.T[j, i].position.y + masses[i, j]
            p[i][j].velocity = p.position[i, j]

    expected = records(PARTICLE, (4, 5))
    p = tack.array(expected, Particle)
    grid(p, p.mass)
    expected["kind"] = expected["position"][..., 1] + expected["mass"]
    expected["velocity"] = expected["position"]
    assert_records(p, expected)


def test_storage_types_are_fields(engine):
    @tack.struct
    class Small:
        on: bool = True
        half: tack.vec2(tack.f16) = 0.5
        brain: tack.bf16 = 1

    @tack.kernel
    def narrow(out, given):
        for i in range(1):
            own = Small(7, 2049, 257)
            out[i] = Small(own.on + given.on == 2, own.half + given.half, own.brain + given.brain)
            out[i + 1].half.y = -given.brain

    for layout in ("aos", "soa"):
        out = tack.full(2, Small(), layout=layout)
        narrow(out, Small(half=(-2, 2), brain=-4))
        assert [out[0], out[1]] == [Small(True, (2046, 2050), 252), Small(half=(0.5, 4))]
        assert out.numpy()["brain"].tolist() == [252, 1]


def test_complex_numbers_are_fields(engine):
    @tack.struct
    class Wave:
        weight: float
        phase: complex = 1j
        modes: tack.vec2(tack.c64)

    @tack.kernel
    def turn(waves, by):
        for wave in waves:
            wave.phase *= by.phase * Wave().phase
            wave.modes += by.modes * wave.weight

    for layout in ("aos", "soa"):
        waves = tack.array([Wave(k, k + 1j, (1, 2j)) for k in range(9)], layout=layout)
        turn(waves, Wave(0, 2 - 1j, (1j, 3)))
        expected = [Wave(k, (k + 1j) * (1 + 2j), (1 + k * 1j, 2j + 3 * k)) for k in range(9)]
        assert [waves[k] for k in range(9)] == expected


GRAVITY = Particle(velocity=(0, 0, -8))


def test_outer_structs_classes_as_arguments_and_equality(device, monkeypatch):
    @tack.kernel
    def compare(p, make):
        for q in p:
            q.kind = (make(velocity=q.velocity) == GRAVITY) + 2 * (q != q)

    p = tack.array([Particle(velocity=(0, 0, -8)), Particle(np.nan, 1)])
    compare(p, Particle)
    assert p.kind.numpy().tolist() == [1, 2]
    monkeypatch.setitem(globals(), "GRAVITY", Particle(velocity=1))
    compare(p, Particle)
    assert p.kind.numpy().tolist() == [0, 3]


def test_python_calls_methods_and_gets_structs_back():
    q, other = Particle(1, 4, mass=2), Particle(mass=1)
    q.step(3)
    assert q == Particle(7, 2, 2)
    assert q.momentum().tolist() == [4, 4, 4]
    assert heavier(other, q) == q
    assert Particle.at(5) == Particle((5, 0, 0))


def test_printing(engine, capsys):
    @tack.kernel(parallel=False)
    def show(q):
        print(q, f"{Particle(kind=3).kind}")

    show(Particle((1, 2, 3)))
    assert capsys.readouterr().out == (
        "Particle(position=[1.0, 2.0, 3.0], velocity=[0.0, 0.0, 0.0], mass=1.5, kind=7) 3\n"
    )


@tack.device_class
class Holder:
    def __init__(self):
        self.q = Particle()


REFUSALS = {
    "q = p[i]\nq.mass = 1": "would be lost",
    "q = p[i]\nq.step(1)": "would be lost",
    "q = p[i]\nfor k in range(3):\n    q.mass += 1": "would be lost",
    "(p[i] if i else given).push(1)": "cannot reach",
    "holder.q.push(1)": "cannot reach",
    "holder.q.mass = 1": "cannot assign",
    "given.push(1)": "outside the parallel loop",
    "for q in p:\n    q.mass = 1\n    q = given\n    p[i] = q": "cannot reach",
    "p[i].mas = 1": "Particle has no field 'mas'",
    "p[i].mass = given.mas": "Particle has no field 'mas'",
    "p[i] = Particle(mas=1)": "has no field 'mas'",
    "p[i] = Particle(1, 2, 3, 4, 5)": "4 fields",
    "p[i] = Particle([1, 2])": "'position' is a 3-vector",
    "p[i] = Mixed()": "is a Particle, not a Mixed",
    "p[i] = 0": "is a Particle, not a scalar",
    "p[i] += given": "not a Particle",
    "q = given\nq = Mixed()": "a Particle elsewhere",
    "p[i][0] = 1": "cannot be indexed",
    "p.flat[i] = 1": "no .flat",
    "tack.atomic_add(p, i, 1)": "array of numbers",
    "t = tack.local_array(Particle, 3)": "must be a scalar type",
}


@pytest.mark.parametrize(("body", "problem"), REFUSALS.items())
def test_refusals(load, body, problem):
    lines = "".join(f"\n        {line}" for line in body.splitlines())
    module = load(
        "import tack\nfrom support.structs import Mixed, Particle\n\n"
        f"@tack.kernel\ndef k(p, given, holder):\n    for i in range(len(p)):{lines}\n"
    )
    kinds = tack.UnsupportedSyntaxError, TypeError, AttributeError
    with pytest.raises(kinds, match=r"\.py:\d+: ") as caught:
        module.k(tack.zeros(3, Particle), Particle(), Holder())
    assert problem in str(caught.value)
