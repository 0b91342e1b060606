// One direction of one recurrent layer, over all of its steps.
//
// The steps lie one after another, each with a row for every sequence that reaches it. At each
// step a task takes some of the hidden units: it multiplies the state by their weights, which were
// packed once and stay in its cache, and runs the cell of formulas.h on the products.
#pragma once

#include "matmul.h"

namespace minifw {

template <class Cell> class Recurrence {
 public:
  // `gates` has the input's share, and then the activations. `earlier` and `kept` get the h that
  // each row starts from, and the value that its cell keeps.
  Recurrence(Array<> weight, Array<> gates, Array<> earlier, Array<> kept,
             const std::vector<Index>& sizes, bool reverse)
      : weight_(weight), gates_(gates), earlier_(earlier), kept_(kept) {
    require(weight_.contiguous() && weight_.ndim() == 2 && weight_.size() && !sizes.empty() &&
                std::is_sorted(sizes.rbegin(), sizes.rend()) && sizes.back() > 0,
            "recurrence: invalid weight or sizes");
    units_ = weight_.shape(1), width_ = kGates * units_, batch_ = sizes[0];
    for (Index size : sizes) steps_.push_back({rows_, size}), rows_ += size;
    if (reverse) std::reverse(steps_.begin(), steps_.end());
    require(weight_.shape(0) == width_ && gates_.is_matrix_of(rows_, width_) &&
                earlier_.is_matrix_of(rows_, units_) && kept_.is_matrix_of(rows_, units_),
            "recurrence: shapes do not match");
    threads_ = threads_for(double(width_) * (batch_ + 3) * (4 + units_ / 8));
    slices_ = std::min(threads_, ceil_div(units_, kWidth));
  }

  // `result` gets each row's h. Below those it has the state, which this advances.
  void forward(const Array<>& bias, const Array<>& result) const {
    require(bias.is_none_or_vector_of(width_) && has_outputs(result),
            "recurrence: invalid bias or result");
    const WithoutGil scope;
    Index pitch = Panels<>::size(units_, units_);
    Scratch<float> packed(kGates * pitch), products(batch_ * width_);
    const Matrix<> h{result.data + rows_ * units_, units_, 1}, earlier{earlier_.data, units_, 1};
    copy_matrix(h, earlier.from(steps_[0].first, 0), steps_[0].size, units_);
    for (std::size_t t = 0; t < steps_.size(); ++t) {
      in_slices([&, step = steps_[t]](Index unit, Index count) {
        for (Index g = 0, column = unit; g < kGates; ++g, column += units_) {
          Panels<> panels = Panels<>::packed(packed + g * pitch, units_).from(unit);
          if (!t) panels.pack({weight_.data + column * units_, 1, units_}, units_, count);
          prefetch({gates_.data + step.first * width_ + column, width_, 1}, step.size, count);
          panels.multiply(earlier.from(step.first, 0), step.size, units_, count,
                          bias ? Matrix<>{bias.data + column, 0, 1} : kZero<>,
                          {products + column, width_, 1});
        }
        advance(step, unit, count, products, result.data);
        if (t + 1 < steps_.size()) {
          copy_matrix(h.from(0, unit), earlier.from(steps_[t + 1].first, unit), steps_[t + 1].size,
                      count);
        }
      });
    }
  }

  // `grad` is like the result, and its state rows become the first state's gradient. The other two
  // get the gradients for the input's and the state's share of the gates, and may be one array.
  void backward(const Array<>& grad, const Array<>& for_input, const Array<>& for_state) const {
    require(has_outputs(grad) && for_input.is_matrix_of(rows_, width_) &&
                for_state.is_matrix_of(rows_, width_),
            "recurrence: invalid gradient");
    const WithoutGil scope;
    Scratch<float> packed(Panels<>::size(width_, units_));
    const Matrix<> for_h{grad.data + rows_ * units_, units_, 1};
    for (Index t = steps_.size(), last = t; t >= 0; --t) {
      in_slices([&](Index unit, Index count) {
        Panels<> panels = Panels<>::packed(packed, width_).from(unit);
        if (t == last) panels.pack({weight_.data + unit, units_, 1}, width_, count);
        for (Index g = 0; t > 0 && g < kGates; ++g) {
          prefetch({gates_.data + steps_[t - 1].first * width_ + g * units_ + unit, width_, 1},
                   steps_[t - 1].size, count);
        }
        if (t < last) {
          panels.multiply({for_state.data + steps_[t].first * width_, width_, 1}, steps_[t].size,
                          width_, count, for_h.from(0, unit), for_h.from(0, unit));
        }
        if (t > 0) go_back(steps_[t - 1], unit, count, grad.data, for_input.data, for_state.data);
      });
    }
  }

 private:
  static constexpr Index kGates = Cell::kGates, kWidth = Panels<>::kWidth;
  struct Step {
    Index first, size;
  };

  bool has_outputs(const Array<>& array) const {
    return array.is_matrix_of(rows_ + Cell::kStates * batch_, units_);
  }

  template <class Body> void in_slices(const Body& body) const {
    auto start = [&](Index k) {
      return std::min(units_, ceil_div(units_, kWidth) * k / slices_ * kWidth);
    };
    run_tasks(slices_, threads_, [&](Index k) { body(start(k), start(k + 1) - start(k)); });
  }

  MINIFW_FLAT void advance(Step step, Index unit, Index count, const float* products,
                           float* result) const {
    for (Index i = 0, row = step.first; i < step.size; ++i, ++row) {
      float *gates = gates_.data + row * width_, *kept = kept_.data + row * units_;
      float *h = result + (rows_ + i) * units_, *c = h + (Cell::kStates - 1) * batch_ * units_;
      for_each_vector(unit, unit + count, [&, units = units_](Index k, Index n) {
        Floats own[kGates], from_state[kGates], new_h = load(h + k, n), new_c = load(c + k, n),
                                                extra{};
        MINIFW_UNROLL for (Index g = 0; g < kGates; ++g) {
          own[g] = load(gates + g * units + k, n),
          from_state[g] = load(products + i * width_ + g * units + k, n);
        }
        Cell::step(own, from_state, new_h, new_c, extra);
        MINIFW_UNROLL for (Index g = 0; g < kGates; ++g) store(gates + g * units + k, own[g], n);
        store(c + k, new_c, n), store(h + k, new_h, n);  // in this order, as they may be one
        store(result + row * units + k, new_h, n), store(kept + k, extra, n);
      });
    }
  }

  MINIFW_FLAT void go_back(Step step, Index unit, Index count, float* grad, float* for_input,
                           float* for_state) const {
    for (Index i = 0, row = step.first; i < step.size; ++i, ++row) {
      float *h = grad + (rows_ + i) * units_, *c = h + (Cell::kStates - 1) * batch_ * units_;
      const Index units = units_, gate = row * width_, at = row * units_;
      for_each_vector(unit, unit + count, [&](Index k, Index n) {
        Floats own[kGates], through_state[kGates];
        Floats for_h = load(h + k, n) + load(grad + at + k, n), for_c = load(c + k, n);
        MINIFW_UNROLL for (Index g = 0; g < kGates; ++g) own[g] =
            load(gates_.data + gate + g * units + k, n);
        Cell::gradient(own, through_state, load(earlier_.data + at + k, n),
                       load(kept_.data + at + k, n), for_h, for_c);
        MINIFW_UNROLL for (Index g = 0; g < kGates; ++g) {
          store(for_input + gate + g * units + k, own[g], n);
          if (for_state != for_input) store(for_state + gate + g * units + k, through_state[g], n);
        }
        store(c + k, for_c, n), store(h + k, for_h, n);
      });
    }
  }

  Array<> weight_, gates_, earlier_, kept_;
  std::vector<Step> steps_;  // in the order of time
  Index units_, width_, batch_, rows_ = 0, threads_, slices_;
};

template <class Body> void with_cell(const std::string& mode, const Body& body) {
  if (mode == "LSTM") return body(formulas::LstmCell{});
  if (mode == "GRU") return body(formulas::GruCell{});
  if (mode == "RNN_RELU") return body(formulas::PlainCell<true>{});
  require(mode == "RNN_TANH", "recurrence: unknown mode");
  body(formulas::PlainCell<false>{});
}

inline void recur(const std::string& mode, const std::vector<Index>& sizes, bool reverse,
                  Array<> weight, Result<> gates, Result<> earlier, Result<> kept, Array<> bias,
                  Result<> result) {
  with_cell(mode, [&](auto cell) {
    Recurrence<decltype(cell)>(weight, gates, earlier, kept, sizes, reverse).forward(bias, result);
  });
}

inline void recur_backward(const std::string& mode, const std::vector<Index>& sizes, bool reverse,
                           Array<> weight, Result<> gates, Result<> earlier, Result<> kept,
                           Result<> grad, Result<> for_input, Result<> for_state) {
  with_cell(mode, [&](auto cell) {
    Recurrence<decltype(cell)>(weight, gates, earlier, kept, sizes, reverse)
        .backward(grad, for_input, for_state);
  });
}

}  // namespace minifw
