"""Other Python processes, which compile for the background threads: one for each.

A compiler in this process would hold the GIL and llvmlite's one lock, which the program's next
kernel needs, and could not be stopped for a fork or an exit. An assistant can simply be killed.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import IO

from tack.runtime.disk import files
from tack.runtime.system.locks import compiling, however_deep

Job = Callable[[Sequence[bytes]], list[bytes]]

_START = f"import sys; sys.path += sys.argv[1:]; import {__name__} as a; a.serve()"

_processes: dict[int, "subprocess.Popen[bytes]"] = {}  # By thread.
_are_dismissed = threading.Event()


class DismissedError(Exception):
    """The program is ending."""


def call(module: ModuleType, name: str, parts: Sequence[bytes]) -> list[bytes]:
    """Run the module's `Job` of that name. Only if there is no assistant is it imported here."""
    request = [module.__name__.encode(), name.encode(), *parts]
    reply = None
    with contextlib.suppress(OSError):
        reply = _ask(request)
    if _are_dismissed.is_set():
        raise DismissedError
    if reply is None:
        release()
        return _run(getattr(module, name), parts)
    problem, *results = reply
    if problem:
        raise RuntimeError(problem.decode(errors="replace"))
    return results


def _run(job: Job, parts: Sequence[bytes]) -> list[bytes]:
    with compiling():
        return however_deep(lambda: job(parts))


def _ask(request: Sequence[bytes]) -> list[bytes] | None:
    """None if no assistant starts, or if it has another version of Tack than this process."""
    is_new = threading.get_ident() not in _processes
    if is_new and not _can_start():
        return None
    if is_new:
        with compiling():  # A child that forked meanwhile would keep the new pipes open.
            _processes[threading.get_ident()] = _start()
    process = _processes[threading.get_ident()]
    assert process.stdin is not None and process.stdout is not None
    if _are_dismissed.is_set() or (is_new and _receive(process.stdout) is None):
        return None
    _send(process.stdin, request)
    if (reply := _receive(process.stdout)) is None:
        # To try again here could bring the program down in the same way.
        release()
        return [f"the compiler's process ended with status {process.returncode}".encode()]
    return reply


def _can_start() -> bool:
    """Where Python is embedded or frozen, `sys.executable` is the application itself."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    is_known = files.version_key() != files.UNKNOWN_VERSION
    return is_python and not getattr(sys, "frozen", False) and is_known


def _start() -> "subprocess.Popen[bytes]":
    options = ["-S", "-P", *["-B"] * sys.dont_write_bytecode]
    variables = {"OPENBLAS_NUM_THREADS": "1", "PYTHONINSPECT": "", "PYTHONPATH": ""}
    # In a session of its own, it gets no Ctrl-C. It ends by itself once its input is closed.
    return subprocess.Popen(
        [sys.executable, *options, "-c", _START, *_folders()],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
        start_new_session=True,
    )


def _folders() -> list[str]:
    """Where an assistant looks for modules, after the standard library.

    The program may have changed its path or its working directory since it imported them. So a
    relative entry, such as that of `python -c`, could now lead to any file called `numpy.py`.
    """
    folders = [each for each in map(str, sys.path) if os.path.isabs(each)]
    own = str(Path(__file__).parents[3])
    return folders if own in folders else [own, *folders]


def release() -> None:
    """End this thread's assistant, if it has one."""
    if (process := _processes.pop(threading.get_ident(), None)) is not None:
        with process:
            process.kill()


def dismiss_all() -> None:
    _are_dismissed.set()
    for process in list(_processes.values()):
        process.kill()


def _leave_to_the_parent() -> None:
    while _processes:
        with _processes.popitem()[1] as process:
            process.returncode = 0  # It is not this process's to wait for.


os.register_at_fork(after_in_child=_leave_to_the_parent)


def serve() -> None:
    """An assistant's whole life, which ends with its input, even in the middle of a job.

    A program that is killed, as the workers of a pool are, cannot dismiss its assistants.
    """
    requests, replies = sys.stdin.buffer, open(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Nothing that is printed may get among the replies.
    _send(replies, [])

    def reply(request: list[bytes]) -> None:
        try:
            _send(replies, _answer(*request))
        except BaseException:
            os._exit(1)  # Or else the program would wait for the reply.

    while (request := _receive(requests)) is not None:
        threading.Thread(target=reply, args=[request]).start()
    os._exit(0)


def _answer(module: bytes, name: bytes, *parts: bytes) -> list[bytes]:
    try:
        return [b"", *_run(getattr(importlib.import_module(module.decode()), name.decode()), parts)]
    except Exception as error:
        return [f"{type(error).__name__}: {error}".encode(errors="replace")]


def _send(pipe: IO[bytes], parts: Sequence[bytes]) -> None:
    """Sealed as the cache's files are, so only the same version of Tack can read it."""
    message = files.seal("message", parts)
    left = memoryview(len(message).to_bytes(8) + message)
    while left:
        left = left[pipe.write(left) :]


def _receive(pipe: IO[bytes]) -> list[bytes] | None:
    return files.unseal("message", _read(pipe, int.from_bytes(_read(pipe, 8))))


def _read(pipe: IO[bytes], count: int) -> bytes:
    """Fewer bytes only if the other end has gone."""
    data = bytearray()
    while len(data) < count and (more := pipe.read(min(count - len(data), 2**20))):
        data += more
    return bytes(data)
