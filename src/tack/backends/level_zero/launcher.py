"""The native code that queues a Level Zero launch for the dispatcher."""

from tack.backends.level_zero.records import CLOSED, KernelRecord, QueueRecord
from tack.codegen.llvm.text import Operand
from tack.codegen.llvm.words import Function, Library, Word, WordLike
from tack.ir.nodes import WORKGROUP_SIZE


def source() -> str:
    library = Library()
    library.define(tack_level_zero_launch, is_exported=True)
    return library.text


def tack_level_zero_launch(
    f: Function, kernel: Word, queue: Word, arguments: Word, count: Word
) -> None:
    """Gives a status. It holds the GIL, so a queue that is open stays open."""

    def call(function: QueueRecord, *operands: WordLike | Operand) -> None:
        status = f.call(queue[function], *operands, returns="i32")
        with f.when(status):
            f.give(status)

    def unsigned(value: WordLike) -> Operand:
        return f.code.convert("trunc", f.word(value).operand, "i32")

    commands, handle = queue[QueueRecord.LIST], kernel[KernelRecord.KERNEL]
    with f.when(commands.equals(0)):
        f.give(CLOSED)
    with f.count(kernel[KernelRecord.ARGUMENTS]) as k:
        size = kernel[k + len(KernelRecord)]
        call(QueueRecord.SET_ARGUMENT, handle, unsigned(k), size, arguments.at(k))
    rounded_up = (count + WORKGROUP_SIZE - 1) // WORKGROUP_SIZE
    groups = f.stack(2)  # A `GroupCount`: x, 1 and 1, of 32 bits each.
    groups[0] = f.select(kernel[KernelRecord.COUNTS_GROUPS], count, rounded_up) + (1 << 32)
    groups[1] = 1
    no_events = 0, unsigned(0), 0
    call(QueueRecord.BARRIER, commands, *no_events)
    call(QueueRecord.LAUNCH, commands, handle, groups, *no_events)
