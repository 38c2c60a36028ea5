"""Devices, the default device and the debug switch."""

import ctypes
import re
import threading
import weakref
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tack.pickles import pickled
from tack.runtime.backend import Backend
from tack.runtime.recording import Recording, refuse_wait, this_thread
from tack.runtime.system import environment
from tack.runtime.system.cpython import python_function
from tack.runtime.system.locks import compiling, import_late

# Each is a package under `tack.backends` that exports `BACKEND`, and is imported on first use.
DEVICE_TYPES = ("cpu", "cuda", "hip", "level_zero", "metal", "opencl")
_UNNUMBERED = ("cpu", "metal")  # Known here, to refuse "metal:0" where Metal cannot start.
# A recording thread has this in place of a device's token. No native form matches it, so that
# thread's calls all reach Python.
_RECORDING_TOKEN = 2**62


class Switch(IntEnum):
    """The words of `switches`, from which the native call path reads this module's state."""

    DEFAULT_DEVICE = 0  # The token of `set_default_device`'s choice, or 0.
    THREAD_KEY = 1  # Of a thread-local slot: the token of the innermost `with device:`, or 0.
    DETOURS = 2  # While it has any bit of `Detour`, every call takes the Python path.


class Detour(IntEnum):
    DEBUGGING = 1
    PROFILING = 2


class Device:
    """Where arrays live and kernels run. `tack.device` makes one.

    `with device:` makes it the default for the current thread, within the block.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        _state.started[backend.token] = backend

    @property
    def type(self) -> str:
        """The kind of device, such as "cpu" or "cuda"."""
        return self._backend.name

    @property
    def index(self) -> int:
        """Its number among the devices of its type."""
        return self._backend.ordinal

    def synchronize(self) -> None:
        """Wait for every kernel launched on this device so far."""
        self._backend.synchronize()

    def __enter__(self) -> "Device":
        _thread.entered.append(self)
        _thread.publish()
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.entered.pop()
        _thread.publish()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("lang.device", str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other._backend is self._backend

    def __hash__(self) -> int:
        return id(self._backend)

    def __str__(self) -> str:
        return str(self._backend)

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"


@dataclass
class _ProcessState:
    default: Device | None = None
    devices: dict[tuple[str, int], Device] = field(default_factory=dict)
    started: weakref.WeakValueDictionary[int, Backend] = field(
        default_factory=weakref.WeakValueDictionary
    )


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.entered: list[Device] = []

    def publish(self) -> None:
        token = self.entered[-1]._backend.token if self.entered else 0
        if this_thread.recording is not None:
            token = _RECORDING_TOKEN
        _set_thread_slot(switches[Switch.THREAD_KEY], token)


def _new_thread_slot() -> int:
    key: int = python_function("PyThread_tss_alloc", ctypes.c_void_p)()
    if python_function("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(key):
        raise RuntimeError("the system has no thread-local slot left")
    return key


_set_thread_slot = python_function(
    "PyThread_tss_set", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p
)
switches = (ctypes.c_int64 * len(Switch))(0, _new_thread_slot(), environment.flag("TACK_DEBUG"))

_state = _ProcessState()
_thread = _ThreadState()


def device(spec: str | Device = "cpu", **options: Any) -> Device:
    """The device that `spec` names, such as "cpu", "cuda" or "cuda:1".

    The same spec gives the same device, unless there are options, which make a new one each
    time. The CPU's option is `num_threads`. A bare "cuda" is the GPU whose context is current on
    this thread, or else the first.
    """
    if isinstance(spec, Device):
        if options:
            raise TypeError(f"options cannot change {spec!r}; pass its name to make a new device")
        return spec
    kind, ordinal = _parse(spec)
    backend_class = backend_type(kind)
    if unknown := sorted(options.keys() - backend_class.device_options):
        known = ", ".join(sorted(backend_class.device_options)) or "none"
        raise ValueError(f"{kind} has no option {unknown[0]!r}; its options: {known}")
    if ordinal is None:
        ordinal = backend_class.current_ordinal()
    number = {"ordinal": ordinal} if backend_class.is_numbered else {}
    if options:
        return _started(backend_class(**number, **options))
    key = (kind, ordinal)
    if key not in _state.devices:
        with compiling():
            if key not in _state.devices:
                _state.devices[key] = _started(backend_class(**number))
    return _state.devices[key]


def _started(backend: Backend) -> Device:
    with compiling():
        backend.prepare_native_calls()
    return Device(backend)


def _parse(spec: object) -> tuple[str, int | None]:
    if not isinstance(spec, str):
        raise TypeError(f"a device is a string such as 'cuda:0' or a Device, not {spec!r}")
    kind, colon, number = spec.partition(":")
    _check_type(kind)
    if colon and kind in _UNNUMBERED:
        raise ValueError(f"{kind} devices have no number: write {kind!r}, not {spec!r}")
    if colon and not re.fullmatch("[0-9]+", number):
        raise ValueError(f"the number in {spec!r} must be 0 or more, as in '{kind}:0'")
    return kind, int(number) if colon else None


def _check_type(kind: str) -> None:
    if kind not in DEVICE_TYPES:
        raise ValueError(f"unknown device type {kind!r}; the types are {', '.join(DEVICE_TYPES)}")


def backend_type(kind: str) -> type[Backend]:
    try:
        backend_class: type[Backend] = import_late(f"tack.backends.{kind}").BACKEND
    except ImportError as error:
        remedy = "llvmlite" if kind == "cpu" else f"Tack's `{kind}` extra"
        raise RuntimeError(
            f"the {kind} back end cannot start: {error}. Install {remedy}"
        ) from error
    return backend_class


def device_count(kind: str) -> int:
    """How many devices of a type there are: 0 if its back end cannot start."""
    _check_type(kind)
    try:
        return backend_type(kind).device_count()
    except RuntimeError:
        return 0


def set_default_device(spec: str | Device = "cpu", **options: Any) -> Device:
    """Choose, for the whole process, where arrays are allocated. Returns that device.

    With `TACK_NO_REINIT=1` in the environment, the first choice stands.
    """
    if _state.default is None or not environment.flag("TACK_NO_REINIT"):
        chosen = device(spec, **options)
        _state.default, switches[Switch.DEFAULT_DEVICE] = chosen, chosen._backend.token
    return _state.default


def default_device_token() -> int:
    """It changes whenever this thread's default device may have."""
    entered = _thread.entered
    return entered[-1]._backend.token if entered else int(switches[Switch.DEFAULT_DEVICE])


def get_default_device() -> Device:
    """The device of the innermost `with device:`, else `set_default_device`'s, else the CPU."""
    if entered := _thread.entered:
        return entered[-1]
    return _state.default or _state.devices.get(("cpu", 0)) or device("cpu")


def resolve_device(spec: str | Device | None) -> Device:
    return get_default_device() if spec is None else device(spec)


def backend_of(spec: str | Device | None) -> Backend:
    """The back end of a device, which declares what it can do. None is the default device."""
    return resolve_device(spec)._backend


def get_backend() -> Backend:
    """The default device's back end."""
    return get_default_device()._backend


def started_backends() -> list[Backend]:
    # `valuerefs` takes a snapshot, so other threads may start devices meanwhile.
    return [backend for reference in _state.started.valuerefs() if (backend := reference())]


def sync() -> None:
    """Wait for every kernel launched so far, on every device. Host reads do this themselves."""
    refuse_wait()
    for backend in started_backends():
        backend.synchronize()


def set_recording(recording: Recording | None) -> None:
    """From now on, this thread's work goes into `recording`, or with None is run."""
    this_thread.recording = recording
    _thread.publish()


def set_debug(enabled: bool = True) -> None:
    """Check every array index in the kernels launched from now on, as `TACK_DEBUG=1` does.

    An access out of bounds is skipped, and the call waits and raises `IndexError`.
    """
    set_detour(Detour.DEBUGGING, bool(enabled))


def set_detour(reason: Detour, is_on: bool) -> None:
    switches[Switch.DETOURS] = switches[Switch.DETOURS] & ~reason | reason * is_on


def is_debugging() -> bool:
    return bool(switches[Switch.DETOURS] & Detour.DEBUGGING)
