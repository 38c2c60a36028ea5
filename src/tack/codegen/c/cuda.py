"""CUDA C++, as NVRTC compiles it with no headers."""

from tack.codegen.c.dialect import DIRECT, ELEMENTARY_MATH, EXACT_MATH, Dialect
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import boolean, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

_PRELUDE = r"""
// ptxas 12.0 to 13.2 widens the result of neg.s16 and abs.s16 without sign-extending it again.
// Hiding the 32-bit result stops NVVM from narrowing any arithmetic to those instructions.
static __device__ __forceinline__ unsigned tack_opaque(unsigned x) {
  asm("" : "+r"(x));
  return x;
}

#define TACK_ATOMIC_EXTREMUM(name, Real, Bits, to_bits, from_bits, beats)   \
  static __device__ Real name(Real* address, Real value) {                  \
    Bits seen = *(volatile Bits*)address, expected;                         \
    do {                                                                    \
      expected = seen;                                                      \
      Real old = from_bits(expected);                                       \
      if (old beats value || value != value) break;                         \
      seen = atomicCAS((Bits*)address, expected, (Bits)to_bits(value));     \
    } while (seen != expected);                                             \
    return from_bits(seen);                                                 \
  }
TACK_ATOMIC_EXTREMUM(tack_atomic_min, float, unsigned, __float_as_uint, __uint_as_float, <)
TACK_ATOMIC_EXTREMUM(tack_atomic_max, float, unsigned, __float_as_uint, __uint_as_float, >)
TACK_ATOMIC_EXTREMUM(tack_atomic_min, double, unsigned long long, __double_as_longlong,
                     __longlong_as_double, <)
TACK_ATOMIC_EXTREMUM(tack_atomic_max, double, unsigned long long, __double_as_longlong,
                     __longlong_as_double, >)

static __device__ __forceinline__ float tack_sample(unsigned long long texture,
                                                    float x, float y, float z) {
  float texel, unused;
  asm("tex.3d.v4.f32.f32 {%0, %1, %1, %1}, [%2, {%3, %4, %5, %5}];"
      : "=f"(texel), "=f"(unused) : "l"(texture), "f"(x), "f"(y), "f"(z));
  return texel;
}
""".lstrip()

_FLOATS = ((f32, "f"), (f64, ""))
_ATOMICS = {
    **{("add", type): "atomicAdd({address}, {value})" for type in (i32, u32, u64, f32, f64)},
    ("add", i64): "(long long)atomicAdd((unsigned long long*){address}, {value})",
    **{("min", type): "atomicMin({address}, {value})" for type in (i32, u32, i64, u64)},
    **{("max", type): "atomicMax({address}, {value})" for type in (i32, u32, i64, u64)},
    **{("min", type): "tack_atomic_min({address}, {value})" for type in (f32, f64)},
    **{("max", type): "tack_atomic_max({address}, {value})" for type in (f32, f64)},
}

CUDA = Dialect(
    prelude=_PRELUDE,
    entry=f'extern "C" __global__ void __launch_bounds__({WORKGROUP_SIZE}) {{name}}({{params}})',
    wrapper="",
    separator=", ",
    array=DIRECT,
    scratch=DIRECT,
    scalar=DIRECT,
    texture=None,
    inlined="static __device__ __forceinline__",
    called="static __device__ __noinline__",
    pointer="{const}{type}*",
    shared_pointer="{type}*",
    restrict="__restrict__",
    table="static __device__ const",
    shared="__shared__",
    padded_tables=0,
    barrier="__syncthreads();",
    unroll="#pragma unroll {rounds}",
    block="",
    block_end="{label}:;",
    exit="goto {label};",
    nesting_limit=None,
    thread_id="threadIdx.x",
    group_id="blockIdx.x",
    types={
        boolean: "bool",
        i8: "signed char", i16: "short", i32: "int", i64: "long long",
        u8: "unsigned char", u16: "unsigned short", u32: "unsigned", u64: "unsigned long long",
        f32: "float", f64: "double",
    },
    suffixes={u32: "u", i64: "ll", u64: "ull", f32: "f"},
    functions={
        **{(name, type): name + suffix for name in EXACT_MATH for type, suffix in _FLOATS},
        ("abs", f32): "fabsf",
        ("abs", f64): "fabs",
    },
    exact_functions={
        ("div", f32): "__fdiv_rn", ("mul", f32): "__fmul_rn", ("mul", f64): "__dmul_rn",
    },
    fast_routines={(name, type): name + s for name in ELEMENTARY_MATH for type, s in _FLOATS},
    bitcasts={
        f32: "__int_as_float({0})",
        f64: "__longlong_as_double({0})",
        i32: "__float_as_int({0})",
        i64: "__double_as_longlong({0})",
    },
    atomics=_ATOMICS,
    shared_atomics=_ATOMICS,
    narrow_result="tack_opaque({0})",
    subgroup={
        "ballot": "__ballot_sync(~0u, {0})",
        "shuffle": "__shfl_sync(~0u, {0}, {1})",
        "count_ones": "__popc({0})",
    },
    sample="tack_sample({0}, {1}, {2}, {3})",
    print="printf({arguments});",
    print_formats={"i": ("%lld", i64), "u": ("%llu", u64), "f": ("%f", f64)},
)  # fmt: skip
