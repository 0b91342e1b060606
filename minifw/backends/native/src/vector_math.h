// The functions that formulas.h needs, on vectors of floats, and most on vectors of doubles. Each
// keeps NaN, and is right at the infinities.
#pragma once

#include <cmath>

#include "simd.h"

namespace formulas {

using minifw::Doubles;
using minifw::Floats;
using minifw::Ints;
using minifw::splat;
using Longs = minifw::Vector<std::uint64_t>;

// Horner's rule, with the constant term first.
template <class V, class T, int Count>
MINIFW_INLINE V polynomial(V x, const T (&coefficients)[Count]) {
  V result = splat(coefficients[Count - 1]);
#pragma GCC unroll 16
  for (int k = Count - 2; k >= 0; --k) result = result * x + coefficients[k];
  return result;
}

MINIFW_INLINE Floats abs(Floats x) { return (Floats)((Ints)x & 0x7fffffff); }
MINIFW_INLINE Doubles abs(Doubles x) { return (Doubles)((Longs)x << 1 >> 1); }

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
  return (Floats)((Ints)(size < 0.75f ? near : far) | ((Ints)x & INT32_MIN));
}

// x is 2^n (1 + f), with 1 + f between the square roots of a half and of two.
template <bool kBinary = false> MINIFW_INLINE Floats log(Floats x) {
  constexpr std::int32_t kRootHalf = 0x3f3504f3;
  Ints subnormal = x < 0x1p-126f, bits = (Ints)abs(subnormal ? x * 0x1p23f : x) - kRootHalf;
  Floats n = __builtin_convertvector((bits >> 23) - (subnormal & 23), Floats);
  Floats f = (Floats)((bits & 0x7fffff) + kRootHalf) - 1.f;
  Floats result = kBinary ? n + log1p_of_fraction(f) * 1.44269504f
                          : n * 0.693359375f + (log1p_of_fraction(f) - n * 2.12194440e-4f);
  result = x > 0.f ? result : x == 0.f ? splat(-__builtin_inff()) : splat(__builtin_nanf(""));
  return x == __builtin_inff() ? x : result;
}

MINIFW_INLINE Floats log2(Floats x) { return log<true>(x); }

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

constexpr double kRounder = 0x1.8p52;  // adding it leaves a whole number in the low bits

// sin(x + pi/2) if `kCosine`, else sin(x). That is ±sin(r) with |r| <= pi/2, which is found and
// summed in double. Beyond 2^20 that is not enough, and the C library takes over.
template <bool kCosine> MINIFW_INLINE Floats sine(Floats x) {
  constexpr double kTaylor[] = {1,           -1. / 6,        1. / 120,       -1. / 5040,
                                1. / 362880, -1. / 39916800, 1. / 6227020800};
  using Wide = minifw::Vector<double, 2 * minifw::kVectorBytes>;
  using WideBits = minifw::Vector<std::uint64_t, 2 * minifw::kVectorBytes>;
  Wide wide = __builtin_convertvector(x, Wide), turns = wide * 0.3183098861837907;
  Wide shifted = (kCosine ? turns + 0.5 : turns) + kRounder, whole = shifted - kRounder;
  if (kCosine) whole -= 0.5;
  Wide r = wide - whole * 0x1.921fb544p1 - whole * 1.2154201013012384e-10;  // pi in two parts
  r = (Wide)((WideBits)r ^ (WideBits)shifted << 63);
  Wide square = r * r, sum = square * kTaylor[6] + kTaylor[5];
  MINIFW_UNROLL for (int k = 4; k >= 0; --k) sum = sum * square + kTaylor[k];
  Floats result = __builtin_convertvector(r * sum, Floats);
  if (__builtin_expect(minifw::any_lane(abs(x) > 0x1p20f), false)) {
    float lanes[2][minifw::kLanes];
    minifw::store(lanes[0], x), minifw::store(lanes[1], result);
    for (int k = 0; k < minifw::kLanes; ++k) {
      double far = lanes[0][k];
      if (std::abs(far) > 0x1p20) lanes[1][k] = kCosine ? std::cos(far) : std::sin(far);
    }
    return minifw::load(lanes[1]);
  }
  return result;
}

MINIFW_INLINE Floats sin(Floats x) { return sine<false>(x); }
MINIFW_INLINE Floats cos(Floats x) { return sine<true>(x); }

// 2^n, for the whole number n that adding kRounder has left in the low bits.
MINIFW_INLINE Doubles power_of_two(Doubles shifted) {
  return (Doubles)(((Longs)shifted + 1023) << 52);
}

MINIFW_INLINE Doubles reduced_expm1(Doubles x, Doubles& shifted) {
  shifted = x * 1.4426950408889634 + kRounder;
  Doubles whole = shifted - kRounder;
  Doubles r = x - whole * 0x1.62e42feep-1 - whole * 1.9082149292705877e-10, square = r * r;
  // The even and the odd terms apart, as one chain would be twice as long.
  constexpr double kEven[] = {1. / 2, 1. / 24, 1. / 720, 1. / 40320, 1. / 3628800, 1. / 479001600};
  constexpr double kOdd[] = {1. / 6,      1. / 120,      1. / 5040,
                             1. / 362880, 1. / 39916800, 1. / 6227020800};
  return r + square * (polynomial(square, kEven) + r * polynomial(square, kOdd));
}

MINIFW_INLINE Doubles exp(Doubles x) {
  Doubles shifted, inside = x < -746. ? splat(-746.) : x > 710. ? splat(710.) : x;
  Doubles fraction = 1. + reduced_expm1(inside, shifted);
  Doubles half = (shifted - kRounder) * 0.5 + kRounder;
  return fraction * power_of_two(half) * power_of_two(shifted - half + kRounder);
}

MINIFW_INLINE Doubles expm1(Doubles x) {
  Doubles shifted, inside = x < -50. ? splat(-50.) : x > 710. ? splat(710.) : x;
  Doubles fraction = reduced_expm1(inside, shifted), half = power_of_two(shifted - 1.);
  return shifted == kRounder ? fraction : 2. * (fraction * half + (half - 0.5));
}

// log(1 + f) is f - s (f - z), where s = f / (2 + f) and 2 atanh(s) = s (2 + z).
MINIFW_INLINE Doubles log(Doubles x) {
  constexpr double kSeries[] = {2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                                2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};
  constexpr std::uint64_t kRootHalf = 0x3fe6a09e667f3bcd, kOne = 0x3ff0000000000000;
  Longs bits = (Longs)(x < 0x1p-1022 ? x * 0x1p52 : x) + (kOne - kRootHalf);
  Doubles n = (Doubles)(bits >> 52 | (Longs)splat(kRounder)) - (kRounder + 1023);
  Doubles f = (Doubles)((bits << 12 >> 12) + kRootHalf) - 1., s = f / (2. + f);
  n = x < 0x1p-1022 ? n - 52. : n;
  Doubles rest = s * (f - s * s * polynomial(s * s, kSeries)) - n * 1.9082149292705877e-10;
  Doubles result = n * 0x1.62e42feep-1 + (f - rest);
  return x > 0. ? x == HUGE_VAL ? x : result : x == 0. ? splat(-HUGE_VAL) : splat(double(NAN));
}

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
  return (Doubles)((Longs)(size < 0.55 ? ratio : 1. - ratio) | (Longs)x >> 63 << 63);
}

}  // namespace formulas

#include "../../formulas.h"
