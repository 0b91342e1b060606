// softmax(scale * q kᵀ + mask) v and its gradients, for arrays [batch, head, position, feature].
//
// A task takes a head, packs its keys and values once, and goes through its queries in blocks. Only
// one block's weights exist at a time, and the backward pass works them out again. With a causal
// mask, a block stops at the last key that it may see.
#pragma once

#include "matmul.h"
#include "softmax.h"
#include "window.h"

namespace minifw {

class Attention {
 public:
  Attention(py::handle query, py::handle key, py::handle value, py::handle mask, bool causal,
            float scale)
      : q_(Array<>(query)),
        k_(Array<>(key)),
        v_(Array<>(value)),
        mask_(mask.is_none() ? q_ : Images<>(Array<>(mask))),
        masked_(!mask.is_none()),
        causal_(causal),
        scale_(scale),
        keys_(k_.height),
        pitch_(odd_lines(keys_)),
        heads_(q_.count * q_.channels) {
    check(k_, keys_, q_.width), check(v_, keys_, v_.width);
    require(heads_ && q_.height && q_.width && keys_ && v_.width, "attention: an operand is empty");
    if (masked_) check(mask_, q_.height, keys_);
  }

  void forward(const Images<>& output) const {
    check_result(output, q_.height, v_.width);
    Index threads = threads_for(cost()), blocks = ceil_div(q_.height, kQueries);
    Index shares = std::min(blocks, ceil_div(threads, heads_));
    py::gil_scoped_release released;
    run_tasks(heads_ * shares, threads, [&](Index task) {
      Index head = task / shares;
      const Packed keys(of(k_, head).transposed(), k_.width, keys_),
          values(of(v_, head), keys_, v_.width);
      Scratch<float> space(kQueries * pitch_);
      for (Index first = task % shares * kQueries; first < q_.height; first += shares * kQueries) {
        Matrix<> weights{space, pitch_, 1};
        auto [rows, seen] = weigh(head, first, keys, weights);
        values.multiply(weights, rows, seen, v_.width, kZero, of(output, head).from(first, 0));
      }
    });
  }

  void backward(const Images<>& grad, const Images<>& for_q, const Images<>& for_k,
                const Images<>& for_v) const {
    check(grad, q_.height, v_.width), check_result(for_q, q_.height, q_.width);
    check_result(for_k, keys_, k_.width), check_result(for_v, keys_, v_.width);
    py::gil_scoped_release released;
    run_tasks(heads_, threads_for(2 * cost()), [&](Index head) {
      const Packed keys(of(k_, head), keys_, k_.width),
          turned_keys(of(k_, head).transposed(), k_.width, keys_);
      const Packed turned_values(of(v_, head).transposed(), v_.width, keys_);
      Scratch<float> space(2 * kQueries * pitch_), sums(keys_ * (k_.width + v_.width), true);
      Matrix<> weights{space, pitch_, 1}, for_scores = weights.from(kQueries, 0);
      Matrix<> key_sums{sums, k_.width, 1}, value_sums{sums + keys_ * k_.width, v_.width, 1};
      for (Index first = 0; first < q_.height; first += kQueries) {
        auto [rows, seen] = weigh(head, first, turned_keys, weights);
        Matrix<> g = of(grad, head).from(first, 0);
        turned_values.multiply(g, rows, v_.width, seen, kZero, for_scores);
        for (Index i = 0; i < rows; ++i)
          through_softmax(&for_scores.at(i, 0), &weights.at(i, 0), seen);
        keys.multiply(for_scores, rows, seen, q_.width, kZero, of(for_q, head).from(first, 0));
        Packed(of(q_, head).from(first, 0), rows, q_.width)
            .multiply(for_scores.transposed(), seen, rows, q_.width, key_sums, key_sums);
        Packed(g, rows, v_.width)
            .multiply(weights.transposed(), seen, rows, v_.width, value_sums, value_sums);
      }
      copy_matrix(key_sums, of(for_k, head), keys_, k_.width);
      copy_matrix(value_sums, of(for_v, head), keys_, v_.width);
    });
  }

 private:
  static constexpr Index kQueries = 48;
  static constexpr Matrix<> kZero{nullptr, 0, 0};

  static Matrix<> of(const Images<>& array, Index head) {
    return {array.row(head / array.channels, head % array.channels, 0), array.row_stride,
            array.column_stride};
  }

  void check(const Images<>& array, Index rows, Index columns) const {
    require(array.count == q_.count && array.channels == q_.channels && array.height == rows &&
                array.width == columns,
            "attention: shapes do not match");
  }
  void check_result(const Images<>& array, Index rows, Index columns) const {
    check(array, rows, columns);
    require(array.column_stride == 1 || columns == 1,
            "attention: a result's rows must be contiguous");
  }

  double cost() const {
    return double(heads_) * q_.height * keys_ * (2 + (q_.width + v_.width) / 16);
  }

  // Fills in the weights of a block of queries. Returns its number of rows and of keys.
  MINIFW_FLAT std::pair<Index, Index> weigh(Index head, Index first, const Packed& turned_keys,
                                            Matrix<> weights) const {
    Index rows = std::min(kQueries, q_.height - first);
    Index seen = causal_ ? std::min(keys_, first + rows) : keys_;
    turned_keys.multiply(of(q_, head).from(first, 0), rows, q_.width, seen, kZero, weights);
    for (Index i = 0; i < rows; ++i) {
      float* row = &weights.at(i, 0);
      Index own = causal_ ? std::min(seen, first + i + 1) : seen, whole = round_up(own, kLanes);
      Matrix<> mask = masked_ ? of(mask_, head).from(first + i, 0) : kZero;
      Floats peaks = splat(-kInfinity);
      for_each_vector(0, own, [&](Index k, Index n) {
        Floats scores = load(row + k) * scale_;
        if (mask.column_stride == 1) scores += load(mask.data + k, n);
        for (Index lane = 0; masked_ && mask.column_stride != 1 && lane < n; ++lane) {
          scores[lane] += mask.at(0, k + lane);
        }
        store(row + k, scores = first_lanes(scores, n, -kInfinity));
        peaks = scores > peaks ? scores : peaks;
      });
      // A query that may see no key gets zeros, rather than NaN.
      float peak = max_lanes(peaks),
            sum = exponentiate(row, whole, peak == -kInfinity ? 0 : peak, row);
      float factor = sum == 0 ? 0 : 1 / sum;
      for (Index k = 0; k < seen; k += kLanes)
        store(row + k, k < whole ? load(row + k) * factor : Floats{});
    }
    return {rows, seen};
  }

  MINIFW_FLAT void through_softmax(float* grad, const float* weights, Index count) const {
    float sum =
        sum_of(count, [=](Index k, Index n) { return load(grad + k, n) * load(weights + k, n); });
    for (Index k = 0; k < count; k += kLanes) {
      store(grad + k, (load(grad + k) - sum) * load(weights + k) * scale_);
    }
  }

  Images<> q_, k_, v_, mask_;
  bool masked_, causal_;
  float scale_;
  Index keys_, pitch_, heads_;
};

inline void attend(py::handle query, py::handle key, py::handle value, py::handle mask, bool causal,
                   float scale, py::handle result) {
  Attention(query, key, value, mask, causal, scale).forward(Images<>(writable_array(result)));
}

inline void attend_backward(py::handle query, py::handle key, py::handle value, py::handle mask,
                            bool causal, float scale, py::handle grad, py::handle for_query,
                            py::handle for_key, py::handle for_value) {
  Attention(query, key, value, mask, causal, scale)
      .backward(Images<>(Array<>(grad)), Images<>(writable_array(for_query)),
                Images<>(writable_array(for_key)), Images<>(writable_array(for_value)));
}

}  // namespace minifw
