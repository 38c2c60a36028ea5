"""Running VTK's readers in a copy of this process, since some damaged files crash or hang them.

The copy takes the arrays out of VTK and sends them back, so that VTK reads a file only once.
"""

import faulthandler
import gc
import os
import pickle
import selectors
import signal
import socket
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

import numpy as np

from tack.dataset.exchange.library import core
from tack.dataset.exchange.notices import warn
from tack.dataset.files.complaints import damage, window_lock

Result = TypeVar("Result")

# A reader is taken to be in an endless loop after so much processor time, and so much more for
# each byte that it has read. Waiting for a slow disk does not count.
PATIENCE_SECONDS, _SECONDS_PER_BYTE = 5.0, 2e-6
_FATAL_SIGNALS = "SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGTERM"
_BUFFER_BYTES = 2**22

_printed: IO[bytes] | None = None  # In the copy, the file that is its standard error.


def apart(action: Callable[[], Result], *, may_hang: bool = True) -> Result:
    """What it returns, raises and warns of. Where there can be no copy, it runs here."""
    if _printed is not None or not hasattr(os, "fork"):
        return action()
    core.vtkObject  # noqa: B018  (Loaded here, VTK need not be loaded again by each copy.)
    # Under the lock, no other thread is amid a call to VTK or hands our socket to its own copy.
    with window_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The copy needs no other thread.
        source, sink = socket.socketpair()
        with sink:
            try:
                child = os.fork()
            except OSError:
                source.close()
                return action()
            if not child:
                _serve(action, sink)
    try:
        with source:
            if may_hang:
                _wait_for(child, source)
            result, error, messages = _received(source)
    except BaseException:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
        raise
    finally:
        with suppress(ChildProcessError):  # The program may collect its own children.
            os.waitpid(child, 0)
    for message in messages:
        warn(message)
    if error is not None:
        raise error
    value: Result = result
    return value


def printed() -> str:
    """What libraries beneath VTK have written to the copy's standard error since the last call."""
    if _printed is None:
        return ""
    _printed.seek(0)
    text = _printed.read().decode(errors="replace")
    _printed.seek(0)
    _printed.truncate()
    return " ".join(text.split())


def _wait_for(child: int, source: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(source, selectors.EVENT_READ)
        while not selector.select(timeout=0.25):
            if _is_stuck(child):
                raise damage("VTK's reader went into an endless loop")


def _is_stuck(child: int) -> bool:
    """Only Linux tells what a process has read."""
    try:
        status, traffic = (Path(f"/proc/{child}/{name}").read_bytes() for name in ("stat", "io"))
    except OSError:
        return False
    user_ticks, system_ticks = map(int, status.rpartition(b")")[2].split()[11:13])
    seconds = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
    return seconds > PATIENCE_SECONDS + int(traffic.split()[1]) * _SECONDS_PER_BYTE


def _received(source: socket.socket) -> Any:
    """The arrays arrive beside the pickle, each straight into memory of its own."""
    with source.makefile("rb") as stream:
        try:
            outline, sizes = pickle.load(stream)
            buffers = [np.empty(size, np.uint8) for size in sizes]
            if all(stream.readinto(buffer.data) == buffer.size for buffer in buffers):
                return pickle.loads(outline, buffers=buffers)
        except (EOFError, pickle.UnpicklingError, ConnectionError):
            pass
    raise damage("VTK crashed on it, or ran out of memory")


def _serve(action: Callable[[], Any], sink: socket.socket) -> NoReturn:
    try:
        _detach()
        result, error = None, None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = action()
            except Exception as raised:
                error = raised
        messages = [str(each.message) for each in caught if each.category is UserWarning]
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps((result, error, messages), 5, buffer_callback=buffers.append)
        parts = [buffer.raw() for buffer in buffers]
        with suppress(OSError):
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        sink.setblocking(True)
        sink.sendall(pickle.dumps((outline, [len(each) for each in parts])))
        for part in parts:
            sink.sendall(part)
    finally:
        os._exit(0)  # Whatever runs at exit, such as MPI's ending, is for the original.


def _detach() -> None:
    """Leave alone what belongs to the original: its devices, threads, handlers and terminal."""
    global _printed
    gc.disable()
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The original ends us if Ctrl-C stops it.
    for name in _FATAL_SIGNALS:
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    _printed = tempfile.TemporaryFile(buffering=0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(_printed.fileno(), 2)
    core.vtkSMPTools.SetBackend("Sequential")
