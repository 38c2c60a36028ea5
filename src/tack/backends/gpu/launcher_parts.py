"""Pieces of the native launchers, which call a driver's C functions."""

from tack.codegen.llvm.handwritten.words import Function, Word, WordLike
from tack.codegen.llvm.text import Operand
from tack.ir.nodes import WORKGROUP_SIZE


def call_checked(f: Function, function: Word, *arguments: WordLike | Operand) -> None:
    """If the driver's function fails, the launcher returns its status."""
    status = f.call(function, *arguments, returns="i32")
    with f.when(status):
        f.give(status)


def unsigned(f: Function, value: WordLike) -> Operand:
    """As an argument of C's type `unsigned`."""
    return f.code.convert("trunc", f.word(value).operand, "i32")


def workgroups(f: Function, count: Word, counts_groups: Word) -> Word:
    """A launch that is not counted in workgroups already has a thread for each iteration."""
    return f.select(counts_groups, count, (count + WORKGROUP_SIZE - 1) // WORKGROUP_SIZE)
