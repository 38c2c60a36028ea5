"""Faults to plant in the compiler, one per layer. Each lasts for the rest of its process."""

import os
import signal

from tack.codegen.llvm.simd import SimdEmitter
from tack.frontend.scalars import Scalars
from tack.ir import nodes as ir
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
    "crash": _crash_on_atomics,
}
