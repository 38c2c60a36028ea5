"""The native code that queues an OpenCL launch for the dispatcher."""

from tack.backends.opencl.records import (
    FORKED,
    OFFSET_BITS,
    QUEUE_IS_LONG,
    KernelRecord,
    QueueRecord,
    Source,
)
from tack.codegen.llvm.text import Operand
from tack.codegen.llvm.words import Function, Library, Word, WordLike
from tack.ir.nodes import WORKGROUP_SIZE


def source() -> str:
    library = Library()
    library.define(tack_opencl_launch, is_exported=True)
    return library.text


def tack_opencl_launch(f: Function, kernel: Word, queue: Word, words: Word, count: Word) -> None:
    """Gives a status. The GIL is held, so no other thread is setting this kernel's arguments."""

    def call(function: QueueRecord, *arguments: WordLike | Operand) -> None:
        status = f.call(queue[function], *arguments, returns="i32")
        with f.when(status):
            f.give(status)

    def unsigned(value: WordLike) -> Operand:
        return f.code.convert("trunc", f.word(value).operand, "i32")

    with f.when(queue[QueueRecord.QUEUE].equals(0)):
        f.give(FORKED)
    # Waiting lets other threads run, and their calls may share this one's scratch memory.
    with f.when(kernel[KernelRecord.IS_FIRST]), f.when(queue[QueueRecord.CREDIT] <= 0):
        f.give(QUEUE_IS_LONG)
    queue[QueueRecord.CREDIT] -= 1

    value, handle = f.stack(1), kernel[KernelRecord.KERNEL]
    with f.count(kernel[KernelRecord.ARGUMENTS]) as number:
        argument = kernel.at(number * 3 + len(KernelRecord))
        word = value[0] = words[argument[1]]
        with f.when(argument[0].equals(Source.MEMORY)):
            value[0] = queue[QueueRecord.HANDLES][word >> OFFSET_BITS]
        with f.when(argument[0].equals(Source.OFFSET)):
            value[0] = word & (2**OFFSET_BITS - 1)
        call(QueueRecord.SET_ARGUMENT, handle, unsigned(number), argument[2], value)

    sizes, rounded_up = f.stack(2), (count + WORKGROUP_SIZE - 1) // WORKGROUP_SIZE
    sizes[0] = f.select(kernel[KernelRecord.COUNTS_GROUPS], count, rounded_up) * WORKGROUP_SIZE
    sizes[1] = WORKGROUP_SIZE
    shape = unsigned(1), 0, sizes, sizes.at(1)  # Dimensions, offset, threads in all and per group.
    call(QueueRecord.ENQUEUE, queue[QueueRecord.QUEUE], handle, *shape, unsigned(0), 0, 0)
    call(QueueRecord.FLUSH, queue[QueueRecord.QUEUE])
