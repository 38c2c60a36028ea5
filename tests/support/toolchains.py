"""Finding the vendors' tools. Without one a test is skipped, or in CI on Linux fails."""

import importlib.util
import os
import platform
import shutil
from pathlib import Path

import pytest

from tack.runtime.system.environment import flag

# `.ci/toolchains` installs here whatever neither apt nor the virtual environment holds.
FOLDER = Path(os.environ.get("TACK_TEST_TOOLCHAINS") or Path.home() / ".cache" / "tack-toolchains")
# Most of them exist for no other system.
ARE_DEMANDED = flag("CI") and (platform.system(), platform.machine()) == ("Linux", "x86_64")


def require(found, what, installer="`.ci/toolchains` or `make test-all`"):
    """Gives `found` if it is true. This also works at the top of a test module."""
    if found:
        return found
    reason = f"needs {what}, which {installer} installs"
    if ARE_DEMANDED:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def require_program(*names):
    """The path of the first of these programs that is installed."""
    return require(next(filter(None, map(shutil.which, names)), None), f"the program {names[0]}")


def require_file(path):
    """A relative path is below `FOLDER`."""
    path = FOLDER / path
    return require(path.exists() and path, str(path))


def require_module(name):
    require(importlib.util.find_spec(name), f"the Python package {name}")


def require_torch():
    """Gives PyTorch, which is too large a download for the `test` group."""
    require(importlib.util.find_spec("torch"), "PyTorch", "`pip install --group torch`")
    return importlib.import_module("torch")
