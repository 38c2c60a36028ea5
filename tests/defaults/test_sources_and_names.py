"""A kernel is the code that Python is running now: its text, and what its names stand for."""

import code
import doctest
import importlib.util
import os
import subprocess
import sys
import textwrap
import zipfile
import zipimport
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tack


def run(kernel, *others):
    out = np.zeros(3)
    kernel(out, *others)
    return out.tolist()


def python(*arguments, typed=None, **variables):
    search = os.pathsep.join([str(Path(tack.__file__).parents[1]), *sys.path])
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": search} | variables,
        input=typed,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


# --- Edited files ---

FACTORIES = """
    A, B = tack.constant(1), tack.constant(2)

    def make_function():
        @tack.func
        def value(i):
            wide: float = i
            return wide * 2 + A - 0.0
        return value

    def make_kernel(value):
        @tack.kernel
        def kernel(out):
            for i in range(len(out)):
                out[i] = value(i) + 10
        return kernel

    def plain(out):
        for i in range(len(out)):
            out[i] = 7
"""


def edit(module, old, new):
    """The file keeps its time, and also its size if the two texts have one length."""
    path = Path(module.__file__)
    before, text = path.stat(), path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        ("+ 10", "+ 20"),
        ("+ 10", "- 10"),
        ("* 2 ", "* 3 "),
        ("* 2 ", "* 2."),
        ("+ A", "+ B"),
        ("- 0.0", "- 0.1"),
        ("wide: float", "wide: tack.u8"),
    ],
)
def test_a_factory_never_compiles_an_edit(load, change):
    module = load(FACTORIES)
    edit(module, *change)
    with pytest.raises(RuntimeError, match=r"text of '(kernel|value)' that Python is running"):
        run(module.make_kernel(module.make_function()))


def test_a_function_that_is_decorated_after_an_edit_is_refused(load):
    module = load(FACTORIES)
    edit(module, "= 7", "= 8")
    with pytest.raises(RuntimeError, match=r"text of 'plain' that Python is running.*reload"):
        tack.kernel(module.plain)
    assert run(module.make_kernel(module.make_function())) == [11, 13, 15]  # These are unchanged.


def test_a_factory_that_has_run_outlasts_an_edit(load):
    module = load(FACTORIES)
    assert run(module.make_kernel(module.make_function())) == [11, 13, 15]
    edit(module, "+ 10", "+ 2000")
    assert run(module.make_kernel(module.make_function())) == [11, 13, 15]


def test_a_script_that_is_edited_before_it_reaches_a_kernel(load):
    with pytest.raises(RuntimeError, match="that Python is running"):
        load("""
            import pathlib
            here = pathlib.Path(__file__)
            here.write_text(here.read_text().replace("= " + "5", "= 6"))

            @tack.kernel
            def kernel(out):
                for i in range(3):
                    out[i] = 5
        """)


def test_an_expression_too_long_to_compile_from_its_tree(load):
    terms = " + ".join(["i"] * 1500)
    module = load(f"@tack.kernel\ndef kernel(out):\n for i in range(3):\n  out[i] = {terms}")
    assert run(module.kernel) == [0, 1500, 3000]


def test_a_file_that_pytest_rewrote():
    @tack.kernel
    def fine(out):
        for i in range(3):
            out[i] = tack.sqrt(4.0)

    @tack.kernel
    def asserting(out):
        for i in range(3):
            assert i >= 0
            out[i] = 1

    assert run(fine) == [2, 2, 2]
    assert run(asserting) == [1, 1, 1]


# --- Text without a file ---

TYPED = """\
import numpy as np, tack
@tack.kernel
def kernel(out):
    for i in range(len(out)):
        out[i] = tack.sqrt(4.0) * i

out = np.zeros(3)
kernel(out)
print(out.tolist())
"""
PRINTED = "[0.0, 2.0, 4.0]"


def test_python_dash_c():
    assert PRINTED in python("-c", TYPED)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="the REPL keeps no text")
def test_the_repl():
    assert PRINTED in python("-i", typed=TYPED)


def test_an_interactive_console(capsys):
    console = code.InteractiveConsole()
    for line in TYPED.splitlines():
        console.push(line)
    assert capsys.readouterr() == (PRINTED + "\n", "")


def test_a_doctest():
    prompts = [">>>", ">>>", "...", "...", "...", "...", ">>>", ">>>", ">>>"]
    lines = [f"{prompt} {line}" for prompt, line in zip(prompts, TYPED.splitlines(), strict=True)]
    test = doctest.DocTestParser().get_doctest("\n".join([*lines, PRINTED]), {}, "typed", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 5)


def test_a_module_in_a_zip_file(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as packed:
        packed.writestr("packed.py", TYPED)
    spec = zipimport.zipimporter(str(tmp_path / "packed.zip")).find_spec("packed")
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
    assert capsys.readouterr().out == PRINTED + "\n"


def test_ipython_magics(tmp_path):
    pytest.importorskip("IPython")
    (tmp_path / "script.py").write_text(TYPED)
    factory = "def make():\n" + textwrap.indent(TYPED, "    ")
    cells = [
        f"%%time\n{TYPED}",
        f"%%time\n\n%precision 3\n{TYPED}",
        f"%%timeit -n 1 -r 1\n\n%precision 3\n{TYPED}",
        f"%%prun -q\n{TYPED}",
        f"%%capture caught\n%%time\n{TYPED}",
        "caught.show()",
        f"%run {tmp_path / 'script.py'}",
        f"%%time\n{factory}",
        f"%%time\n{factory.replace('make', 'other').replace('4.0', '9.0')}",
        "make()",
    ]
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"for cell in {cells!r}:\n"
        "    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()\n"
    )
    assert python("-c", script, IPYTHONDIR=str(tmp_path)).count(PRINTED) == 7


# --- Rebinding ---

NAMES = """
    import types

    settings = types.ModuleType("settings")
    holder = types.SimpleNamespace()

    class Defaults:
        pass

    class Options(Defaults):
        @property
        def computed(self):
            return holder.hidden

    options = Options()
    options.own = ONE
    GLOBAL = INNER = settings.VALUE = holder.value = holder.hidden = Defaults.VALUE = ONE

    @tack.func
    def inlined():
        return INNER

    def make():
        enclosed = ONE

        def rebind(value):
            nonlocal enclosed
            enclosed = value

        @tack.kernel
        def kernel(out):
            for i in range(len(out)):
                out[i] = {read}

        return kernel, rebind

    kernel, rebind = make()
"""
WITH_ONE = "import tack\nONE = tack.constant(1)\n"


def settle(kernel, *others):
    """Call until the native path has taken over, and see that it has."""
    results = [run(kernel, *others) for _ in range(20)]
    countdown = kernel._countdown
    assert results == [run(kernel, *others)] * 20
    assert kernel._countdown == countdown
    return results[0]


@pytest.mark.parametrize(
    ("read", "rebinding"),
    [
        ("GLOBAL", "GLOBAL = new"),
        ("enclosed", "rebind(new)"),
        ("inlined()", "INNER = new"),
        ("settings.VALUE", "settings.VALUE = new"),
        ("settings.VALUE", "settings = types.ModuleType('settings'); settings.VALUE = new"),
        ("holder.value", "holder.value = new"),
        ("options.own", "options.own = new"),
        ("options.own", "options.__dict__ = {'own': new}"),
        ("Options.VALUE", "Defaults.VALUE = new"),
        ("Options.VALUE", "Options.VALUE = new"),
        ("options.VALUE", "options.VALUE = new"),
    ],
)
def test_rebinding_a_constant(load, read, rebinding):
    module = load(NAMES.format(read=read), prelude=WITH_ONE)
    assert run(module.kernel) == [1] * 3
    for value in (2, 1, 2, 2):  # On the Python path, and then on the native one.
        exec(rebinding.replace("new", f"tack.constant({value})"), vars(module))
        assert run(module.kernel) == settle(module.kernel) == [value] * 3
    assert module.kernel._variants.compilations == 2


def test_rebinding_what_a_property_gives(load):
    module = load(NAMES.format(read="options.computed"), prelude=WITH_ONE)
    for value in (1, 2, 1):
        module.holder.hidden = tack.constant(value)
        assert [run(module.kernel) for _ in range(20)] == [[value] * 3] * 20
    assert module.kernel._variants.compilations == 2


def test_rebinding_functions_types_tables_and_builtins(load):
    module = load("""
        def make(k):
            K = tack.constant(k)

            @tack.func
            def scale(x):
                return K * x
            return scale

        scale, word, TABLE = make(1), tack.i32, tack.constant([100, 200, 300])

        @tack.kernel
        def kernel(out):
            for i in range(len(out)):
                entry: word = TABLE[i]
                out[i] = abs(scale(entry))
    """)
    steps = [
        ("scale", module.make(-2), [200, 400, 600]),
        ("word", tack.u8, [200, 400, 88]),
        ("TABLE", tack.constant([1, 2, 3]), [2, 4, 6]),
        ("abs", module.make(10), [-20, -40, -60]),  # It now hides the builtin.
    ]
    assert settle(module.kernel) == [100, 200, 300]
    for name, value, expected in steps:
        setattr(module, name, value)
        assert run(module.kernel) == settle(module.kernel) == expected
    module.abs = module.make(10)
    assert run(module.kernel) == [-20, -40, -60]
    assert module.kernel._variants.compilations == 5


def test_names_are_still_guarded_once_their_dictionary_has_been_rearranged(load):
    module = load(NAMES.format(read="GLOBAL"), prelude=WITH_ONE)
    assert settle(module.kernel) == [1] * 3
    del module.Defaults, module.Options, module.options
    vars(module).update({f"alias{k}": module.ONE for k in range(500)})
    assert settle(module.kernel) == [1] * 3
    module.GLOBAL = tack.constant(2)
    assert run(module.kernel) == [2] * 3


def test_a_name_that_stops_being_a_constant_is_read_or_refused(load):
    module = load(NAMES.format(read="GLOBAL"), prelude=WITH_ONE)
    assert settle(module.kernel) == [1] * 3
    module.GLOBAL = 2
    assert settle(module.kernel) == [2] * 3
    module.GLOBAL = "1"
    with pytest.raises(NameError, match="cannot read 'GLOBAL', a Python str"):
        run(module.kernel)
    del module.GLOBAL
    with pytest.raises(NameError, match="'GLOBAL' is not defined"):
        run(module.kernel)


def test_a_plain_value_in_dead_code_compiles_nothing():
    @tack.device_class
    class Settings:
        is_verbose = False

    @tack.kernel
    def kernel(out, settings):
        for i in range(len(out)):
            out[i] = 1
            if settings.is_verbose:
                print(step)

    for step in (1, 2, 3):  # noqa: B007 - The kernel names it.
        assert run(kernel, Settings()) == [1] * 3
    assert kernel._variants.compilations == 1


def test_replacing_a_method():
    def returning(k):
        value = tack.constant(k)

        @tack.func
        def method(self):
            return value

        return method

    @tack.device_class
    class Base:
        inner, unused = returning(1), returning(1)

        @tack.func
        def __getitem__(self, i):
            return self.inner() * i

    class Derived(Base):
        pass

    @tack.kernel
    def kernel(out, source):
        for i in range(len(out)):
            out[i] = source[i]

    source, kept = Derived(), []  # The old methods stay alive, so their death cannot be the sign.
    assert settle(kernel, source) == [0, 1, 2]
    for cls, name, value, expected in [
        (Base, "inner", 2, 2),
        (Base, "unused", 9, 2),
        (Derived, "inner", 3, 3),
        (Base, "inner", 9, 3),
    ]:
        kept.append(getattr(cls, name))
        setattr(cls, name, returning(value))
        assert run(kernel, source) == settle(kernel, source) == [0, expected, 2 * expected]
    assert kernel._variants.compilations == 3


def test_threads_see_one_binding_or_the_other(load):
    module = load(NAMES.format(read="inlined()"), prelude=WITH_ONE)

    def work(value):
        results = set()
        for _ in range(10):
            module.INNER = tack.constant(value)
            results.update(tuple(run(module.kernel)) for _ in range(20))
        return results

    with ThreadPoolExecutor(3) as pool:
        assert set().union(*pool.map(work, (1, 2, 1))) <= {(1, 1, 1), (2, 2, 2)}
    for value in (1, 2):  # No code was filed under the other value.
        module.INNER = tack.constant(value)
        assert run(module.kernel) == [value] * 3
