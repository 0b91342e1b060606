// Roots, exponentials and logarithms, on vectors of floats and of doubles. Each keeps NaN, and is
// right at the infinities.
#pragma once

#include "simd.h"

namespace formulas {

using minifw::Doubles;
using minifw::Floats;
using minifw::Ints;
using minifw::splat;

template <class V> using Number = std::decay_t<decltype(V{}[0])>;
template <class V> constexpr bool kIsFloat = std::is_same_v<V, Floats>;
template <class V>
using Bits = minifw::Vector<std::conditional_t<kIsFloat<V>, std::uint32_t, std::uint64_t>>;
template <class V> constexpr Number<V> either(double for_floats, double for_doubles) {
  return kIsFloat<V> ? for_floats : for_doubles;
}

// The bits of a number's fraction, and what is added to its exponent.
template <class V> constexpr int kDigits = either<V>(23, 52);
template <class V> constexpr int kBias = either<V>(127, 1023);
// Adding this leaves a whole number in the low bits. Such a sum is called `shifted`.
template <class V> constexpr auto kRounder = either<V>(0x1.8p23, 0x1.8p52);
// ln 2, and the same in two parts, of which the first times an exponent is exact.
constexpr double kLogTwo = 0.6931471805599453;
template <class V> constexpr auto kLogTwoHead = either<V>(0.693359375, 0x1.62e42feep-1);
template <class V> constexpr auto kLogTwoTail = either<V>(-2.12194440e-4, 1.9082149292705877e-10);

// Horner's rule, with the constant term first. A long one goes in two chains, which can overlap.
template <class V, class T, int Count>
MINIFW_INLINE V polynomial(V x, const T (&coefficients)[Count]) {
  constexpr int kChains = Count > 10 ? 2 : 1;
  V sums[kChains], step = kChains > 1 ? x * x : x;
#pragma GCC unroll 32
  for (int k = Count - 1; k >= 0; --k) {
    V& sum = sums[k % kChains];
    sum = k + kChains < Count ? sum * step + Number<V>(coefficients[k])
                              : Number<V>(coefficients[k]) - V{};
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
  return (V)(((Bits<V>)size & ~(Bits<V>)-V{}) | ((Bits<V>)sign & (Bits<V>)-V{}));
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
template <class V> MINIFW_INLINE V clamp(V x, Number<V> low, Number<V> high) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (kIsFloat<V>) return _mm256_min_ps(splat(high), _mm256_max_ps(splat(low), x));
#endif
  return x < low ? splat(low) : x > high ? splat(high) : x;
}

template <class V> MINIFW_INLINE V power_of_two(V shifted, int more = 0) {
  return (V)(((Bits<V>)shifted + (kBias<V> + more)) << kDigits<V>);
}

// x 2^n, in two steps, so that it overflows and underflows by itself.
template <class V> MINIFW_INLINE V scaled(V x, V shifted) {
  Bits<V> both = (Bits<V>)shifted + 2 * kBias<V>, half = both >> 1;
  return x * (V)(half << kDigits<V>)*(V)((both - half) << kDigits<V>);
}

// For |r| <= ln 2 / 2.
template <class V> MINIFW_INLINE V small_expm1(V r) {
  constexpr auto kTaylor =
      series<kIsFloat<V> ? 6 : 12>(0.5, [](double c, int k) { return c / (k + 2); });
  return r + r * r * polynomial(r, kTaylor.of);
}

// Splits x into n ln 2 + r, and returns exp(r) - 1.
template <class V> MINIFW_INLINE V reduced_expm1(V x, V& shifted) {
  shifted = x * Number<V>(1 / kLogTwo) + kRounder<V>;
  V whole = shifted - kRounder<V>;
  return small_expm1(x - whole * kLogTwoHead<V> - whole * kLogTwoTail<V>);
}

// Masked scores get their zeros without an underflow, which Intel's processors are very slow at.
template <class V> MINIFW_INLINE V exp(V x) {
  constexpr auto kLeast = either<V>(-104, -746);
  V shifted, fraction = 1.f + reduced_expm1(clamp(x, kLeast, either<V>(89, 710)), shifted);
  return scaled(x < kLeast ? V{} : fraction, shifted);
}

template <class V> MINIFW_INLINE V exp2(V x) {
  V inside = clamp(x, either<V>(-152, -1080), kBias<V> + 2), shifted = inside + kRounder<V>;
  return scaled(1.f + small_expm1((inside - (shifted - kRounder<V>)) * Number<V>(kLogTwo)),
                shifted);
}

// It works on half the result, whose power of two is always in range.
template <class V> MINIFW_INLINE V expm1(V x) {
  V shifted, fraction = reduced_expm1(clamp(x, -50, either<V>(89, 710)), shifted);
  V half = power_of_two(shifted, -1);
  return shifted == kRounder<V> ? fraction : 2.f * (fraction * half + (half - 0.5f));
}

// x is 2^n (1 + f), with 1 + f between the square roots of a half and of two. log(1 + f) is then
// f - s (f - z), where s = f / (2 + f) and 2 atanh(s) = s (2 + z).
template <int kBase = 0, class V> MINIFW_INLINE V log(V x) {
  using N = Number<V>;
  constexpr auto kSeries =
      series<kIsFloat<V> ? 4 : 11>(2. / 3, [](double, int k) { return 2. / (2 * k + 3); });
  const Bits<V> root_half = (Bits<V>)splat<N>(0.7071067811865476), one = (Bits<V>)splat<N>(1);
  auto is_subnormal = x < std::numeric_limits<N>::min();
  Bits<V> bits = (Bits<V>)(is_subnormal ? x * either<V>(0x1p23, 0x1p52) : x) + (one - root_half);
  V n = (V)(bits >> kDigits<V> | (Bits<V>)splat(kRounder<V>)) - (kRounder<V> + kBias<V>);
  n = is_subnormal ? n - N(kDigits<V>) : n;
  V f = (V)((bits & ~Bits<V>{} >> (8 * sizeof(N) - kDigits<V>)) + root_half) - 1.f,
    s = f / (2.f + f);
  V rest = s * (f - s * s * polynomial(s * s, kSeries.of));
  V result = n * kLogTwoHead<V> + (f - (rest - n * kLogTwoTail<V>));
  if (kBase == 2) result = n + (f - rest) * N(1 / kLogTwo);
  if (kBase == 10)
    result = n * 0x1.344p-2f + ((f - rest) * N(0.4342944819032518) + n * N(4.605038981195214e-6));
  return x > 0.f ? x == HUGE_VALF ? x : result : x == 0.f ? splat<N>(-HUGE_VALF) : splat<N>(NAN);
}
template <class V> MINIFW_INLINE V log2(V x) { return log<2>(x); }
template <class V> MINIFW_INLINE V log10(V x) { return log<10>(x); }

// The second term makes up for rounding 1 + x.
template <class V> MINIFW_INLINE V log1p(V x) {
  V sum = 1.f + x, lost = (x < 0x1p53f) & (sum > 0.f) ? (x - (sum - 1.f)) / sum : V{};
  return x == 0.f ? x : log(sum) + lost;
}

// For 0 <= x <= 1, as 2 atanh(x / (2 + x)).
MINIFW_INLINE Floats log1p_of_fraction(Floats x) {
  constexpr auto kSeries = series<8>(2, [](double, int k) { return 2. / (2 * k + 1); });
  Floats s = x / (2.f + x);
  return s * polynomial(s * s, kSeries.of);
}
MINIFW_INLINE Doubles log1p_of_fraction(Doubles x) { return log1p(x); }

// Both forms add a small term to an exact one, so that little but the last rounding is left. Near
// saturation the gradient, 1 - tanh², magnifies any more. (tanh(x) - x) / x³ is interpolated in x².
MINIFW_INLINE Floats tanh(Floats x) {
  constexpr float kExcess[] = {-0.333333321f, 0.133331796f,    -0.0539358536f,
                               0.0216153189f, -0.00793380765f, 0.00190950247f};
  Floats shifted, size = clamp(abs(x), 0, 10), square = size * size;
  Floats fraction = reduced_expm1(size + size, shifted), scale = power_of_two(shifted);
  Floats far = 1.f - 2.f / (fraction * scale + (scale + 1.f));
  Floats near = size + size * square * polynomial(square, kExcess);
  return copysign(size < 0.75f ? near : far, x);
}

// With t = expm1(2 |x|), this is t / (t + 2), or further out 1 - 2 / (t + 2).
MINIFW_INLINE Doubles tanh(Doubles x) {
  Doubles shifted, size = abs(x);
  Doubles fraction = reduced_expm1(size > 20. ? splat(40.) : size + size, shifted);
  Doubles scale = power_of_two(shifted), t = fraction * scale + (scale - 1.);
  Doubles ratio = (size < 0.55 ? t : splat(2.)) / (t + 2.);
  return copysign(size < 0.55 ? ratio : 1. - ratio, x);
}

}  // namespace formulas
