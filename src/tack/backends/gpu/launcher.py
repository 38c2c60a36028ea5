"""The native code that queues a CUDA or HIP launch for the dispatcher."""

from tack.backends.gpu.launcher_parts import call_checked, unsigned, workgroups
from tack.backends.gpu.shared_words import KernelRecord, QueueRecord
from tack.codegen.llvm.handwritten.words import Function, Library, Word, WordLike
from tack.ir.nodes import WORKGROUP_SIZE
from tack.runtime.native.table import MAX_CELLS


def source() -> str:
    library = Library()
    library.define(tack_gpu_launch, is_exported=True)
    return library.text


def tack_gpu_launch(f: Function, kernel: Word, queue: Word, arguments: Word, count: Word) -> None:
    """Gives the driver's status, or -1 in a forked child."""
    launch = queue[QueueRecord.LAUNCH]
    with f.when(launch.equals(0)):
        f.give(-1)
    call_checked(f, queue[QueueRecord.SET_CURRENT], queue[QueueRecord.DEVICE])
    pointers = f.stack(MAX_CELLS)
    with f.count(kernel[KernelRecord.PARAMETERS]) as k:
        pointers[k] = arguments.at(k)
    counts_groups = kernel[KernelRecord.COUNTS_GROUPS]
    groups = workgroups(f, count, counts_groups)
    threads = f.select(counts_groups, WORKGROUP_SIZE, f.min(count, WORKGROUP_SIZE))
    shape: list[WordLike] = [groups, 1, 1, threads, 1, 1, 0]  # Grid, block, shared bytes.
    sizes = [unsigned(f, each) for each in shape]
    function, stream = kernel[KernelRecord.FUNCTION], queue[QueueRecord.STREAM]
    f.give(f.call(launch, function, *sizes, stream, pointers, 0, returns="i32"))
