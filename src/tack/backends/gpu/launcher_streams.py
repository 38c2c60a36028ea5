"""The native code that lets the dispatcher launch on another library's stream."""

from tack.backends.gpu.launcher_parts import call_checked, unsigned
from tack.backends.gpu.shared_words import BorrowerRecord, QueueRecord
from tack.codegen.llvm.handwritten.words import Function, Library, Word


def source() -> str:
    library = Library()
    library.define(borrow)
    library.define(hand_over)
    library.define(tack_gpu_streams, is_exported=True)
    return library.text


def tack_gpu_streams(f: Function, addresses: Word) -> None:
    for k, function in enumerate((borrow, hand_over)):
        addresses[k] = f.address_of(function.__name__)


def borrow(f: Function, queue: Word, stream: Word, room: Word) -> None:
    """Gives the record of a queue like this one on `stream`, or 0 to leave the call to Python."""
    borrower, answer = queue[QueueRecord.BORROWER], f.stack(1)
    with f.block() as refused:
        f.require(queue[QueueRecord.LAUNCH], refused)
        answer[0] = 0  # The drivers write to all of it, or to half.
        status = f.call(borrower[BorrowerRecord.GET_CURRENT], answer, returns="i32")
        f.require(status.equals(0) & answer[0].equals(queue[QueueRecord.DEVICE]), refused)
        with f.when(stream.equals(queue[QueueRecord.STREAM])):
            f.give(queue)
        answer[0] = 0
        status = f.call(borrower[BorrowerRecord.IS_CAPTURING], stream, answer, returns="i32")
        f.require((status | answer[0]).equals(0), refused)
        borrower[BorrowerRecord.HAS_BORROWED] = 1
        for field in QueueRecord:
            room[field] = stream if field is QueueRecord.STREAM else queue[field]
        f.give(room)


def hand_over(f: Function, is_after: Word, queue: Word, arguments: Word, count: Word) -> None:
    """Have the borrowed stream wait for the device's own or, after a call, the other way round.

    The GIL is held, so no other thread is using the event.
    """
    borrower, borrowed = queue[QueueRecord.BORROWER], queue[QueueRecord.STREAM]
    own, event = borrower[BorrowerRecord.OWN_STREAM], borrower[BorrowerRecord.EVENT]
    with f.when(borrowed.differs(own)):
        earlier, later = f.select(is_after, borrowed, own), f.select(is_after, own, borrowed)
        call_checked(f, borrower[BorrowerRecord.RECORD_EVENT], event, earlier)
        call_checked(f, borrower[BorrowerRecord.AWAIT_EVENT], later, event, unsigned(f, 0))
