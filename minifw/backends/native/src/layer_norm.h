// Layer norm and RMS norm of the rows of a contiguous matrix:
//   y = (x - center) * scale * weight + bias,  scale = 1 / sqrt(mean((x - center)²) + eps),
// where the center is the row's mean, or for RMS norm zero.
#pragma once

#include "softmax.h"

namespace minifw {

template <class T>
MINIFW_INLINE Vector<T> load_or(const T* source, Index k, Index count, int absent) {
  return source ? load(source + k, count) : splat<T>(absent);
}

// Fills `result`, and `moments` with each row's center and scale.
template <class T>
void layer_norm(py::handle input, py::handle weight, py::handle bias, py::handle result,
                py::handle moments, double eps, bool centers) {
  Array<T> x(input), weights(weight), biases(bias), y = writable_array<T>(result),
                                                    kept = writable_array<T>(moments);
  require(has_rows(x) && x.contiguous() && y.laid_out_like(x), "layer_norm: invalid input");
  Index width = x.shape(-1);
  require(weights.is_none_or_vector_of(width) && biases.is_none_or_vector_of(width) &&
              kept.is_matrix_of(x.size() / width, 2),
          "layer_norm: shapes do not match");
  for_each_row(x, 2, [&, w = weights.data, b = biases.data](Index row, Index start) {
    T *from = x.data + start, *to = y.data + start;
    T center =
        centers ? sum_of<T>(width, [=](Index k, Index n) { return load(from + k, n); }) / width : 0;
    double squares = sum_of<T>(width, [=](Index k, Index n) {
      Vector<T> deviation = first_lanes(load(from + k, n) - center, n);
      return deviation * deviation;
    });
    T scale = 1 / std::sqrt(T(squares / width + eps));
    kept.data[2 * row] = center, kept.data[2 * row + 1] = scale;
    for_each_vector<T>(0, width, [=](Index k, Index n) {
      store(to + k,
            (load(from + k, n) - center) * scale * load_or(w, k, n, 1) + load_or(b, k, n, 0), n);
    });
  });
}

// Fills `result` with the input's gradient, and `partial` [parts, 2 * width] with the gradients of
// the weight and the bias from that many runs of rows.
template <class T>
void layer_norm_gradients(py::handle grad, py::handle input, py::handle weight, py::handle moments,
                          py::handle result, py::handle partial, bool centers) {
  Array<T> grads(grad), x(input), weights(weight), kept(moments);
  Array<T> for_input = writable_array<T>(result), sums = writable_array<T>(partial);
  require(has_rows(x) && x.contiguous() && grads.laid_out_like(x) && for_input.laid_out_like(x) &&
              has_rows(sums),
          "layer_norm: invalid gradient");
  Index width = x.shape(-1), rows = x.size() / width, parts = sums.shape(0);
  require(weights.is_none_or_vector_of(width) && kept.is_matrix_of(rows, 2) &&
              sums.is_matrix_of(parts, 2 * width),
          "layer_norm: shapes do not match");
  for_each_row(sums, 2.0 * rows / parts, [&, w = weights.data](Index part, Index start) {
    T *for_weight = sums.data + start, *for_bias = for_weight + width;
    std::fill_n(for_weight, 2 * width, 0);
    for (Index row = rows * part / parts; row < rows * (part + 1) / parts; ++row) {
      T *g = grads.data + row * width, *from = x.data + row * width,
        *to = for_input.data + row * width;
      T center = kept.data[2 * row], scale = kept.data[2 * row + 1];
      auto normalized = [=](Index k, Index n) { return (load(from + k, n) - center) * scale; };
      auto weighted = [=](Index k, Index n) { return load(g + k, n) * load_or(w, k, n, 1); };
      T offset = centers ? sum_of<T>(width, weighted) / width : 0;
      T slope = sum_of<T>(width,
                          [=](Index k, Index n) {
                            return first_lanes(weighted(k, n) * normalized(k, n), n);
                          }) /
                width;
      for_each_vector<T>(0, width, [=](Index k, Index n) {
        Vector<T> own = load(g + k, n), unit = normalized(k, n);
        store(to + k, (weighted(k, n) - offset - unit * slope) * scale, n);
        store(for_weight + k, load(for_weight + k, n) + own * unit, n);
        store(for_bias + k, load(for_bias + k, n) + own, n);
      });
    }
  });
}

}  // namespace minifw
