"""Catching the errors and warnings that VTK prints in place of raising them."""

import re
import threading
from collections.abc import Callable
from typing import Any

from tack.dataset.exchange.columns import text_of
from tack.dataset.exchange.library import core

window_lock = threading.RLock()  # VTK has one output window for the whole process.
_HEADING = re.compile(r"^(ERROR|Warning|Generic Warning): In .*, line \d+\n", re.MULTILINE)
_OBJECT = re.compile(r"^ *\w* ?\((?:(?:0x)?[0-9a-fA-F]+|nullptr)\): ")
# About files that are whole: a key from a module that is not loaded, a newer version, or ids in
# another type than VTK's own.
_HARMLESS = re.compile(
    r"Could not locate key|Reading file version|File version: .* is higher|tagged as an IdType"
)


def complaints_from(action: Callable[[], Any]) -> list[tuple[bool, str]]:
    """Run it, and give each message that VTK would have printed, after whether it is an error."""
    with window_lock:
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
    parts = ["Warning", *_HEADING.split(text_of(window.GetOutput()))]
    texts = (" ".join(_OBJECT.sub("", part).split()) for part in parts[1::2])
    pairs = zip(parts[::2], texts, strict=True)
    return [(kind == "ERROR", x[:300]) for kind, x in pairs if x and not _HARMLESS.search(x)]


def check_reads(action: Callable[[], Any]) -> None:
    for _, complaint in complaints_from(action):
        raise damage(f"VTK says: {complaint}")


def check_writes(writer: Any) -> None:
    for _, complaint in complaints_from(writer.Write):
        raise ValueError(f"VTK cannot write this data: {complaint}")
    if writer.GetErrorCode():
        raise ValueError(f"VTK cannot write this data: its error code is {writer.GetErrorCode()}")


def written_bytes(writer: Any, grid: Any, output: Callable[[], str | bytes]) -> bytes:
    """Into memory: Python, unlike VTK, reports every failure to write a file, and its cause."""
    writer.SetInputData(grid)
    writer.SetWriteToOutputString(True)
    check_writes(writer)
    contents = output()  # VTK gives text for whatever is valid UTF-8.
    return contents.encode() if isinstance(contents, str) else contents


def check_has(needed: int, size: int) -> None:
    if size < needed:
        raise damage(f"its header calls for {needed:,} bytes, but there are {size:,}")


def damage(cause: str) -> ValueError:
    return ValueError(f"the file is damaged or cut short: {cause}")
