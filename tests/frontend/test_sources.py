"""Wherever and however a kernel's text is kept."""

import functools
import importlib.util
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import pytest

import tack

SAMPLE = """\
import tack

@tack.func
def größe(été):  # Déjà vu.
    return été * 2

@tack.kernel
def kernel(out):
    '''Naïve, and
not indented.'''
    for i in range(
        len(out)
    ):
        out[i] = größe(i) + \\
            1

@tack.kernel
def faulty(out):
    for é in range(len(out)):
        out[é] = größe(é) + año
"""


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run(kernel, dtype=tack.i32):
    out = tack.zeros(3, dtype)
    kernel(out)
    return out.numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(SAMPLE.encode(), id="plain"),
        pytest.param(SAMPLE.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(SAMPLE.replace("\n", "\r").encode(), id="cr"),
        pytest.param(SAMPLE.replace("    ", "\t").encode(), id="tabs"),
        pytest.param(SAMPLE.encode("utf-8-sig"), id="bom"),
        pytest.param(f"# -*- coding: latin-1 -*-\n{SAMPLE}".encode("latin-1"), id="latin-1"),
        pytest.param(SAMPLE.rstrip().encode(), id="no final newline"),
        pytest.param(f"\f\n# \u2028 \x85\n{SAMPLE}".encode(), id="other line separators"),
    ],
)
def test_forms_of_a_file(device, tmp_path, content):
    path = tmp_path / "sämple file.py"
    path.write_bytes(content)
    module = import_file(path)
    assert run(module.kernel) == [1, 3, 5]

    with pytest.raises(NameError) as raised:
        run(module.faulty)
    first, text, caret, *_ = str(raised.value).split("\n")
    assert first == f"{path}:{len(content.splitlines())}: name 'año' is not defined"
    assert text.strip() == "out[é] = größe(é) + año"
    assert caret.expandtabs() == "^^^".rjust(len(text.expandtabs()))


def test_the_caret_counts_wide_characters_twice(device, load):
    module = load("""
        @tack.kernel
        def kernel(配列):
            for i in range(3):
                配列[i] = 未知
    """)
    with pytest.raises(NameError, match=r"\n {18}\^{4}\n"):
        run(module.kernel)


def test_names_that_c_and_llvm_reserve(engine, load):
    names = (
        "double char void auto signed template this new switch goto do const volatile label define "
        "ptr i32 undef entry threadIdx blockIdx NULL INFINITY printf main fmaf v0 v1 _ __x "
        "__global__ Δt 数 x·y"
    ).split()
    steps = "".join(
        f"        {name} = 0\n        for register in range(long[unsigned], 3):\n"
        f"            {name} += {before} + short\n"
        for before, name in zip(["unsigned", *names], names, strict=False)
    )
    for kernel_name in ("main", "exp", "größe"):
        module = load(
            f"@tack.kernel\ndef {kernel_name}(long, short):\n    for unsigned in range(3):\n"
            "        static = tack.local_array(tack.i32, 9)\n"
            f"{steps}        static[unsigned] = {names[-1]}\n"
            "        long[unsigned] = static[long[unsigned] + unsigned - 2]\n"
        )
        out = tack.full(3, 2, tack.i32)
        getattr(module, kernel_name)(out, 1)
        assert out.numpy().tolist() == [k + len(names) for k in range(3)]


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_annotations_see_the_names_of_a_factory(engine, load, future):
    source = """
        Word = float

        def make(Word):
            import tack as inner

            def deeper():
                @inner.func
                def wrapped(x) -> Word:
                    y: Word = x
                    return y

                return wrapped

            wrapped = deeper()

            @inner.kernel
            def kernel(out: inner.Array) -> Word:
                for i in range(len(out)):
                    small: inner.i8 = 127 + i
                    out[i] = wrapped(65536 + 256) + small
                return -1

            return kernel
    """
    module = load(source, prelude=future)
    for word, kept, result in [(tack.u8, 0, 255), (tack.u16, 256, 65535), (int, 65792, -1)]:
        out = tack.zeros(2, tack.i32)
        assert module.make(word)(out) == result
        assert out.numpy().tolist() == [kept + 127, kept - 128]


def test_definitions_in_any_position(device, load):
    module = load("""
        def undecorated(out):
            for i in range(3): out[i] = 1
        kernels = [tack.kernel(undecorated)]
        try:
            raise KeyError
        except KeyError:
            for k in (2, 3):
                VALUE = tack.constant(k)
                @tack.kernel(
                    fast_math=False,
                )
                # A comment.
                def kernel(out):
                    for i in range(3): out[i] = VALUE; pass
        kernels.append(kernel)

        class Holder:
            @tack.func
            def private(__x, __y=1):
                return __x + __y

            @staticmethod
            @tack.kernel
            def kernel(out):
                for i in range(3):
                    out[i] = Holder.private(3)
        kernels.append(Holder.kernel)
    """)
    assert [run(kernel)[0] for kernel in module.kernels] == [1, 3, 4]


def test_a_file_may_change_or_vanish_after_import(device, tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(SAMPLE, encoding="utf-8")
    old = import_file(path)
    path.write_text(SAMPLE.replace("* 2", "* 100"), encoding="utf-8")
    new = import_file(path)
    path.unlink()
    assert (run(old.kernel), run(new.kernel)) == ([1, 3, 5], [1, 101, 201])


FACTORY = """\
import tack
def make():
    @tack.kernel
    def kernel(out):
        for i in range(3):
            out[i] = 5
    return kernel
"""


@pytest.mark.parametrize(
    "edit", [("import", "\nimport"), ("(out)", "(out, extra)"), ("= 5", "= ((5"), (FACTORY, "")]
)
def test_a_factory_whose_file_was_edited(tmp_path, edit):
    path = tmp_path / "factory.py"
    path.write_text(FACTORY)
    module = import_file(path)
    path.write_text(FACTORY.replace(*edit))
    with pytest.raises(RuntimeError, match="if its file was edited after import, reload"):
        module.make()


def test_the_warnings_of_a_file_are_not_repeated(device, tmp_path):
    path = tmp_path / "warns.py"
    path.write_text(FACTORY + 'PATTERN = "\\d"\n')
    with warnings.catch_warnings(action="ignore"):
        module = import_file(path)
    with warnings.catch_warnings(action="error"):
        kernel = module.make()
    assert run(kernel) == [5, 5, 5]


def test_without_source_the_error_says_what_to_do():
    names = {}
    exec(FACTORY, names)
    with pytest.raises(
        RuntimeError, match=r"source of 'kernel' from <string>.*Define it in a \.py"
    ):
        names["make"]()


@pytest.mark.parametrize("decorator", [tack.kernel, tack.func])
@pytest.mark.parametrize("thing", [lambda x: x, len, int, functools.partial(run), 3])
def test_only_a_def_can_be_decorated(decorator, thing):
    with pytest.raises(TypeError, match="Tack compiles functions written with `def`, not"):
        decorator(thing)


CELLS = [
    "import tack\nout = tack.zeros(3, tack.i32)",
    "@tack.func\ndef value(i):\n    return i + 1",
    """
    %precision 3
    @tack.kernel
    def kernel(out):
        for i in range(len(out)):
            out[i] = value(i)
    kernel(out)
    assert out.numpy().tolist() == [1, 2, 3]
    """,
    "from __future__ import annotations\n@tack.func\ndef value(i):\n    return i + 10",
    """
    old = kernel
    @tack.kernel
    def kernel(out) -> tack.i64:
        for i in range(len(out)):
            out[i] = -value(i)
        return out[2]
    assert kernel(out) == -12
    old(out)
    assert out.numpy().tolist() == [10, 11, 12]
    """,
    """
    @tack.kernel
    def faulty(out):
        for i in range(3):
            out[i] = unknown
    try:
        faulty(out)
    except NameError as error:
        message = str(error)
    assert ":4: name 'unknown'" in message and "out[i] = unknown" in message, message
    """,
]


def test_ipython(tmp_path):
    pytest.importorskip("IPython")
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance()\n"
        f"for cell in {[textwrap.dedent(cell).strip() for cell in CELLS]!r}:\n"
        "    shell.run_cell(cell, store_history=True).raise_error()\n"
        "print('every cell ran')\n"
    )
    search = os.pathsep.join([str(Path(tack.__file__).parents[1]), *sys.path])
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path), "PYTHONPATH": search}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert "every cell ran" in result.stdout, result.stdout + result.stderr


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_may_name_what_is_not_defined_yet(load, device):
    module = load("""
        @tack.device_class
        class Cell:
            def __init__(self, size):
                self.size = size

            @tack.func
            def joined(self, other: Cell) -> OnlyForTypeCheckers:
                return self.size + other.size

            @tack.kernel
            def total(self, other: Cell, rounds: OnlyForTypeCheckers) -> tack.i64:
                result = 0
                for _ in range(rounds):
                    result += self.joined(other)
                return result
    """)
    assert module.Cell(2).total(module.Cell(3), 4) == 20


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_may_have_its_first_use_in_a_kernel(load, device):
    module = load("""
        lazy import tack.math as shading
        lazy from math import sqrt as root

        @tack.kernel
        def clamped(x) -> float:
            for _ in range(1):
                pass
            return shading.clamp(root(x), 0.0, 5.0)
    """)
    assert (module.clamped(16.0), module.clamped(49.0)) == (4, 5)
