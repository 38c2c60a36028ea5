"""The native code that queues a Level Zero launch for the dispatcher."""

from tack.backends.gpu.launcher_parts import call_checked, unsigned, workgroups
from tack.backends.level_zero.shared_words import CLOSED, KernelRecord, QueueRecord
from tack.codegen.llvm.handwritten.words import Function, Library, Word


def source() -> str:
    library = Library()
    library.define(tack_level_zero_launch, is_exported=True)
    return library.text


def tack_level_zero_launch(
    f: Function, kernel: Word, queue: Word, arguments: Word, count: Word
) -> None:
    """Gives a status. It holds the GIL, so a queue that is open stays open."""
    commands, handle = queue[QueueRecord.LIST], kernel[KernelRecord.KERNEL]
    with f.when(commands.equals(0)):
        f.give(CLOSED)
    with f.count(kernel[KernelRecord.ARGUMENTS]) as k:
        size = kernel[k + len(KernelRecord)]
        call_checked(
            f, queue[QueueRecord.SET_ARGUMENT], handle, unsigned(f, k), size, arguments.at(k)
        )
    groups = f.stack(2)  # A `GroupCount`: x, 1 and 1, of 32 bits each.
    groups[0] = workgroups(f, count, kernel[KernelRecord.COUNTS_GROUPS]) + (1 << 32)
    groups[1] = 1
    no_events = 0, unsigned(f, 0), 0
    call_checked(f, queue[QueueRecord.BARRIER], commands, *no_events)
    call_checked(f, queue[QueueRecord.LAUNCH], commands, handle, groups, *no_events)
