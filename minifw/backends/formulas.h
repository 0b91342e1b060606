// Formulas on single elements, written once for any number type T: a SIMD vector on the CPU, or a
// plain float on the GPU. Whoever includes this file first declares the functions of <cmath> that it
// calls, and two quicker ones: log1p_of_fraction, for 0 to 1, and quick_erfc.
#pragma once

namespace formulas {

template <class T> struct Lane { using Type = decltype(+T{}[0]); };
template <> struct Lane<float> { using Type = float; };
template <class T> inline T constant(double value) { return typename Lane<T>::Type(value) - T{}; }
template <class T> inline T logistic(T x) { return 1.f / (1.f + exp(-x)); }
template <class T> inline T odds(T p) { return p / (1.f - p); }
template <class T> inline T larger(T x, T y) { return (x > y) | (x != x) ? x : y; }
template <class T> inline T smaller(T x, T y) { return (x < y) | (x != x) ? x : y; }
// 1 - y * y as factors, which keep their digits where y is near 1.
template <class T> inline T tanh_slope(T y) { return (1.f - y) * (1.f + y); }
template <class T> inline T gaussian(T z) { return exp(-z * z); }
template <class T> inline T ramp(T x) {
  return (smaller(larger(x, constant<T>(-3)), constant<T>(3)) + 3.f) * constant<T>(1. / 6);
}
constexpr double kGeluLinear = 1.5957691216057308, kGeluCubic = 0.044715 * kGeluLinear;
template <class T> inline T gelu_logit(T x) {
  return x * (constant<T>(kGeluLinear) + constant<T>(kGeluCubic) * x * x);
}
// The gate's distance from 1 comes from the exponential where a subtraction would cancel.
template <class T> inline T gelu_tanh_slope(T x) {
  T against = exp(-gelu_logit(x)), gate = 1.f / (1.f + against);
  T shut = x > 0.f ? against * gate : 1.f - gate;
  return gate * (1.f + shut * x * (constant<T>(kGeluLinear) + constant<T>(3 * kGeluCubic) * x * x));
}
template <class T> inline T normal_cdf(T x) {
  return 0.5f * quick_erfc(x * constant<T>(-0.7071067811865476));
}
template <class T> inline T normal_density(T x) {
  return constant<T>(0.3989422804014327) * gaussian(x * constant<T>(-0.7071067811865476));
}
template <class T> inline T erf_slope(T x) { return constant<T>(1.1283791670955126) * gaussian(x); }
// Winitzki's estimate, which has three digits, and then Halley's method.
template <class T> inline T inverse_erf(T x) {
  T target = abs(x), depth = -log((1.f - target) * (1.f + target));
  T middle = 4.3307f - 0.5f * depth, y = sqrt(abs(sqrt(middle * middle + 6.8027f * depth) - middle));
  y = target < 0.05f ? 0.886f * target : y;  // there the estimate cancels
  for (int step = sizeof(typename Lane<T>::Type) / 4; step >= 0; --step) {
    T change = (target < 0.7f ? erf(y) - target : (1.f - target) - quick_erfc(y)) / erf_slope(y);
    y -= change / (1.f + y * change);
  }
  return copysign(target == 1.f ? 1.f / (1.f - target) : y, x);
}
// Python's % and //, whose remainder has the sign of the divisor.
template <class T> inline T floored_remainder(T x, T y) {
  T rest = fmod(x, y);
  return rest == 0.f ? copysign(T{}, y) : (rest < 0.f) != (y < 0.f) ? rest + y : rest;
}
template <class T> inline T floored_quotient(T x, T y) {
  T rest = fmod(x, y), times = (x - rest) / y;
  times = (rest != 0.f) & ((rest < 0.f) != (y < 0.f)) ? times - 1.f : times;
  T whole = times - floor(times) > 0.5f ? floor(times) + 1.f : floor(times);
  return y == 0.f ? x / y : times == 0.f ? copysign(T{}, x / y) : whole;
}

// A `light` formula is a few instructions. A `host` one is heavy, and calls a function that only the
// CPU's kernels have.
enum Cost { light, heavy, host };

// Calls F(name, cost, parameters, value) for each elementwise formula. `op` is that op's `forward`,
// and `op_x` its rule for the argument x, with the same parameters. The op is their reference.
// clang-format off
#define MINIFW_FORMULAS(F) \
  F(add,            light, (T x, T y),                x + y) \
  F(add_scaled,     light, (T x, T y, T alpha),       x + y * alpha) \
  F(addcmul,        light, (T x, T y, T z, T value),  x + value * y * z) \
  F(addcdiv,        heavy, (T x, T y, T z, T value),  x + value * y / z) \
  F(sub,            light, (T x, T y),                x - y) \
  F(sub_y,          light, (T grad),                  -grad) \
  F(mul,            light, (T x, T y),                x * y) \
  F(mul_x,          light, (T grad, T y),             grad * y) \
  F(mul_y,          light, (T grad, T x),             grad * x) \
  F(div,            heavy, (T x, T y),                x / y) \
  F(div_x,          heavy, (T grad, T y),             grad / y) \
  F(div_y,          heavy, (T grad, T x, T y),        -grad * (x / y / y)) \
  F(triple_product, light, (T x, T y, T z),           x * y * z) \
  F(lerp,           light, (T start, T end, T weight), abs(weight) < 0.5f ? start + weight * (end - start) : end - (1.f - weight) * (end - start)) \
  F(squared_deviation, light, (T x, T center),           (x - center) * (x - center)) \
  F(squared_deviation_x, light, (T grad, T x, T center),   grad * (2.f * (x - center))) \
  F(maximum,        light, (T x, T y),                larger(x, y)) \
  F(maximum_x,      light, (T grad, T x, T y),        x < y ? T{} : x == y ? grad * 0.5f : grad) \
  F(maximum_y,      light, (T grad, T x, T y),        y < x ? T{} : x == y ? grad * 0.5f : grad) \
  F(minimum,        light, (T x, T y),                smaller(x, y)) \
  F(minimum_x,      light, (T grad, T x, T y),        x > y ? T{} : x == y ? grad * 0.5f : grad) \
  F(minimum_y,      light, (T grad, T x, T y),        y > x ? T{} : x == y ? grad * 0.5f : grad) \
  F(fmax,           light, (T x, T y),                (x >= y) | (y != y) ? x : y) \
  F(fmin,           light, (T x, T y),                (x <= y) | (y != y) ? x : y) \
  F(clamp,          light, (T x, T low, T high),      smaller(larger(x, low), high)) \
  F(clamp_x,        light, (T grad, T x, T low, T high), (x >= low) & (x <= high) ? grad : T{}) \
  F(clamp_min,      light, (T x, T bound),            larger(x, bound)) \
  F(clamp_min_x,    light, (T grad, T x, T bound),    x >= bound ? grad : T{}) \
  F(clamp_max,      light, (T x, T bound),            smaller(x, bound)) \
  F(clamp_max_x,    light, (T grad, T x, T bound),    x <= bound ? grad : T{}) \
  F(nan_to_num,     heavy, (T x, T nan, T posinf, T neginf), x != x ? nan : x - x == 0.f ? x : x > 0.f ? posinf : neginf) \
  F(where,          light, (T x, T y, T condition),   condition != 0.f ? x : y) \
  F(dropout,        light, (T x, T keep, T scale),    x * keep * scale) \
  F(dropout_x,      light, (T grad, T keep, T scale), grad * keep * scale) \
  F(neg,            light, (T x),                     -x) \
  F(neg_x,          light, (T grad),                  -grad) \
  F(sign,           heavy, (T x),                     x > 0.f ? constant<T>(1) : x < 0.f ? constant<T>(-1) : T{}) \
  F(heaviside,      light, (T x, T y),                x == 0.f ? y : x > 0.f ? constant<T>(1) : T{}) \
  F(reciprocal,     heavy, (T x),                     1.f / x) \
  F(abs,            light, (T x),                     abs(x)) \
  F(abs_x,          light, (T grad, T x),             grad * sign_(x)) \
  F(copysign,       light, (T x, T y),                copysign(x, y)) \
  F(round,          light, (T x),                     rint(x)) \
  F(floor,          light, (T x),                     floor(x)) \
  F(ceil,           light, (T x),                     ceil(x)) \
  F(trunc,          light, (T x),                     trunc(x)) \
  F(frac,           light, (T x),                     x - trunc(x)) \
  F(fmod,           heavy, (T x, T y),                fmod(x, y)) \
  F(remainder,      heavy, (T x, T y),                floored_remainder(x, y)) \
  F(floor_divide,   heavy, (T x, T y),                floored_quotient(x, y)) \
  F(trunc_divide,   heavy, (T x, T y),                trunc(x / y)) \
  F(sqrt,           heavy, (T x),                     sqrt(x)) \
  F(sqrt_x,         heavy, (T grad, T y),             grad / (2.f * y)) \
  F(rsqrt,          heavy, (T x),                     1.f / sqrt(x)) \
  F(rsqrt_x,        light, (T grad, T y),             -0.5f * grad * y * y * y) \
  F(power,          host,  (T x, T y),                power(x, y)) \
  F(exp2,           heavy, (T x),                     exp2(x)) \
  F(expm1,          heavy, (T x),                     expm1(x)) \
  F(expm1_x,        light, (T grad, T y),             grad * (y + 1.f)) \
  F(log2,           heavy, (T x),                     log2(x)) \
  F(log10,          heavy, (T x),                     log10(x)) \
  F(exp,            heavy, (T x),                     exp(x)) \
  F(exp_x,          light, (T grad, T y),             grad * y) \
  F(shifted_exp,    heavy, (T x, T peak, T factor),   factor * exp(x - peak)) \
  F(log,            heavy, (T x),                     log(x)) \
  F(log_x,          heavy, (T grad, T x),             grad / x) \
  F(log1p,          heavy, (T x),                     log1p(x)) \
  F(log1p_x,        heavy, (T grad, T x),             grad / (x + 1.f)) \
  F(logaddexp,      heavy, (T x, T y),                larger(x, y) + log1p_of_fraction(exp(x == y ? T{} : -abs(x - y)))) \
  F(logaddexp_x,    heavy, (T grad, T x, T y),        grad * logistic(x - y)) \
  F(logaddexp_y,    heavy, (T grad, T x, T y),        grad * logistic(y - x)) \
  F(logaddexp2,     heavy, (T x, T y),                larger(x, y) + log1p_of_fraction(exp2(x == y ? T{} : -abs(x - y))) * constant<T>(1.4426950408889634)) \
  F(logit,          heavy, (T x, T low, T high),      log(odds(x < low ? low : x > high ? high : x))) \
  F(xlogy,          heavy, (T x, T y),                (x == 0.f) & (y == y) ? T{} : x * log(y)) \
  F(xlog1py,        heavy, (T x, T y),                (x == 0.f) & (y == y) ? T{} : x * log1p(y)) \
  F(entr,           heavy, (T x),                     x == 0.f ? T{} : (x < 0.f ? constant<T>(1) : -x) * log(x < 0.f ? T{} : x)) \
  F(sin,            heavy, (T x),                     sin(x)) \
  F(sin_x,          heavy, (T grad, T x),             grad * cos(x)) \
  F(cos,            heavy, (T x),                     cos(x)) \
  F(cos_x,          heavy, (T grad, T x),             -grad * sin(x)) \
  F(tan,            heavy, (T x),                     tan(x)) \
  F(tan_x,          light, (T grad, T y),             grad * (1.f + y * y)) \
  F(asin,           heavy, (T x),                     asin(x)) \
  F(acos,           heavy, (T x),                     acos(x)) \
  F(atan,           heavy, (T x),                     atan(x)) \
  F(atan_x,         heavy, (T grad, T x),             grad / (1.f + x * x)) \
  F(atan2,          heavy, (T y, T x),                atan2(y, x)) \
  F(hypot,          heavy, (T x, T y),                hypot(x, y)) \
  F(sinh,           heavy, (T x),                     sinh(x)) \
  F(cosh,           heavy, (T x),                     cosh(x)) \
  F(asinh,          heavy, (T x),                     asinh(x)) \
  F(acosh,          heavy, (T x),                     acosh(x)) \
  F(atanh,          heavy, (T x),                     atanh(x)) \
  F(sinc,           host,  (T x),                     sinc(x)) \
  F(erf,            heavy, (T x),                     erf(x)) \
  F(erf_x,          heavy, (T grad, T x),             grad * erf_slope(x)) \
  F(erfc,           heavy, (T x),                     erfc(x)) \
  F(erfinv,         heavy, (T x),                     inverse_erf(x)) \
  F(erfcx,          host,  (T x),                     erfcx(x)) \
  F(ndtr,           host,  (T x),                     ndtr(x)) \
  F(log_ndtr,       host,  (T x),                     log_ndtr(x)) \
  F(ndtri,          host,  (T x),                     ndtri(x)) \
  F(lgamma,         host,  (T x),                     lgamma(x)) \
  F(digamma,        host,  (T x),                     digamma(x)) \
  F(tanh,           heavy, (T x),                     tanh(x)) \
  F(tanh_x,         light, (T grad, T y),             grad * tanh_slope(y)) \
  F(tanh_slope,     light, (T y),                     tanh_slope(y)) \
  F(sigmoid,        heavy, (T x),                     logistic(x)) \
  F(sigmoid_x,      light, (T grad, T y),             grad * y * (1.f - y)) \
  F(relu,           light, (T x),                     x < 0.f ? T{} : x) \
  F(relu_x,         light, (T grad, T y),             y <= 0.f ? T{} : grad) \
  F(leaky_relu,     light, (T x, T slope),            x > 0.f ? x : x * slope) \
  F(leaky_relu_x,   light, (T grad, T x, T slope),    x > 0.f ? grad : grad * slope) \
  F(leaky_relu_slope, light, (T grad, T x),             x > 0.f ? T{} : grad * x) \
  F(hardtanh,       light, (T x, T low, T high),      x < low ? low : x > high ? high : x) \
  F(hardtanh_x,     light, (T grad, T x, T low, T high), (x <= low) | (x >= high) ? T{} : grad) \
  F(hardswish,      light, (T x),                     x * ramp(x)) \
  F(hardswish_x,    heavy, (T grad, T x),             x <= -3.f ? T{} : x >= 3.f ? grad : grad * (x * constant<T>(1. / 3) + 0.5f)) \
  F(elu,            heavy, (T x, T alpha),            x > 0.f ? x : alpha * expm1(x)) \
  F(elu_x,          heavy, (T grad, T x, T alpha),    x > 0.f ? grad : grad * alpha * exp(x)) \
  F(celu,           heavy, (T x, T alpha, T rate),    x > 0.f ? x : alpha * expm1(x * rate)) \
  F(threshold,      light, (T x, T threshold, T value), x <= threshold ? value : x) \
  F(threshold_x,    light, (T grad, T x, T threshold), x <= threshold ? T{} : grad) \
  F(normal_cdf,     heavy, (T x),                     normal_cdf(x)) \
  F(gelu,           heavy, (T x),                     x * normal_cdf(x)) \
  F(gelu_x,         heavy, (T grad, T x),             grad * (normal_cdf(x) + x * normal_density(x))) \
  F(gelu_tanh,      heavy, (T x),                     x * logistic(gelu_logit(x))) \
  F(gelu_tanh_x,    heavy, (T grad, T x),             grad * gelu_tanh_slope(x)) \
  F(silu,           heavy, (T x),                     x * logistic(x)) \
  F(silu_x,         heavy, (T grad, T x),             grad * logistic(x) * (1.f + x * (1.f - logistic(x)))) \
  F(softplus,       heavy, (T x, T beta, T threshold), x * beta > threshold ? x : ((x * beta > 0.f ? x * beta : T{}) + log1p_of_fraction(exp(-abs(x * beta)))) / beta) \
  F(softplus_x,     heavy, (T grad, T x, T beta, T threshold), x * beta > threshold ? grad : grad * logistic(x * beta)) \
  /* These are parts of normalisation, for any layout. */ \
  F(deviation_times, light, (T x, T center, T factor), (x - center) * factor) \
  F(over_spread,    heavy, (T x, T variance, T eps),  x / sqrt(variance + eps)) \
  F(blend,          light, (T running, T value, T keep, T take), keep * running + take * value) \
  F(normalized,     light, (T x, T center, T scale, T shift), (x - center) * scale + shift)
// clang-format on

namespace elementwise {
#define MINIFW_DEFINE(name, cost, parameters, value) \
  template <class T> inline T name##_ parameters { return value; }
MINIFW_FORMULAS(MINIFW_DEFINE)
#undef MINIFW_DEFINE
}  // namespace elementwise

// An optimizer's update has the arguments of its reference kernel: first the arrays, of which the
// second is the gradient and `kept` says whether the last exists, and then the settings.
struct Sgd {
  static constexpr int kArrays = 3, kSettings = 5;
  float lr, weight_decay, momentum, inflow;
  bool nesterov;

  explicit Sgd(const double* s)
      : lr(s[0]), weight_decay(s[1]), momentum(s[2]), inflow(s[3]), nesterov(s[4]) {}

  template <class T> void update(T (&values)[kArrays], bool kept) const {
    auto& [parameter, grad, velocity] = values;
    if (weight_decay != 0) grad += weight_decay * parameter;
    if (kept) {
      velocity = momentum * velocity + inflow * grad;
      grad = nesterov ? grad + momentum * velocity : velocity;
    }
    parameter -= lr * grad;
  }
};

struct Adam {
  static constexpr int kArrays = 5, kSettings = 7;
  float step_size, beta1, rate1, beta2, rate2, square_correction, eps, weight_decay, shrink;

  explicit Adam(const double* s)
      : step_size(s[0]),
        beta1(s[1]),
        rate1(1 - s[1]),
        beta2(s[2]),
        rate2(1 - s[2]),
        square_correction(s[3]),
        eps(s[4]),
        weight_decay(s[5]),
        shrink(s[6]) {}

  template <class T> void update(T (&values)[kArrays], bool kept) const {
    auto& [parameter, grad, average, square_average, square_peak] = values;
    if (weight_decay != 0) grad += weight_decay * parameter;
    average = beta1 * average + rate1 * grad;
    T square = square_average = beta2 * square_average + rate2 * grad * grad;
    if (kept) square = square_peak = square_peak > square ? square_peak : square;
    parameter = shrink * parameter - step_size * average / (sqrt(square) * square_correction + eps);
  }
};

// One step of one unit of a recurrent layer.
//
// `step` takes the input's share of the gates and leaves their activations in its place; advances
// h and c; and sets one value to be kept. `gradient` gets those back with the earlier h, and
// leaves the gradients for both shares of the gates and for the earlier state. That for h lacks
// the part that goes through the weights.
struct LstmCell {
  static constexpr int kGates = 4, kStates = 2;

  template <class T> static void step(T (&gates)[4], T (&from_state)[4], T& h, T& c, T& kept) {
    auto& [admit, keep, candidate, show] = gates;
    admit = logistic(admit + from_state[0]), keep = logistic(keep + from_state[1]);
    candidate = tanh(candidate + from_state[2]), show = logistic(show + from_state[3]);
    kept = c;
    c = keep * c + admit * candidate;
    h = show * tanh(c);
  }

  template <class T>
  static void gradient(T (&gates)[4], T (&for_state)[4], T, T earlier_c, T& for_h, T& for_c) {
    const T admit = gates[0], keep = gates[1], candidate = gates[2], show = gates[3];
    T squashed = tanh(keep * earlier_c + admit * candidate);
    for_c += for_h * show * tanh_slope(squashed);
    for_state[0] = gates[0] = for_c * candidate * admit * (1.f - admit);
    for_state[1] = gates[1] = for_c * earlier_c * keep * (1.f - keep);
    for_state[2] = gates[2] = for_c * admit * tanh_slope(candidate);
    for_state[3] = gates[3] = for_h * squashed * show * (1.f - show);
    for_c *= keep;
    for_h = T{};
  }
};

struct GruCell {
  static constexpr int kGates = 3, kStates = 1;

  template <class T> static void step(T (&gates)[3], T (&from_state)[3], T& h, T&, T& kept) {
    auto& [reset, keep, candidate] = gates;
    reset = logistic(reset + from_state[0]), keep = logistic(keep + from_state[1]);
    kept = from_state[2];
    candidate = tanh(candidate + reset * kept);
    h = candidate + keep * (h - candidate);
  }

  template <class T>
  static void gradient(T (&gates)[3], T (&for_state)[3], T earlier_h, T remembered, T& for_h, T&) {
    const T reset = gates[0], keep = gates[1], candidate = gates[2];
    gates[2] = for_h * (1.f - keep) * tanh_slope(candidate);
    for_state[2] = gates[2] * reset;
    for_state[1] = gates[1] = for_h * (earlier_h - candidate) * keep * (1.f - keep);
    for_state[0] = gates[0] = gates[2] * remembered * reset * (1.f - reset);
    for_h *= keep;
  }
};

template <bool kRectifies> struct PlainCell {
  static constexpr int kGates = 1, kStates = 1;

  template <class T> static void step(T (&gates)[1], T (&from_state)[1], T& h, T&, T&) {
    T sum = gates[0] + from_state[0];
    h = gates[0] = kRectifies ? elementwise::relu_(sum) : tanh(sum);
  }

  template <class T> static void gradient(T (&gates)[1], T (&for_state)[1], T, T, T& for_h, T&) {
    for_state[0] = gates[0] =
        kRectifies ? elementwise::relu_x_(for_h, gates[0]) : elementwise::tanh_x_(for_h, gates[0]);
    for_h = T{};
  }
};

}  // namespace formulas
