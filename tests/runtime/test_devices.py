import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.arrays import ELSEWHERE, SCALARS
from support.engines import HAS_NVRTC
from support.processes import run_script

import tack
from tack.backends.cpu.cores import usable_cores
from tack.runtime import devices
from tack.runtime.backend import Backend
from tack.runtime.dispatch import backend_of, get_backend


@pytest.fixture(autouse=True)
def no_default_yet(monkeypatch):
    monkeypatch.setattr(devices._state, "default", None)
    monkeypatch.delenv("TACK_NO_REINIT", raising=False)
    monkeypatch.delenv("TACK_CPU_THREADS", raising=False)


def test_a_spec_names_the_same_device_every_time():
    cpu = tack.device("cpu")
    assert cpu is tack.device() is tack.device(cpu) is tack.get_default_device()
    assert (str(cpu), repr(cpu), cpu.type, cpu.index) == ("cpu", "Device('cpu')", "cpu", 0)
    assert tack.device_count("cpu") == 1


def test_devices_are_equal_when_their_back_end_is_the_same():
    cpu = tack.device("cpu")
    first, second = (tack.device("cpu", num_threads=1) for _ in range(2))
    assert len({cpu, tack.Device(backend_of(cpu)), first, second}) == 3
    assert first != second and cpu != "cpu"


@pytest.mark.parametrize("choose", [tack.device, tack.set_default_device])
@pytest.mark.parametrize(
    ("spec", "options", "error", "message"),
    [
        (0, {}, TypeError, "a string such as 'cuda:0' or a Device"),
        (None, {}, TypeError, "a string such as 'cuda:0' or a Device"),
        (ELSEWHERE, {"num_threads": 1}, TypeError, "options cannot change"),
        ("gpu", {}, ValueError, "unknown device type 'gpu'; the types are cpu, cuda"),
        ("", {}, ValueError, "unknown device type"),
        ("cpu:0", {}, ValueError, "have no number"),
        ("cuda:", {}, ValueError, "must be 0 or more"),
        ("cuda:-1", {}, ValueError, "must be 0 or more"),
        ("cpu", {"threads": 2}, ValueError, "no option 'threads'; its options: num_threads"),
        ("cpu", {"num_threads": 1.5}, ValueError, "num_threads must be an integer"),
        ("cuda:99", {}, RuntimeError, "(?i)cuda"),
        ("level_zero:99", {}, RuntimeError, "level_zero"),
    ],
)
def test_a_bad_spec_is_refused_and_the_default_stays(choose, spec, options, error, message):
    default = tack.set_default_device("cpu", num_threads=1)
    with pytest.raises(error, match=message):
        choose(spec, **options)
    assert tack.get_default_device() is default


def test_counting_an_unknown_type_is_refused():
    for kind in ("gpu", "cuda:0"):
        with pytest.raises(ValueError, match="unknown device type"):
            tack.device_count(kind)


def test_the_cpu_declares_its_capabilities():
    cpu = backend_of("cpu")
    assert isinstance(cpu, Backend)
    assert cpu is backend_of(None) is backend_of(tack.device()) is get_backend()
    assert (cpu.name, cpu.label, cpu.supports_f64) == ("cpu", "CPU", True)
    assert cpu.supported_dtypes == cpu.supported_atomic_dtypes == frozenset(SCALARS)
    assert isinstance(cpu.supported_dtypes, frozenset)
    assert cpu.supports_workgroups
    assert not (cpu.prefers_workgroups or cpu.supports_device_reductions)
    assert (set(cpu.device_options), set(cpu.device_memory_spaces)) == ({"num_threads"}, set())
    assert not backend_of(ELSEWHERE).supports_f64


def test_arrays_go_to_the_default_device_unless_told_otherwise():
    assert tack.set_default_device(ELSEWHERE) is ELSEWHERE
    assert tack.zeros(1).device is tack.array([1]).device is tack.arange(2).device is ELSEWHERE
    assert tack.zeros(1, device="cpu").device is tack.set_default_device() is tack.device("cpu")


def test_with_blocks_nest_and_unwind_past_exceptions():
    cpu, single = tack.device(), tack.device("cpu", num_threads=1)
    with single as entered:
        with pytest.raises(KeyError), ELSEWHERE, single, ELSEWHERE:
            assert tack.zeros(1).device is ELSEWHERE
            raise KeyError
        tack.set_default_device(cpu)
        assert tack.get_default_device() is entered is single
    assert tack.get_default_device() is cpu


def test_with_is_per_thread_and_the_default_is_not():
    default = tack.set_default_device("cpu", num_threads=1)
    devices = [tack.device("cpu", num_threads=n) for n in (2, 3)]
    all_inside = threading.Barrier(2, timeout=60)

    def look(own):
        before = tack.get_default_device()
        with own:
            all_inside.wait()
            inside = tack.get_default_device()
            all_inside.wait()
        return before, inside

    with ELSEWHERE, ThreadPoolExecutor(2) as pool:
        assert list(pool.map(look, devices)) == [(default, each) for each in devices]


@pytest.mark.parametrize(
    ("text", "is_on"),
    [("1", True), ("yes", True), *((off, False) for off in ("", "0", "False", "NO", "off"))],
)
def test_no_reinit_keeps_the_first_default(text, is_on, monkeypatch):
    monkeypatch.setenv("TACK_NO_REINIT", text)
    tack.get_default_device()  # Falling back to the CPU is not a choice.
    assert tack.set_default_device(ELSEWHERE) is ELSEWHERE
    expected = ELSEWHERE if is_on else tack.device("cpu")
    assert tack.set_default_device("cpu") is tack.get_default_device() is expected


@pytest.mark.parametrize(("text", "threads"), [("3", 3), ("0", 1), ("-4", 1), ("", usable_cores())])
def test_the_environment_sets_the_thread_count(text, threads, monkeypatch):
    monkeypatch.setenv("TACK_CPU_THREADS", text)
    assert backend_of(tack.device("cpu", num_threads=None)).num_threads == threads
    assert backend_of(tack.device("cpu", num_threads=5)).num_threads == 5


def test_a_thread_count_that_is_no_integer_is_refused_at_first_use(tmp_path):
    script = """
        import os
        import tack
        try:
            tack.zeros(1)
        except ValueError as error:
            print(error)
        os.environ["TACK_CPU_THREADS"] = "3"
        print(tack.ones(2).sum(), tack.runtime.dispatch.get_backend().num_threads)
    """
    output = run_script(tmp_path, script, prelude="", TACK_CPU_THREADS="many")
    assert output == "TACK_CPU_THREADS must be an integer, not 'many'\n2.0 3\n"


WITHOUT_CUDA = """
    import tack
    kept = tack.ones(2)
    for attempt in (tack.set_default_device, lambda spec: kept.to_device(spec)):
        try:
            attempt("cuda")
        except RuntimeError as error:
            print(error)
    print(tack.device_count("cuda"), tack.get_default_device(), kept.sum())
"""


def test_a_missing_cuda_package_says_what_to_install(tmp_path):
    hide_package = "    import sys; sys.modules['cuda'] = sys.modules['cuda.bindings'] = None"
    first, second, state = run_script(
        tmp_path, hide_package + WITHOUT_CUDA, prelude=""
    ).splitlines()
    assert first == second and "cannot start" in first and "`cuda` extra" in first
    assert state == "0 cpu 2.0"


@pytest.mark.skipif(not HAS_NVRTC, reason="needs the cuda extra")
def test_a_missing_driver_or_gpu_is_named(tmp_path):
    first, second, state = run_script(
        tmp_path, WITHOUT_CUDA, prelude="", CUDA_VISIBLE_DEVICES=""
    ).splitlines()
    assert "needs an NVIDIA GPU and its driver" in first
    assert "needs an NVIDIA GPU and its driver" in second
    assert state == "0 cpu 2.0"


def test_importing_tack_starts_no_back_end(tmp_path):
    script = "import sys, tack; print(sorted({'llvmlite', 'cuda.bindings'} & set(sys.modules)))"
    assert run_script(tmp_path, script, prelude="") == "[]\n"


def test_sync_waits_on_every_device_and_synchronize_on_one(monkeypatch):
    waited = []
    devices = [tack.device("cpu", num_threads=1), ELSEWHERE]
    for each in devices:
        monkeypatch.setattr(backend_of(each), "synchronize", lambda d=each: waited.append(d))
    assert ELSEWHERE.synchronize() is None
    assert waited == [ELSEWHERE]
    assert tack.sync() is None
    assert set(waited[1:]) == set(devices)
