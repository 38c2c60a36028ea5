"""What the cache reuses, and what it must not."""

import errno
import json
import linecache
import os
import runpy
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.engines import DEVICE
from support.processes import finish, run_script, start, write_script

import tack
from tack import cache
from tack.runtime.disk import files
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("device", "cache_directory")

SOURCE = """
import types
from math import floor as rounding

GAIN = tack.constant(2)
TABLE = tack.constant((1, 2, 3, 4, 5))
settings = types.SimpleNamespace(OFFSET=tack.constant(0.25), cast=tack.i32)
Narrow = tack.i32

@tack.func
def inner(x, shift=1):
    return x * GAIN + shift

@tack.func
def outer(x):
    y: Narrow = inner(x) * 100
    return y + TABLE[x] + rounding(x + settings.OFFSET) + settings.cast(x * 100)

@tack.device_class
class Base:
    SCALE = 1
    __tack_iterate__ = ("n",)

    @tack.func
    def get(self, i):
        return outer(i) * self.SCALE

@tack.device_class
class Model(Base):
    def __init__(self):
        self.n, self.m = 4, 2

@tack.kernel
def fill(model, out):
    for i in model:
        out[i] = model.get(i) + 0
"""


def expected(gain=2, shift=1, table=1, rounding=np.floor, offset=0.25, scale=1, **more):
    i = np.arange(4)
    y = ((i * gain + shift) * 100).astype(more.get("narrow", np.int32))
    values = y + (i + table) + rounding(i + offset) + (i * 100).astype(more.get("cast", np.int32))
    return np.where(i < more.get("count", 4), values * scale + more.get("added", 0), 0)


@pytest.fixture
def run(tmp_path):
    """Runs source from one path, as a new process would, and gives the result and the counters."""

    def run(source=SOURCE):
        path = tmp_path / "model.py"
        path.write_text("import tack\n" + source)
        os.utime(path, ns=(0, 0))
        names = {}
        linecache.clearcache()
        exec(compile(path.read_text(), str(path), "exec"), names)
        out = tack.zeros(4)
        cache.reset_stats()
        names["fill"](names["Model"](), out)
        return out.numpy(), {name: count for name, count in cache.stats().items() if count}

    return run


MISS = {"ir_miss": 1, "ir_write": 1, "variant_miss": 1, "variant_write": 1}
HIT = {"ir_hit": 1, "variant_hit": 1}


def entries(directory, kind="*"):
    return sorted(directory.glob(f"*/*/{kind}-*.tack"))


def test_a_second_run_compiles_nothing(run):
    for counters in (MISS, HIT):
        result, seen = run()
        assert_array_equal(result, expected())
        assert seen == counters


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("get(i) + 0", "get(i) + 9", {"added": 9}),
        ("constant(2)", "constant(3)", {"gain": 3}),
        ("shift=1", "shift=5", {"shift": 5}),
        ("x * GAIN + shift", "x * GAIN - shift", {"shift": -1}),
        ("(1, 2, 3, 4, 5)", "(2, 3, 4, 5, 6)", {"table": 2}),
        ("floor as", "ceil  as", {"rounding": np.ceil}),
        ("0.25", "1.25", {"offset": 1.25}),
        ("cast=tack.i32", "cast=tack.u8 ", {"cast": np.uint8}),
        ("Narrow = tack.i32", "Narrow = tack.u8 ", {"narrow": np.uint8}),
        ("SCALE = 1", "SCALE = 7", {"scale": 7}),
        ("* self.SCALE", "* -self.SCALE", {"scale": -1}),
        ('("n",)', '("m",)', {"count": 2}),
    ],
)
def test_no_edit_gives_stale_code(run, old, new, change):
    run()
    result, seen = run(SOURCE.replace(old, new))
    assert_array_equal(result, expected(**change))
    assert seen == MISS | {"ir_stale": 1}


def test_moving_lines_keeps_the_machine_code(run):
    run()
    result, seen = run("\n# A new first line.\n" + SOURCE)
    assert_array_equal(result, expected())
    assert seen == {"ir_miss": 1, "ir_stale": 1, "ir_write": 1, "variant_hit": 1}


def test_another_tack_compiler_or_processor_is_a_miss(run, monkeypatch):
    run()
    with monkeypatch.context() as patch:
        patch.setattr(files, "version_key", lambda: "0" * 24)
        assert run()[1] == MISS
    with monkeypatch.context() as patch:
        patch.setattr(type(backend_of(None)), "cache_target", lambda self: "another")
        assert run()[1] == MISS
    assert run()[1] == HIT


def test_the_version_key_follows_the_source_and_the_target_names_the_machine(tmp_path, monkeypatch):
    module = tmp_path / "tack" / "runtime" / "disk" / "files.py"
    module.parent.mkdir(parents=True)
    monkeypatch.setattr(files, "__file__", str(module))
    keys = set()
    for text in ("x = 1", "x = 2"):
        module.write_text(text)
        assert files.version_key.__wrapped__() == files.UNKNOWN_VERSION  # Edited since import.
        os.utime(module, (0, 0))
        keys.add(files.version_key.__wrapped__())
    assert len(keys - {files.UNKNOWN_VERSION}) == 2
    module.unlink()
    assert files.version_key.__wrapped__() == files.UNKNOWN_VERSION
    llvm = pytest.importorskip("llvmlite.binding")
    target = backend_of(None).cache_target()
    wanted = {
        "cpu": [llvm.get_host_cpu_name(), str(llvm.llvm_version_info)],
        "cuda": ["sm_", "NVRTC"],
        "opencl": [backend_of(None).model, "OpenCL"],
    }
    assert target and all(part in target for part in wanted.get(DEVICE.partition(":")[0], []))


def test_kernels_from_one_factory_are_kept_apart():
    def make(number, dtype):
        factor = tack.constant(number)

        @tack.kernel
        def scale(out):
            for i in range(len(out)):
                out[i] = dtype(i * factor)

        return scale

    for _ in range(2):
        cache.reset_stats()
        for number, dtype in [(100, tack.i32), (101, tack.i32), (101, tack.u8)]:
            out = tack.zeros(4, tack.i32)
            make(number, dtype)(out)
            assert_array_equal(out.numpy(), (np.arange(4) * number).astype(dtype.numpy_dtype))
    assert cache.stats()["ir_hit"] == 3


def test_numpy_defaults_and_annotations_named_like_locals_are_in_the_key(load):
    source = """
        import numpy as np

        Kind = tack.{kind}

        @tack.func
        def number(Kind, offset=np.float32({offset})):
            narrowed: Kind = 300 * Kind
            return narrowed + offset

        @tack.kernel
        def put(out):
            for i in range(1):
                out[i] = number(1)
    """
    path = Path(load("").__file__)
    for kind, offset, value in [("u8", 1, 45), ("u8", 2, 46), ("i32", 2, 302)]:
        path.write_text("import tack\n" + textwrap.dedent(source.format(kind=kind, offset=offset)))
        linecache.clearcache()
        out = tack.zeros(1)
        runpy.run_path(str(path))["put"](out)
        assert out[0] == value


def test_a_cached_kernel_follows_a_rebound_constant():
    def make():
        number = tack.constant(1)

        @tack.kernel
        def put(out):
            for i in range(1):
                out[i] = number

        out = tack.zeros(1, tack.i32)
        put(out)
        first, number = out[0], tack.constant(2)
        put(out)
        return first, out[0]

    assert make() == (1, 2)
    misses = tack.cache.stats()["ir_miss"]
    assert make() == (1, 2)
    assert tack.cache.stats()["ir_miss"] == misses


def test_pinned_extents_results_overlap_debug_reports_and_inspect_survive():
    def make():
        @tack.kernel
        def total(rows, out, shift) -> float:
            sum = 0.0
            for i in range(len(rows)):
                row = tack.local_array(tack.f32, rows.shape[1])
                out.flat[i + shift] = 1.0
                for k in range(len(row)):
                    row[k] = tack.exp2(rows[i, k])
                    sum += row[k]
            return sum

        return total

    texts = []
    for _ in range(2):
        cache.reset_stats()
        for width in (1, 3, 2):
            assert make()(tack.zeros((4, width)), tack.zeros(4), 0) == 4 * width
        same = tack.zeros((4, 1))
        assert make()(same, same, 0) == 8
        texts.append(tack.inspect(make(), same, same, 0, mode="ir"))
        tack.set_debug(True)
        try:
            with pytest.raises(
                IndexError, match=r"out.flat\[i \+ shift\]: index 4 is outside \[0, 4\)"
            ):
                make()(same, tack.zeros(4), 1)
        finally:
            tack.set_debug(False)
    assert texts[0] == texts[1]
    assert cache.stats()["ir_miss"] == cache.stats()["variant_miss"] == 0


def flip_a_bit(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda data: data[: len(data) // 2], lambda _: b""])
def test_damaged_entries_cost_a_compilation(run, cache_directory, damage):
    run()
    for path in entries(cache_directory):
        path.write_bytes(damage(path.read_bytes()))
    result, seen = run()
    assert_array_equal(result, expected())
    assert seen == MISS | {"bad": 2}
    assert run()[1] == HIT


def test_an_entry_under_another_name_is_not_used(run, cache_directory):
    run()
    run(SOURCE.replace("constant(2)", "constant(3)"))
    for kind in ("ir", "variant"):
        first, second = entries(cache_directory, kind)
        data = first.read_bytes()
        first.write_bytes(second.read_bytes())
        second.write_bytes(data)
    assert_array_equal(run()[0], expected())


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_an_entrys_place(run, cache_directory, make):
    run()
    for path in entries(cache_directory):
        path.unlink()
        make(path)
    assert_array_equal(run()[0], expected())


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_full_or_read_only_disk_leaves_nothing_behind(run, cache_directory, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "replace", refuse)
    result, seen = run()
    assert_array_equal(result, expected())
    assert seen == {"ir_miss": 1, "variant_miss": 1}
    assert not [path for path in cache_directory.rglob("*") if path.is_file()]


def test_a_file_in_the_directorys_place(run, tmp_path):
    (tmp_path / "file").write_text("mine")
    cache.configure(tmp_path / "file")
    assert_array_equal(run()[0], expected())
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_directory_that_others_control_is_skipped(run, cache_directory, monkeypatch, is_foreign):
    run()
    if is_foreign:
        monkeypatch.setattr(os, "getuid", lambda: cache_directory.stat().st_uid + 1)
    else:
        cache_directory.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="another user|other users"):
        result, seen = run()
    assert_array_equal(result, expected())
    assert seen == {"ir_miss": 1, "variant_miss": 1}
    with warnings.catch_warnings(action="error"):
        run()
    for action in (cache.pack, cache.prune):
        with pytest.raises(PermissionError, match=str(cache_directory)):
            action()


def test_modes(run, cache_directory, monkeypatch):
    cache.configure(cache_directory, "off")
    assert run()[1] == {}
    cache.configure(cache_directory, "read")
    assert run()[1] == {"ir_miss": 1, "variant_miss": 1}
    cache.configure(cache_directory, "write")
    with monkeypatch.context() as patch:
        patch.setenv("PMI_SIZE", "2")
        patch.setenv("PMI_RANK", "1")
        assert run()[1] == {"ir_miss": 1, "variant_miss": 1}
    assert run()[1] == MISS
    cache.configure(cache_directory, "read")
    assert run()[1] == HIT
    cache.configure(cache_directory, "bundle")
    assert run()[1] == {"ir_miss": 1, "variant_miss": 1}


def test_a_bundle_serves_without_the_entries(run, cache_directory):
    run()
    bundle, count = cache.pack()
    assert count == len(entries(cache_directory)) >= 2
    for path in entries(cache_directory):
        path.unlink()
    cache.configure(cache_directory, "bundle")
    assert run()[1] == HIT
    assert cache.load_bundle(bundle) == cache.load_bundle() == count


@pytest.mark.parametrize(("packed", "tiny"), [((100, 3), (2, 3)), ((40, 40), (8, 2))])
def test_a_bundle_serves_a_tiny_array_too(load, cache_directory, packed, tiny):
    source = """
        @tack.kernel
        def number(out):
            for i, j in tack.ndindex(out.shape[0], out.shape[1]):
                out[i, j] = 100 * i + j
    """
    module = load(source)
    module.number(tack.zeros(packed, tack.i32))
    cache.pack()
    cache.configure(cache_directory, "bundle")
    out = tack.zeros(tiny, tack.i32)
    cache.reset_stats()
    runpy.run_path(module.__file__, run_name=module.__name__)["number"](out)
    assert [cache.stats()[name] for name in ("ir_hit", "ir_miss", "variant_miss")] == [1, 0, 0]
    assert_array_equal(out.numpy(), np.fromfunction(lambda i, j: 100 * i + j, tiny))


def test_the_cache_stays_under_its_limit(run, cache_directory):
    run()
    limit = 2 * cache.describe()["bytes"]
    cache.configure(cache_directory, max_size=limit)
    for gain in range(3, 9):
        run(SOURCE.replace("constant(2)", f"constant({gain})"))
        assert 0 < cache.describe()["bytes"] <= limit


SCRIPT = """
    import json

    @tack.kernel
    def squares(out):
        for i in range(len(out)):
            out[i] = i * i

    out = tack.zeros(9, tack.i32)
    for _ in range(20):
        squares(out)
    assert_array_equal(out.numpy(), np.arange(9) ** 2)
    print(json.dumps([tack.cache.stats(), [name for name in sys.modules if "tack." in name]]))
"""


def test_processes_may_fill_it_together_and_the_next_loads_no_compiler(tmp_path, cache_directory):
    script, variables = write_script(tmp_path, SCRIPT), {"TACK_CACHE_DIR": str(cache_directory)}
    for process in [start(script, **variables) for _ in range(3)]:
        assert json.loads(finish(process))[0]["bad"] == 0
    counters, modules = json.loads(run_script(tmp_path, SCRIPT, **variables))
    assert {name: count for name, count in counters.items() if count} == HIT
    assert not {
        "tack.frontend.evaluator.statements",
        "tack.ir.passes",
        "tack.codegen.llvm.text",
    } & {*modules}


def test_a_long_line_is_stored_once(load, cache_directory):
    terms = " + ".join(f"x[i] * {k}.5" for k in range(150))
    module = load(
        f"@tack.kernel\ndef total(x):\n    for i in range(len(x)):\n        x[i] = {terms}\n"
    )
    module.total(tack.ones(3))
    stored = b"".join(path.read_bytes() for path in cache_directory.rglob("*") if path.is_file())
    assert stored.count(terms.encode()) == 1
