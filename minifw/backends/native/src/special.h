// The error function and its kin, the gamma function's, and powers. With these, all that formulas.h
// calls is declared. `reference/special.py` has the same methods.
#pragma once

#include "trigonometry.h"

namespace formulas {

constexpr double kRootTwo = 1.4142135623730951, kErfSlope = 1.1283791670955126;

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

// erfc(x) exp(x²) for x >= 0. Beyond the interpolation comes the asymptotic series.
MINIFW_INLINE Doubles scaled_erfc(Doubles x) {
  // clang-format off
  constexpr double kScaled[] = {  // as above, in 2t - 1, and up to x = 27.5
      0.5107913526210115, 0.34358034220690703, 0.13973604627803068, 0.01822111575324549,
      -0.010755330944875009, -0.0032395925274316404, 0.0015453060310272823, 4.186479321831803e-4,
      -3.3153674849370577e-4, -1.7184867188001553e-5, 7.223517934760708e-5, -1.7078933544859192e-5,
      -1.0846408508189845e-5, 8.075692410332966e-6, -5.705955414043563e-7, -1.8558445391240837e-6,
      1.0228115596065858e-6, 4.812132885491484e-8, -3.2426138854456947e-7, 1.1823197457456334e-7,
      4.119967446165437e-8, -3.413294231082823e-8, 7.314334019331976e-10, 2.4743188554176288e-9};
  // clang-format on
  constexpr auto kFar = series<8>(kErfSlope / 2, [](double c, int k) { return c * (0.5 - k); });
  Doubles t = 2. / (x + 2.), near = polynomial((2. - x) / (2. + x), kScaled) * t;
  if (minifw::any_lane((Ints)(x > 27.)))
    near = x > 27. ? polynomial(1. / (x * x), kFar.of) / x : near;
  return x == 0. ? splat(1.) : near;
}

// exp(rate x²), where x² is split into an exact part, and one that is too small to need exp.
MINIFW_INLINE Doubles exp_of_square(Doubles x, double rate) {
  Doubles size = clamp(abs(x), 0, 40), head = leading_half(size),
          rest = rate * (size - head) * (size + head);
  return exp(rate * head * head) * (1. + rest * (1. + rest * (0.5 + rest * (1. / 6))));
}

MINIFW_APART Doubles erfc(Doubles x) {
  Doubles tail = scaled_erfc(abs(x)) * exp_of_square(x, -1);
  return x < 0. ? 2. - tail : tail;
}
MINIFW_INLINE Doubles quick_erfc(Doubles x) { return erfc(x); }

MINIFW_INLINE Doubles erf(Doubles x) {
  constexpr auto kRatio =
      series<18>(kErfSlope, [](double c, int k) { return -c * (2 * k - 1) / (k * (2 * k + 1)); });
  Doubles near = x * polynomial(x * x, kRatio.of);
  return minifw::any_lane((Ints)(abs(x) >= 1.)) ? abs(x) < 1. ? near : 1. - erfc(x) : near;
}

MINIFW_APART Doubles erfcx(Doubles x) {
  Doubles tail = scaled_erfc(abs(x));
  return minifw::any_lane((Ints)(x < 0.)) ? x < 0. ? 2. * exp_of_square(x, 1) - tail : tail : tail;
}

MINIFW_APART Doubles ndtr(Doubles x) {
  Doubles tail = 0.5 * scaled_erfc(abs(x) * (kRootTwo / 2)) * exp_of_square(x, -0.5);
  return x < 0. ? tail : 1. - tail;
}

MINIFW_APART Doubles log_ndtr(Doubles x) {
  return x < 0. ? log(0.5 * erfcx(abs(x) * (kRootTwo / 2))) - 0.5 * x * x : log1p(-ndtr(-x));
}

template <class T> inline T inverse_erf(T x);

// In the tails, where 2p - 1 rounds, this is Newton's method on `log_ndtr`.
MINIFW_APART Doubles ndtri(Doubles p) {
  Doubles tail = p < 0.5 ? p : 1. - p, middle = inverse_erf(2. * p - 1.);
  if (!minifw::any_lane((Ints)(tail < 0.02))) return kRootTwo * middle;
  Doubles target = log(tail), y = sqrt(-target - 0.5 * log(-4 * kPi * target));
  for (int step = 0; step < 4; ++step) {
    Doubles ratio = erfcx(y);
    y += (log(0.5 * ratio) - y * y - target) * ratio / kErfSlope;
  }
  return kRootTwo * (tail < 0.02 ? copysign(tail == 0. ? -target : y, p - 0.5) : middle);
}

// Its zeros are exact.
MINIFW_APART Doubles sin_of_pi_times(Doubles x) {
  return sin(kPi * (x - rint(x))) * (2. * rint(0.5 * rint(x)) == rint(x) ? splat(1.) : splat(-1.));
}
MINIFW_INLINE Doubles sinc(Doubles x) {
  return abs(x) < 1e-9 ? splat(1.) : sin_of_pi_times(x) / (kPi * x);
}

// From 10 on, the series in these Bernoulli numbers B2, B4, ... are good for doubles.
constexpr double kBernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                 5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};

// Below 10 it steps by Γ(x + 1) = x Γ(x) to the series about 2, which keeps both roots exact.
MINIFW_APART Doubles lgamma(Doubles x) {
  // clang-format off
  constexpr double kTaylor[] = {  // 1 - γ, and then (-1)^k (ζ(k) - 1) / k
      0.42278433509846713, 0.3224670334241132, -0.0673523010531981, 0.020580808427784546,
      -0.007385551028673986, 0.0028905103307415234, -0.001192753911703261, 5.096695247430425e-4,
      -2.2315475845357939e-4, 9.945751278180853e-5, -4.492623673813314e-5, 2.050721277567069e-5,
      -9.439488275268e-6, 4.374866789907e-6, -2.039215753801e-6, 9.551412130407e-7, -4.492469199e-7,
      2.120718481e-7, -1.004322482e-7, 4.769810169e-8, -2.271109461e-8, 1.083865921e-8, -5.183475e-9,
      2.483675e-9, -1.192140e-9, 5.731367e-10, -2.759523e-10, 1.330476e-10};
  // clang-format on
  constexpr auto kStirling =
      series<8>(1. / 12, [](double, int k) { return kBernoulli[k] / (2 * k + 2) / (2 * k + 1); });
  Doubles size = abs(x), whole = rint(size), z = size - whole, steps = splat(1.);
  for (double k = 2; k < 10; ++k) steps = whole > k ? steps * (z + k) : steps;
  steps = whole == 0. ? size + size * size : steps;
  Doubles logarithm = log((whole == 1.) | (size >= 10.) ? size : steps);
  Doubles near = z * polynomial(z, kTaylor) + (whole < 2. ? 0. - logarithm : logarithm);
  Doubles far = (size - 0.5) * (logarithm - 1.) + 0.41893853320467274 +
                polynomial(1. / (size * size), kStirling.of) / size;
  Doubles direct = size < 10. ? near : far;
  if (!minifw::any_lane((Ints)(x < 0.))) return direct;
  Doubles sine = abs(sin_of_pi_times(x)), reflected = -log(sine / kPi) - log(size) - direct;
  return x < 0. ? sine > 0. ? reflected : splat(HUGE_VAL) : direct;
}

// Below 10 it takes ten steps up, by ψ(x + 1) = ψ(x) + 1 / x.
MINIFW_APART Doubles digamma(Doubles x) {
  constexpr auto kSeries =
      series<8>(1. / 12, [](double, int k) { return kBernoulli[k] / (2 * k + 2); });
  Doubles size = x < 0. ? 1. - x : x, steps{};
  for (double k = 9; k > 0; --k) steps += 1. / (size + k);
  Doubles far = size < 10. ? size + 10. : size, inverse = 1. / far;
  Doubles result = log(far) - inverse * (0.5 + inverse * polynomial(inverse * inverse, kSeries.of));
  result = size < 10. ? result - (steps + 1. / size) : result;
  if (!minifw::any_lane((Ints)(x < 0.))) return result;
  Doubles reflected = result - kPi / tan(kPi * (x - rint(x)));
  return x < 0. ? x == rint(x) ? splat(double(NAN)) : reflected : result;
}

// 2^(y log2 |x|) in double, where the logarithm has digits to spare. Edges go to the C library.
MINIFW_INLINE Floats power(Floats x, Floats y) {
  constexpr auto kLog =
      series<7>(2 / kLogTwo, [](double, int k) { return 2 / kLogTwo / (2 * k + 1); });
  constexpr auto kExp = series<9>(1, [](double c, int k) { return c * kLogTwo / k; });
  constexpr double kShift = kRounder<Doubles> + 1023;  // leaves an exponent's bits
  Wide size = __builtin_convertvector(abs(x), Wide);
  WideBits nearest = (WideBits)(size * kRootTwo) >> 52;  // of the powers of two
  Wide scale = (Wide)(nearest << 52), s = (size - scale) / (size + scale);
  Wide n = (Wide)(nearest | (WideBits)(kRounder<Doubles> - Wide{})) - kShift;
  Wide t = __builtin_convertvector(y, Wide) * (n + s * polynomial(s * s, kLog.of)),
       shifted = t + kShift;
  Wide wide = polynomial(t - (shifted - kShift), kExp.of) * (Wide)((WideBits)shifted << 52);
  Floats result = x == 0.f ? Floats{} : __builtin_convertvector(wide, Floats);
  Ints is_whole = rint(y) == y, is_odd = is_whole & (2.f * rint(0.5f * y) != y);
  Ints fits = x == 0.f ? y > 0.f : abs(__builtin_convertvector(t, Floats)) < 1000.f;
  fits &= (abs(x) < HUGE_VALF) & (is_whole | (x >= 0.f));
  return mended(is_odd ? copysign(result, x) : result, ~fits, x, y, std::pow);
}

MINIFW_INLINE Doubles power(Doubles x, Doubles y) {
  MINIFW_UNROLL for (int k = 0; k < minifw::kLanes / 2; ++k) x[k] = std::pow(x[k], y[k]);
  return x;
}

// clang-format off
MINIFW_IN_DOUBLE(digamma) MINIFW_IN_DOUBLE(erfc) MINIFW_IN_DOUBLE(erfcx) MINIFW_IN_DOUBLE(lgamma)
MINIFW_IN_DOUBLE(log_ndtr) MINIFW_IN_DOUBLE(ndtr) MINIFW_IN_DOUBLE(ndtri) MINIFW_IN_DOUBLE(sinc)
// clang-format on

}  // namespace formulas

#include "../../formulas.h"
