"""Running VTK's readers and writers, which print their errors and crash on some damaged files."""

import faulthandler
import os
import re
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tack.dataset.exchange.library import core

_lock = threading.RLock()  # VTK has one output window for the whole process.
_HEADING = re.compile(r"^(?:ERROR|Warning|Generic Warning): In .*, line \d+\n", re.MULTILINE)
_OBJECT = re.compile(r"^\w+ \((?:0x)?[0-9a-fA-F]+\): ")
# About files that are whole: a key from a module that is not loaded, or a newer version.
_HARMLESS = re.compile(r"Could not locate key|Reading file version|File version: .* is higher")


def complaint_from(action: Callable[[], Any]) -> str:
    """Run it, and give the first error or warning that VTK would have printed, or ""."""
    with _lock:
        window, usual = core.vtkStringOutputWindow(), core.vtkOutputWindow.GetInstance()
        verbosity = core.vtkLogger.GetCurrentVerbosityCutoff()
        was_displaying = core.vtkObject.GetGlobalWarningDisplay()
        core.vtkOutputWindow.SetInstance(window)
        core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
        core.vtkObject.GlobalWarningDisplayOn()
        try:
            action()
        finally:
            core.vtkObject.SetGlobalWarningDisplay(was_displaying)
            core.vtkLogger.SetStderrVerbosity(verbosity)
            core.vtkOutputWindow.SetInstance(usual)
    output = window.GetOutput()
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    messages = (" ".join(_OBJECT.sub("", part).split()) for part in _HEADING.split(text))
    return next((each[:300] for each in messages if each and not _HARMLESS.search(each)), "")


def rehearsed(action: Callable[[], Any]) -> str:
    """As `complaint_from`, but in a copy of this process, so that a crash is a complaint too.

    Where there can be no copy, nothing runs and nothing is found.
    """
    source, sink = os.pipe()
    with open(source, "rb") as report:
        try:
            with _lock, warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # The copy needs no threads.
                if not (child := os.fork()):
                    _rehearse(action, sink)
        except (AttributeError, OSError):
            return ""
        finally:
            os.close(sink)
        try:
            outcome = report.readline().decode(errors="replace")
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            with suppress(ChildProcessError):  # The program may collect its own children.
                os.waitpid(child, 0)
    return outcome[:-1] if outcome else "a crash in its reader"


def _rehearse(action: Callable[[], Any], sink: int) -> None:
    try:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        core.vtkSMPTools.SetBackend("Sequential")  # The threads of its pool were not copied.
        os.write(sink, complaint_from(action).encode() + b"\n")
    finally:
        os._exit(0)
