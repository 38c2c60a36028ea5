"""Halves the time of a build on PoCL's wheel, which parses 18,000 lines of header for each.

The tests' own process gets that header without the declarations that Tack's source never uses.
The code that results is the same, and the processes that tests start keep the whole header.
"""

import importlib.util
import re
from pathlib import Path

_VECTOR = r"(char|short|int|long|float|double|half)(2|3|4|8|16)\b"
_UNUSED = re.compile(rf"(?=.*__ovld)(?!.*read_imagef).*({_VECTOR}|convert_|vload|vstore).*\);$")


def shorten_header(patch, folder):
    cl = importlib.import_module("pyopencl")

    wheel = importlib.util.find_spec("pocl_binary_distribution")
    if wheel is None:
        return
    headers = Path(*wheel.submodule_search_locations, ".libs/share/pocl/include")
    lines = (headers / "opencl-c.h").read_text().splitlines()
    kept = "\n".join(line for line in lines if not _UNUSED.match(line))
    (folder / "short.h").write_text(kept.replace('#include "opencl-c-base.h"', ""))

    class Program(cl.Program):
        def __init__(self, context, *origin):
            is_source = len(origin) == 1
            self.is_shortened = is_source and context.devices[0].driver_version.startswith("3.0-")
            if self.is_shortened:
                origin = [f'#undef _OPENCL_H_\n#include "short.h"\n{origin[0]}']
            super().__init__(context, *origin)

        def build(self, options, **others):
            skip_the_whole = ["-D_OPENCL_H_", "-I", str(folder)] if self.is_shortened else []
            return super().build([*options, *skip_the_whole], **others)

    patch.setattr(cl, "Program", Program)
