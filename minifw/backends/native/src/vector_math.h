// The functions that formulas.h needs, on vectors of floats. Each keeps NaN, and is right at the
// infinities.
#pragma once

#include "simd.h"

namespace formulas {

using minifw::Floats;
using minifw::Ints;

// Horner's rule, with the constant term first.
template <int Count> MINIFW_INLINE Floats polynomial(Floats x, const float (&coefficients)[Count]) {
  Floats result = Floats{} + coefficients[Count - 1];
#pragma GCC unroll 16
  for (int k = Count - 2; k >= 0; --k) result = result * x + coefficients[k];
  return result;
}

MINIFW_INLINE Floats abs(Floats x) { return (Floats)((Ints)x & 0x7fffffff); }

MINIFW_INLINE Floats sqrt(Floats x) {
  for (int lane = 0; lane < minifw::kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

MINIFW_INLINE Floats clamp(Floats x, float low, float high) {
  x = x < low ? Floats{} + low : x;
  return x > high ? Floats{} + high : x;
}

MINIFW_INLINE Floats power_of_two(Ints n) { return (Floats)(((n + 127) & 0xff) << 23); }

// Splits x into n ln 2 + r with |r| <= ln 2 / 2, and returns exp(r) - 1.
MINIFW_INLINE Floats reduced_expm1(Floats x, Ints& n) {
  constexpr float kRounder = 12582912.f;  // adding 1.5 * 2^23 leaves a whole number in the low bits
  Floats shifted = x * 1.44269504f + kRounder, whole = shifted - kRounder;
  n = ((Ints)shifted & 0x7fffff) - 0x400000;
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

// For 0 <= x <= 1, as 2 atanh(x / (2 + x)).
MINIFW_INLINE Floats log1p(Floats x) {
  constexpr float kSeries[] = {2, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13, 2.f / 15};
  Floats s = x / (2.f + x);
  return s * polynomial(s * s, kSeries);
}

MINIFW_INLINE Floats tanh(Floats x) {
  Floats e = expm1(-2.f * abs(x));
  return (Floats)((Ints)abs(e / (e + 2.f)) | ((Ints)x & INT32_MIN));
}

// The method of reference/special.py, interpolated up to x = 11.
MINIFW_INLINE Floats erfc(Floats x) {
  constexpr float kScaled[] = {1.25300806e+00f,  -1.35621156e-01f, -4.75623730e-02f,
                               1.29646858e-01f,  -1.19270944e-01f, 6.82927481e-02f,
                               -2.38000590e-02f, 2.57290446e-03f,  2.00978233e-03f,
                               -7.75897428e-04f, -2.69006805e-04f};
  Floats distance = clamp(abs(x), 0, 11);
  Floats scaled = polynomial((distance - 3.f) / (distance + 3.f), kScaled);
  Floats tail = scaled / (1.f + 2.f * distance) * exp(-distance * distance);
  return x < 0.f ? 2.f - tail : tail;
}

}  // namespace formulas

#include "../../formulas.h"
