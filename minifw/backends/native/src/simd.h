// Vectors as wide as the instruction set that this build is for, on GCC's and Clang's extensions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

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
  typedef T Type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes> using Vector = typename VectorOf<T, Bytes>::Type;
template <class T> constexpr int kLanesOf = kVectorBytes / sizeof(T);

using Floats = Vector<float>;
using Ints = Vector<std::int32_t>;
constexpr int kLanes = kLanesOf<float>;

#define MINIFW_INLINE inline __attribute__((always_inline))

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Reads `count` elements from any alignment; the other lanes are zero.
template <class T> MINIFW_INLINE Vector<T> load(const T* source, Index count = kLanesOf<T>) {
  Vector<T> vector{};
  std::memcpy(&vector, source, count * sizeof(T));
  return vector;
}

template <class T>
MINIFW_INLINE void store(T* target, Vector<T> vector, Index count = kLanesOf<T>) {
  std::memcpy(target, &vector, count * sizeof(T));
}

// Calls body(start, count) for each vector of [begin, end). Only the last call is a partial one.
template <class T = float, class Body>
MINIFW_INLINE void for_each_vector(Index begin, Index end, const Body& body) {
  for (; begin + kLanesOf<T> <= end; begin += kLanesOf<T>) body(begin, kLanesOf<T>);
  if (begin < end) body(begin, end - begin);
}

// The vector with the lanes from `count` on set to zero.
MINIFW_INLINE Floats first_lanes(Floats vector, Index count) {
  for (Index lane = count; lane < kLanes; ++lane) vector[lane] = 0;
  return vector;
}

template <class T, int Bytes = kVectorBytes> MINIFW_INLINE T sum_lanes(Vector<T, Bytes> vector) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return vector[0] + vector[1];
  } else {
    Vector<T, Bytes / 2> halves[2];
    std::memcpy(halves, &vector, Bytes);
    return sum_lanes<T, Bytes / 2>(halves[0] + halves[1]);
  }
}

// The sum of term(start, count) over the vectors of [0, length). Short runs are added in float and
// the runs in double, so that a long sum does not drift.
template <class Term> MINIFW_INLINE double sum_of(Index length, const Term& term) {
  constexpr Index kRun = 64 * kLanes;
  double total = 0;
  for (Index run = 0; run < length; run += kRun) {
    Floats even{}, odd{};  // two chains, since one would wait for each addition
    for_each_vector(run, std::min(length, run + kRun), [&](Index start, Index count) {
      even += term(start, count);
      std::swap(even, odd);
    });
    total += sum_lanes<float>(even + odd);
  }
  return total;
}

}  // namespace minifw
