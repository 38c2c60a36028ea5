"""HIP C++, as hipRTC compiles it with no headers. HIP keeps CUDA's spellings wherever it can."""

from dataclasses import replace

from tack.codegen.c.cuda import CUDA, NARROW_ATOMIC
from tack.codegen.c.dialect import TRANSPARENT
from tack.ir.nodes import SUBGROUP_SIZE
from tack.ir.types import f32, f64

_PRELUDE = r"""
// HIP's own __fmul_rn is a plain product, which fast math would fuse into a sum.
template <typename Real> static __device__ __forceinline__ Real tack_product(Real a, Real b) {
#pragma clang fp contract(off)
  return a * b;
}

// HIP's atomicMin and atomicMax on floats do not keep Tack's rules for NaN and for zeros.
template <bool is_max, typename Bits, typename Real>
static __device__ Real tack_extremum(Real* address, Real value) {
  Bits seen = __atomic_load_n((Bits*)address, __ATOMIC_RELAXED), expected;
  Real old;
  do {
    old = __builtin_bit_cast(Real, expected = seen);
    if ((is_max ? old > value : old < value) || value != value) break;
    seen = atomicCAS((Bits*)address, expected, __builtin_bit_cast(Bits, value));
  } while (seen != expected);
  return old;
}
""".lstrip()

# The hardware approximates these in f32. No option of hipRTC's puts them in place of the others.
_NATIVE = ("exp", "log", "log2", "log10", "sin", "cos")

_ATOMICS = {
    **CUDA.atomics,
    **{
        (op, type): f"tack_extremum<{is_max}, {bits}>({{address}}, {{value}})"
        for op, is_max in (("min", "false"), ("max", "true"))
        for type, bits in ((f32, "unsigned"), (f64, "unsigned long long"))
    },
}

HIP = replace(
    CUDA,
    room_for_checks="",
    room_for_groups="",
    prelude=NARROW_ATOMIC + _PRELUDE,
    called="static __device__ __attribute__((noinline))",
    functions={key: name for key, name in CUDA.functions.items() if key[0] not in ("min", "neg")},
    exact_functions={("mul", f32): "tack_product", ("mul", f64): "tack_product"},
    fast_routines={**CUDA.fast_routines, **{(name, f32): f"__{name}f" for name in _NATIVE}},
    atomics=_ATOMICS,
    shared_atomics=_ATOMICS,
    wide=None,  # AMD's compiler joins accesses by itself, as its wide ones need no alignment.
    opaque=TRANSPARENT,
    # A wavefront has 32 or 64 lanes. One of 64 holds two subgroups, each with its half of a ballot.
    subgroup={
        "ballot": f"(unsigned)(__ballot({{0}}) >> (__lane_id() & {SUBGROUP_SIZE}))",
        "shuffle": f"__shfl({{0}}, {{1}}, {SUBGROUP_SIZE})",
    },
    sample="tex3D<float>((hipTextureObject_t){0}, {1}, {2}, {3})",
)
