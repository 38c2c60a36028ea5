"""What a release of pyobjc-framework-Metal knows about Metal, read from its own wheel."""

import functools
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from support.toolchains import require

CURRENT, LEAKING = "13.1", "12.1"

# pyobjc describes a class's method only if the Objective-C runtime leaves something unsaid.
# These take one NSUInteger or nothing, and are spelled as in Apple's metal-cpp headers.
UNDESCRIBED = {
    "alloc", "init", "localizedDescription", "setLanguageVersion:", "setTextureType:",
    "setPixelFormat:", "setWidth:", "setHeight:", "setDepth:", "setUsage:", "setStorageMode:",
}  # fmt: skip
CLASSES = {"MTLCompileOptions", "MTLTextureDescriptor"}


@functools.cache
def metadata(version=CURRENT):
    """`selectors` has each method's description, `constants` the enumerations' values."""
    path = Path(sys.prefix, "share", "pyobjc-metal", version, "Metal", "_metadata.py")
    require(path.exists(), f"the wheel of pyobjc-framework-Metal {version}")
    selectors = {}
    objc = mock.Mock(arch="arm64")
    objc.registerMetaDataForSelector = lambda owner, selector, description: selectors.update(
        {(owner.decode(), selector.decode()): description}
    )
    names = {"__builtins__": {**vars(sys.modules["builtins"])}}
    names["__builtins__"]["__import__"] = lambda name, *rest: (
        objc if name == "objc" else __import__(name, *rest)
    )
    exec(compile(path.read_text(), str(path), "exec"), names)
    pairs = (entry.split("@") for entry in names["enums"].strip("$").split("$"))
    return SimpleNamespace(
        selectors=selectors,
        constants={name: int(value) for name, value in pairs if value.lstrip("-").isdigit()},
        functions=set(names["functions"]),
    )


def description(known, owner, selector):
    """A protocol's methods are filed under NSObject."""
    return known.get((owner, selector)) or known.get(("NSObject", selector))
