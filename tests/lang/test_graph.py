"""Recording and launching graphs. NumPy, or plain Python, says what the work should give."""

import asyncio
import copy
import gc
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.devices.deferred_faults import gather, total_of
from support.engines import DEVICE, engine_device
from support.float_mode import float_mode

import tack
from tack.runtime.calls import running
from tack.runtime.dispatch import backend_of

pytestmark = pytest.mark.usefixtures("device")


@tack.kernel
def step(x, factor, term):
    for i in range(len(x)):
        x[i] = x[i] * factor + term


@tack.kernel
def add_total(x, totals):
    total = 0
    for i in range(len(x)):
        total += x[i]
    totals[0] += total
    for i in range(len(x)):
        x[i] += total & 3


def counter():
    """An array, and a graph that adds 1 to it."""
    x = tack.zeros(3, tack.i32)
    with tack.Graph() as graph:
        step(x, 1, 1)
    return x, graph


# --- What a launch does ---


def test_nothing_runs_until_a_launch_which_sees_the_arrays_as_they_are_then():
    x, y, factor = tack.arange(5), tack.zeros(5, tack.i32), 3
    with tack.Graph() as graph:
        step(x, factor, 1)
        tack.copyto(y, x)
        x.fill(2)
    assert x.numpy().tolist() == [0, 1, 2, 3, 4] and not y.numpy().any()
    tack.copyto(x, [5, 6, 7, 8, 9])
    graph.launch()
    assert y.numpy().tolist() == [16, 19, 22, 25, 28] and x.numpy().tolist() == [2] * 5


def test_each_count_is_exact():
    x, graph = counter()
    counts = [0, 1, 2, 7, 8, 9, 63, 64, 65, 139, np.int16(600)]
    for done, count in enumerate(counts, 1):
        graph.launch(count=count)
        assert x[0] == sum(counts[:done])


@pytest.mark.parametrize("size", [0, 1, 67, 8193, 300_001])
@pytest.mark.parametrize("name", ["usual", "interpreter"])
def test_random_programs_agree_with_numpy(name, size):
    if name == "interpreter" and (size > 67 or DEVICE != "cpu"):
        return
    rng, device = random.Random(size), engine_device(DEVICE if name == "usual" else name)
    expected = [np.arange(size, dtype=np.int32) * k for k in range(3)] + [np.zeros(1, np.int32)]
    program = [(rng.randrange(6), *rng.sample(range(3), 2), rng.randrange(99)) for _ in range(24)]
    with device:
        arrays = list(map(tack.array, expected))
        with tack.Graph() as graph:
            for kind, a, b, number in program:
                target, source = arrays[a], arrays[b]
                match kind:
                    case 0:
                        target.fill(number)
                    case 1:
                        tack.copyto(target, source)
                    case 2:
                        tack.copyto(target, np.arange(size) % (number + 1))
                    case 3:
                        add_total(target, arrays[3])
                    case _:
                        step(target, 3, number)
    graph.launch(3)
    for kind, a, b, number in program * 3:
        match kind:
            case 0:
                expected[a][:] = number
            case 1:
                expected[a][:] = expected[b]
            case 2:
                expected[a][:] = np.arange(size) % (number + 1)
            case 3:
                total = expected[a].sum(dtype=np.int32)
                expected[3] += total
                expected[a] += total & 3
            case _:
                expected[a][:] = expected[a] * 3 + number
    for array, values in zip(arrays, expected, strict=True):
        assert_array_equal(array.numpy(), values)


@pytest.mark.denormals
@pytest.mark.parametrize("mode", ["up", "flush"])
def test_floats_round_as_usual_in_any_mode_of_the_thread(mode):
    values = np.array([1 / 3, 1e-37, 7.7], np.float32)
    x = tack.array(values)
    with float_mode(mode):
        with tack.Graph() as graph:
            step(x, 0.7, 0.0)
        graph.launch(9)
    for _ in range(9):
        values *= np.float32(0.7)
    assert_array_equal(x.numpy(), values)


def test_a_hot_kernel_is_recorded_and_stays_hot(monkeypatch):
    x = tack.zeros(3, tack.i32)
    for _ in range(40):
        step(x, 1, 1)
    forms = list(step._forms)
    with tack.Graph() as graph:
        for _ in range(20):
            step(x, 1, 1)
        with tack.device(DEVICE):
            step(x, 1, 1)
        step(x, 1, 1)
    assert x[0] == 40 and step._forms == forms
    if forms:
        monkeypatch.setattr(running, "prepare", None)
    step(x, 1, 1)
    graph.launch(2)
    assert x[0] == 85


@pytest.mark.parametrize(
    ("dtype", "value", "layout"),
    [
        (tack.u8, 7, "aos"),
        (tack.i16, -300, "aos"),
        (tack.i64, 2**40 + 5, "aos"),
        (tack.vec3(), [1.0, 2.0, 3.0], "aos"),
        (tack.vec3(), [1.0, 2.0, 3.0], "soa"),
    ],
)
def test_fills_and_copies_of_each_width(dtype, value, layout):
    a, b = (tack.zeros(n, dtype, layout=layout) for n in (40_001, 3))
    with tack.Graph() as graph:
        a.fill(value)
        both = tack.concat([b, a])
    graph.launch()
    assert not both.numpy()[:3].any() and (both.numpy()[3:] == value).all()


def test_host_data_is_fixed_when_recorded():
    host, x = np.arange(4, dtype=np.int32), tack.zeros(4, tack.i32)
    with tack.Graph() as graph:
        tack.copyto(x, host)
        step(x, 2, 0)
    host[:] = -1
    graph.launch(2)
    assert x.numpy().tolist() == [0, 2, 4, 6]


def test_arrays_made_inside_start_anew_in_each_launch():
    with tack.Graph() as graph:
        zeros, table = tack.zeros(3, tack.i32), tack.array([1, 2, 3])
        for each in (zeros, table):
            step(each, 2, 1)
        halves = table.astype(tack.f32)
    assert zeros.numpy().tolist() == [0, 0, 0] and table.numpy().tolist() == [1, 2, 3]
    graph.launch(3)
    assert zeros.numpy().tolist() == [1, 1, 1] and halves.numpy().tolist() == [3.0, 5.0, 7.0]


def test_temporaries_of_a_library_stay_out_of_the_pool():
    values = np.arange(5000, dtype=np.int32) % 7
    x, sums = tack.array(values), tack.zeros(5000, tack.i32)
    with tack.Graph() as graph:
        tack.algorithms.inclusive_scan(x.copy(), sums, 5000, total=False)
    others = [tack.full(n, 9, tack.i32) for n in (1, 2, 3, 5000) * 3]
    graph.launch(2)
    assert_array_equal(sums.numpy(), np.cumsum(values))
    assert all((each.numpy() == 9).all() for each in others)


def test_arrays_live_as_long_as_the_graph():
    x, out = tack.arange(4), tack.zeros(2, tack.i32)
    with tack.Graph() as graph:
        gather(out, x, tack.array([3, 1]))
    array, memory = weakref.ref(x), weakref.ref(x._buffers[0])
    del x
    graph.launch(200)
    assert array() is not None
    del graph  # On a GPU, its launches may still be queued.
    assert array() is None and memory() is None
    tack.full(4, -1, tack.i32)
    assert out.numpy().tolist() == [3, 1]


def test_an_objects_attributes_and_textures_are_those_of_the_recording():
    @tack.device_class
    class Probe:
        def __init__(self, source):
            self.texture, self.out, self.gain = tack.texture3d(source), tack.zeros(1), 2.0

        @tack.kernel
        def look(self):
            for i in range(1):
                self.out[i] += self.gain * self.texture.sample(0.5, 0.5, 0.5)

    source = tack.ones((2, 2, 2))
    probe = Probe(source)
    with tack.Graph() as only_looking:
        probe.look()
    with tack.Graph() as updating:
        source.fill(4.0)
        probe.texture.update()
        probe.look()
    only_looking.launch()
    updating.launch(2)
    probe.texture, probe.gain = None, 100.0
    del updating
    gc.collect()
    only_looking.launch()
    assert probe.out[0] == 2 + 8 + 8 + 8


def test_printing_happens_in_each_launch(capfd):
    @tack.kernel
    def show(x):
        for i in range(1):
            print("at", x[i])

    if not backend_of(DEVICE).supports_print:
        pytest.skip(f"{DEVICE} prints nothing")
    x = tack.zeros(3, tack.i32)
    with tack.Graph() as graph:
        step(x, 1, 1)
        show(x)
    print("before")
    graph.launch(2)
    assert capfd.readouterr().out.splitlines() == ["before", "at 1", "at 2"]


def test_a_threads_own_copies_do_not_outlast_their_launch():
    @tack.kernel
    def count(keys, bins):
        for i in range(len(keys)):
            bins[keys[i]] += 1

    keys = np.arange(200_000, dtype=np.int32) % 8
    many, few, bins = tack.array(keys), tack.array(keys[:8]), tack.zeros(8, tack.i32)
    with tack.Graph() as graph:
        count(many, bins)
        count(few, bins)
    graph.launch(20)
    assert bins.numpy().tolist() == [20 * 25_001] * 8


def test_several_devices_keep_their_order():
    host = np.zeros(3, np.int32)
    x = tack.zeros(3, tack.i32)
    with tack.Graph() as graph:
        step(host, 2, 1)
        step(x, 2, 1)
        for other in (engine_device("interpreter"), tack.device("cpu", num_threads=3)):
            with other:
                step(host, 3, 0)
    graph.launch(2)
    assert host.tolist() == [171] * 3 and x[0] == 3


def test_an_array_that_is_exported_later_is_still_reached():
    x, graph = counter()
    graph.launch()
    x.export_memory() if DEVICE.startswith("cuda") else x._buffers[0].share()
    bystander = tack.zeros(3, tack.i32)
    graph.launch(2)
    assert x[0] == 3 and bystander[0] == 0


def test_autograd_hears_of_each_launch_that_writes_a_tensor():
    torch = pytest.importorskip("torch")
    place = DEVICE if DEVICE.startswith("cuda") else "cpu"
    tensor = torch.zeros(3, dtype=torch.int32, device=place)
    with tack.Graph() as graph:
        step(tensor, 1, 1)
    version = tensor._version
    graph.launch(2)
    assert tensor.tolist() == [2, 2, 2] and tensor._version > version


@pytest.mark.parametrize("change", ["data", "set_", "resize_", "storage"])
def test_a_tensor_with_other_memory_stops_the_launch(change):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4, dtype=torch.int32)
    with tack.Graph() as graph:
        gather(
            np.zeros(2, np.int32),
            tensor[1:] if change == "storage" else tensor,
            np.zeros(2, np.int32),
        )
    with tack.Graph() as outer:
        graph.launch()
    outer.launch()
    match change:
        case "data":
            tensor.data = tensor + 1
        case "set_":
            tensor.set_(tensor + 1)
        case "resize_":
            tensor.resize_(1000)
        case "storage":
            tensor.untyped_storage().resize_(0)
    for each in graph, outer:
        with pytest.raises(RuntimeError, match="given other memory"):
            each.launch()


def test_an_imported_tensors_memory_outlasts_its_place_in_the_tensor():
    tensor = pytest.importorskip("torch").zeros(4)
    array, storage = tack.from_dlpack(tensor), weakref.ref(tensor.untyped_storage())
    tensor.data = tensor + 1
    assert storage() is not None
    assert_array_equal(array.numpy(), 0)


@pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="needs TACK_TEST_DEVICE=cuda")
def test_a_launch_follows_a_tensors_work_on_another_stream():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(3, dtype=torch.int32, device=DEVICE)
    with tack.Graph() as graph:
        step(tensor, 2, 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        tensor.fill_(5)
        graph.launch()
        assert tensor.tolist() == [11] * 3


# --- Graphs within graphs, and other threads ---


@pytest.mark.parametrize("count", [0, 1, 3, 4200])
def test_a_launch_inside_a_recording_is_recorded(count):
    x, inner = counter()
    with tack.Graph() as outer:
        step(x, 2, 0)
        inner.launch(count)
    del inner
    assert x[0] == 0
    outer.launch(2)
    assert x[0] == 3 * count


def test_a_block_inside_a_block_has_its_own_graph():
    x = tack.zeros(3, tack.i32)
    with tack.Graph() as outer:
        with tack.Graph() as inner:
            step(x, 1, 1)
        step(x, 10, 0)
    inner.launch()
    outer.launch()
    assert x[0] == 10


def test_other_threads_run_and_wait_as_usual():
    def work():
        with tack.device(DEVICE):
            y, own = counter()
            for _ in range(12):
                step(y, 1, 1)
            own.launch(3)
            tack.sync()
            return y[0]

    x = tack.zeros(3, tack.i32)
    with ThreadPoolExecutor(2) as pool:
        with tack.Graph() as graph:
            step(x, 1, 1)
            assert pool.submit(work).result() == 15
        list(pool.map(graph.launch, [500] * 4))
    assert x[0] == 2000


# --- What is refused ---

WAITS = {
    r"Array\.numpy\(\)": lambda x: x.numpy(),
    "indexing an array": lambda x: x[0],
    "converting an array to NumPy": np.asarray,
    "pickling an array": pickle.dumps,
    r"Array\.sum\(\)": lambda x: x.sum(),
    r"Array\.__dlpack__\(\)": lambda x: x.__dlpack__(),
    r"Array\.export_memory\(\)": lambda x: x.export_memory(),
    r"Array\.numpy_async\(\)": lambda x: asyncio.run(x.numpy_async()),
    r"sync\(\)": lambda x: tack.sync(),
    r"sync_async\(\)": lambda x: asyncio.run(tack.sync_async()),
    r"Device\.synchronize\(\)": lambda x: x.device.synchronize(),
    "kernel 'total_of'": total_of,
    r"inclusive_scan\(\)": lambda x: tack.algorithms.inclusive_scan(x, x, 3),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_is_refused_by_name_and_leaves_nothing_in_the_graph(name):
    x = tack.zeros(3, tack.i32)
    with tack.Graph() as graph:
        step(x, 1, 1)
        with pytest.raises(RuntimeError, match=f"^{name} cannot be recorded in a graph: .*wait"):
            WAITS[name](x)
        step(x, 5, 0)
    graph.launch()
    assert x.numpy().tolist() == [5, 5, 5]


def test_host_data_that_the_graph_writes_is_refused():
    host, x = np.zeros(3, np.int32), tack.zeros(3)
    with tack.Graph(), pytest.raises(RuntimeError, match=r"copyto\(\) .* writes this NumPy array"):
        step(host, 1, 1)
        tack.copyto(x, host)


def test_so_is_such_data_in_a_list_or_before_the_write():
    first, second = np.zeros(3, np.int32), np.zeros(3, np.int32)
    with tack.Graph() as graph:
        step(first, 1, 1)
        with pytest.raises(RuntimeError, match="recorded work that writes"):
            tack.array([[second, first]])
        tack.array(second)
        with pytest.raises(RuntimeError, match="an earlier copy"):
            step(second[1:], 1, 1)
    graph.launch()
    assert_array_equal([first, second], [[1, 1, 1], [0, 0, 0]])


def test_a_mesh_keeps_no_result_that_was_only_recorded():
    grid = tack.dataset.uniform_grid((3, 3, 3))
    with pytest.raises(RuntimeError, match="cannot be recorded in a graph"), tack.Graph():
        tack.dataset.cell_centers(grid)


def test_an_exception_discards_the_recording():
    x, graph = tack.zeros(3, tack.i32), tack.Graph()
    with pytest.raises(KeyError), graph:
        step(x, 1, 1)
        raise KeyError
    with pytest.raises(RuntimeError, match="ended with an exception"):
        graph.launch()
    step(x, 1, 7)
    assert x[0] == 7


def test_a_graph_is_recorded_once_and_launched_afterwards():
    graph = tack.Graph()
    with pytest.raises(RuntimeError, match="recorded nothing yet"):
        graph.launch()
    with graph:
        with pytest.raises(RuntimeError, match="still recording"):
            graph.launch()
        with pytest.raises(RuntimeError, match="only once"), graph:
            pass
        step(tack.zeros(0, tack.i32), 1, 1)
    with pytest.raises(RuntimeError, match="only once"), graph:
        pass
    graph.launch(2**62)  # It has nothing to do.


@pytest.mark.parametrize(
    ("count", "error"),
    [(-1, ValueError), (2**63, ValueError), (1.0, TypeError), (True, TypeError), (None, TypeError)],
)
def test_a_bad_count_is_refused(count, error):
    with pytest.raises(error, match="a graph's count must be"):
        counter()[1].launch(count)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_graph_cannot_be_pickled(duplicate):
    with pytest.raises(TypeError, match="cannot be pickled"):
        duplicate(counter()[1])


# --- Checks ---


def test_an_index_that_the_host_can_see_is_refused_when_recorded():
    x = tack.zeros(3, tack.i32)
    with tack.Graph(), pytest.raises(IndexError, match=r"where\[i\]"):
        gather(x, x.copy(), tack.zeros(2, tack.i32))


@pytest.mark.parametrize("size", [4, 100_000])
def test_an_index_from_the_data_raises_at_the_kernels_line(size):
    out, x, where = (tack.zeros(n, tack.i32) for n in (size, 5, size))
    with tack.Graph() as graph:
        step(where, 1, 1)
        gather(out, x, where)
    graph.launch(4)
    tack.sync()
    line = gather.__wrapped__.__code__.co_firstlineno + 3
    with pytest.raises(IndexError, match=rf"py:{line}: in kernel 'gather'.* index 5 is outside"):
        graph.launch(1)
        tack.sync()
    where.fill(0)
    x.fill(8)
    graph.launch(4)
    assert (out.numpy() == 8).all()


@pytest.fixture
def debugging():
    tack.set_debug(True)
    yield
    tack.set_debug(False)


@pytest.mark.usefixtures("debugging")
def test_debug_mode_checks_each_launch_and_waits():
    @tack.kernel(check_bounds=False)
    def scatter(out, where):
        for i in range(len(where)):
            out[where[i]] = i

    out, where = tack.zeros(3, tack.i32), tack.zeros(3, tack.i32)
    with tack.Graph() as graph:
        scatter(out, where)
    tack.copyto(where, [2, 0, 1])
    graph.launch()
    assert out.numpy().tolist() == [1, 2, 0]
    tack.copyto(where, [2, 0, 3])
    with pytest.raises(IndexError, match="index 3 is outside"):
        graph.launch()
    if DEVICE == "cpu":
        tack.copyto(where, [2, 0, 2])
        with pytest.raises(RuntimeError, match="race"):
            graph.launch()


def test_a_refused_operator_is_named_as_the_user_knows_it():
    host, x = np.zeros(3, np.int32), tack.zeros(3, tack.i32)
    with tack.Graph(), pytest.raises(RuntimeError, match=r"^an operator on arrays cannot"):
        step(host, 1, 1)
        x += host
