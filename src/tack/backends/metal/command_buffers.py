"""Command buffers, from their encoding until someone has seen how they ended."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from tack.backends.metal.framework import Framework
from tack.runtime.backend import Marker

_MOST_IN_FLIGHT = 1024  # With so many unfinished, asking for another waits.


class Resource:
    """An MTLBuffer or an MTLTexture."""

    last_use = 0  # The number of a submission.

    def __init__(self, native: Any) -> None:
        self.native = native


class _Submission(NamedTuple):
    number: int
    commands: Any
    purpose: str
    # A command buffer does not retain what its kernels reach through an argument buffer.
    resources: Sequence[Resource]


class CommandBuffers:
    """Metal orders the commands that use one resource, if any of them writes it."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        with framework.calls():
            device = framework.device
            self._native = device.newCommandQueueWithMaxCommandBufferCount_(_MOST_IN_FLIGHT)
        if self._native is None:
            raise RuntimeError(f"{framework.model} refused a command queue")
        self._lock = threading.RLock()
        self._unfinished: deque[_Submission] = deque()
        self._count = 0
        self._fault: str | None = None

    @contextmanager
    def submit(
        self, purpose: str, resources: Sequence[Resource], *, computes: bool = False
    ) -> Iterator[Any]:
        """An encoder, of launches or else of transfers, whose commands start as the block ends."""
        with self._framework.calls(), self._lock:
            self._retire()
            commands, encoder = self._native.commandBuffer(), None
            if commands is not None:
                make = commands.computeCommandEncoder if computes else commands.blitCommandEncoder
                encoder = make()
            if encoder is None:
                raise RuntimeError(f"Metal refused a command buffer for {purpose}")
            try:
                yield encoder
            finally:
                encoder.endEncoding()  # Metal aborts the process if it frees an open encoder.
            self._count += 1
            for resource in resources:
                resource.last_use = self._count
            commands.commit()
            self._unfinished.append(_Submission(self._count, commands, purpose, resources))

    def is_using(self, resource: Resource) -> bool:
        with self._framework.calls(), self._lock:
            self._retire()
            return bool(self._unfinished) and self._unfinished[0].number <= resource.last_use

    def marker(self) -> Marker:
        return partial(self.wait_for, self._count)

    def synchronize(self) -> None:
        self.wait_for(self._count)

    def wait_for(self, number: int) -> None:
        """Other threads go on submitting meanwhile. A fault is raised once."""
        while (commands := self._oldest_up_to(number)) is not None:
            commands.waitUntilCompleted()
        with self._lock:
            fault, self._fault = self._fault, None
        if fault is not None:
            raise RuntimeError(fault)

    def _oldest_up_to(self, number: int) -> Any:
        with self._framework.calls(), self._lock:
            self._retire()
            if self._unfinished and self._unfinished[0].number <= number:
                return self._unfinished[0].commands
            return None

    def _retire(self) -> None:
        metal = self._framework.metal
        while self._unfinished:
            oldest = self._unfinished[0]
            status = oldest.commands.status()
            if status == metal.MTLCommandBufferStatusError:
                cause = oldest.commands.error().localizedDescription()
                self._fault = self._fault or f"Metal reported a fault in {oldest.purpose}: {cause}"
            elif status != metal.MTLCommandBufferStatusCompleted:
                return
            self._unfinished.popleft()
