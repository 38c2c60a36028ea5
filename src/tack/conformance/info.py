"""Describing the devices of this machine, and why any type is missing."""

import platform
import subprocess
import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

import tack
from tack.ir.types import SCALAR_TYPES, ScalarType
from tack.runtime.backend import Backend
from tack.runtime.devices import DEVICE_TYPES, backend_of, backend_type


def overview() -> Iterator[str]:
    """Each type starts in a process of its own: two vendors' compilers can abort one together."""
    yield (
        f"Tack in {Path(tack.__file__).parent}\nPython {platform.python_version()}, "
        f"NumPy {np.__version__}, {platform.system()} on {platform.machine()}"
    )
    for kind in DEVICE_TYPES:
        command = [sys.executable, "-m", "tack", "info", kind]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        crash = f"its driver ended the process with status {done.returncode}\n{done.stderr.strip()}"
        yield _missing(kind, crash) if done.returncode else done.stdout.strip()


def devices_of(kind: str) -> Iterator[str]:
    try:
        backend_class = backend_type(kind)
        count = backend_class.device_count()
    except RuntimeError as error:
        yield _missing(kind, error)
        return
    if not count:
        yield _missing(kind, "its driver reports no device")
    for ordinal in range(count):
        spec = f"{kind}:{ordinal}" if backend_class.is_numbered else kind
        try:
            yield description(backend_of(spec))
        except RuntimeError as error:
            yield _missing(spec, error)


def _missing(spec: str, reason: object) -> str:
    return f"{spec}: not available\n{textwrap.indent(str(reason), '  ')}"


def description(backend: Backend) -> str:
    shared = f"yes, with {backend.max_shared_array_bytes:,} bytes of shared arrays"
    inexact = [f"flushes {type.name} denormals" for type in backend.flushed_dtypes]
    inexact += [] if backend.rounds_f32_division else ["f32 / and sqrt are not correctly rounded"]
    facts = {
        "types": _names(backend.supported_dtypes),
        "atomics": _names(backend.supported_atomic_dtypes),
        "floats": "; ".join(inexact) or "IEEE 754",
        "workgroups": shared,
        "local arrays": f"{backend.max_local_array_bytes:,} bytes",
        "iterations": f"{backend.max_iterations:,} a launch",
        "textures": "filtered by the driver" if backend.texture_in_hardware((2, 2, 2)) else "exact",
        "print": "yes" if backend.supports_print else "prints nothing",
    }
    lines = [f"  {name:<14}{fact}" for name, fact in facts.items()]
    return "\n".join([f"{backend}: {backend.model or backend.label}", *lines])


def _names(types: Collection[ScalarType]) -> str:
    return " ".join(type.name for type in SCALAR_TYPES if type in types)
