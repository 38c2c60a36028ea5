// As much of HIP's device library as Tack uses, for a host compiler. One lane runs at a time.
#include "lanes.h"

extern "C" {
Lanes* lanes;
int printf(const char*, ...);
#define TACK_REAL(name, List) double name(List(double)); float name##f(List(float));
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
TACK_REAL(sqrt, ONE) TACK_REAL(floor, ONE) TACK_REAL(ceil, ONE) TACK_REAL(trunc, ONE)
TACK_REAL(rint, ONE) TACK_REAL(fabs, ONE) TACK_REAL(copysign, TWO) TACK_REAL(fma, THREE)
TACK_REAL(exp, ONE) TACK_REAL(exp2, ONE) TACK_REAL(log, ONE) TACK_REAL(log2, ONE)
TACK_REAL(log10, ONE) TACK_REAL(pow, TWO) TACK_REAL(sin, ONE) TACK_REAL(cos, ONE)
TACK_REAL(tan, ONE) TACK_REAL(asin, ONE) TACK_REAL(acos, ONE) TACK_REAL(atan, ONE)
TACK_REAL(atan2, TWO) TACK_REAL(sinh, ONE) TACK_REAL(cosh, ONE) TACK_REAL(tanh, ONE)
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx (lanes->thread)
#define blockIdx (lanes->group)
#define __syncthreads() lanes->barrier()
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz(x) ((x) ? __builtin_clz(x) : 32)
#define __clzll(x) ((x) ? __builtin_clzll(x) : 64)
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))

#define TACK_ATOMIC(name, result)                                  \
  template <typename T, typename V> T name(T* address, V operand) { \
    T old = *address, value = operand;                             \
    *address = result;                                             \
    return old;                                                    \
  }
TACK_ATOMIC(atomicAdd, old + value)
TACK_ATOMIC(atomicAnd, old & value)
TACK_ATOMIC(atomicOr, old | value)
TACK_ATOMIC(atomicXor, old ^ value)
TACK_ATOMIC(atomicExch, value)
TACK_ATOMIC(atomicMin, value < old ? value : old)
TACK_ATOMIC(atomicMax, value > old ? value : old)

template <typename T> T atomicCAS(T* address, T expected, T value) {
  T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline unsigned __lane_id() { return threadIdx.x % lanes->wavefront_size; }

inline unsigned long long __ballot(int vote) {
  const unsigned long long* votes = lanes->exchange(vote != 0);
  unsigned long long bits = 0;
  for (unsigned lane = 0; lane < lanes->wavefront_size; ++lane) bits |= votes[lane] << lane;
  return bits;
}

template <typename T> T __shfl(T value, int source, int width) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  const unsigned long long* words = lanes->exchange(word);
  __builtin_memcpy(&value, &words[(source & (width - 1)) + (__lane_id() & -width)], sizeof value);
  return value;
}

#ifndef TACK_NO_IMAGES
typedef void* hipTextureObject_t;
template <typename T> T tex3D(hipTextureObject_t texture, float x, float y, float z) {
  return lanes->sample(texture, x, y, z);
}
#endif

template <typename T> constexpr bool is_pointer = false;
template <typename T> constexpr bool is_pointer<T*> = true;
template <int... k> struct Positions {};

template <auto kernel> struct Described;
template <typename... Types, void (*kernel)(Types...)> struct Described<kernel> {
  template <int... k> static void call(void** arguments, Positions<k...>) {
    kernel(*(Types*)arguments[k]...);
  }
  static void run(void** arguments) {
    call(arguments, Positions<__integer_pack(sizeof...(Types))...>());
  }
  static constexpr Parameter parameters[] = {{sizeof(Types), is_pointer<Types>}..., {}};
};

#define TACK_ENTRY(name, waits) \
  extern "C" const Entry name##_entry = {Described<name>::run, Described<name>::parameters, waits};
