"""OpenCL C 1.2, and what particular devices lack or get wrong."""

from collections.abc import Container
from dataclasses import replace

from tack.codegen.c.dialect import (
    DIRECT,
    ELEMENTARY_MATH,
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
from tack.ir.types import ScalarType, boolean, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

_PRELUDE = r"""
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define TACK_ATOMIC(space, name, Number, Bits, exchange, keeps_old, result)       \
  static inline Number tack_##space##_##name(space Number* address, Number value) { \
    volatile space Bits* bits = (volatile space Bits*)address;                    \
    Bits seen = exchange(bits, 0, 0), expected;  /* An atomic load. */            \
    do {                                                                          \
      expected = seen;                                                            \
      Number old = as_##Number(expected);                                         \
      if (keeps_old) break;                                                       \
      seen = exchange(bits, expected, as_##Bits(result));                         \
    } while (seen != expected);                                                   \
    return as_##Number(seen);                                                     \
  }
#define TACK_EXTREMA(space, type, Number, Bits, exchange)                         \
  TACK_ATOMIC(space, min_##type, Number, Bits, exchange, old < value || value != value, value) \
  TACK_ATOMIC(space, max_##type, Number, Bits, exchange, old > value || value != value, value)
#define TACK_NARROW_ATOMIC(space, type, Number)                                   \
  static inline Number tack_##space##_##type(space Number* address, char op, int value, \
                                             int wanted) {                        \
    uint offset = (size_t)address % 4, shift = 8 * offset;                        \
    uint mask = (1u << 8 * sizeof(Number)) - 1;                                   \
    volatile space uint* word = (volatile space uint*)((space uchar*)address - offset); \
    for (uint seen = 0;;) {  /* A wrong guess makes the first swap an atomic load. */ \
      uint expected = seen;                                                       \
      int old = (Number)(seen >> shift);                                          \
      int result = TACK_RESULT(op, old, value, wanted);                           \
      seen = atomic_cmpxchg(word, expected, expected ^ (((old ^ result) & mask) << shift)); \
      if (seen == expected) return (Number)old;                                   \
    }                                                                             \
  }
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#ifdef __IMAGE_SUPPORT__
__constant sampler_t tack_sampler =
    CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
#endif
""".lstrip()

# OpenCL C 1.2 has no pointer that fits every address space, so these are defined for each.
_ATOMICS_IN_A_SPACE = r"""
TACK_NARROW_ATOMIC({0}, i8, char)
TACK_NARROW_ATOMIC({0}, u8, uchar)
TACK_NARROW_ATOMIC({0}, i16, short)
TACK_NARROW_ATOMIC({0}, u16, ushort)
TACK_ATOMIC({0}, add_f32, float, uint, atomic_cmpxchg, false, old + value)
TACK_EXTREMA({0}, f32, float, uint, atomic_cmpxchg)
#ifdef cl_khr_int64_base_atomics
TACK_EXTREMA({0}, i64, long, ulong, atom_cmpxchg)
TACK_EXTREMA({0}, u64, ulong, ulong, atom_cmpxchg)
TACK_ATOMIC({0}, and_u64, ulong, ulong, atom_cmpxchg, false, old & value)
TACK_ATOMIC({0}, or_u64, ulong, ulong, atom_cmpxchg, false, old | value)
TACK_ATOMIC({0}, xor_u64, ulong, ulong, atom_cmpxchg, false, old ^ value)
#ifdef cl_khr_fp64
TACK_ATOMIC({0}, add_f64, double, ulong, atom_cmpxchg, false, old + value)
TACK_EXTREMA({0}, f64, double, ulong, atom_cmpxchg)
#endif
#endif
"""

_SPACES = ("global", "local")
_FLOATS = (f32, f64)
_ATOMIC_OPS = ("add", "min", "max")
_OPERANDS = "({address}, {value})"
_TYPES = {
    boolean: "bool",
    i8: "char", i16: "short", i32: "int", i64: "long",
    u8: "uchar", u16: "ushort", u32: "uint", u64: "ulong",
    f32: "float", f64: "double",
}  # fmt: skip
_BITCASTS = {f32: "as_float({0})", f64: "as_double({0})", i32: "as_int({0})", i64: "as_long({0})"}


def _on_words(space: str, word: ScalarType, prefix: str, bitwise: str) -> Atomics:
    address = f"({space} {_TYPES[word]}*){{address}}"
    calls = {op: f"{bitwise.format(op)}({address}, {{value}})" for op in ("and", "or", "xor")}
    calls["exchange"] = f"{prefix}_xchg({address}, {{value}})"
    calls["cas"] = f"{prefix}_cmpxchg({address}, {{expected}}, {{value}})"
    return bit_atomics(calls, word, _TYPES, _BITCASTS)


def _atomics(space: str) -> Atomics:
    return {
        **_on_words(space, u32, "atomic", "atomic_{}"),
        # The bitwise ones on 64 bits are in a further extension, which some devices lack.
        **_on_words(space, u64, "atom", f"tack_{space}_{{}}_u64"),
        **{
            (op, type): f"tack_{space}_{op}_{type.name}{_OPERANDS}"
            for op in _ATOMIC_OPS
            for type in (i64, u64, f32, f64)
        },
        **{("add", type): f"atom_add{_OPERANDS}" for type in (i64, u64)},
        **{(op, type): f"atomic_{op}{_OPERANDS}" for op in _ATOMIC_OPS for type in (i32, u32)},
        **narrow_atomics(f"tack_{space}_{{type}}"),
    }


def _only(atomics: Atomics, types: Container[ScalarType]) -> Atomics:
    return {key: spelling for key, spelling in atomics.items() if key[1] in types}


OPENCL = Dialect(
    prelude="".join([NARROW_RESULT, _PRELUDE, *map(_ATOMICS_IN_A_SPACE.format, _SPACES)]),
    entry=(
        f"__kernel __attribute__((reqd_work_group_size({WORKGROUP_SIZE}, 1, 1))) "
        "void {name}({params})"
    ),
    room_for_checks="",
    room_for_groups="",
    wrapper="",
    separator=", ",
    array=DIRECT,
    # A memory object has no address that the host could add an offset to.
    scratch=Passing(
        "__global uchar* {name}_memory, ulong {name}_offset",
        "{type} {name} = ({type})({name}_memory + {name}_offset);",
    ),
    scalar=DIRECT,
    texture=Passing("__read_only image3d_t {name}"),
    inlined="static inline __attribute__((always_inline))",
    called="static __attribute__((noinline))",
    pointer="__global {const}{type}*",
    restrict="restrict",
    table="__constant",
    shared="__local",
    padded_tables=0,
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    fence="mem_fence(CLK_GLOBAL_MEM_FENCE);",
    unroll="#pragma unroll {rounds}",
    has_goto=True,
    nesting_limit=100,  # Clang takes 256 braces, and OpenCL has no option for more.
    thread_id="(uint)get_local_id(0)",
    # The emitter never uses get_global_id, which wraps at 2^32 in Intel's runtime 25.05.
    group_id="get_group_id(0)",
    types=_TYPES,
    suffixes={u32: "u", i64: "l", u64: "ul", f32: "f"},
    functions={
        **{(op.name, type): op.c for op in EXACT_MATH for type in _FLOATS},
        **{(op, type): op for op in ("popcount", "clz") for type in (u32, u64)},
    },
    exact_functions={},
    fast_routines={(name, type): name for name in ELEMENTARY_MATH for type in _FLOATS},
    bitcasts=_BITCASTS,
    atomics=_atomics("global"),
    shared_atomics=_only(_atomics("local"), (i8, i16, i32, u8, u16, u32)),
    # On PoCL, gathering with these is slower than updating the argument itself.
    slow_shared_atomics=_only(_atomics("local"), (i64, u64, f32, f64)),
    wide=None,
    hides_wide_sums=False,
    opaque=TRANSPARENT,
    subgroup={},
    sample="read_imagef({image}, tack_sampler, (float4)({1}, {2}, {3}, 0.0f)).x",
)  # fmt: skip


def without_f64(dialect: Dialect) -> Dialect:
    types = {type: name for type, name in dialect.types.items() if type is not f64}
    return replace(_without_atomics(dialect, f64), types=types)


def without_wide_atomics(dialect: Dialect) -> Dialect:
    return _without_atomics(dialect, i64, u64, f64)


def _without_atomics(dialect: Dialect, *types: ScalarType) -> Dialect:
    kept = set(dialect.types).difference(types)
    return replace(
        dialect,
        atomics=_only(dialect.atomics, kept),
        shared_atomics=_only(dialect.shared_atomics, kept),
        slow_shared_atomics=_only(dialect.slow_shared_atomics, kept),
    )


_INTEL_PRELUDE = r"""
// IGC 2.7.11 widens the wrapped negation of a lowest integer as its magnitude, in every form that
// it can see into. `abs` is a select around this negation.
static __attribute__((noinline)) char tack_neg_i8(char x) { return (char)(-(uint)x); }
static __attribute__((noinline)) short tack_neg_i16(short x) { return (short)(-(uint)x); }
static __attribute__((noinline)) int tack_neg_i32(int x) { return (int)(-(uint)x); }

// IGC 1.0.12504 crashes on `a | a` where `a` is a comparison of floats.
#define tack_or(a, b) ((a) || (b))

#ifdef cl_khr_fp64
// Intel's runtime 25.05 gives +0.0 for ceil(-0.1) and floor(-0.0) in f64.
static inline double tack_floor(double x) { return copysign(floor(x), x); }
static inline double tack_ceil(double x) { return copysign(ceil(x), x); }
#endif
"""


def for_intel(dialect: Dialect) -> Dialect:
    """For Intel's GPU compiler, under OpenCL or Level Zero."""
    negations = {("neg", type): f"tack_neg_{type.name}" for type in (i8, i16, i32)}
    roundings = {(name, f64): f"tack_{name}" for name in ("floor", "ceil")}
    return replace(
        dialect,
        prelude=dialect.prelude + _INTEL_PRELUDE,
        # IGC 1.0.12504 pads a short table itself, with undefined bytes on which it then exits.
        padded_tables=32,
        functions={**dialect.functions, **negations, **roundings, ("or", boolean): "tack_or"},
    )


_NVIDIA_PRELUDE = r"""
// The PTX compiler of drivers before 13.3 widens the result of neg.s16 and abs.s16 without
// sign-extending it again. Hiding the 32-bit result keeps arithmetic out of those instructions.
static inline uint tack_opaque(uint x) {
  __asm__("" : "+r"(x));
  return x;
}

// It may also take the `abs` of the lowest integer for positive, as ptxas does, and drop a 32-bit
// negation from a chain of `min` or `max`. These hide the negation.
static inline int tack_neg_32(int x) {
  __asm__("not.b32 %0, %0; add.s32 %0, %0, 1;" : "+r"(x));
  return x;
}
static inline long tack_neg_64(long x) {
  __asm__("neg.s64 %0, %0;" : "+l"(x));
  return x;
}
"""


def for_nvidia(dialect: Dialect) -> Dialect:
    prelude = dialect.prelude + _NVIDIA_PRELUDE
    negations = {("neg", type): f"tack_neg_{type.bits}" for type in (i32, u32, i64, u64)}
    functions = {**dialect.functions, **negations}
    return replace(dialect, prelude=prelude, opaque="tack_opaque({0})", functions=functions)
