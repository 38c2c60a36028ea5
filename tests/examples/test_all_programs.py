"""What holds for each example: clear errors, and fast code where the time goes."""

import re

import pytest

import tack
from examples import cavity, cloud, isosurface, mpm, nbody, physarum

PROGRAMS = [cavity, cloud, isosurface, mpm, nbody, physarum]


def complaint(program, arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        program.main(arguments)
    assert stop.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize("program", PROGRAMS)
def test_an_unknown_device_is_explained(program, capsys):
    assert "unknown device type 'abacus'" in complaint(program, ["--device", "abacus"], capsys)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_bad_output_is_refused_before_the_work(program, tmp_path, capsys):
    (tmp_path / "file").touch()
    below_a_file = tmp_path / "file" / ("a.vtp" if program is isosurface else "a.png")

    assert "File exists" in complaint(program, ["--output", str(below_a_file)], capsys)
    if program is not isosurface:  # Its output is a mesh, in any format that `write` has.
        assert "must end in" in complaint(program, ["--output", str(tmp_path / "a.doc")], capsys)


@pytest.mark.parametrize(
    ("program", "arguments", "message"),
    [
        (cavity, "--size 2", "--size must be at least 16"),
        (cloud, "--size 1", "--size must be at least 2"),
        (cloud, "--samples 0", "--samples must be at least 1"),
        (cloud, "--seed -1", "--seed must be at least 0"),
        (isosurface, "absent.vti", "absent.vti"),
        (isosurface, "--size 4 --output a.doc", ".vtp"),
        (isosurface, "--size 4 --field heat", "the fields are: RTData"),
        (isosurface, "--size 1", "--size must be at least"),
        (mpm, "--size 15", "--size must be at least 16"),
        (mpm, "--seconds nan", "positive and finite"),
        (mpm, "--seconds 0", "positive and finite"),
        (nbody, "--bodies 3", "--bodies must be at least 4"),
        (nbody, "--steps 0", "--steps at least 1"),
        (physarum, "--agents 0", "--agents must be at least 1"),
        (physarum, "--width -5", "--width must be at least 1"),
    ],
)
def test_a_bad_value_is_explained(program, arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert message in complaint(program, arguments.split(), capsys)


def test_the_busiest_loops_use_simd_and_pay_only_for_what_depends_on_data():
    with tack.device("cpu"):
        particles = mpm.snowballs(16)
        grid, flow = tack.empty((33, 17, 17), tack.vec4), tack.empty((33, 17, 17), tack.vec3)
        colony = physarum.Colony(physarum.Trail(64, 64), 100, seed=0)
        calls = [  # Each with the arrays that it updates atomically, and that need a check inside.
            ((cavity.step, tack.empty((9, 16, 16)), tack.empty((9, 16, 16)), 1.0), [], []),
            ((nbody.kick, *nbody.collision(100), 0.1), [], []),
            ((mpm.to_grid, particles, grid, 0.1, 0.1), ["grid"], ["grid"]),
            ((mpm.from_grid, particles, flow, 0.1, 0.1), [], ["flow"]),
            ((colony.move, 0), ["marks"], []),
        ]
        for call, atomic, checked in calls:
            assert ": SIMD, " in tack.inspect(*call).splitlines()[0], call[0]
            code = tack.inspect(*call, mode="ir")
            assert "f64" not in code, call[0]
            assert re.findall(r"(\w+)\[.* is atomic", code) == atomic
            assert re.findall(r"(\w+)\[.* is checked on the device", code) == checked
