"""`assert` in kernels. pytest rewrites those of this module, which must make no difference."""

import subprocess
import sys

import pytest

import tack
from tack.frontend.source.bytecode import compiles_to, functions_in

pytestmark = pytest.mark.scalar_fallback


@tack.func
def checked(x):
    assert x != 7
    assert x != 8, "100% {bad}"
    assert x >= 0, f"it is {x:.2f} here"
    return x


def double(x):
    for i in range(len(x)):
        x[i] = 2 * checked(x[i])


@pytest.mark.parametrize("check_bounds", [True, False])
def test_a_failure_raises_with_its_line_and_message(check_bounds, engine):
    kernel = tack.kernel(double, check_bounds=check_bounds)
    for bad, message in (7, "assert x != 7"), (8, "100% {bad}"), (-1.5, "it is -1.50 here"):
        with pytest.raises(AssertionError) as caught:
            kernel(tack.array([1.0] * 40 + [bad], tack.f32))
            tack.sync()
        first = str(caught.value).splitlines()[0]
        assert first.startswith(__file__) and first.endswith(f"an assertion failed: {message}")
    kernel(x := tack.ones(41))
    assert x.numpy().tolist() == [2] * 41


def test_one_that_the_host_can_decide_refuses_the_call(engine):
    @tack.kernel
    def fill(x, n):
        assert n % 2 == 0
        assert n <= len(x), f"{n=}"
        for i in range(len(x)):
            if i > 100:
                assert n > 100
            x[i] = n

    x = tack.zeros(5, tack.i32)
    for n in (4, 4, 4, 4, 4, 2):
        fill(x, n)
    for n, message in (3, "n % 2"), (6, "n=6"):
        with pytest.raises(AssertionError, match=message):
            fill(x, n)
    assert x.numpy().tolist() == [2] * 5


def test_one_about_the_arguments_types_comes_before_the_errors_that_it_explains():
    @tack.kernel
    def main(x):
        assert x.ndim == 2, f"rank {x.ndim}"
        for i in range(len(x)):
            x[i, 0] = 1

    with pytest.raises(AssertionError, match="failed: rank 1"):
        main(tack.ones(1))


def test_a_message_shows_one_number_at_most():
    @tack.kernel
    def main(x):
        for i, value in enumerate(x):
            assert value, f"{i} {value}"

    with pytest.raises(tack.UnsupportedSyntaxError, match="one computed number"):
        main(tack.ones(1))


@pytest.mark.parametrize(("old", "new"), [("x != 7", "x != 6"), ("return x", "return 1"), ("", "")])
def test_the_text_of_a_rewritten_function_is_still_verified(old, new):
    code = checked.__wrapped__.__code__
    with open(__file__, encoding="utf-8") as file:
        placed = functions_in(file.read().replace(old, new, 1))["checked", code.co_firstlineno]
    assert compiles_to(placed, code) == (old == new)


def test_python_can_remove_them_and_the_cache_knows(tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    script.write_text(
        "import tack\n@tack.kernel\ndef main(x):\n    for v in x: assert v\n"
        "main(tack.zeros(1, device='cpu'))"
    )
    monkeypatch.setenv("TACK_CACHE_DIR", str(tmp_path))
    assert subprocess.run([sys.executable, "-O", script], capture_output=True).returncode == 0
    assert b"AssertionError" in subprocess.run([sys.executable, script], capture_output=True).stderr
