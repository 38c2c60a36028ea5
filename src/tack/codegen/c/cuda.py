"""CUDA C++, as NVRTC compiles it with no headers."""

from tack.codegen.c.dialect import (
    DIRECT,
    ELEMENTARY_MATH,
    EXACT_MATH,
    NARROW_RESULT,
    Atomics,
    Dialect,
    WideAccesses,
    bit_atomics,
    narrow_atomics,
)
from tack.ir.nodes import WORKGROUP_SIZE
from tack.ir.types import ScalarType, boolean, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

_NARROW_ATOMIC = r"""
template <class T>
static __device__ T tack_narrow_atomic(T* address, char op, int value, int wanted = 0) {
  unsigned offset = (unsigned long long)address % 4, shift = 8 * offset;
  unsigned mask = (1u << 8 * sizeof(T)) - 1, *word = (unsigned*)((char*)address - offset);
  for (unsigned seen = *(volatile unsigned*)word;;) {
    unsigned expected = seen;
    int old = (T)(seen >> shift);
    int result = TACK_RESULT(op, old, value, wanted);
    seen = atomicCAS(word, expected, expected ^ (((old ^ result) & mask) << shift));
    if (seen == expected) return (T)old;
  }
}
""".lstrip()
NARROW_ATOMIC = NARROW_RESULT + _NARROW_ATOMIC

_PRELUDE = r"""
// ptxas 12.0 to 13.2 widens the result of neg.s16 and abs.s16 without sign-extending it again.
// Hiding the 32-bit result stops NVVM from narrowing any arithmetic to those instructions.
// It also keeps a sum that may have wrapped out of addresses.
static __device__ __forceinline__ unsigned tack_opaque(unsigned x) {
  asm("" : "+r"(x));
  return x;
}

// ptxas 13.0 takes the result of abs.s32 and abs.s64 for one that is never negative, though the
// lowest integer's is. NVVM makes those only of a negation that it can see.
static __device__ __forceinline__ int tack_neg_32(int x) {
  asm("neg.s32 %0, %0;" : "+r"(x));
  return x;
}
static __device__ __forceinline__ long long tack_neg_64(long long x) {
  asm("neg.s64 %0, %0;" : "+l"(x));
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

template <class T, int N> struct alignas(N * sizeof(T)) tack_record { T at[N]; };

// ptxas merges equal loads of any weaker kind. This one is still served by the nearest cache.
template <class T> static __device__ __forceinline__ T tack_reload(const T* address) {
  union { unsigned w[4]; T value; };
  if constexpr (sizeof(T) == 4)
    asm volatile("ld.relaxed.cta.global.b32 %0, [%1];" : "=r"(w[0]) : "l"(address));
  if constexpr (sizeof(T) == 8)
    asm volatile("ld.relaxed.cta.global.v2.b32 {%0, %1}, [%2];"
                 : "=r"(w[0]), "=r"(w[1]) : "l"(address));
  if constexpr (sizeof(T) == 16)
    asm volatile("ld.relaxed.cta.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(address));
  return value;
}

template <class T, int N>
static __device__ __forceinline__ void tack_add(T* address, tack_record<T, N> record) {
#if __CUDA_ARCH__ >= 900
  if constexpr (N > 1 && sizeof(T) == 4 && T(0.5) > 0) {
    if constexpr (N == 4) atomicAdd((float4*)address, *(float4*)record.at);
    if constexpr (N == 2) atomicAdd((float2*)address, *(float2*)record.at);
    return;
  }
#endif
  for (int k = 0; k < N; ++k) {
    if constexpr (sizeof(T) < 4)
      tack_narrow_atomic(address + k, '+', record.at[k]);
    else if constexpr (sizeof(T) == 8 && T(0.5) == 0)
      atomicAdd((unsigned long long*)address + k, record.at[k]);
    else
      atomicAdd(address + k, record.at[k]);
  }
}

// Neighbouring lanes with one address add up their records, and the first makes the only atomic.
// Each lane links to the next of its run, and every round doubles the reach of the links.
template <class T, int N>
static __device__ __noinline__ void tack_aggregated_add(T* address, tack_record<T, N> record) {
  __builtin_assume(__isGlobal(address));
  unsigned active = __activemask(), lane = threadIdx.x % 32, later = active & (~1u << lane);
  unsigned next = later ? __ffs(later) - 1 : lane;
  if (__shfl_sync(active, (long long)address, next) != (long long)address) next = lane;
  unsigned linked = __ballot_sync(active, next != lane), earlier = active & ((1u << lane) - 1);
  for (bool goes_on = linked; goes_on; goes_on = __any_sync(active, next != lane)) {
    for (int k = 0; k < N; ++k) {
      T more = __shfl_sync(active, record.at[k], next);
      if (next == lane) continue;
      if constexpr (T(0.5) > 0) record.at[k] += more;
      else record.at[k] = (unsigned long long)record.at[k] + more;
    }
    unsigned after = __shfl_sync(active, next, next);
    next = after == next ? lane : after;
  }
  // The highest bit is the nearest earlier lane's. Unless that links here, this is a run's first.
  if ((earlier & linked) <= (earlier & ~linked)) tack_add(address, record);
  if (linked) __syncwarp(active);  // A lane's next access must find its own update.
}

static __device__ __forceinline__ float tack_sample(unsigned long long texture,
                                                    float x, float y, float z) {
  float texel, unused;
  asm("tex.3d.v4.f32.f32 {%0, %1, %1, %1}, [%2, {%3, %4, %5, %5}];"
      : "=f"(texel), "=f"(unused) : "l"(texture), "f"(x), "f"(y), "f"(z));
  return texel;
}
""".lstrip()

_BOUNDS = f"__launch_bounds__({WORKGROUP_SIZE}{{room}})"
_FLOATS = ((f32, "f"), (f64, ""))
_TYPES = {
    boolean: "bool",
    i8: "signed char", i16: "short", i32: "int", i64: "long long",
    u8: "unsigned char", u16: "unsigned short", u32: "unsigned", u64: "unsigned long long",
    f32: "float", f64: "double",
}  # fmt: skip
_BITCASTS = {
    f32: "__int_as_float({0})",
    f64: "__longlong_as_double({0})",
    i32: "__float_as_int({0})",
    i64: "__double_as_longlong({0})",
}


def _on_words(word: ScalarType) -> Atomics:
    address = f"({_TYPES[word]}*){{address}}"
    names = {"and": "And", "or": "Or", "xor": "Xor", "exchange": "Exch"}
    calls = {op: f"atomic{name}({address}, {{value}})" for op, name in names.items()}
    calls["cas"] = f"atomicCAS({address}, {{expected}}, {{value}})"
    return bit_atomics(calls, word, _TYPES, _BITCASTS)


_ATOMICS = {
    **_on_words(u32),
    **_on_words(u64),
    **{("add", type): "atomicAdd({address}, {value})" for type in (i32, u32, u64, f32, f64)},
    ("add", i64): "(long long)atomicAdd((unsigned long long*){address}, {value})",
    **{("min", type): "atomicMin({address}, {value})" for type in (i32, u32, i64, u64)},
    **{("max", type): "atomicMax({address}, {value})" for type in (i32, u32, i64, u64)},
    **{("min", type): "tack_atomic_min({address}, {value})" for type in (f32, f64)},
    **{("max", type): "tack_atomic_max({address}, {value})" for type in (f32, f64)},
    **narrow_atomics("tack_narrow_atomic"),
}

CUDA = Dialect(
    prelude=NARROW_ATOMIC + _PRELUDE,
    entry=f'extern "C" __global__ void {_BOUNDS} {{name}}({{params}})',
    # Unless it is given a number of resident workgroups, ptxas squeezes a small kernel into 32
    # registers. With checks, a loop of gathers then has too few loads under way.
    room_for_checks=", 1",
    room_for_groups=", {groups}",  # ptxas ignores it for a GPU that holds fewer.
    wrapper="",
    separator=", ",
    array=DIRECT,
    scratch=DIRECT,
    scalar=DIRECT,
    texture=None,
    inlined="static __device__ __forceinline__",
    called="static __device__ __noinline__",
    pointer="{const}{type}*",
    restrict="__restrict__",
    table="static __device__ const",
    shared="__shared__",
    padded_tables=0,
    barrier="__syncthreads();",
    fence="__threadfence();",
    unroll="#pragma unroll {rounds}",
    has_goto=True,
    nesting_limit=None,
    thread_id="threadIdx.x",
    group_id="blockIdx.x",
    types=_TYPES,
    suffixes={u32: "u", i64: "ll", u64: "ull", f32: "f"},
    functions={
        **{(op.name, type): op.c + suffix for op in EXACT_MATH for type, suffix in _FLOATS},
        **{("neg", type): f"tack_neg_{type.bits}" for type in (i32, u32, i64, u64)},
        ("popcount", u32): "__popc", ("popcount", u64): "__popcll",
        ("clz", u32): "__clz", ("clz", u64): "__clzll",
        ("min", u32): "min",  # NVVM rewrites some such selects until they take two instructions.
    },
    exact_functions={
        ("div", f32): "__fdiv_rn", ("mul", f32): "__fmul_rn", ("mul", f64): "__dmul_rn",
    },
    fast_routines={(name, type): name + s for name in ELEMENTARY_MATH for type, s in _FLOATS},
    bitcasts=_BITCASTS,
    atomics=_ATOMICS,
    shared_atomics=_ATOMICS,
    slow_shared_atomics={},
    wide=WideAccesses(
        record="tack_record<{type}, {count}>",
        load="*(const {type}*)({address})",
        reload="tack_reload((const {type}*)({address}))",
        store="*({type}*)({address}) = {type}{{{{{values}}}}};",
        add="tack_aggregated_add({address}, {type}{{{{{values}}}}});",
    ),
    hides_wide_sums=False,
    opaque="tack_opaque({0})",
    subgroup={
        "anywhere": "__any_sync(__activemask(), {0})",
        "ballot": "__ballot_sync(~0u, {0})",
        "shuffle": "__shfl_sync(~0u, {0}, {1})",
    },
    sample="tack_sample({0}, {1}, {2}, {3})",
)  # fmt: skip
