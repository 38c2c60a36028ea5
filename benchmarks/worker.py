"""An object in a process of its own, which is frozen between calls."""

import contextlib
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path

_ROOT = Path(__file__).parents[1]


class WorkerError(Exception):
    """A worker raised an exception or died."""


def environment(**overrides):
    """For a child process. No compiler may reuse earlier work, unless `overrides` say so."""
    path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    uncached = {"TACK_CACHE": "off", "CUDA_CACHE_DISABLE": "1"}
    return {**os.environ, "PYTHONPATH": path, **uncached, **overrides}


class Worker:
    """Builds `factory(*arguments)` in a new process. `factory` reads "module:name"."""

    def __init__(self, factory, *arguments, **variables):
        self._factory = factory
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(**variables),
            process_group=0,  # The system hangs up on a stopped group whose parent dies.
        )
        try:
            self.call(factory, *arguments)
        except BaseException:
            self.close()
            raise

    def call(self, method, *arguments):
        process = self._process
        process.send_signal(signal.SIGCONT)
        try:
            _send(process.stdin, (method, arguments))
            failure, result = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise WorkerError(f"{self._factory} died with status {process.wait()}") from None
        # Thread pools spin while they wait, on the cores that the next contender needs.
        process.send_signal(signal.SIGSTOP)
        if failure:
            raise WorkerError(f"in {self._factory}:\n{failure}")
        return result

    def close(self):
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


def _send(stream, message):
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Libraries print banners.
    served = None
    while sys.stdin.buffer.peek(1):
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            if served is None:
                served, result = pkgutil.resolve_name(name)(*arguments), None
            else:
                result = getattr(served, name)(*arguments)
        except Exception:
            _send(replies, (traceback.format_exc(), None))
        else:
            _send(replies, (None, result))


if __name__ == "__main__":
    _serve()
