"""`tack.profile`: each kernel's calls and times, as numbers, as a table and as a trace."""

import json
import os
import threading
import weakref
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Self

from tack.frontend.source.definition import Definition
from tack.runtime.devices import Detour, set_detour
from tack.runtime.profiling import Interval, listeners
from tack.surface import public

_MOST_EVENTS = 1_000_000  # In a trace. The totals go on counting.

_lock = threading.RLock()  # For `listeners`, and for all that the profiles hold.


def _start_child() -> None:
    """A forked process would only fill a copy that nobody reads."""
    listeners.clear()
    set_detour(Detour.PROFILING, False)
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_start_child
)


@dataclass
class KernelTimes:
    """What a profile has of one kernel, over all its argument types and `devices`."""

    calls: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    devices: tuple[str, ...] = ()


@public("kernels", "export")
class Profile:
    """The kernels that ran or compiled in a `with tack.profile()` block. It prints as a table."""

    def __init__(self) -> None:
        self._times: dict[str, KernelTimes] = {}
        self._names: weakref.WeakKeyDictionary[Definition, str] = weakref.WeakKeyDictionary()
        self._namesakes: dict[str, int] = {}
        self._events: list[tuple[str, Interval]] = []
        self._left_out = 0
        self._origin = perf_counter()

    def __enter__(self) -> Self:
        with _lock:
            if self in listeners:
                raise RuntimeError("this profile is open already: nest a new tack.profile()")
            listeners.append(self)
            set_detour(Detour.PROFILING, True)
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            if self in listeners:
                listeners.remove(self)
            set_detour(Detour.PROFILING, bool(listeners))

    def _add(self, kernel: Definition, interval: Interval) -> None:
        with _lock:
            name = self._name_of(kernel)
            times = self._times.setdefault(name, KernelTimes())
            if interval.device is None:
                times.compile_seconds += interval.seconds
            else:
                times.calls += 1
                times.seconds += interval.seconds
                times.devices += (interval.device,) * (interval.device not in times.devices)
            if len(self._events) < _MOST_EVENTS:
                self._events.append((name, interval))
            else:
                self._left_out += 1

    def _name_of(self, kernel: Definition) -> str:
        if kernel not in self._names:
            name = kernel.name
            if kernel.is_library:  # It must not take the name of one of the program's.
                name = f"{kernel.function.__globals__['__name__']}.{name}"
            count = self._namesakes[name] = self._namesakes.get(name, 0) + 1
            self._names[kernel] = name if count == 1 else f"{name}#{count}"
        return self._names[kernel]

    @property
    def kernels(self) -> dict[str, KernelTimes]:
        """By name, the slowest first: `calls`, `seconds`, `compile_seconds` and `devices` so far.

        A second kernel called `step` is `step#2`. Tack's own have their module before their name.
        """
        with _lock:
            slowest_first = sorted(self._times.items(), key=lambda item: -item[1].seconds)
            return {name: replace(times) for name, times in slowest_first}

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, for Perfetto or `chrome://tracing`. Each thread has a track."""
        with _lock:
            recorded, left_out = list(self._events), self._left_out
        events = [self._event(*each) for each in recorded]
        trace = {"traceEvents": events, "otherData": {"events left out": left_out}}
        with open(os.fspath(path), "w", encoding="utf-8") as file:
            file.write(json.dumps(trace))

    def _event(self, name: str, interval: Interval) -> dict[str, object]:
        is_call = interval.device is not None
        return {
            "name": name if is_call else f"compile {name}",
            "cat": "kernel" if is_call else "compile",
            "ph": "X",
            "ts": (interval.start - self._origin) * 1e6,
            "dur": interval.seconds * 1e6,
            "pid": os.getpid(),
            "tid": interval.thread,
            "args": {"device": interval.device} if is_call else {},
        }

    def __repr__(self) -> str:
        kernels = self.kernels
        total = KernelTimes(
            sum(each.calls for each in kernels.values()),
            sum(each.seconds for each in kernels.values()),
            sum(each.compile_seconds for each in kernels.values()),
        )
        rows = [("kernel", "calls", "total ms", "share", "ms a call", "compile ms", "device")]
        rows += [_row(*item, total.seconds) for item in [*kernels.items(), ("total", total)]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for name, *numbers, devices in rows:
            aligned = map(str.rjust, numbers, widths[1:])
            lines.append("  ".join([name.ljust(widths[0]), *aligned, devices]).rstrip())
        return "\n".join(lines)


def _row(name: str, times: KernelTimes, whole: float) -> tuple[str, str, str, str, str, str, str]:
    return (
        name,
        str(times.calls),
        f"{times.seconds * 1e3:.3f}",
        f"{times.seconds / whole:.0%}" if whole else "",
        f"{times.seconds / times.calls * 1e3:.4f}" if times.calls else "",
        f"{times.compile_seconds * 1e3:.1f}",
        ", ".join(times.devices),
    )


def profile() -> Profile:
    """Record each kernel's calls, device time and compile time, in all threads.

    Write `with tack.profile() as p:`, and afterwards `print(p)`, read `p.kernels[name]` or call
    `p.export(path)`. Meanwhile calls take the Python path, and each waits for its GPU.
    """
    return Profile()
