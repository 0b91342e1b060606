// dropout(softmax(scale * q kᵀ + mask)) v and its gradients, for arrays [batch, head, position,
// feature]. A head of the keys and values, which may be of a half type, serves a group of the
// query's heads. Dropout's coins are given.
//
// A task takes a head of the keys and values, packs it once, and goes through its group's queries
// in blocks. Only one block's weights exist at a time, and the backward pass works them out again.
// With a causal mask, a block stops at the last key that it may see. For a few queries nothing is
// packed, and if each head has only one, those of a group make one block.
#pragma once

#include "matmul.h"
#include "softmax.h"
#include "window.h"

namespace minifw {

// All that does not depend on the type of the keys and values.
class Queries {
 protected:
  static constexpr Index kQueries = 48;

  Queries(Array<> query, Array<> mask, bool causal, float scale, Array<bool> keep, float boost,
          Index keys)
      : q_(query), causal_(causal), scale_(scale), boost_(boost), keys_(keys) {
    if (!mask.is_none()) check(mask_.emplace(mask), q_.channels, q_.height, keys);
    if (!keep.is_none()) check_rows(keep_.emplace(keep), q_.channels, q_.height, keys);
  }

  template <class T> static Matrix<T> of(const Images<T>& array, Index head, Index first = 0) {
    return array.plane(head / array.channels, head % array.channels).from(first, 0);
  }

  template <class T>
  void check(const Images<T>& array, Index heads, Index rows, Index columns) const {
    require(array.shape() == Shape{q_.count, heads, rows, columns},
            "attention: shapes do not match");
    require(array.count && heads && rows && columns, "attention: an operand is empty");
  }
  template <class T>
  void check_rows(const Images<T>& array, Index heads, Index rows, Index columns) const {
    check(array, heads, rows, columns);
    require(array.column_stride == 1 || columns == 1, "attention: rows must be contiguous");
  }

  // The number of rows in a block of queries, and of the keys that they may see.
  std::pair<Index, Index> extent(Index first) const {
    Index rows = std::min(kQueries, q_.height - first);
    return {rows, causal_ ? std::min(keys_, first + rows) : keys_};
  }

  // Turns the products of a block of queries with the keys into weights.
  MINIFW_HOT void weigh(Index head, Index first, Matrix<> weights) const {
    auto [rows, seen] = extent(first);
    for (Index i = 0; i < rows; ++i) {
      float* row = &weights.at(i, 0);
      Index own = causal_ ? std::min(seen, first + i + 1) : seen, whole = round_up(own, kLanes);
      Matrix<> mask = mask_ ? of(*mask_, head, first + i) : kZero<>;
      Floats peaks = splat(-kInfinity);
      for_each_vector(0, own, [&](Index k, Index n) {
        Floats scores = load(row + k) * scale_;
        if (mask.column_stride == 1) scores += load(mask.data + k, n);
        for (Index lane = 0; mask_ && mask.column_stride != 1 && lane < n; ++lane) {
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
  }

  // Applies dropout, if there is any, to a block of weights or of their gradients.
  MINIFW_HOT void drop(Index head, Index first, Matrix<> block) const {
    auto [rows, seen] = extent(first);
    for (Index i = 0; keep_ && i < rows; ++i) {
      const bool* coins = of(*keep_, head, first + i).data;
      for_each_vector(0, seen, [=, row = &block.at(i, 0)](Index k, Index n) {
        store(row + k, load(row + k) * (load_bools(coins + k, n) ? splat(boost_) : Floats{}));
      });
    }
  }

  MINIFW_FLAT void through_softmax(float* grad, const float* weights, Index count) const {
    float sum =
        sum_of(count, [=](Index k, Index n) { return load(grad + k, n) * load(weights + k, n); });
    for (Index k = 0; k < count; k += kLanes)
      store(grad + k, (load(grad + k) - sum) * load(weights + k) * scale_);
  }

  Images<> q_;
  std::optional<Images<>> mask_;
  std::optional<Images<bool>> keep_;
  bool causal_;
  float scale_, boost_;
  Index keys_, pitch_ = odd_lines(keys_);
};

template <class S> class Attention : Queries {
 public:
  template <class... Settings>
  Attention(Array<> query, const Array<S>& key, Array<S> value, Settings... settings)
      : Queries(query, settings..., Images<S>(key).height), k_(key), v_(value) {
    check(k_, k_.channels, keys_, q_.width), check(v_, k_.channels, keys_, v_.width);
    if (k_.channels == q_.channels && !k_.channel_stride && !v_.channel_stride)
      k_.channels = v_.channels = 1;  // one head, expanded
    heads_ = k_.count * k_.channels, group_ = q_.channels / k_.channels;
    check(q_, group_ * k_.channels, q_.height, q_.width);
  }

  void forward(Images<> output) {
    check_rows(output, q_.channels, q_.height, v_.width);
    if (q_.height == 1 && !causal_) {
      if (mask_) heads_as_rows(*mask_);
      if (keep_) heads_as_rows(*keep_);
      heads_as_rows(q_), heads_as_rows(output), group_ = 1;
    }
    Index threads = threads_for(cost()), blocks = ceil_div(q_.height, kQueries);
    Index shares = std::min(group_ * blocks, threads / std::gcd(threads, heads_));
    if (heads_ >= 4 * threads) shares = 1;
    run_tasks(heads_ * shares, threads, [&](Index task) {
      Matrix<S> k = of(k_, task / shares).transposed(), v = of(v_, task / shares);
      std::optional<Packed> keys, values;
      if (group_ * q_.height > kFewRows)
        keys.emplace(k, k_.width, keys_), values.emplace(v, keys_, v_.width);
      Scratch<float> space(std::min(kQueries, q_.height) * pitch_);
      for (Index block = task % shares; block < group_ * blocks; block += shares) {
        Index head = task / shares * group_ + block % group_, first = block / group_ * kQueries;
        Matrix<> q = of(q_, head, first), weights{space, pitch_, 1}, y = of(output, head, first);
        auto [rows, seen] = extent(first);
        keys ? keys->multiply(q, rows, q_.width, seen, kZero<>, weights)
             : Product<float, S>{rows, seen, q_.width, q, k, kZero<>, weights}.compute();
        weigh(head, first, weights), drop(head, first, weights);
        values ? values->multiply(weights, rows, seen, v_.width, kZero<>, y)
               : Product<float, S>{rows, v_.width, seen, weights, v, kZero<>, y}.compute();
      }
    });
  }

  // The keys' and values' gradients may have several heads for each of theirs, to be added up.
  void backward(const Images<>& grad, const Images<>& for_q, const Images<>& for_k,
                const Images<>& for_v) const {
    check(grad, q_.channels, q_.height, v_.width);
    check_rows(for_q, q_.channels, q_.height, q_.width);
    Index shares = for_k.channels / k_.channels;
    check_rows(for_k, shares * k_.channels, keys_, k_.width);
    check_rows(for_v, shares * k_.channels, keys_, v_.width);
    run_tasks(heads_ * shares, threads_for(2 * cost()), [&](Index task) {
      Matrix<S> k = of(k_, task / shares), v = of(v_, task / shares);
      const Packed keys(k, keys_, k_.width), turned_keys(k.transposed(), k_.width, keys_),
          turned_values(v.transposed(), v_.width, keys_);
      Scratch<float> space(2 * kQueries * pitch_), sums(keys_ * (k_.width + v_.width), true);
      Matrix<> weights{space, pitch_, 1}, for_scores = weights.from(kQueries, 0);
      Matrix<> key_sums{sums, k_.width, 1}, value_sums{sums + keys_ * k_.width, v_.width, 1};
      for (Index member = task % shares; member < group_; member += shares) {
        for (Index first = 0; first < q_.height; first += kQueries) {
          Index head = task / shares * group_ + member;
          Matrix<> q = of(q_, head, first), g = of(grad, head, first);
          auto [rows, seen] = extent(first);
          turned_keys.multiply(q, rows, q_.width, seen, kZero<>, weights);
          turned_values.multiply(g, rows, v_.width, seen, kZero<>, for_scores);
          weigh(head, first, weights), drop(head, first, for_scores);
          for (Index i = 0; i < rows; ++i)
            through_softmax(&for_scores.at(i, 0), &weights.at(i, 0), seen);
          drop(head, first, weights);
          keys.multiply(for_scores, rows, seen, q_.width, kZero<>, of(for_q, head, first));
          Packed(q, rows, q_.width)
              .multiply(for_scores.transposed(), seen, rows, q_.width, key_sums, key_sums);
          Packed(g, rows, v_.width)
              .multiply(weights.transposed(), seen, rows, v_.width, value_sums, value_sums);
        }
      }
      copy_matrix(key_sums, of(for_k, task), keys_, k_.width);
      copy_matrix(value_sums, of(for_v, task), keys_, v_.width);
    });
  }

 private:
  template <class T> void heads_as_rows(Images<T>& array) const {
    array.channels = k_.channels, array.height = group_;
    array.row_stride = array.channel_stride, array.channel_stride *= group_;
  }

  double cost() const {
    double widths = q_.width + v_.width;
    return heads_ * keys_ * (group_ * q_.height * (2 + widths / 16) + widths / 2);
  }

  Images<S> k_, v_;
  Index heads_, group_;
};

// Calls body(the keys, as an array of their own type).
template <class Body> void with_keys(py::handle key, const Body& body) {
  if (Array<BFloat16> keys{key}) return body(keys);
  if (Array<Float16> keys{key}) return body(keys);
  body(Array<>(key));
}

// `keep` is None, or says which weights survive dropout. Those are multiplied by `boost`.
inline void attend(Array<> query, py::handle key, py::handle value, Array<> mask, bool causal,
                   float scale, Array<bool> keep, float boost, Result<> result) {
  with_keys(key, [&](const auto& keys) {
    Attention(query, keys, {value}, mask, causal, scale, keep, boost).forward(result);
  });
}

inline void attend_backward(Array<> query, py::handle key, py::handle value, Array<> mask,
                            bool causal, float scale, Array<bool> keep, float boost, Array<> grad,
                            Result<> for_query, Result<> for_key, Result<> for_value) {
  with_keys(key, [&](const auto& keys) {
    Attention(query, keys, {value}, mask, causal, scale, keep, boost)
        .backward(grad, for_query, for_key, for_value);
  });
}

}  // namespace minifw
