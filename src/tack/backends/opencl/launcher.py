"""The native code that queues an OpenCL launch for the dispatcher."""

from tack.backends.gpu.launcher_parts import call_checked, unsigned, workgroups
from tack.backends.opencl.shared_words import (
    FORKED,
    OFFSET_BITS,
    QUEUE_IS_LONG,
    KernelRecord,
    QueueRecord,
    Source,
)
from tack.codegen.llvm.handwritten.words import Function, Library, Word
from tack.ir.nodes import WORKGROUP_SIZE


def source() -> str:
    library = Library()
    library.define(tack_opencl_launch, is_exported=True)
    return library.text


def tack_opencl_launch(f: Function, kernel: Word, queue: Word, words: Word, count: Word) -> None:
    """Gives a status. The GIL is held, so no other thread is setting this kernel's arguments."""
    with f.when(queue[QueueRecord.QUEUE].equals(0)):
        f.give(FORKED)
    # Waiting lets other threads run, and their calls may share this one's scratch memory.
    with f.when(kernel[KernelRecord.IS_FIRST]), f.when(queue[QueueRecord.CREDIT] <= 0):
        f.give(QUEUE_IS_LONG)
    queue[QueueRecord.CREDIT] -= 1

    value, handle = f.stack(1), kernel[KernelRecord.KERNEL]
    with f.count(kernel[KernelRecord.ARGUMENTS]) as number:
        argument = kernel.at(number * 3 + len(KernelRecord))
        source, position, size = argument[0], argument[1], argument[2]
        word = value[0] = words[position]
        with f.when(source.equals(Source.MEMORY)):
            value[0] = queue[QueueRecord.HANDLES][word >> OFFSET_BITS]
        with f.when(source.equals(Source.OFFSET)):
            value[0] = word & (2**OFFSET_BITS - 1)
        call_checked(f, queue[QueueRecord.SET_ARGUMENT], handle, unsigned(f, number), size, value)

    sizes = f.stack(2)
    sizes[0] = workgroups(f, count, kernel[KernelRecord.COUNTS_GROUPS]) * WORKGROUP_SIZE
    sizes[1] = WORKGROUP_SIZE
    shape = unsigned(f, 1), 0, sizes, sizes.at(1)  # Dimensions, offset, all threads, a group's.
    no_events = unsigned(f, 0), 0, 0
    call_checked(
        f, queue[QueueRecord.ENQUEUE], queue[QueueRecord.QUEUE], handle, *shape, *no_events
    )
    call_checked(f, queue[QueueRecord.FLUSH], queue[QueueRecord.QUEUE])
