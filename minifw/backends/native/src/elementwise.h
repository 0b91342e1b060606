// Activations and optimizer steps: one pass of a formula from formulas.h over dense arrays.
#pragma once

#include <string_view>

#include "array.h"
#include "parallel.h"
#include "vector_math.h"

namespace minifw {

// Calls body(formula) with the formula of that name, or declines.
template <class Body> py::object with_activation(std::string_view name, const Body& body) {
#define MINIFW_TRY(known) \
  if (name == #known) return body(formulas::activations::known##_{});
  MINIFW_FOR_EACH_ACTIVATION(MINIFW_TRY)
#undef MINIFW_TRY
  return declined();
}

inline py::object activation(py::handle input, std::string_view name, float a, float b) {
  Array<> given(input);
  if (!given) return declined();
  return with_activation(name, [&](auto formula) {
    // A copy that had to be made becomes the result.
    Array<> x = given.as_dense(), result = given.dense() ? x.empty_like() : x;
    {
      py::gil_scoped_release released;
      parallel_vectors(x.size(), 1, [=, source = x.data, target = result.data](Index k, Index n) {
        store(target + k, formula.value(load(source + k, n), a, b), n);
      });
    }
    return result.object();
  });
}

// The op's `backward` is the reference.
inline py::object activation_gradient(py::handle grad, py::handle saved, std::string_view name,
                                      float a, float b) {
  Array<> given(grad), kept(saved);
  if (!given || !kept) return declined();
  return with_activation(name, [&](auto formula) {
    Array<> values = kept.as_dense(), grads = given.as_laid_out(values);
    Array<> result = kept.dense() ? values.empty_like() : values;
    {
      py::gil_scoped_release released;
      parallel_vectors(
          values.size(), 1,
          [=, g = grads.data, source = values.data, target = result.data](Index k, Index n) {
            store(target + k, formula.gradient(load(g + k, n), load(source + k, n), a, b), n);
          });
    }
    return result.object();
  });
}

// Whether an optimizer's state can be updated in the same pass as the parameter. None can.
inline bool updatable_with(const Array<>& state, const Array<>& parameter) {
  return state.object().is_none() || (state.writable() && state.laid_out_like(parameter));
}

inline py::object sgd_step(py::handle parameter, py::handle grad, py::handle velocity, float lr,
                           float weight_decay, float momentum, float inflow, bool nesterov) {
  Array<> values(parameter), given(grad), velocities(velocity);
  if (!values.writable() || !values.dense() || !given || !updatable_with(velocities, values))
    return declined();
  Array<> grads = given.as_laid_out(values);
  const formulas::Sgd sgd{lr, weight_decay, momentum, inflow, bool(velocities), nesterov};
  {
    py::gil_scoped_release released;
    parallel_vectors(values.size(), 1,
                     [sgd, p = values.data, g = grads.data, v = velocities.data](Index k, Index n) {
                       Floats value = load(p + k, n), speed = v ? load(v + k, n) : Floats{};
                       sgd.update(value, load(g + k, n), speed);
                       store(p + k, value, n);
                       if (v) store(v + k, speed, n);
                     });
  }
  return py::none();
}

inline py::object adam_step(py::handle parameter, py::handle grad, py::handle average,
                            py::handle square_average, py::handle square_peak, float step_size,
                            double beta1, double beta2, float square_correction, float eps,
                            float weight_decay, float shrink) {
  Array<> values(parameter), given(grad), firsts(average), seconds(square_average),
      peaks(square_peak);
  if (!values.writable() || !values.dense() || !given || !firsts || !seconds) return declined();
  for (const Array<>* state : {&firsts, &seconds, &peaks}) {
    if (!updatable_with(*state, values)) return declined();
  }
  Array<> grads = given.as_laid_out(values);
  const formulas::Adam adam{
      step_size,         float(beta1), float(1 - beta1), float(beta2), float(1 - beta2),
      square_correction, eps,          weight_decay,     shrink,       bool(peaks)};
  {
    py::gil_scoped_release released;
    parallel_vectors(values.size(), 2,
                     [adam, p = values.data, g = grads.data, m = firsts.data, v = seconds.data,
                      top = peaks.data](Index k, Index n) {
                       Floats value = load(p + k, n), first = load(m + k, n),
                              second = load(v + k, n);
                       Floats peak = top ? load(top + k, n) : Floats{};
                       adam.update(value, load(g + k, n), first, second, peak);
                       store(p + k, value, n);
                       store(m + k, first, n);
                       store(v + k, second, n);
                       if (top) store(top + k, peak, n);
                     });
  }
  return py::none();
}

}  // namespace minifw
