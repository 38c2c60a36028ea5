"""A graph's operations as a script of launches, which the scheduler runs without Python."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tack.backends.cpu.memory import BLOCK_BYTES
from tack.backends.cpu.shared_words import Cue, Schedule
from tack.runtime.jit import load_helper
from tack.runtime.operations import Copy, DeviceOperation, Fill, KernelCall
from tack.runtime.system.locks import LateModule, compiling

if TYPE_CHECKING:
    from tack.backends.cpu import block_copy
else:
    block_copy = LateModule("tack.backends.cpu.block_copy")


class CpuReplay:
    def __init__(self, backend: Any, operations: Sequence[DeviceOperation]) -> None:
        self._backend = backend
        self._kept: list[object] = [operations]  # All that the script has addresses of.
        self._calls_by_record: dict[int, KernelCall] = {}
        cues_of: dict[int, list[int]] = {}  # A graph within this one may repeat its operations.
        words = []
        for operation in operations:
            if id(operation) not in cues_of:
                cues_of[id(operation)] = self._cues(operation)
            words += cues_of[id(operation)]
        self._script = bytes(_words([len(words) // len(Cue), *words]))

    def __call__(self, count: int) -> None:
        if record := self._backend.launch(None, self._backend.pool, self._script, count):
            self._calls_by_record[record].raise_if_failed()

    def _cues(self, operation: DeviceOperation) -> list[int]:
        match operation:
            case KernelCall():
                return self._launches(operation)
            case Copy(backend, source=source):
                places = operation.destination, source.address
                return self._copies(backend, *places, source.nbytes, BLOCK_BYTES, BLOCK_BYTES)
            case Fill(backend, target, pattern):
                block = pattern * -(-min(target.nbytes, BLOCK_BYTES) // len(pattern))
                places = target.address, self._keep(block)
                return self._copies(backend, *places, target.nbytes, len(block), 0)

    def _launches(self, call: KernelCall) -> list[int]:
        record = 0 if call.own_record is None else call.own_record.address
        self._calls_by_record[record] = call
        native, words = call.executable.native(call.backend), []
        for number, arguments, count in call.launches():
            words += [native.records[number], native.device, self._keep(arguments), count, record]
        return words

    def _copies(
        self, backend: Any, target: int, source: int, nbytes: int, block: int, step: int
    ) -> list[int]:
        """Block k comes from `source + k * step`. A last one may be shorter."""
        with compiling():
            entry = load_helper("tack_copy_blocks", block_copy)
        whole, rest = divmod(nbytes, block)
        words = []
        for first, count, size in ((0, whole, block), (whole, 1, rest)):
            if count and size:
                # A schedule of its own, as that learns how long blocks of this size take.
                schedule = [0] * Schedule.SIZE
                schedule[Schedule.ENTRY], schedule[Schedule.GRAIN] = entry, 1
                schedule[Schedule.IS_PREDICTABLE], schedule[Schedule.RATE] = True, -1
                arguments = [target + first * block, source + first * step, size, step]
                addresses = [self._keep(_words(each)) for each in (schedule, arguments)]
                words += [addresses[0], backend.pool, addresses[1], count, 0]
        return words

    def _keep(self, data: Any) -> int:
        """The address of a copy, which is aligned for words."""
        raw = bytes(data)
        copy = (ctypes.c_int64 * -(-len(raw) // 8))()
        ctypes.memmove(copy, raw, len(raw))
        self._kept.append(copy)
        return ctypes.addressof(copy)


def _words(values: Sequence[int]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(values))(*values)
