// The functions that formulas.h needs, on vectors of floats. Each keeps NaN, and is right at the
// infinities.
#pragma once

#include "simd.h"

namespace formulas {

using minifw::Floats;
using minifw::Ints;
using minifw::splat;

// Horner's rule, with the constant term first.
template <int Count> MINIFW_INLINE Floats polynomial(Floats x, const float (&coefficients)[Count]) {
  Floats result = splat(coefficients[Count - 1]);
#pragma GCC unroll 16
  for (int k = Count - 2; k >= 0; --k) result = result * x + coefficients[k];
  return result;
}

MINIFW_INLINE Floats abs(Floats x) { return (Floats)((Ints)x & 0x7fffffff); }

MINIFW_INLINE Floats sqrt(Floats x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  for (int lane = 0; lane < minifw::kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

// x86's minimum and maximum give their second operand if either is NaN.
MINIFW_INLINE Floats clamp(Floats x, float low, float high) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_min_ps(splat(high), _mm256_max_ps(splat(low), x));
#else
  x = x < low ? splat(low) : x;
  return x > high ? splat(high) : x;
#endif
}

MINIFW_INLINE Floats power_of_two(Ints n) { return (Floats)(((minifw::Words)n + 127) << 23); }

// Splits x into n ln 2 + r with |r| <= ln 2 / 2, and returns exp(r) - 1.
MINIFW_INLINE Floats reduced_expm1(Floats x, Ints& n) {
  constexpr float kRounder = 12582912.f;  // adding 1.5 * 2^23 leaves a whole number in the low bits
  Floats shifted = x * 1.44269504f + kRounder, whole = shifted - kRounder;
  n = (Ints)((minifw::Words)shifted - 0x4b400000);
  Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;  // ln 2 in two parts
  constexpr float kTaylor[] = {1.f / 2, 1.f / 6, 1.f / 24, 1.f / 120, 1.f / 720, 1.f / 5040};
  return r + r * r * polynomial(r, kTaylor);
}

MINIFW_INLINE Floats exp(Floats x) {
  Ints n;
  Floats fraction = 1.f + reduced_expm1(clamp(x, -105, 89), n);
  // In two steps, so that the result overflows and underflows by itself.
  return fraction * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

// For x <= 88.
MINIFW_INLINE Floats expm1(Floats x) {
  Ints n;
  Floats fraction = reduced_expm1(clamp(x, -30, 88), n), scale = power_of_two(n);
  return fraction * scale + (scale - 1.f);
}

// log(1 + x) for -0.3 <= x <= 1, as 2 atanh(x / (2 + x)).
MINIFW_INLINE Floats log1p_of_fraction(Floats x) {
  constexpr float kSeries[] = {2, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13, 2.f / 15};
  Floats s = x / (2.f + x);
  return s * polynomial(s * s, kSeries);
}

// Both forms add a small term to an exact one, so that little but the last rounding is left. Near
// saturation the gradient, 1 - tanh², magnifies any more. (tanh(x) - x) / x³ is interpolated in x².
MINIFW_INLINE Floats tanh(Floats x) {
  constexpr float kExcess[] = {-0.333333321f, 0.133331796f, -0.0539358536f,
                               0.0216153189f, -0.00793380765f, 0.00190950247f};
  Ints n;
  Floats size = clamp(abs(x), 0, 10), square = size * size;
  Floats fraction = reduced_expm1(size + size, n), scale = power_of_two(n);
  Floats far = 1.f - 2.f / (fraction * scale + (scale + 1.f));
  Floats near = size + size * square * polynomial(square, kExcess);
  return (Floats)((Ints)(size < 0.75f ? near : far) | ((Ints)x & INT32_MIN));
}

// x is 2^n (1 + f), with 1 + f between the square roots of a half and of two.
MINIFW_INLINE Floats log(Floats x) {
  constexpr std::int32_t kRootHalf = 0x3f3504f3;
  Ints subnormal = x < 0x1p-126f, bits = (Ints)abs(subnormal ? x * 0x1p23f : x) - kRootHalf;
  Floats n = __builtin_convertvector((bits >> 23) - (subnormal & 23), Floats);
  Floats f = (Floats)((bits & 0x7fffff) + kRootHalf) - 1.f;
  Floats result = n * 0.693359375f + (log1p_of_fraction(f) - n * 2.12194440e-4f);
  result = x > 0.f ? result : x == 0.f ? splat(-__builtin_inff()) : splat(__builtin_nanf(""));
  return x == __builtin_inff() ? x : result;
}

MINIFW_INLINE Floats log1p(Floats x) {
  return (x > -0.3f) & (x < 1.f) ? log1p_of_fraction(x) : log(1.f + x);
}

// erfc(x) exp(x²) / t is nearly flat in t = 2 / (x + 2), and is interpolated up to x = 11.
MINIFW_INLINE Floats erfc(Floats x) {
  constexpr float kScaled[] = {0.282061994f,  0.282927781f, 0.237853765f,  0.230237693f,
                               -0.11486388f,  0.457569122f, -0.720036685f, 0.470992982f,
                               -0.142972335f, 0.0162295382f};
  Floats t = 2.f / (abs(x) + 2.f), tail = polynomial(t, kScaled) * t * exp(-x * x);
  return x < 0.f ? 2.f - tail : tail;
}

// Near zero, where 1 - erfc(x) would cancel, erf(x) / x is interpolated in x².
MINIFW_INLINE Floats erf(Floats x) {
  constexpr float kRatio[] = {1.12837917f,    -0.376126267f,    0.112835947f,   -0.026854212f,
                              0.00518908742f, -0.000801686429f, 7.87587508e-05f};
  return abs(x) < 1.f ? x * polynomial(x * x, kRatio) : 1.f - erfc(x);
}

}  // namespace formulas

#include "../../formulas.h"
