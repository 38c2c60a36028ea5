"""Faults to plant in the compiler, each in another part. Each lasts for the rest of its process."""

import os
import signal

from tack.codegen.llvm.simd import SimdEmitter
from tack.frontend.values.scalars import Scalars
from tack.ir import nodes as ir
from tack.ir.analysis import bounds
from tack.ir.analysis.ownership import Ownership
from tack.ir.analysis.ranges import Ranges


def _never_fuse():
    """The front end rounds each product before adding it."""
    Scalars._fused = lambda self, op, left, right: None


def _narrow_everything():
    """The narrowing pass believes that every integer fits in 32 bits."""
    Ranges.fits = lambda self, value, type: value.type.is_integer


def _ignore_masks():
    """Lanes that are switched off still assign to their locals."""
    statement = SimdEmitter.statement

    def careless(self, node):
        if isinstance(node, ir.Assign):
            self._declared_at[node.local] = self._depth
        statement(self, node)

    SimdEmitter.statement = careless


def _misread_tests():
    """The proof of a check takes `i <= n` to mean `i < n`."""
    facts_of = bounds._facts_of

    def too_strong(test, route):
        return [x if x.is_difference else x._replace(offset=-1) for x in facts_of(test, route)]

    bounds._facts_of = too_strong


def _shorten_digits():
    """The proof of ownership lets `j` reach `width` in `i * width + j`."""
    digits = Ownership._digits

    def too_short(self, *arguments):
        found = digits(self, *arguments)
        return found and [found[0], *(each._replace(span=each.span - 1) for each in found[1:])]

    Ownership._digits = too_short


def _crash_on_atomics():
    """The process dies in the SIMD code generator."""
    statement = SimdEmitter.statement

    def dying(self, node):
        if isinstance(node, ir.Atomic):
            os.kill(os.getpid(), signal.SIGKILL)
        statement(self, node)

    SimdEmitter.statement = dying


FAULTS = {
    "fusion": _never_fuse,
    "narrowing": _narrow_everything,
    "masks": _ignore_masks,
    "checks": _misread_tests,
    "ownership": _shorten_digits,
    "crash": _crash_on_atomics,
}
