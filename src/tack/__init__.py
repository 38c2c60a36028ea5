"""Tack compiles kernels written in Python syntax for CPUs and GPUs."""

import typing as _typing

from tack.frontend.intrinsics import (
    abs as abs,
    acos,
    all as all,
    any as any,
    asin,
    atan,
    atan2,
    atomic_add,
    atomic_max,
    atomic_min,
    barrier,
    block_max,
    block_min,
    block_sum,
    ceil,
    cos,
    cosh,
    exp,
    exp2,
    fabs,
    floor,
    fma,
    identity,
    isfinite,
    isinf,
    isnan,
    local_array,
    local_array_like,
    log,
    log2,
    log10,
    max as max,
    min as min,
    ndindex,
    pow as pow,
    select,
    shared,
    shared_like,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    thread_id,
)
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
from tack.lang.elements import ElementType, mat, mat2, mat3, mat4, vec, vec2, vec3, vec4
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

# abs, all, any, max, min, pow and the libraries are public too, but a star import must not hide
# Python's own functions, or its math and random.
__all__ = [
    "Array",
    "Device",
    "ElementType",
    "ExportedMemory",
    "ScalarType",
    "SoaArray",
    "UnsupportedSyntaxError",
    "acos",
    "arange",
    "array",
    "array_from_ptr",
    "asarray",
    "asin",
    "atan",
    "atan2",
    "atomic_add",
    "atomic_max",
    "atomic_min",
    "barrier",
    "block_max",
    "block_min",
    "block_sum",
    "ceil",
    "concat",
    "constant",
    "copyto",
    "cos",
    "cosh",
    "device",
    "device_class",
    "device_count",
    "empty",
    "empty_like",
    "exp",
    "exp2",
    "f32",
    "f64",
    "fabs",
    "floor",
    "fma",
    "from_dlpack",
    "full",
    "full_like",
    "func",
    "get_default_device",
    "i8",
    "i16",
    "i32",
    "i64",
    "identity",
    "inspect",
    "isfinite",
    "isinf",
    "isnan",
    "kernel",
    "local_array",
    "local_array_like",
    "log",
    "log2",
    "log10",
    "mat",
    "mat2",
    "mat3",
    "mat4",
    "memory_space",
    "ndindex",
    "ones",
    "ones_like",
    "select",
    "set_debug",
    "set_default_device",
    "shared",
    "shared_like",
    "sin",
    "sinh",
    "soa",
    "sqrt",
    "sync",
    "sync_async",
    "tan",
    "tanh",
    "texture3d",
    "thread_id",
    "u8",
    "u16",
    "u32",
    "u64",
    "vec",
    "vec2",
    "vec3",
    "vec4",
    "zeros",
    "zeros_like",
]

# Imported on first use, so that a program pays only for the ones it needs.
_LIBRARIES = "algorithms", "arrays", "cache", "communication", "dataset", "expr", "math", "random"
_HOMES = {"ExportedMemory": "tack.runtime.exported", "from_dlpack": "tack.lang.dlpack"}
_ALSO_IN_PYTHON = ("abs", "all", "any", "max", "min", "pow")

if _typing.TYPE_CHECKING:
    from tack import (
        algorithms as algorithms,
        arrays as arrays,
        cache as cache,
        communication as communication,
        dataset as dataset,
        expr as expr,
        math as math,
        random as random,
    )
    from tack.lang.dlpack import from_dlpack
    from tack.runtime.exported import ExportedMemory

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
else:
    from tack.ir.types import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return globals().setdefault(name, getattr(_import_late(_HOMES[name]), name))
        if name not in _LIBRARIES:
            raise AttributeError(f"module 'tack' has no attribute {name!r}")
        return _import_late(f"tack.{name}")

    def __dir__() -> list[str]:
        special = [name for name in globals() if name.startswith("__")]
        return sorted({*special, *__all__, *_ALSO_IN_PYTHON, *_LIBRARIES})
