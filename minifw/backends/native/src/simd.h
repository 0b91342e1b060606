// Vectors as wide as the instruction set that this build is for, on GCC's and Clang's extensions.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

namespace minifw {

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int Bytes> struct VectorOf {
  using Lane = std::conditional_t<std::is_enum_v<T>, std::uint16_t, T>;  // Clang refuses enums
  typedef Lane Type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes> using Vector = typename VectorOf<T, Bytes>::Type;
template <class T> constexpr int kLanesOf = kVectorBytes / sizeof(T);

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Wide = Vector<double, 2 * kVectorBytes>;  // as many lanes as Floats
using Ints = Vector<std::int32_t>;
using Words = Vector<std::uint32_t>;
constexpr int kLanes = kLanesOf<float>;

#define MINIFW_INLINED __attribute__((always_inline))  // for lambdas
#define MINIFW_INLINE inline MINIFW_INLINED
#define MINIFW_APART inline __attribute__((noinline))
// For the function that holds a hot loop: everything that it calls is inlined.
#define MINIFW_FLAT __attribute__((flatten))
#define MINIFW_HOT MINIFW_FLAT MINIFW_APART
#define MINIFW_UNROLL _Pragma("GCC unroll 24")

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
// Room for that many floats in an odd number of cache lines. Rows that lie so far apart do not
// compete for the same cache sets.
constexpr Index odd_lines(Index count) { return round_up(count, 16) | 16; }

// Every lane the same. Subtracting zero, unlike adding it, changes no number and so costs nothing.
template <class T> MINIFW_INLINE Vector<T> splat(T value) { return value - Vector<T>{}; }

// All ones in the first `count` lanes.
MINIFW_INLINE Ints lanes_below(Index count) {
  static constexpr std::int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Ints numbers;
  std::memcpy(&numbers, kNumbers, sizeof numbers);
  return numbers < std::int32_t(count);
}

MINIFW_INLINE bool any_lane(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask);
#endif
  std::uint64_t pairs[kLanes / 2], any = 0;
  std::memcpy(pairs, &mask, sizeof mask);
  MINIFW_UNROLL for (std::uint64_t pair : pairs) any |= pair;
  return any;
}

// Reads `count` elements from any alignment; the other lanes are zero.
template <class T> MINIFW_INLINE Vector<T> load(const T* source, Index count = kLanesOf<T>) {
  Vector<T> vector{};
  if (count == kLanesOf<T>) return std::memcpy(&vector, source, kVectorBytes), vector;
  [[maybe_unused]] auto* floats = reinterpret_cast<const float*>(source);
  [[maybe_unused]] Index words = count * (sizeof(T) / sizeof(float));
#if defined(__AVX512F__)
  return (Vector<T>)_mm512_maskz_loadu_ps((1 << words) - 1, floats);
#elif defined(__AVX2__)
  return (Vector<T>)_mm256_maskload_ps(floats, (__m256i)lanes_below(words));
#else
  for (int lane = 0; lane < kLanesOf<T> - 1; ++lane) vector[lane] = lane < count ? source[lane] : 0;
  return vector;
#endif
}

template <class T>
MINIFW_INLINE void store(T* target, Vector<T> vector, Index count = kLanesOf<T>) {
  if (count == kLanesOf<T>) return void(std::memcpy(target, &vector, kVectorBytes));
  [[maybe_unused]] auto* floats = reinterpret_cast<float*>(target);
  [[maybe_unused]] Index words = count * (sizeof(T) / sizeof(float));
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(floats, (1 << words) - 1, (__m512)vector);
#elif defined(__AVX2__)
  _mm256_maskstore_ps(floats, (__m256i)lanes_below(words), (__m256)vector);
#else
  for (int lane = 0; lane < kLanesOf<T> - 1; ++lane) {
    if (lane < count) target[lane] = vector[lane];
  }
#endif
}

// Calls body(start, count) for each vector of [begin, end). Only the last call is a partial one.
template <class T = float, class Body>
MINIFW_INLINE void for_each_vector(Index begin, Index end, const Body& body) {
  for (; begin + kLanesOf<T> <= end; begin += kLanesOf<T>) body(begin, kLanesOf<T>);
  if (begin < end) body(begin, end - begin);
}

// to += factor * from. It has no partial vectors, as what they store is slow to be read again.
MINIFW_INLINE void add_to(float* to, const float* from, Index count, float factor = 1) {
  Index k = 0;
  for (; k + kLanes <= count; k += kLanes) store(to + k, load(to + k) + factor * load(from + k));
  for (; k < count; ++k) to[k] += factor * from[k];
}

// The vector with the lanes from `count` on set to `rest`.
MINIFW_INLINE Floats first_lanes(Floats vector, Index count, float rest = 0) {
  return count == kLanes ? vector : lanes_below(count) ? vector : splat(rest);
}
MINIFW_INLINE Doubles first_lanes(Doubles vector, Index count) {
  return (Doubles)first_lanes((Floats)vector, 2 * count);
}

// Combines the two halves of a vector, and then those of the result, down to one lane.
template <class T, int Bytes = kVectorBytes, class Combine>
MINIFW_INLINE T fold_lanes(Vector<T, Bytes> vector, Combine combine) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return combine(T{vector[0]}, T{vector[1]});
  } else {
    Vector<T, Bytes / 2> halves[2];
    std::memcpy(halves, &vector, Bytes);
    return fold_lanes<T, Bytes / 2>(combine(halves[0], halves[1]), combine);
  }
}
template <class T> MINIFW_INLINE T sum_lanes(Vector<T> x) { return fold_lanes<T>(x, std::plus()); }
MINIFW_INLINE float max_lanes(Floats x) {  // which has no NaN
  return fold_lanes<float>(x, [](auto a, auto b) { return a > b ? a : b; });
}

// The sum of term(start, count) over the vectors of [0, length). Short runs are added in float and
// the runs in double, so that a long sum does not drift.
template <class T = float, class Term> MINIFW_INLINE double sum_of(Index length, const Term& term) {
  constexpr Index kRun = 64 * kLanes;
  double total = 0;
  for (Index run = 0; run < length; run += kRun) {
    Vector<T> even{}, odd{};  // two chains, since one would wait for each addition
    for_each_vector<T>(run, std::min(length, run + kRun),
                       [&](Index start, Index count) MINIFW_INLINED {
                         even += term(start, count);
                         std::swap(even, odd);
                       });
    total += sum_lanes<T>(even + odd);
  }
  return total;
}

}  // namespace minifw
