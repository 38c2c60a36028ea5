"""Tack compiles kernels written in Python syntax for CPUs and GPUs."""

import builtins as _builtins
import typing as _typing

from tack.frontend import intrinsics as _intrinsics
from tack.frontend.intrinsics import *  # noqa: F403
from tack.ir.types import ScalarType
from tack.lang.array import Array, SoaArray
from tack.lang.constant import constant
from tack.lang.creation import (
    arange,
    array,
    array_from_ptr,
    asarray,
    concat,
    copyto,
    empty,
    empty_like,
    full,
    full_like,
    memory_space,
    ones,
    ones_like,
    soa,
    zeros,
    zeros_like,
)
from tack.lang.elements import ElementType, get_default_float, mat, set_default_float, vec
from tack.lang.func import device_class, func
from tack.lang.kernel import inspect, kernel
from tack.lang.source_validation import UnsupportedSyntaxError
from tack.lang.texture import texture3d
from tack.runtime import dispatch as _dispatch  # noqa: F401  # Programs reach it through `tack`.
from tack.runtime.aio import sync_async
from tack.runtime.devices import (
    Device,
    device,
    device_count,
    get_default_device,
    set_debug,
    set_default_device,
    sync,
)
from tack.runtime.system.locks import import_late as _import_late

# The intrinsics are added below. The libraries are public too, but a star import must not hide
# Python's math and random.
__all__ = [
    "Array",
    "Device",
    "ElementType",
    "ExportedMemory",
    "Graph",
    "ScalarType",
    "SoaArray",
    "UnsupportedSyntaxError",
    "arange",
    "array",
    "array_from_ptr",
    "asarray",
    "bf16",
    "c64",
    "c128",
    "concat",
    "constant",
    "copyto",
    "cumsum",
    "device",
    "device_class",
    "device_count",
    "empty",
    "empty_like",
    "f16",
    "f32",
    "f64",
    "from_dlpack",
    "full",
    "full_like",
    "func",
    "get_default_device",
    "get_default_float",
    "i8",
    "i16",
    "i32",
    "i64",
    "inspect",
    "inspect_template",
    "kernel",
    "mat",
    "mat2",
    "mat3",
    "mat4",
    "memory_space",
    "nonzero",
    "ones",
    "ones_like",
    "profile",
    "set_debug",
    "set_default_device",
    "set_default_float",
    "soa",
    "sort",
    "struct",
    "sync",
    "sync_async",
    "texture3d",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec",
    "vec2",
    "vec3",
    "vec4",
    "where",
    "zeros",
    "zeros_like",
]

# Imported on first use, so that a program pays only for the ones it needs.
_LIBRARIES = (
    "algorithms", "arrays", "cache", "communication", "dataset", "expr", "linalg", "math", "random",
)  # fmt: skip
_HOMES = {
    "ExportedMemory": "tack.runtime.exported",
    "Graph": "tack.lang.graph",
    "cumsum": "tack.numerics.ordering",
    "from_dlpack": "tack.lang.dlpack",
    "inspect_template": "tack.lang.templates",
    "profile": "tack.runtime.profiles",
    "struct": "tack.lang.structs.definition",
    "map": "tack.numerics.mapping",
    "nonzero": "tack.numerics.selection",
    "sort": "tack.numerics.ordering",
    "where": "tack.numerics.selection",
}

if _typing.TYPE_CHECKING:
    from tack import (
        algorithms as algorithms,
        arrays as arrays,
        cache as cache,
        communication as communication,
        dataset as dataset,
        expr as expr,
        linalg as linalg,
        math as math,
        random as random,
    )
    from tack.lang.dlpack import from_dlpack
    from tack.lang.graph import Graph
    from tack.lang.structs.definition import struct
    from tack.lang.templates import inspect_template
    from tack.numerics.mapping import map as map
    from tack.numerics.ordering import cumsum, sort
    from tack.numerics.selection import nonzero, where
    from tack.runtime.exported import ExportedMemory
    from tack.runtime.profiles import profile

    # Programs also write these as annotations, where a type checker admits only a class or `Any`.
    i8: _typing.Any
    i16: _typing.Any
    i32: _typing.Any
    i64: _typing.Any
    u8: _typing.Any
    u16: _typing.Any
    u32: _typing.Any
    u64: _typing.Any
    f32: _typing.Any
    f64: _typing.Any
    bool: _typing.Any
    f16: _typing.Any
    bf16: _typing.Any
    c64: _typing.Any
    c128: _typing.Any
    vec2: _typing.Any
    vec3: _typing.Any
    vec4: _typing.Any
    mat2: _typing.Any
    mat3: _typing.Any
    mat4: _typing.Any
else:
    from tack.ir.types import (
        bf16,
        bool_ as bool,  # noqa: F401
        c64,
        c128,
        f16,
        f32,
        f64,
        i8,
        i16,
        i32,
        i64,
        u8,
        u16,
        u32,
        u64,
    )
    from tack.lang.elements import mat2, mat3, mat4, vec2, vec3, vec4

    # Nor must a star import hide Python's own functions, such as abs, min and bool.
    __all__ += [name for name in _intrinsics.__all__ if not hasattr(_builtins, name)]

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return globals().setdefault(name, getattr(_import_late(_HOMES[name]), name))
        if name not in _LIBRARIES:
            raise AttributeError(f"module 'tack' has no attribute {name!r}")
        return _import_late(f"tack.{name}")

    def __dir__() -> list[str]:
        special = [name for name in globals() if name.startswith("__")]
        return sorted({*special, *__all__, *_intrinsics.__all__, *_LIBRARIES, "bool", "map"})
