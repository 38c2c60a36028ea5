"""The Metal Shading Language, version 3.0."""

from tack.codegen.c.dialect import (
    EXACT_MATH,
    NARROW_RESULT,
    TRANSPARENT,
    Atomics,
    Dialect,
    Passing,
    bit_atomics,
    narrow_atomics,
)
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import boolean, f32, i8, i16, i32, i64, u8, u16, u32, u64

_PRELUDE = r"""
#include <metal_stdlib>
using namespace metal;
#pragma STDC FP_CONTRACT OFF

#define TACK_EXCHANGE(word, seen, bits) \
  atomic_compare_exchange_weak_explicit(word, &seen, bits, \
                                        memory_order_relaxed, memory_order_relaxed)

// These compare bits: an exchange of floats never succeeds on a NaN.
#define TACK_FLOAT_ATOMIC(space, op, keeps_old, result)                            \
  static inline float tack_##space##_##op(space float* address, float value) {     \
    space atomic_uint* bits = (space atomic_uint*)address;                         \
    for (uint seen = atomic_load_explicit(bits, memory_order_relaxed);;) {         \
      float old = as_type<float>(seen);                                            \
      if (keeps_old || TACK_EXCHANGE(bits, seen, as_type<uint>(result))) return old; \
    }                                                                              \
  }
TACK_FLOAT_ATOMIC(device, min, old < value || value != value, value)
TACK_FLOAT_ATOMIC(device, max, old > value || value != value, value)
TACK_FLOAT_ATOMIC(threadgroup, min, old < value || value != value, value)
TACK_FLOAT_ATOMIC(threadgroup, max, old > value || value != value, value)
TACK_FLOAT_ATOMIC(threadgroup, add, false, old + value)

#define TACK_NARROW_ATOMIC(space)                                                  \
  template <typename T>                                                            \
  static inline T tack_##space##_narrow(space T* address, char op, int value, int wanted) { \
    uint offset = (ulong)address % 4, shift = 8 * offset, mask = (1u << 8 * sizeof(T)) - 1; \
    space atomic_uint* word = (space atomic_uint*)((space uchar*)address - offset); \
    for (uint seen = atomic_load_explicit(word, memory_order_relaxed);;) {         \
      int old = (T)(seen >> shift);                                                \
      int result = TACK_RESULT(op, old, value, wanted);                            \
      if (TACK_EXCHANGE(word, seen, seen ^ (((old ^ result) & mask) << shift))) return (T)old; \
    }                                                                              \
  }
TACK_NARROW_ATOMIC(device)
TACK_NARROW_ATOMIC(threadgroup)

// Metal's own may fail although the word matches.
#define TACK_CAS(space)                                                            \
  static inline uint tack_##space##_cas(space atomic_uint* word, uint wanted, uint value) { \
    uint seen = wanted;                                                            \
    while (!TACK_EXCHANGE(word, seen, value) && seen == wanted) {}                 \
    return seen;                                                                   \
  }
TACK_CAS(device)
TACK_CAS(threadgroup)

static inline uint tack_popcount(ulong x) { return popcount(uint(x)) + popcount(uint(x >> 32)); }
static inline uint tack_clz(ulong x) { return x >> 32 ? clz(uint(x >> 32)) : 32 + clz(uint(x)); }

// Coordinates in texels are only for 1D and 2D textures.
static inline float tack_sample(thread const texture3d<float>& image, float x, float y, float z) {
  constexpr sampler trilinear(coord::normalized, address::clamp_to_edge, filter::linear);
  float3 position(x / image.get_width(), y / image.get_height(), z / image.get_depth());
  return image.sample(trilinear, position).x;
}
""".lstrip()

# Buffers that are bound one by one must not overlap. Pointers in an argument buffer may.
_ENTRY = """struct {name}_arguments {{ {params} }};
{inlining} void {name}_body(
    constant {name}_arguments& arguments, uint tack_thread, uint tack_group{shared_params})"""
# Within a kernel function, the compiler for the M1 Max reads an element once, before a loop that
# updates it, if the loop also stores to another array of that type. So the body is a function of
# its own, which the emitter does not inline if a loop stores.
_WRAPPER = f"""[[max_total_threads_per_threadgroup({WORKGROUP_SIZE})]] kernel void {{name}}(
    constant {{name}}_arguments& arguments [[buffer(0)]],
    uint tack_thread [[thread_position_in_threadgroup]],
    uint tack_group [[threadgroup_position_in_grid]]) {{{{
  {{shared_arrays}}
  {{name}}_body(arguments, tack_thread, tack_group{{shared_names}});
}}}}"""

_WORD = Passing("{type} {name};", "{type} {name} = arguments.{name};")
_TEXTURE = Passing(*(text.replace("{type}", "texture3d<float>") for text in _WORD))
# The other fast functions are undefined on part of their domains, as `pow` is below zero.
_FAST = ("exp", "exp2", "log", "log2", "log10", "sin", "cos")
_TYPES = {
    boolean: "bool",
    i8: "char", i16: "short", i32: "int", i64: "long",
    u8: "uchar", u16: "ushort", u32: "uint", u64: "ulong",
    f32: "float",
}  # fmt: skip
_BITCASTS = {f32: "as_type<float>({0})", i32: "as_type<int>({0})"}


def _built_in_atomic(op: str, space: str, type: str) -> str:
    address = f"({space} atomic_{type}*){{address}}"
    return f"atomic_fetch_{op}_explicit({address}, {{value}}, memory_order_relaxed)"


def _integer_atomics(space: str) -> Atomics:
    words = {
        (op, type): _built_in_atomic(op, space, name)
        for op in ("add", "min", "max")
        for type, name in ((i32, "int"), (u32, "uint"))
    }
    address = f"({space} atomic_uint*){{address}}"
    calls = {op: _built_in_atomic(op, space, "uint") for op in ("and", "or", "xor")}
    calls["exchange"] = f"atomic_exchange_explicit({address}, {{value}}, memory_order_relaxed)"
    calls["cas"] = f"tack_{space}_cas({address}, {{expected}}, {{value}})"
    on_bits = bit_atomics(calls, u32, _TYPES, _BITCASTS)
    return {**words, **on_bits, **narrow_atomics(f"tack_{space}_narrow")}


def _float_loops(space: str, *ops: str) -> Atomics:
    return {(op, f32): f"tack_{space}_{op}({{address}}, {{value}})" for op in ops}


METAL = Dialect(
    prelude=NARROW_RESULT + _PRELUDE,
    entry=_ENTRY,
    room_for_checks="",
    room_for_groups="",
    wrapper=_WRAPPER,
    separator=" ",
    array=_WORD,
    scratch=_WORD,
    scalar=Passing(f"alignas(8) {_WORD.declaration}", _WORD.unpacking),
    texture=_TEXTURE,
    inlined="static inline __attribute__((always_inline))",
    called="static __attribute__((noinline))",
    pointer="{const}device {type}*",
    restrict="",
    table="constant",
    shared="threadgroup",
    padded_tables=0,
    barrier="threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup);",
    fence="",
    unroll="#pragma clang loop unroll_count({rounds})",
    has_goto=False,
    nesting_limit=None,
    thread_id="tack_thread",
    group_id="tack_group",
    types=_TYPES,
    suffixes={u32: "u", i64: "l", u64: "ul", f32: "f"},
    functions={
        **{(op.name, f32): op.msl or op.c for op in EXACT_MATH},
        **{(op, u32): op for op in ("popcount", "clz")},
        **{(op, u64): f"tack_{op}" for op in ("popcount", "clz")},
    },
    exact_functions={},
    fast_routines={(name, f32): f"fast::{name}" for name in _FAST},
    bitcasts=_BITCASTS,
    atomics={
        **_integer_atomics("device"),
        ("add", f32): _built_in_atomic("add", "device", "float"),
        **_float_loops("device", "min", "max"),
    },
    shared_atomics=_integer_atomics("threadgroup"),
    # MSL 3.0 has `atomic_float` in device memory only, and a loop here may well be slower.
    slow_shared_atomics=_float_loops("threadgroup", "add", "min", "max"),
    wide=None,
    hides_wide_sums=True,  # The compiler for the M1 Max would crash on them.
    opaque=TRANSPARENT,
    subgroup={},
    sample="tack_sample({image}, {1}, {2}, {3})",
)  # fmt: skip
