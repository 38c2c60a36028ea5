"""A launch of the runtime's own, which copies blocks of memory."""

from tack.codegen.llvm.handwritten.words import Function, Library, Word


def source() -> str:
    library = Library()
    library.define(tack_copy_blocks, is_exported=True)
    return library.text


def tack_copy_blocks(f: Function, arguments: Word, begin: Word, end: Word, context: Word) -> None:
    target, origin, size, step = (arguments[k] for k in range(4))
    with f.count(end, start=begin) as block:
        f.call("memmove", target + block * size, origin + block * step, size)
