"""What AMD's bindings say when they cannot load a library."""

import re


def readable(error: RuntimeError) -> str:
    """They quote the `repr` of the library's name, which is bytes: 'b'libamdhip64.so''."""
    return re.sub(r"'b('[^']*')'", r"\1", str(error))
