// Elementwise formulas, written once for any number type T: a SIMD vector on the CPU, or a plain
// float on the GPU. Whoever includes this file first declares exp, expm1, log1p, tanh, erfc, sqrt
// and abs for T. `a` and `b` are an activation's parameters.
#pragma once

namespace formulas {

template <class T> inline T constant(float value) { return T{} + value; }
template <class T> inline T logistic(T x) { return 1.f / (1.f + exp(-x)); }
template <class T> inline T normal_probability(T x) { return 0.5f * erfc(x * -0.70710678f); }

// `gradient` gets what the op saves: the output `y`, or else the input `x`.
#define MINIFW_ACTIVATION(name, saved, value_of_x, gradient_of_saved)               \
  struct name {                                                                     \
    template <class T> static T value(T x, float a, float b) { return value_of_x; } \
    template <class T> static T gradient(T grad, T saved, float a, float b) {       \
      return gradient_of_saved;                                                     \
    }                                                                               \
  };

// clang-format off
namespace activations {
MINIFW_ACTIVATION(abs_, x, abs(x), grad * (x > 0.f ? constant<T>(1) : x < 0.f ? constant<T>(-1) : T{}))
MINIFW_ACTIVATION(elu_, x, x > 0.f ? x : a * expm1(x), x > 0.f ? grad : grad * a * exp(x))
MINIFW_ACTIVATION(gelu_, x, x * normal_probability(x),
                  grad * (normal_probability(x) + x * 0.39894228f * exp(-0.5f * x * x)))
MINIFW_ACTIVATION(hardtanh_, x, x < a ? constant<T>(a) : x > b ? constant<T>(b) : x,
                  (x <= a) | (x >= b) ? T{} : grad)
MINIFW_ACTIVATION(leaky_relu_, x, x > 0.f ? x : x * a, x > 0.f ? grad : grad * a)
MINIFW_ACTIVATION(relu_, y, x < 0.f ? T{} : x, y <= 0.f ? T{} : grad)
MINIFW_ACTIVATION(sigmoid_, y, logistic(x), grad * y * (1.f - y))
MINIFW_ACTIVATION(silu_, x, x * logistic(x), grad * logistic(x) * (1.f + x * (1.f - logistic(x))))
MINIFW_ACTIVATION(softplus_, x,
                  x * a > b ? x : ((x * a > 0.f ? x * a : T{}) + log1p(exp(-abs(x * a)))) / a,
                  x * a > b ? grad : grad * logistic(x * a))
MINIFW_ACTIVATION(sqrt_, y, sqrt(x), grad / (2.f * y))
MINIFW_ACTIVATION(tanh_, y, tanh(x), grad * (1.f - y * y))
}  // namespace activations

// Calls X(name) for each activation above.
#define MINIFW_FOR_EACH_ACTIVATION(X) \
  X(abs) X(elu) X(gelu) X(hardtanh) X(leaky_relu) X(relu) X(sigmoid) X(silu) X(softplus) X(sqrt) X(tanh)
// clang-format on

struct Sgd {
  float lr, weight_decay, momentum, inflow;
  bool has_velocity, nesterov;

  template <class T> void update(T& parameter, T grad, T& velocity) const {
    if (weight_decay != 0) grad += weight_decay * parameter;
    if (has_velocity) {
      velocity = momentum * velocity + inflow * grad;
      grad = nesterov ? grad + momentum * velocity : velocity;
    }
    parameter -= lr * grad;
  }
};

struct Adam {
  // A rate is 1 - beta, worked out in double precision.
  float step_size, beta1, rate1, beta2, rate2, square_correction, eps, weight_decay, shrink;
  bool has_peak;

  template <class T>
  void update(T& parameter, T grad, T& average, T& square_average, T& square_peak) const {
    if (weight_decay != 0) grad += weight_decay * parameter;
    average = beta1 * average + rate1 * grad;
    T square = square_average = beta2 * square_average + rate2 * grad * grad;
    if (has_peak) square = square_peak = square_peak > square ? square_peak : square;
    parameter = shrink * parameter - step_size * average / (sqrt(square) * square_correction + eps);
  }
};

}  // namespace formulas
