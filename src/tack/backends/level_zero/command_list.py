"""One ordered stream of work on a device, and the driver's objects that the work may use."""

import contextlib
import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from tack.backends.level_zero import structures as types
from tack.backends.level_zero.gpus import Gpu, fork_guard
from tack.backends.level_zero.loader import address_of, create, ze
from tack.backends.level_zero.shared_words import QueueRecord
from tack.runtime.backend import Marker

_NO_EVENTS = (None, 0, None)
_LAUNCHER_CALLS = (
    "zeKernelSetArgumentValue",
    "zeCommandListAppendBarrier",
    "zeCommandListAppendLaunchKernel",
)
_WAIT_NANOSECONDS = 100_000_000  # Python handles Ctrl-C between two waits.

_Destructors = dict[int, Callable[[], object]]


class _Event:
    """An event that some command will signal. It is used again once nobody can wait for it."""

    def __init__(self, handle: int, spent: deque[int]) -> None:
        self.handle, self._spent = handle, spent

    def __del__(self) -> None:
        self._spent.append(self.handle)


class CommandList:
    """An asynchronous immediate command list, whose commands a barrier keeps apart.

    An in-order list would do that too, but in driver 25.05 it costs 100 µs a command, and a barrier
    costs 5. When the list is dropped, it destroys all that it owns, the newest first.
    """

    def __init__(self, gpu: Gpu, context: int | None) -> None:
        """Without another library's `context`, it makes one."""
        self._lock = threading.RLock()  # Neither a list nor a kernel's arguments are thread-safe.
        self.gpu, self.is_guest = gpu, context is not None
        self._owned: _Destructors = {}
        self._dropped: deque[int] = deque()
        self._spent_events: deque[int] = deque()
        self._end: _Event | None = None  # Of the last command, if that is a barrier.
        self.context = context or self.own(
            create(ze.zeContextCreate, gpu.driver, types.ContextDesc()), ze.zeContextDestroy
        )
        mode = types.CommandQueueMode.ASYNCHRONOUS
        description = types.CommandQueueDesc(ordinal=gpu.compute_group, mode=mode)
        last_event = self._new_event()
        self._list = create(ze.zeCommandListCreateImmediate, self.context, gpu.handle, description)
        weakref.finalize(self, _close, self._list, last_event, self._owned).atexit = False
        self.record = (ctypes.c_int64 * len(QueueRecord))(0, *map(address_of, _LAUNCHER_CALLS))
        os.register_at_fork(after_in_child=partial(self.record.__setitem__, QueueRecord.LIST, 0))

    # --- Commands ---

    def append(self, command: Callable[..., int], *arguments: Any) -> None:
        """Calls `command` with the list, the arguments, and no events."""
        with self._lock:
            self._separate()
            command(self._list, *arguments, *_NO_EVENTS)

    def marker(self) -> Marker:
        fork_guard.check()
        with self._lock:
            self.record[QueueRecord.LIST] = 0
            if self._end is None:
                self._end = self._signal(ze.zeCommandListAppendBarrier)
            return partial(self._wait_for, self._end)

    def synchronize(self) -> None:
        """Wait, and then destroy what was dropped before."""
        fork_guard.check()
        with self._lock:
            marker = self.marker()
            dropped = [self._dropped.popleft() for _ in range(len(self._dropped))]
        marker()
        for handle in dropped:
            self.destroy(handle)

    def open_to_launcher(self) -> None:
        """The native launcher takes no lock. It may append until Python next needs the list."""
        fork_guard.check()
        with self._lock:
            self._end = None
            self.record[QueueRecord.LIST] = self._list

    def _wait_for(self, event: _Event) -> None:
        """As a marker, this keeps the list alive, which owns the event. It takes no lock."""
        fork_guard.check()
        _wait(event.handle)

    def _separate(self) -> None:
        """The barrier comes before a command, so that one that fails is safe to try again."""
        fork_guard.check()
        self.record[QueueRecord.LIST] = 0
        if self._end is None:
            ze.zeCommandListAppendBarrier(self._list, *_NO_EVENTS)
        self._end = None

    def _signal(self, command: Callable[..., int], *arguments: Any) -> _Event:
        spent = self._spent_events
        if spent and ze.zeEventQueryStatus(spent[0]) == types.Result.SUCCESS:
            ze.zeEventHostReset(event := spent.popleft())
        else:
            event = self._new_event()
        command(self._list, *arguments, event, 0, None)
        return _Event(event, spent)

    def _new_event(self) -> int:
        size = types.EventPoolDesc(flags=types.EventPoolFlag.HOST_VISIBLE, count=1)
        pool = create(ze.zeEventPoolCreate, self.context, size, 0, None)
        self.own(pool, ze.zeEventPoolDestroy)
        # This scope flushes the device's caches, for the host and for other libraries' queues.
        scope = types.EventDesc(signal=types.EventScopeFlag.HOST)
        return self.own(create(ze.zeEventCreate, pool, scope), ze.zeEventDestroy)

    # --- Objects ---

    def own(self, handle: int, destructor: Callable[..., int], *arguments: Any) -> int:
        """`destructor(*arguments, handle)` will be called once, at the latest with the list."""
        self._owned[handle] = partial(destructor, *arguments, handle)
        return handle

    def owns(self, handle: int) -> bool:
        return handle in self._owned

    def destroy(self, handle: int) -> None:
        """For an object that no queued command uses."""
        self._owned.pop(handle)()

    def retire(self, handle: int) -> None:
        """Destroy an object once the queued commands have finished."""
        self.synchronize()
        self.destroy(handle)

    def destroy_after(self, holder: object, *handles: int) -> None:
        """Destroy these, in order, at the first wait after `holder` is dropped.

        Its finalizer neither keeps the list alive nor calls the driver. So a kernel that was once
        compiled for another library's context may outlive that context.
        """
        weakref.finalize(holder, self._dropped.extend, handles).atexit = False

    def collect(self) -> None:
        """Destroy what has been dropped, so that a program that never waits stays in bounds."""
        if self._dropped:
            self.synchronize()


def _wait(event: int) -> None:
    while ze.zeEventHostSynchronize(event, _WAIT_NANOSECONDS) == types.Result.NOT_READY:
        pass


def _close(commands: int, event: int, owned: _Destructors) -> None:
    if not fork_guard.is_usable:
        return
    with contextlib.suppress(RuntimeError, MemoryError):  # A lost device has nothing to free.
        ze.zeCommandListAppendBarrier(commands, event, 0, None)
        _wait(event)
        ze.zeCommandListDestroy(commands)
        while owned:
            owned.popitem()[1]()
