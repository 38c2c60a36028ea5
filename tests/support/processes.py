"""Running scripts in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import tack

PRELUDE = """\
import os, sys
import numpy as np
import tack
import tack.cache
from numpy.testing import assert_array_equal
tack.set_default_device(os.environ.get("TACK_TEST_DEVICE", "cpu"))
"""


def start(path, *arguments, **variables):
    search = [str(Path(tack.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search))} | variables
    return subprocess.Popen(
        [sys.executable, *map(str, (path, *arguments))],
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def finish(process, status=0, timeout=240):
    try:
        output, _ = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def write_script(folder, *parts, prelude=PRELUDE):
    path = folder / "main.py"
    path.write_text(prelude + "".join(map(textwrap.dedent, parts)))
    return path


def run_script(folder, *parts, prelude=PRELUDE, **variables):
    """Gives what it printed. It must exit with status 0."""
    return finish(start(write_script(folder, *parts, prelude=prelude), **variables))
