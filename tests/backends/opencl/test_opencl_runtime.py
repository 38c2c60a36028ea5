"""The OpenCL back end's devices, queue and memory."""

import asyncio
import ctypes
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.arrays import LAYOUTS, SCALARS, assert_holds, sample
from support.devices.deferred_faults import OUTSIDE, gather
from support.devices.opencl import add, cl, queue_held_up
from support.processes import run_script

import tack
from tack.runtime.dispatch import backend_of
from tack.runtime.dlpack.structures import LEGACY
from tack.runtime.system.cpython import python_function

pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture
def backend(device):
    return backend_of(device)


def new_buffer(backend, values):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(backend.context, flags, hostbuf=values)


def read_in_another_queue(backend, memory, like):
    """Such a read is not ordered after Tack's queued work."""
    values = np.empty_like(like)
    cl.enqueue_copy(cl.CommandQueue(backend.context), values, memory)
    return values.tolist()


# --- Devices ---


def test_the_device_and_its_declared_capabilities(device, backend):
    name = f"opencl:{device.index}"
    assert (str(device), repr(device), device.type) == (name, f"Device('{name}')", "opencl")
    assert tack.device(name) is device
    assert (backend.label, backend.supported_dtypes) == ("OpenCL", frozenset(SCALARS))
    assert backend.supported_atomic_dtypes == set(SCALARS)
    assert backend.supports_workgroups and backend.supports_device_reductions
    assert backend.context.devices[0].name.strip() in backend.model
    assert "__kernel" in tack.inspect(add, tack.zeros(1), tack.zeros(1), 1.0)
    count = tack.device_count("opencl")
    assert count == sum(len(platform.get_devices()) for platform in cl.get_platforms())
    devices = "1 device" if count == 1 else f"{count} devices"
    with pytest.raises(RuntimeError, match=f"no opencl:{count}: the driver reports {devices}$"):
        tack.device(f"opencl:{count}")


ATTEMPT = """
    try:
        tack.set_default_device("opencl")
    except RuntimeError as error:
        print(error)
    print(tack.device_count("opencl"), tack.get_default_device())
"""


@pytest.mark.parametrize(
    ("sabotage", "remedy"),
    [
        ("sys.modules['pyopencl'] = None", "Install Tack's `opencl` extra"),
        ("import pyopencl; pyopencl.get_platforms = list", "pip install 'pyopencl[pocl]'"),
    ],
    ids=["package", "driver"],
)
def test_what_is_missing_is_named(sabotage, remedy, tmp_path):
    output = run_script(tmp_path, ATTEMPT, prelude=f"import sys, tack\n{sabotage}\n")
    message, state = output.splitlines()
    assert remedy in message and state == "0 cpu"


def test_two_devices_have_their_own_memory_and_code(tmp_path):
    script = """
        import pytest

        @tack.kernel
        def add(out, x, by):
            for i in range(len(out)):
                out[i] = x[i] + by

        first, second = tack.arange(4, device="opencl:0"), tack.arange(4, device="opencl:1")
        with pytest.raises(ValueError, match="different devices: opencl:0 and opencl:1"):
            add(second, first, 1)
        with pytest.raises(RuntimeError, match="opencl:0 cannot address the tensor"):
            tack.from_dlpack(second, device="opencl:0")
        add(second, first.to_device("opencl:1"), 1)
        add(first, first, 10)
        print(tack.from_dlpack(second).device, second.numpy(), first.numpy())
    """
    output = run_script(tmp_path, script, POCL_DEVICES="pthread pthread")
    assert output == "opencl:1 [1 2 3 4] [10 11 12 13]\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_move_both_ways_and_kernels_follow_them(layout, device):
    host = sample((5, 7, 3), tack.f64)
    on_cpu = tack.array(host, tack.vec3(tack.f64), device="cpu", layout=layout)
    add(on_cpu, on_cpu, 1.0)
    moved = on_cpu.to_device(device)
    with tack.device("cpu"):
        add(moved, moved, 2.0)
        assert moved.copy().device == device
    back = moved.to_device("cpu")
    assert (moved.device, moved.layout, str(back.device)) == (device, layout, "cpu")
    assert_holds(on_cpu, host + 1)
    assert_holds(back, host + 1 + 2)


def test_host_and_device_arrays_do_not_mix():
    ours, on_cpu, plain = tack.zeros(3), tack.zeros(3, device="cpu"), np.zeros(3, np.float32)
    for out, x in [(ours, on_cpu), (on_cpu, ours), (ours, plain), (plain, ours)]:
        with pytest.raises(ValueError, match=r"different devices: .*opencl:\d"):
            add(out, x, 1.0)
    with pytest.raises(ValueError, match="different devices"):
        tack.copyto(ours, on_cpu)
    assert ours.sum() == on_cpu.sum() == plain.sum() == 0


# --- The queue ---


def test_launches_fills_copies_and_uploads_queue_in_order():
    x, early, late = (tack.ones(32, tack.i32) for _ in range(3))
    host = np.arange(32, dtype=np.int32)
    with queue_held_up():  # A call that waited would never return.
        add(early, x, 1)
        x.fill(5)
        copied = x.copy()
        tack.copyto(x, host)
        host[:] = -1
        add(late, x, 1)
    assert_holds(early, np.full(32, 2, np.int32))
    assert_holds(copied, np.full(32, 5, np.int32))
    assert_holds(late, np.arange(1, 33, dtype=np.int32))


@pytest.mark.parametrize("command", [lambda x: add(x, x, 1), lambda x: x.fill(600)])
def test_a_loop_cannot_run_far_ahead_of_the_device(command):
    x, queued = tack.zeros(1, tack.i32), 0

    def count_and_release():
        ahead.append(queued)
        release()

    ahead = []
    with queue_held_up() as release:
        threading.Timer(2, count_and_release).start()
        while queued < 600:
            command(x)
            queued += 1
    assert ahead[0] <= 256 and x[0] == 600


def test_allocating_does_not_wait_for_the_queue(backend):
    backend.release_memory()
    with queue_held_up():
        x = tack.full(54_321, 2, tack.i32)
    assert x.sum() == 2 * 54_321


def test_a_large_upload_follows_the_launches_before_it():
    x, out = tack.ones(2**19, tack.i32), tack.empty(2**19, tack.i32)
    add(out, x, 1)
    tack.copyto(x, np.arange(2**19))
    assert (out.min(), out.max(), x.max()) == (2, 2, 2**19 - 1)


def test_what_is_dropped_in_use_comes_to_no_harm():
    @tack.kernel
    def corner(texture, out):
        for i in range(len(out)):
            out[i] += texture.sample(1.0, 1.0, 1.0)

    x, out = tack.full(12_345, 7.0), tack.zeros(32)
    texture, memory = tack.texture3d(tack.arange(8.0), (2, 2, 2)), x._buffers[0].memory
    with queue_held_up():
        add(out, x, 1.0)
        corner(texture, out)
        del x, texture, corner
        gc.collect()
        successor = tack.zeros(12_345)
        assert successor._buffers[0].memory == memory
        del successor, memory
        backend_of(None).release_memory()
    assert_holds(out, np.full(32, 15, np.float32))


def test_an_event_loop_runs_on_while_the_device_is_busy():
    async def main(x):
        with queue_held_up():
            add(x, x, 1)
            waits = [asyncio.ensure_future(each) for each in (tack.sync_async(), x.numpy_async())]
            done, _ = await asyncio.wait(waits, timeout=0.1)
            assert not done
        return await asyncio.gather(*waits)

    _, values = asyncio.run(main(tack.arange(3)))
    assert values.tolist() == [1, 2, 3]


def test_neither_a_checked_launch_nor_an_earlier_marker_waits_for_the_queue(backend):
    out, x, where = tack.zeros(1, tack.i32), tack.arange(8), tack.array([1000], tack.i32)
    gather(out, x, tack.zeros(1, tack.i32))
    marker = backend.commands.marker()
    with queue_held_up():
        gather(out, x, where)
        marker()
    with pytest.raises(IndexError, match=OUTSIDE):
        tack.sync()


def test_threads_launch_one_kernel_each_with_its_own_arguments(device):
    def count_by(step):
        x = tack.zeros(5, tack.i32, device=device)
        for _ in range(200):
            add(x, x, step)
        return x.numpy().tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_by, range(4))) == [[200 * step] * 5 for step in range(4)]


def test_a_forked_child_is_refused_and_exits(tmp_path):
    script = """
        @tack.kernel
        def keep(x):
            for i in range(len(x)):
                x[i] = i

        x = tack.arange(4)
        for _ in range(20):  # Until it takes the native path.
            keep(x)
        import gc, warnings, weakref
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about any fork.
        region = weakref.ref(x._buffers[0]._region)
        if not os.fork():
            for use in (x.numpy, lambda: keep(x), lambda: x.fill(1), lambda: tack.empty(4)):
                try:
                    use()
                except RuntimeError as error:
                    print("forked" in str(error))
            del x, use
            vars(tack.get_default_device()._backend.pool).clear()  # As the child's exit does.
            gc.collect()
            print(region() is not None)
            tack.sync()
            print(tack.ones(3, device="cpu").sum())
            sys.exit()
        print(os.wait()[1], x.sum())
    """
    assert run_script(tmp_path, script).split() == [*["True"] * 5, "3.0", "0", "6"]


def test_queued_work_finishes_before_the_process_exits(tmp_path, device):
    script = f"""
        import atexit

        # Handlers run last to first, so this one runs after the back end's.
        atexit.register(lambda: print(marker.command_execution_status))
        import pyopencl as cl
        from tack.runtime.dispatch import backend_of

        @tack.kernel
        def slow(x):
            for i in range(len(x)):
                for _ in range(2000):
                    x[i] = tack.sin(x[i]) + 1

        x = tack.zeros(1000, device="{device}")
        slow(x)
        marker = cl.enqueue_marker(backend_of(x.device).queue)
    """
    status = run_script(tmp_path, script, TACK_TEST_DEVICE="cpu")  # The back end starts later.
    assert int(status) == cl.command_execution_status.COMPLETE


def test_exit_is_silent_while_a_daemon_thread_waits_for_the_device(tmp_path):
    script = """
        import threading

        def forever():
            out = tack.empty(100_000, tack.i32)
            while True:
                out.fill(1)
                tack.sync()
                started.set()

        started = threading.Event()
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
    """
    assert run_script(tmp_path, script) == ""


# --- Memory ---


def test_an_allocation_beyond_the_device_leaves_it_usable(device, backend):
    kept = tack.arange(5)
    with pytest.raises(MemoryError, match=f"cannot allocate .* bytes on {device}"):
        tack.zeros(backend.context.devices[0].max_mem_alloc_size + 1, tack.u8)
    assert kept.sum() == 10


def test_a_full_device_gets_its_idle_memory_back_and_a_wait(backend, monkeypatch):
    backend.release_memory()
    idle = weakref.ref(tack.empty(7_777)._buffers[0]._region)
    allocate, finished = backend._allocator, []

    def allocate_if_all_is_freed(nbytes):
        if idle() is not None or True not in finished:
            raise MemoryError
        return allocate(nbytes)

    monkeypatch.setattr(backend, "_allocator", allocate_if_all_is_freed)
    monkeypatch.setattr(backend.commands, "finish", lambda: finished.append(idle() is None))
    assert idle() is not None
    assert tack.full(333_333, 3, tack.u8)[-1] == 3


def test_memory_that_was_collected_in_a_cycle_keeps_its_address(backend):
    gc.collect()
    backend.release_memory()
    cycle = [tack.empty(1000)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    reused, others = tack.empty(1000), [tack.empty(1000) for _ in range(3)]
    assert not any(reused._buffers[0].overlaps(each._buffers[0]) for each in others)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 8, 16])
def test_a_fill_repeats_an_element_of_any_width(width):
    element = np.arange(1, width + 1, dtype=np.int16)
    filled = tack.full(7, element.tolist(), tack.vec(width, tack.i16))
    assert_holds(filled, np.tile(element, (7, 1)))


def test_a_kernel_fills_what_is_too_large_for_the_driver(monkeypatch):
    monkeypatch.setattr("tack.backends.opencl.queue._MOST_FILLED", 1000)
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda *_: pytest.fail("the driver was asked"))
    assert_holds(tack.full(1001, 3, tack.u8), np.full(1001, 3, np.uint8))
    assert_holds(tack.zeros(100, tack.vec3()), np.zeros((100, 3), np.float32))


def test_a_launch_on_a_wrapped_buffer_finishes_before_the_call_returns(backend):
    host = np.arange(6, dtype=np.int32)
    memory = new_buffer(backend, host)
    with pytest.raises(ValueError, match="read-only"):
        add(tack.array_from_ptr(memory, 6, tack.i32), tack.arange(6), 1)
    wrapped = tack.array_from_ptr(memory, 2, tack.vec3(tack.i32), writable=True)
    with queue_held_up() as release:
        threading.Timer(0.5, release).start()
        add(wrapped, wrapped, 1)
        assert read_in_another_queue(backend, memory, host) == [1, 2, 3, 4, 5, 6]
    memory.release()
    assert wrapped.sum() == 21


def test_wrapped_buffers_overlap_where_their_memory_does(backend):
    unit = backend.context.devices[0].mem_base_addr_align // 8
    memory = new_buffer(backend, np.zeros(3 * unit, np.uint8))
    parts = memory, memory, memory[: 2 * unit], memory[unit:], memory[2 * unit :]
    whole, again, front, back, last = (
        tack.array_from_ptr(part, part.size, tack.u8)._buffers[0] for part in parts
    )
    assert whole.overlaps(again) and whole.overlaps(last) and front.overlaps(back)
    assert not front.overlaps(last) and not whole.overlaps(tack.zeros(4)._buffers[0])


def test_what_cannot_be_wrapped_is_refused(backend):
    host = np.zeros(4, np.float32)
    for pointer in (host, host.ctypes.data, None):
        with pytest.raises(TypeError, match=r"pass a pyopencl\.Buffer"):
            tack.array_from_ptr(pointer, 4, tack.f32)
    with pytest.raises(ValueError, match="holds 16 bytes, and 20 are needed"):
        tack.array_from_ptr(new_buffer(backend, host), 5, tack.f32)
    foreign = cl.Buffer(cl.Context(backend.context.devices), cl.mem_flags.READ_WRITE, 16)
    with pytest.raises(ValueError, match="another OpenCL context"):
        tack.array_from_ptr(foreign, 4, tack.f32)
    with pytest.raises(RuntimeError, match="share it through DLPack"):
        tack.zeros(1).export_memory()


def tensor_in(capsule):
    signature = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    address = python_function("PyCapsule_GetPointer", *signature)(capsule, LEGACY.name)
    return LEGACY.structure.from_address(address).tensor


def test_dlpack_carries_the_memory_object(device, backend):
    ours = tack.arange(6)
    capsule = ours.__dlpack__()
    assert ours.__dlpack_device__() == (4, device.index)  # kDLOpenCL
    memory = cl.Buffer.from_int_ptr(tensor_in(capsule).data)
    assert read_in_another_queue(backend, memory, np.zeros(6, np.int32)) == [0, 1, 2, 3, 4, 5]
    with tack.device("cpu"):
        imported = tack.from_dlpack(capsule)
    add(imported, ours, 1)
    assert imported.device == device and ours.numpy().tolist() == [1, 2, 3, 4, 5, 6]
    assert tack.from_dlpack(tack.zeros((0, 3))).shape == (0, 3)


def test_a_dlpack_tensor_may_start_at_any_element(backend):
    unit = backend.context.devices[0].mem_base_addr_align // 8
    ours = tack.arange(unit)

    def two_elements_at(byte_offset):
        capsule = ours.__dlpack__()
        tensor = tensor_in(capsule)
        tensor.byte_offset, tensor.shape[0] = byte_offset, 2
        return tack.from_dlpack(capsule)

    assert two_elements_at(unit).numpy().tolist() == [unit // 4, unit // 4 + 1]
    assert two_elements_at(4).numpy().tolist() == [1, 2]
    with pytest.raises(ValueError, match="starts 2 bytes into its buffer"):
        two_elements_at(2)
    with pytest.raises(ValueError, match="are needed"):
        two_elements_at(2**20)


def test_repeated_calls_and_graphs_stay_inside_a_sub_buffer(backend):
    @tack.kernel
    def count(array):
        for i in range(len(array)):
            array[i] += 1

    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    memory = cl.Buffer(backend.context, flags, hostbuf=np.zeros(2048, np.int32))
    whole = tack.array_from_ptr(memory, 2048, tack.i32, writable=True)
    part = tack.array_from_ptr(memory.get_sub_region(4096, 16), 4, tack.i32, writable=True)
    for array in [whole] * 12 + [part] * 12:
        count(array)
    with tack.Graph() as graph:
        count(part[1:])
    graph.launch()
    assert whole.numpy()[[0, 1, 1024, 1025]].tolist() == [12, 12, 24, 25]
