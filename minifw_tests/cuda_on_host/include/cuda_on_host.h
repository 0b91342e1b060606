// What CUDA C++ has built in, for g++.
#pragma once

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "threads.h"

#define __CUDACC_VER_MAJOR__ 13
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz __builtin_clz
#define __clzll __builtin_clzll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll

template <class To, class From> To bits_as(From value) {
  To result{};
  memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return result;
}

inline int __float_as_int(float x) { return bits_as<int>(x); }
inline float __int_as_float(int x) { return bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return bits_as<double>(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

// CUDA's min and max of floats pass over a NaN.
template <class A, class B>
using IfNumbers = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>>;
template <class A, class B, class = IfNumbers<A, B>> auto min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <class A, class B, class = IfNumbers<A, B>> auto max(A a, B b) {
  return a < b || a != a ? b : a;
}

template <class T> T from_lane(T value, int lane) {
  return bits_as<T>(exchange_in_warp(bits_as<unsigned long long>(value), lane));
}
template <class T> T __shfl_sync(unsigned, T value, int lane, int = warpSize) {
  return from_lane(value, lane % warpSize);
}
template <class T> T __shfl_down_sync(unsigned, T value, int distance, int = warpSize) {
  return from_lane(value, lane_in_warp() + distance);
}
template <class T> T __shfl_up_sync(unsigned, T value, int distance, int = warpSize) {
  return from_lane(value, lane_in_warp() - distance);
}
template <class T> T __shfl_xor_sync(unsigned, T value, int mask, int = warpSize) {
  return from_lane(value, lane_in_warp() ^ mask);
}

// Fibers switch only at barriers, so every operation is atomic.
template <class T> T atomicAdd(T* place, std::common_type_t<T> value) {
  return std::exchange(*place, *place + value);
}
template <class T> T atomicMax(T* place, std::common_type_t<T> value) {
  return std::exchange(*place, value > *place ? value : *place);
}
template <class T> T atomicMin(T* place, std::common_type_t<T> value) {
  return std::exchange(*place, value < *place ? value : *place);
}
template <class T> T atomicCAS(T* place, std::common_type_t<T> expected, std::common_type_t<T> value) {
  return std::exchange(*place, *place == expected ? value : *place);
}

// The driver passes a kernel's arguments as an array of pointers to them.
template <class... Types, size_t... Positions>
void call_with(void (*kernel)(Types...), void** arguments, std::index_sequence<Positions...>) {
  kernel(*static_cast<std::remove_cv_t<Types>*>(arguments[Positions])...);
}
template <class... Types> void call_with(void (*kernel)(Types...), void** arguments) {
  call_with(kernel, arguments, std::index_sequence_for<Types...>{});
}

// The sizes of a kernel's parameters, and then 0.
template <class... Types> const size_t* sizes_of(void (*)(Types...)) {
  static const size_t sizes[] = {sizeof(Types)..., 0};
  return sizes;
}

#define LAUNCHER(name, ...)                                                          \
  extern "C" const size_t* sizes_##name() { return sizes_of(&__VA_ARGS__); }         \
  extern "C" void launch_##name(const unsigned* sizes, void** arguments) {           \
    run_grid([](void** given) { call_with(&__VA_ARGS__, given); }, sizes, arguments); \
  }
