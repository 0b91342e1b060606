// Softmax along the last axis of a contiguous array, and cross-entropy. A row stays in the L1 cache
// between its passes.
#pragma once

#include "exponentials.h"
#include "parallel.h"

namespace minifw {

constexpr float kInfinity = __builtin_inff();

// Calls body(row, where it starts) for each row of a contiguous matrix.
template <class Body> void for_each_row(Index rows, Index width, double passes, const Body& body) {
  parallel_for(rows, passes * (width + 32), [&](Index begin, Index end) MINIFW_FLAT {
    for (Index row = begin; row < end; ++row) body(row, row * width);
  });
}

template <class T> bool has_rows(const Array<T>& x) { return x && x.ndim() && x.size(); }

// It passes over NaN, which then reaches the sum of the exponentials by itself.
MINIFW_INLINE float peak_of(const float* row, Index width) {
  Floats peak = splat(-kInfinity), other = peak;  // two chains, as in `sum_of`
  for_each_vector(0, width, [&](Index k, Index n) {
    Floats values = first_lanes(load(row + k, n), n, -kInfinity);
    peak = std::exchange(other, values > peak ? values : peak);
  });
  return max_lanes(other > peak ? other : peak);
}

// The sum of exp(row - peak). The terms go to `terms`, if that is given.
MINIFW_INLINE float exponentiate(const float* row, Index width, float peak, float* terms) {
  return sum_of(width, [=](Index k, Index n) {
    Floats term = first_lanes(formulas::exp(load(row + k, n) - peak), n);
    if (terms) store(terms + k, term, n);
    return term;
  });
}

template <bool kLogarithm> py::object softmax(Array<> given) {
  if (!has_rows(given)) return declined();
  Array<> x = given.as_contiguous(), result = x.empty_like(NPY_CORDER);
  Index width = x.shape(-1);
  for_each_row(x.size() / width, width, 3, [&](Index, Index start) {
    float *from = x.data + start, *to = result.data + start, peak = peak_of(from, width);
    float sum = exponentiate(from, width, peak, kLogarithm ? nullptr : to);
    float scale = kLogarithm ? std::log(sum) : 1 / sum;
    for_each_vector(0, width, [=](Index k, Index n) {
      store(to + k, kLogarithm ? load(from + k, n) - peak - scale : load(to + k, n) * scale, n);
    });
  });
  return result;
}

// The op's `backward` is the reference.
template <bool kLogarithm> py::object softmax_gradient(Array<> given, Array<> saved) {
  if (!has_rows(saved) || !given) return declined();
  Array<> y = saved.as_contiguous(), grads = given.as_laid_out(y),
          result = y.empty_like(NPY_CORDER);
  Index width = y.shape(-1);
  for_each_row(y.size() / width, width, 2, [&](Index, Index start) {
    float *g = grads.data + start, *from = y.data + start, *to = result.data + start;
    float sum = sum_of(width, [=](Index k, Index n) {
      return kLogarithm ? load(g + k, n) : load(g + k, n) * load(from + k, n);
    });
    for_each_vector(0, width, [=](Index k, Index n) {
      Floats value = load(from + k, n), own = load(g + k, n);
      store(to + k, kLogarithm ? own - formulas::exp(value) * sum : value * (own - sum), n);
    });
  });
  return result;
}

// The loss, and for each row its peak, the logarithm of its sum, and its share of the loss.
inline py::object cross_entropy(Array<> given, Array<Index> labels, Array<> weights,
                                Index ignore_index, const std::string& reduction) {
  if (!has_rows(given) || given.ndim() != 2 || !labels.is_vector_of(given.shape(0)) ||
      !weights.is_none_or_vector_of(given.shape(1))) {
    return declined();
  }
  Index rows = given.shape(0), classes = given.shape(1);
  auto is_valid = [=](Index label) {
    return label == ignore_index || (0 <= label && label < classes);
  };
  if (!std::all_of(labels.data, labels.data + rows, is_valid)) return declined();  // to explain
  Array<> x = given.as_contiguous(), losses = Array<>::empty({rows}),
          memo = Array<>::empty({rows, 3});
  for_each_row(rows, classes, 2, [&](Index row, Index start) {
    float *from = x.data + start, *kept = memo.data + 3 * row;
    Index label = labels.data[row];
    bool counts = label != ignore_index && is_valid(label);
    kept[0] = peak_of(from, classes);
    kept[1] = std::log(exponentiate(from, classes, kept[0], nullptr));
    kept[2] = !counts ? 0 : weights ? weights.data[label] : 1;
    losses.data[row] = counts ? (kept[1] - (from[label] - kept[0])) * kept[2] : 0;
  });
  if (reduction == "none") return py::make_tuple(losses, memo);
  double sum = 0, shares = 0;
  for (Index row = 0; row < rows; ++row) sum += losses.data[row], shares += memo.data[3 * row + 2];
  for (Index row = 0; reduction == "mean" && row < rows; ++row) {
    if (labels.data[row] != ignore_index) memo.data[3 * row + 2] /= shares;
  }
  auto loss = Array<>::empty(0, nullptr);
  *loss.data = reduction == "mean" ? sum / shares : sum;
  return py::make_tuple(loss, memo);
}

inline py::object cross_entropy_gradients(Array<> grads, py::handle /*needs*/, Array<> memo,
                                          Array<> given, Array<Index> labels, py::args) {
  if (!has_rows(given) || given.ndim() != 2 || !memo.is_matrix_of(given.shape(0), 3) || !grads ||
      !labels.is_vector_of(given.shape(0)) || grads.ndim() > 1 ||
      (grads.ndim() && grads.size() != labels.size())) {
    return declined();
  }
  Array<> x = given.as_contiguous(), result = x.empty_like(NPY_CORDER);
  Index classes = x.shape(1), step = grads.ndim() ? grads.stride(0) : 0;
  for_each_row(x.shape(0), classes, 2, [&](Index row, Index start) {
    float *from = x.data + start, *to = result.data + start, *kept = memo.data + 3 * row;
    float peak = kept[0], log_sum = kept[1], share = kept[2] ? grads.data[row * step] * kept[2] : 0;
    for_each_vector(0, classes, [=](Index k, Index n) {
      store(to + k, formulas::exp(load(from + k, n) - peak - log_sum) * share, n);
    });
    if (Index label = labels.data[row]; 0 <= label && label < classes) to[label] -= share;
  });
  return py::make_tuple(result);
}

}  // namespace minifw
