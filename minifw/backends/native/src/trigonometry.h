// Trigonometry, rounding and remainders. The rarer functions are written for doubles alone.
#pragma once

#include "exponentials.h"

namespace formulas {

using minifw::Wide;
using WideBits = minifw::Vector<std::uint64_t, sizeof(Wide)>;
using Longs = Bits<Doubles>;
constexpr double kPi = 3.141592653589793;

// The result, with the C library's values in the few lanes that are beyond a vector's method.
template <class V>
__attribute__((noinline, cold)) V by_lanes(V result, decltype(V{} < V{}) beyond, V x, V y,
                                           double (*function)(double, double)) {
  for (unsigned k = 0; k < sizeof x / sizeof x[0]; ++k) {
    if (beyond[k]) result[k] = function(x[k], y[k]);
  }
  return result;
}
template <class V>
MINIFW_INLINE V mended(V result, decltype(V{} < V{}) beyond, V x, V y,
                       double (*function)(double, double)) {
  return minifw::any_lane((Ints)beyond) ? by_lanes(result, beyond, x, y, function) : result;
}

template <class V> MINIFW_INLINE V rint(V x) {
  V whole = splat(either<V>(0x1p23, 0x1p52));  // from here on all are
  return abs(x) < whole ? copysign(abs(x) + whole - whole, x) : x;
}
template <class V> MINIFW_INLINE V floor(V x) { return rint(x) > x ? rint(x) - 1.f : rint(x); }
template <class V> MINIFW_INLINE V ceil(V x) { return -floor(-x); }
template <class V> MINIFW_INLINE V trunc(V x) { return copysign(floor(abs(x)), x); }

// The first 26 bits, so that the product of two such numbers is exact.
MINIFW_INLINE Doubles leading_half(Doubles x) { return (Doubles)((Longs)x >> 27 << 27); }

template <bool kCosine> double far_sine(double x, double) { return kCosine ? ::cos(x) : ::sin(x); }

// sin(x + pi/2) if `kCosine`, else sin(x). That is ±sin(r) with |r| <= pi/2, which is found and
// summed in double. Beyond 2^20 that is not enough, and the C library takes over.
template <bool kCosine> MINIFW_INLINE Floats sine(Floats x) {
  constexpr auto kTaylor = series<7>(1, [](double c, int k) { return -c / (2 * k * (2 * k + 1)); });
  Wide wide = __builtin_convertvector(x, Wide), turns = wide * 0.3183098861837907;
  Wide shifted = (kCosine ? turns + 0.5 : turns) + kRounder<Doubles>,
       whole = shifted - kRounder<Doubles>;
  if (kCosine) whole -= 0.5;
  Wide r = wide - whole * 0x1.921fb544p1 - whole * 1.2154201013012384e-10;  // pi in two parts
  r = (Wide)((WideBits)r ^ (WideBits)shifted << 63);
  Floats result = __builtin_convertvector(r * polynomial(r * r, kTaylor.of), Floats);
  return mended(result, abs(x) > 0x1p20f, x, x, far_sine<kCosine>);
}

MINIFW_INLINE Floats sin(Floats x) { return sine<false>(x); }
MINIFW_INLINE Floats cos(Floats x) { return sine<true>(x); }

// The sine and the cosine of what is left of x after whole quarter turns, and their number.
template <class V> MINIFW_INLINE Bits<V> quarter_turns(V x, V& sine, V& cosine) {
  constexpr auto kSine = series<kIsFloat<V> ? 4 : 8>(
      -1. / 6, [](double c, int k) { return -c / (2 * k + 2) / (2 * k + 3); });
  constexpr auto kCosine = series<kIsFloat<V> ? 5 : 8>(
      -0.5, [](double c, int k) { return -c / (2 * k + 1) / (2 * k + 2); });
  V shifted = x * Number<V>(2 / kPi) + kRounder<V>, whole = shifted - kRounder<V>;
  V r = x - whole * either<V>(1.5703125, 0x1.921fb544p0);  // pi / 2 in three parts
  r = r - whole * either<V>(4.83751297e-4, 0x1.0b4611a6p-34) -
      whole * either<V>(7.54978995e-8, 0x1.3198a2e037073p-69);
  sine = copysign(r + r * (r * r) * polynomial(r * r, kSine.of), r);
  cosine = 1.f + r * r * polynomial(r * r, kCosine.of);
  return (Bits<V>)shifted;
}

template <bool kCosine> MINIFW_INLINE Doubles sine(Doubles x) {
  Doubles even, odd;
  Longs turns = quarter_turns(x, even, odd) + int(kCosine);
  Doubles result = (Doubles)((Longs)((turns & 1) == 0 ? even : odd) ^ turns >> 1 << 63);
  return mended(result, abs(x) > 0x1p20, x, x, far_sine<kCosine>);
}
MINIFW_INLINE Doubles sin(Doubles x) { return sine<false>(x); }
MINIFW_INLINE Doubles cos(Doubles x) { return sine<true>(x); }

MINIFW_INLINE Doubles tan(Doubles x) {
  Doubles sine, cosine;
  auto is_even = (quarter_turns(x, sine, cosine) & 1) == 0;
  Doubles result = (is_even ? sine : -cosine) / (is_even ? cosine : sine);
  return mended(result, abs(x) > 0x1p20, x, x, [](double x, double) { return std::tan(x); });
}

// By symmetry the angle is at most an eighth of a turn, and after subtracting that a sixteenth.
MINIFW_INLINE Doubles atan2(Doubles y, Doubles x) {
  constexpr auto kExcess =
      series<20>(-1. / 3, [](double, int k) { return (k % 2 ? 1. : -1.) / (2 * k + 3); });
  auto is_steep = abs(y) > abs(x);
  Doubles low = abs(is_steep ? x : y), high = abs(is_steep ? y : x);
  auto is_far = low > 0.41421356 * high;
  Doubles t = (is_far ? low - high : low) / (is_far ? low + high : high);
  Doubles angle = t + t * (t * t) * polynomial(t * t, kExcess.of);
  angle = is_far ? kPi / 4 + (angle + 3.061616997868383e-17) : angle;
  angle = is_steep ? x < 0. ? kPi / 2 + angle : kPi / 2 - angle : x < 0. ? kPi - angle : angle;
  return mended(copysign(angle, y), (high < 0x1p-1000) | (high > 0x1p1022), y, x, std::atan2);
}
MINIFW_INLINE Doubles atan(Doubles x) { return atan2(x, splat(1.)); }
MINIFW_INLINE Doubles asin(Doubles x) { return atan2(x, sqrt((1. - x) * (1. + x))); }
MINIFW_INLINE Doubles acos(Doubles x) { return atan2(sqrt((1. - x) * (1. + x)), x); }

// Far out, these take the exponential of half of x, as that of x overflows before they do.
template <bool kCosine> MINIFW_INLINE Doubles hyperbolic(Doubles x) {
  auto is_far = abs(x) > 700.;
  Doubles t = expm1(is_far ? 0.5 * abs(x) : abs(x)), share = t / (t + 1.);
  Doubles result = is_far ? 0.5 * t * t : kCosine ? 1. + 0.5 * t * share : 0.5 * (t + share);
  return kCosine ? result : copysign(result, x);
}
MINIFW_INLINE Doubles sinh(Doubles x) { return hyperbolic<false>(x); }
MINIFW_INLINE Doubles cosh(Doubles x) { return hyperbolic<true>(x); }

// log(1 + excess), or log(2x) where x is so large that the excess may have overflowed.
MINIFW_INLINE Doubles area(Doubles x, Doubles excess) {
  return log1p(x > 0x1p60 ? x : excess) + (x > 0x1p60 ? splat(kLogTwo) : Doubles{});
}
MINIFW_INLINE Doubles asinh(Doubles x) {
  return copysign(area(abs(x), abs(x) + x * x / (1. + sqrt(1. + x * x))), x);
}
MINIFW_INLINE Doubles acosh(Doubles x) { return area(x, x - 1. + sqrt(x - 1.) * sqrt(x + 1.)); }
MINIFW_INLINE Doubles atanh(Doubles x) {
  return copysign(0.5 * area(Doubles{}, 2. * abs(x) / (1. - abs(x))), x);
}

MINIFW_INLINE Doubles hypot(Doubles x, Doubles y) {
  Doubles square = x * x + y * y;
  auto is_safe = ((square > 0x1p-900) & (square < HUGE_VAL)) | ((x == 0.) & (y == 0.));
  return mended(sqrt(square), ~is_safe, x, y, std::hypot);
}

// With up to 26 bits, the quotient's products with the two halves of y are exact.
MINIFW_INLINE Doubles fmod(Doubles x, Doubles y) {
  Doubles whole = floor(abs(x / y)), head = leading_half(abs(y));
  Doubles rest = abs(x) - whole * head - whole * (abs(y) - head);
  return mended(copysign(rest, x), ~((whole < 0x1p26) & (rest >= 0.)), x, y, std::fmod);
}

template <int kHalf> MINIFW_INLINE Doubles half_of(Floats x) {
  Wide wide = __builtin_convertvector(x, Wide);
  return minifw::load(reinterpret_cast<const double*>(&wide) + kHalf * minifw::kLanes / 2);
}

// Floats go through the function for doubles, and so come out correctly rounded nearly always.
#define MINIFW_IN_DOUBLE(name)                                                             \
  template <class... More> MINIFW_INLINE Floats name(Floats x, More... more) {             \
    Doubles halves[] = {name(half_of<0>(x), half_of<0>(more)...),                          \
                        name(half_of<1>(x), half_of<1>(more)...)};                         \
    Wide wide;                                                                             \
    return std::memcpy(&wide, halves, sizeof wide), __builtin_convertvector(wide, Floats); \
  }
// clang-format off
MINIFW_IN_DOUBLE(acos) MINIFW_IN_DOUBLE(acosh) MINIFW_IN_DOUBLE(asin) MINIFW_IN_DOUBLE(asinh)
MINIFW_IN_DOUBLE(atan) MINIFW_IN_DOUBLE(atan2) MINIFW_IN_DOUBLE(atanh) MINIFW_IN_DOUBLE(cosh)
MINIFW_IN_DOUBLE(fmod) MINIFW_IN_DOUBLE(hypot) MINIFW_IN_DOUBLE(sinh) MINIFW_IN_DOUBLE(tan)
// clang-format on

}  // namespace formulas
