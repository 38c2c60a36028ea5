"""The places where Python and its consoles keep the text of a function."""

import inspect
import io
import linecache
import re
import sys
from collections.abc import Iterator
from types import FunctionType

Lines = list[str]

# These compile what was typed, and hold it only in a local while it runs.
_CONSOLES = ("code", "pdb", "IPython.core.magics.execution")
_CELL_MAGICS = re.compile(r"(\s*%%.*\n)+")


def texts_of(function: FunctionType) -> list[Lines]:
    """Each text that `function` may have been compiled from, the likeliest first."""
    code, name = function.__code__, function.__code__.co_name
    linecache.checkcache(code.co_filename)
    texts = [linecache.getlines(code.co_filename, function.__globals__)]
    if not texts[0]:
        # From Python 3.13.3, the REPL and `python -c` file their input by code object.
        if by_code := getattr(linecache, "_getlines_from_code", None):
            texts.append(by_code(code))
        typed = [text for text in dict.fromkeys(_typed_texts()) if "def" in text and name in text]
        texts += [io.StringIO(text, newline=None).readlines() for text in typed]
    return [lines for lines in texts if len(lines) >= code.co_firstlineno]


def _typed_texts() -> Iterator[str]:
    """What is running under a name that stands for no file, such as `<timed exec>`."""
    texts: list[str] = []
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in _CONSOLES:
            texts += [value for value in frame.f_locals.values() if isinstance(value, str)]
        frame = frame.f_back
    yield from texts
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        # A factory may be called long after the cell magic that defined it has returned.
        history = reversed(shell.history_manager.input_hist_raw)
        texts += [cell[magics.end() :] for cell in history if (magics := _CELL_MAGICS.match(cell))]
        yield from (shell.transform_cell(text) for text in texts if "def" in text)
    yield from sys.orig_argv  # One of them follows `python -c`.
