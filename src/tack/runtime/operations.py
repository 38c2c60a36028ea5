"""Work that has been checked and prepared, and can be run any number of times.

Each operation holds the buffers that it uses, so their memory lasts for as long as it does.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from tack.frontend.source.definition import Definition
from tack.ir.faults import FaultRecord
from tack.ir.float_mode import default_float_mode
from tack.runtime.buffers import DeviceBuffer
from tack.runtime.fault_reports import raise_if_reported
from tack.runtime.plan import Call, Plan
from tack.runtime.profiling import timed_launch

# Runs or queues some operations in order, so many times over. The count is 1 or more.
Replay: TypeAlias = Callable[[int], object]


class KernelCall(NamedTuple):
    backend: Any
    plan: Plan
    executable: Any
    call: Call
    own_record: DeviceBuffer | None  # For its failed checks, unless the device has one for all.
    kernel: Definition

    @property
    def read(self) -> Sequence[DeviceBuffer]:
        return self.call.buffers

    @property
    def written(self) -> Sequence[DeviceBuffer]:
        return [self.call.buffers[slot] for slot in self.plan.outline.written]

    def launches(self) -> Iterator[tuple[int, bytes, int]]:
        """The number of each step that has work, and a native launcher's arguments and count."""
        for number, size in enumerate(self.call.sizes):
            if size.iterations:
                with default_float_mode():  # Packing rounds the floats.
                    arguments = self.call.pack(self.plan.steps[number])
                yield number, arguments, size.groups or size.iterations

    def run(self) -> None:
        if self.own_record is not None:
            self.own_record.fill_bytes(bytes(self.own_record.dtype.itemsize))
        with default_float_mode(), timed_launch(self.kernel, self.backend):
            self.backend.commands.launch(self.executable, self.backend, self.call)
        self.raise_if_failed()

    def raise_if_failed(self) -> None:
        if self.own_record is not None:
            words = self.own_record.read_range(0, FaultRecord.SIZE)
            raise_if_reported(words.tobytes(), self.plan.number)


class Copy(NamedTuple):
    backend: Any
    target: DeviceBuffer
    source: DeviceBuffer
    offset: int  # Into the target, in scalars.

    @property
    def read(self) -> Sequence[DeviceBuffer]:
        return [self.source]

    @property
    def written(self) -> Sequence[DeviceBuffer]:
        return [self.target]

    @property
    def destination(self) -> int:
        return self.target.address + self.offset * self.target.dtype.itemsize

    def run(self) -> None:
        self.target.copy_from(self.source, self.offset)


class Fill(NamedTuple):
    backend: Any
    target: DeviceBuffer
    pattern: bytes  # One that the target can repeat without a kernel.

    @property
    def read(self) -> Sequence[DeviceBuffer]:
        return []

    @property
    def written(self) -> Sequence[DeviceBuffer]:
        return [self.target]

    def run(self) -> None:
        self.target.fill_bytes(self.pattern)


class HostAction(NamedTuple):
    """What takes Python each time, such as a texture's update."""

    run: Callable[[], object]
    read: Sequence[DeviceBuffer] = ()

    @property
    def written(self) -> Sequence[DeviceBuffer]:
        return []


DeviceOperation: TypeAlias = KernelCall | Copy | Fill
Operation: TypeAlias = DeviceOperation | HostAction


def in_turn(actions: Sequence[Callable[[], object]]) -> Replay:
    def replay(count: int) -> None:
        for _ in range(count):
            for action in actions:
                action()

    return replay


def chained(replays: Sequence[Replay]) -> Replay:
    return replays[0] if len(replays) == 1 else in_turn([partial(each, 1) for each in replays])
