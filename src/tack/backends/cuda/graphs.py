"""A graph's operations as a CUDA graph: a chain of nodes, which the GPU runs without the host.

The nodes are added one by one. Capturing a stream would forbid other threads to allocate or to wait
meanwhile, and the default stream cannot be captured.
"""

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from cuda.bindings import driver

from tack.backends.cuda.queue import CudaQueue, call
from tack.backends.gpu.executable import grid_of
from tack.runtime.backend import Marker
from tack.runtime.operations import Copy, DeviceOperation, Fill, KernelCall

# A graph's launch costs as much as several nodes, so a short chain is also laid end to end.
_REPEATS = (64, 8)
_MOST_REPEATED_NODES = 512
# The driver queues a thousand graphs of any length, which could run for minutes after Ctrl-C. So
# after each batch of this many nodes, a launch waits for the batch before it.
_BATCH = 2048
_WIDEST_COPY = 2**30  # A node copies rows, and the driver limits those to 2**31 - 1 bytes.

_Node = tuple[Any, ...]  # The driver's function that adds it, then that one's last arguments.


class CudaGraph:
    def __init__(self, queue: CudaQueue, operations: Sequence[DeviceOperation]) -> None:
        self._queue = queue
        self._arguments: list[object] = []  # The driver copies these when it adds a node.
        self._instances: list[tuple[int, Any]] = []  # Each with its repeats, the longest first.
        queue.enter()
        nodes = [node for operation in operations for node in self._nodes(operation)]
        self._length = len(nodes)
        # The finalizer holds the kernels, so that they are not unloaded first.
        kernels = {each.executable for each in operations if isinstance(each, KernelCall)}
        weakref.finalize(self, _destroy, queue, self._instances, kernels).atexit = False
        for repeats in (*(n for n in _REPEATS if n * len(nodes) <= _MOST_REPEATED_NODES), 1):
            self._instances.append((repeats, _instantiate(nodes * repeats)))
            call(driver.cuGraphUpload, self._instances[-1][1], queue.stream)
        self._arguments.clear()

    def __call__(self, count: int) -> None:
        queue, queued = self._queue, 0
        last_batch: Marker | None = None
        queue.enter()
        for repeats, instance in self._instances:
            while count >= repeats:
                if queued >= _BATCH:
                    earlier, last_batch, queued = last_batch, queue.mark(), 0
                    if earlier is not None:
                        earlier()
                call(driver.cuGraphLaunch, instance, queue.stream)
                count, queued = count - repeats, queued + repeats * self._length

    def _nodes(self, operation: DeviceOperation) -> Iterator[_Node]:
        match operation:
            case KernelCall():
                for number, arguments, _ in operation.launches():
                    yield driver.cuGraphAddKernelNode, self._kernel(operation, number, arguments)
            case Copy(source=source):
                for start in range(0, source.nbytes, _WIDEST_COPY):
                    size = min(source.nbytes - start, _WIDEST_COPY)
                    copy = _copy(operation.destination + start, source.address + start, size)
                    yield driver.cuGraphAddMemcpyNode, copy, call(driver.cuCtxGetCurrent)
            case Fill():
                yield driver.cuGraphAddMemsetNode, _fill(operation), call(driver.cuCtxGetCurrent)

    def _kernel(self, operation: KernelCall, number: int, arguments: bytes) -> Any:
        words = ctypes.create_string_buffer(arguments)
        first = ctypes.addressof(words)
        places = range(first, first + len(arguments), 8)
        pointers = (ctypes.c_void_p * len(places))(*places)
        self._arguments += [words, pointers]
        node = driver.CUDA_KERNEL_NODE_PARAMS()
        node.func = operation.executable.functions[number]
        node.gridDimX, node.blockDimX = grid_of(operation.call.sizes[number])
        node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
        node.kernelParams = ctypes.addressof(pointers)
        return node


def _copy(target: int, source: int, nbytes: int) -> Any:
    node = driver.CUDA_MEMCPY3D()
    node.srcMemoryType = node.dstMemoryType = driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    node.dstDevice, node.srcDevice = target, source
    node.WidthInBytes, node.Height, node.Depth = nbytes, 1, 1
    return node


def _fill(fill: Fill) -> Any:
    unit, node = fill.target.fill_unit(fill.pattern), driver.CUDA_MEMSET_NODE_PARAMS()
    assert unit is not None
    node.dst, node.value = fill.target.address, int.from_bytes(unit, "little")
    node.elementSize, node.width, node.height = len(unit), fill.target.nbytes // len(unit), 1
    return node


def _instantiate(nodes: Sequence[_Node]) -> Any:
    graph, previous = call(driver.cuGraphCreate, 0), list[Any]()
    try:
        for add, *description in nodes:
            previous = [call(add, graph, previous, len(previous), *description)]
        return call(driver.cuGraphInstantiate, graph, 0)
    finally:
        driver.cuGraphDestroy(graph)


def _destroy(queue: CudaQueue, instances: Sequence[tuple[int, Any]], _kernels: object) -> None:
    """It does not wait: the driver frees a graph that is still queued once that has run."""
    if queue.is_usable:
        for _, instance in instances:
            driver.cuGraphExecDestroy(instance)
