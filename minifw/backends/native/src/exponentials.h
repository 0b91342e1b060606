// Roots, exponentials and logarithms, on vectors of floats and of doubles. Each keeps NaN, and is
// right at the infinities.
#pragma once

#include <cmath>

#include "simd.h"

namespace formulas {

using minifw::Doubles;
using minifw::Floats;
using minifw::Ints;
using minifw::splat;
using Longs = minifw::Vector<std::uint64_t>;

// Horner's rule, with the constant term first. A long one goes in two chains, which can overlap.
template <class V, class T, int Count>
MINIFW_INLINE V polynomial(V x, const T (&coefficients)[Count]) {
  constexpr int kChains = Count > 10 ? 2 : 1;
  V sums[kChains], step = kChains > 1 ? x * x : x;
#pragma GCC unroll 32
  for (int k = Count - 1; k >= 0; --k) {
    V& sum = sums[k % kChains];
    sum = k + kChains < Count ? sum * step + coefficients[k] : splat(coefficients[k]);
  }
  return kChains > 1 ? sums[0] + x * sums[kChains - 1] : sums[0];
}

// A power series, each of whose coefficients follows from the one before.
template <int Count, class Next> constexpr auto series(double first, Next next) {
  struct {
    double of[Count];
  } terms{{first}};
  for (int k = 1; k < Count; ++k) terms.of[k] = next(terms.of[k - 1], k);
  return terms;
}

template <class V> MINIFW_INLINE V copysign(V size, V sign) {
  using Bits = decltype(size < sign);
  return (V)(((Bits)size & ~(Bits)-V{}) | ((Bits)sign & (Bits)-V{}));
}
template <class V> MINIFW_INLINE V abs(V x) { return copysign(x, V{}); }

#if defined(__AVX512F__)
MINIFW_INLINE Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
MINIFW_INLINE Doubles sqrt(Doubles x) { return _mm512_sqrt_pd(x); }
#elif defined(__AVX2__)
MINIFW_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
MINIFW_INLINE Doubles sqrt(Doubles x) { return _mm256_sqrt_pd(x); }
#else
template <class V> MINIFW_INLINE V sqrt(V x) {
  for (unsigned lane = 0; lane < sizeof x / sizeof x[0]; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}
#endif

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

MINIFW_INLINE Floats exp2(Floats x) {
  Ints n = __builtin_convertvector(x == x ? clamp(x, -152, 129) : Floats{}, Ints), rest;
  Floats part = clamp(x, -152, 129) - __builtin_convertvector(n, Floats);
  Floats fraction = 1.f + reduced_expm1(part * 0.693147181f, rest);
  return n += rest, fraction * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

// It works on half the result, whose power of two is always in range.
MINIFW_INLINE Floats expm1(Floats x) {
  Ints n;
  Floats fraction = reduced_expm1(clamp(x, -30, 89), n), half = power_of_two(n - 1);
  return n == 0 ? fraction : 2.f * (fraction * half + (half - 0.5f));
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
  constexpr float kExcess[] = {-0.333333321f, 0.133331796f,    -0.0539358536f,
                               0.0216153189f, -0.00793380765f, 0.00190950247f};
  Ints n;
  Floats size = clamp(abs(x), 0, 10), square = size * size;
  Floats fraction = reduced_expm1(size + size, n), scale = power_of_two(n);
  Floats far = 1.f - 2.f / (fraction * scale + (scale + 1.f));
  Floats near = size + size * square * polynomial(square, kExcess);
  return copysign(size < 0.75f ? near : far, x);
}

// x is 2^n (1 + f), with 1 + f between the square roots of a half and of two.
template <int kBase = 0> MINIFW_INLINE Floats log(Floats x) {
  constexpr std::int32_t kRootHalf = 0x3f3504f3;
  Ints subnormal = x < 0x1p-126f, bits = (Ints)abs(subnormal ? x * 0x1p23f : x) - kRootHalf;
  Floats n = __builtin_convertvector((bits >> 23) - (subnormal & 23), Floats);
  Floats f = (Floats)((bits & 0x7fffff) + kRootHalf) - 1.f;
  Floats rest = log1p_of_fraction(f);
  Floats result = kBase == 2    ? n + rest * 1.44269504f
                  : kBase == 10 ? n * 0.301025391f + (rest * 0.434294482f + n * 4.60503898e-6f)
                                : n * 0.693359375f + (rest - n * 2.12194440e-4f);
  result = x > 0.f ? result : x == 0.f ? splat(-__builtin_inff()) : splat(__builtin_nanf(""));
  return x == __builtin_inff() ? x : result;
}

MINIFW_INLINE Floats log1p(Floats x) {
  return (x > -0.3f) & (x < 1.f) ? log1p_of_fraction(x) : log(1.f + x);
}

constexpr double kRounder = 0x1.8p52;  // adding it leaves a whole number in the low bits
constexpr double kLogTwo = 0.6931471805599453;

// 2^n, for the whole number n that adding kRounder has left in the low bits.
MINIFW_INLINE Doubles power_of_two(Doubles shifted) {
  return (Doubles)(((Longs)shifted + 1023) << 52);
}

MINIFW_INLINE Doubles reduced_expm1(Doubles x, Doubles& shifted) {
  shifted = x * 1.4426950408889634 + kRounder;
  Doubles whole = shifted - kRounder;
  Doubles r = x - whole * 0x1.62e42feep-1 - whole * 1.9082149292705877e-10;
  constexpr auto kTaylor = series<12>(0.5, [](double c, int k) { return c / (k + 2); });
  return r + r * r * polynomial(r, kTaylor.of);
}

MINIFW_INLINE Doubles exp(Doubles x) {
  Doubles shifted, inside = x < -746. ? splat(-746.) : x > 710. ? splat(710.) : x;
  Doubles fraction = 1. + reduced_expm1(inside, shifted);
  Doubles half = (shifted - kRounder) * 0.5 + kRounder;
  return fraction * power_of_two(half) * power_of_two(shifted - half + kRounder);
}

MINIFW_INLINE Doubles exp2(Doubles x) {
  Doubles rest, inside = x < -1080. ? splat(-1080.) : x > 1025. ? splat(1025.) : x;
  Doubles shifted = inside + kRounder, half = (shifted - kRounder) * 0.5 + kRounder;
  Doubles fraction = 1. + reduced_expm1((inside - (shifted - kRounder)) * kLogTwo, rest);
  return fraction * power_of_two(half) *
         power_of_two(shifted - half + kRounder + (rest - kRounder));
}

MINIFW_INLINE Doubles expm1(Doubles x) {
  Doubles shifted, inside = x < -50. ? splat(-50.) : x > 710. ? splat(710.) : x;
  Doubles fraction = reduced_expm1(inside, shifted), half = power_of_two(shifted - 1.);
  return shifted == kRounder ? fraction : 2. * (fraction * half + (half - 0.5));
}

// log(1 + f) is f - s (f - z), where s = f / (2 + f) and 2 atanh(s) = s (2 + z).
template <int kBase = 0> MINIFW_INLINE Doubles log(Doubles x) {
  constexpr auto kSeries = series<11>(2. / 3, [](double, int k) { return 2. / (2 * k + 3); });
  constexpr std::uint64_t kRootHalf = 0x3fe6a09e667f3bcd, kOne = 0x3ff0000000000000;
  Longs bits = (Longs)(x < 0x1p-1022 ? x * 0x1p52 : x) + (kOne - kRootHalf);
  Doubles n = (Doubles)(bits >> 52 | (Longs)splat(kRounder)) - (kRounder + 1023);
  Doubles f = (Doubles)((bits << 12 >> 12) + kRootHalf) - 1., s = f / (2. + f);
  n = x < 0x1p-1022 ? n - 52. : n;
  Doubles rest = s * (f - s * s * polynomial(s * s, kSeries.of));
  Doubles result = kBase == 2 ? n + (f - rest) * (1 / kLogTwo)
                              : n * 0x1.62e42feep-1 + (f - (rest - n * 1.9082149292705877e-10));
  return x > 0. ? x == HUGE_VAL ? x : result : x == 0. ? splat(-HUGE_VAL) : splat(double(NAN));
}

template <class V> MINIFW_INLINE V log2(V x) { return log<2>(x); }
MINIFW_INLINE Floats log10(Floats x) { return log<10>(x); }

// The second term makes up for rounding 1 + x.
MINIFW_INLINE Doubles log1p(Doubles x) {
  Doubles sum = 1. + x;
  return x == 0. ? x
                 : log(sum) + (abs(x) < 0x1p53 && sum > 0. ? (x - (sum - 1.)) / sum : Doubles{});
}
MINIFW_INLINE Doubles log1p_of_fraction(Doubles x) { return log1p(x); }

// With t = expm1(2 |x|), this is t / (t + 2), or further out 1 - 2 / (t + 2).
MINIFW_INLINE Doubles tanh(Doubles x) {
  Doubles shifted, size = abs(x);
  Doubles fraction = reduced_expm1(size > 20. ? splat(40.) : size + size, shifted);
  Doubles scale = power_of_two(shifted), t = fraction * scale + (scale - 1.);
  Doubles ratio = (size < 0.55 ? t : splat(2.)) / (t + 2.);
  return copysign(size < 0.55 ? ratio : 1. - ratio, x);
}

}  // namespace formulas
