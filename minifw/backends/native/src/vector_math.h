// The functions that formulas.h needs, beyond those of exponentials.h. The rarer ones are written
// for doubles alone. Floats go through those, and so come out correctly rounded nearly always.
#pragma once

#include <array>

#include "exponentials.h"

namespace formulas {

using Wide = minifw::Vector<double, 2 * minifw::kVectorBytes>;  // as many lanes as Floats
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
  V whole = V{} + (sizeof x[0] == sizeof(float) ? 0x1p23f : 0x1p52f);  // from here on all are
  return abs(x) < whole ? copysign(abs(x) + whole - whole, x) : x;
}
template <class V> MINIFW_INLINE V floor(V x) { return rint(x) > x ? rint(x) - 1.f : rint(x); }
template <class V> MINIFW_INLINE V ceil(V x) { return -floor(-x); }
template <class V> MINIFW_INLINE V trunc(V x) { return copysign(floor(abs(x)), x); }

// erfc(x) exp(x²) / t is nearly flat in t = 2 / (x + 2), and is interpolated up to x = 11. Far out,
// exp magnifies the rounding of x², as it does that of any x that has been computed.
MINIFW_INLINE Floats quick_erfc(Floats x) {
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
  return abs(x) < 1.f ? x * polynomial(x * x, kRatio) : 1.f - quick_erfc(x);
}

inline __attribute__((noinline)) Doubles erfc(Doubles x) {
  // clang-format off
  constexpr double kScaled[] = {  // as above, in 2t - 1, and up to x = 27.5
      0.5107913526210115, 0.34358034220690703, 0.13973604627803068, 0.01822111575324549,
      -0.010755330944875009, -0.0032395925274316404, 0.0015453060310272823, 4.186479321831803e-4,
      -3.3153674849370577e-4, -1.7184867188001553e-5, 7.223517934760708e-5, -1.7078933544859192e-5,
      -1.0846408508189845e-5, 8.075692410332966e-6, -5.705955414043563e-7, -1.8558445391240837e-6,
      1.0228115596065858e-6, 4.812132885491484e-8, -3.2426138854456947e-7, 1.1823197457456334e-7,
      4.119967446165437e-8, -3.413294231082823e-8, 7.314334019331976e-10, 2.4743188554176288e-9};
  // clang-format on
  Doubles size = abs(x) > 28. ? splat(28.) : abs(x), t = 2. / (size + 2.);
  // x² is split into an exact part, and one that is too small to need exp.
  Doubles head = (Doubles)((Longs)size >> 27 << 27), rest = (head - size) * (head + size);
  Doubles tail = polynomial((2. - size) / (2. + size), kScaled) * t * exp(-head * head);
  tail += tail * rest * (1. + rest * (0.5 + rest * (1. / 6)));
  return x < 0. ? 2. - tail : x == 0. ? splat(1.) : tail;
}
MINIFW_INLINE Doubles quick_erfc(Doubles x) { return erfc(x); }

MINIFW_INLINE Doubles erf(Doubles x) {
  constexpr auto kRatio = series<18>(
      1.1283791670955126, [](double c, int k) { return -c * (2 * k - 1) / (k * (2 * k + 1)); });
  Doubles near = x * polynomial(x * x, kRatio.of);
  return minifw::any_lane((Ints)(abs(x) >= 1.)) ? abs(x) < 1. ? near : 1. - erfc(x) : near;
}

inline double far_sine(double x, double) { return std::sin(x); }
inline double far_cosine(double x, double) { return std::cos(x); }

// sin(x + pi/2) if `kCosine`, else sin(x). That is ±sin(r) with |r| <= pi/2, which is found and
// summed in double. Beyond 2^20 that is not enough, and the C library takes over.
template <bool kCosine> MINIFW_INLINE Floats sine(Floats x) {
  constexpr double kTaylor[] = {1,           -1. / 6,        1. / 120,       -1. / 5040,
                                1. / 362880, -1. / 39916800, 1. / 6227020800};
  using WideBits = minifw::Vector<std::uint64_t, 2 * minifw::kVectorBytes>;
  Wide wide = __builtin_convertvector(x, Wide), turns = wide * 0.3183098861837907;
  Wide shifted = (kCosine ? turns + 0.5 : turns) + kRounder, whole = shifted - kRounder;
  if (kCosine) whole -= 0.5;
  Wide r = wide - whole * 0x1.921fb544p1 - whole * 1.2154201013012384e-10;  // pi in two parts
  r = (Wide)((WideBits)r ^ (WideBits)shifted << 63);
  Wide square = r * r, sum = square * kTaylor[6] + kTaylor[5];
  MINIFW_UNROLL for (int k = 4; k >= 0; --k) sum = sum * square + kTaylor[k];
  Floats result = __builtin_convertvector(r * sum, Floats);
  return mended(result, abs(x) > 0x1p20f, x, x, kCosine ? far_cosine : far_sine);
}

MINIFW_INLINE Floats sin(Floats x) { return sine<false>(x); }
MINIFW_INLINE Floats cos(Floats x) { return sine<true>(x); }

// The sine and the cosine of what is left of x after whole quarter turns, and their number.
MINIFW_INLINE Longs quarter_turns(Doubles x, Doubles& sine, Doubles& cosine) {
  constexpr auto kSine =
      series<8>(-1. / 6, [](double c, int k) { return -c / (2 * k + 2) / (2 * k + 3); });
  constexpr auto kCosine =
      series<8>(-0.5, [](double c, int k) { return -c / (2 * k + 1) / (2 * k + 2); });
  Doubles shifted = x * (2 / kPi) + kRounder, whole = shifted - kRounder;
  Doubles r = x - whole * 0x1.921fb544p0 - whole * 0x1.0b4611a6p-34 - whole * 0x1.3198a2e037073p-69;
  sine = copysign(r + r * (r * r) * polynomial(r * r, kSine.of), r);
  cosine = 1. + r * r * polynomial(r * r, kCosine.of);
  return (Longs)shifted;
}

template <bool kCosine> MINIFW_INLINE Doubles sine(Doubles x) {
  Doubles even, odd;
  Longs turns = quarter_turns(x, even, odd) + int(kCosine);
  Doubles result = (Doubles)((Longs)((turns & 1) == 0 ? even : odd) ^ turns >> 1 << 63);
  return mended(result, abs(x) > 0x1p20, x, x, kCosine ? far_cosine : far_sine);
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

// This is right only for numbers that are floats.
MINIFW_INLINE Doubles fmod(Doubles x, Doubles y) {
  Doubles whole = trunc(x / y);  // with up to 29 bits, its product with y is exact
  auto is_exact = (abs(whole) < 0x1p29) & (abs(y) < HUGE_VAL);
  return mended(copysign(x - whole * y, x), ~is_exact, x, y, std::fmod);
}

template <int kHalf> MINIFW_INLINE Doubles half_of(Floats x) {
  Wide wide = __builtin_convertvector(x, Wide);
  return minifw::load(reinterpret_cast<const double*>(&wide) + kHalf * minifw::kLanes / 2);
}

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
MINIFW_IN_DOUBLE(erfc) MINIFW_IN_DOUBLE(fmod) MINIFW_IN_DOUBLE(hypot) MINIFW_IN_DOUBLE(sinh)
MINIFW_IN_DOUBLE(tan)
// clang-format on

}  // namespace formulas

#include "../../formulas.h"
