// Several formulas in one pass. Each runs on a block that stays in the first cache, so that the
// values between them never reach memory.
//
// An instruction is six numbers: a formula, the register for its values, and those of its operands.
// The formula -1 adds its operand up into a float32 result of a shape that broadcasts to the whole.
// The registers are the input arrays, the results, the constants, and then scratch blocks.
#pragma once

#include <numeric>
#include <optional>

#include "elementwise.h"

namespace minifw {

template <class T> class Chain {
 public:
  Chain(py::handle code, const py::tuple& arrays, Index inputs, py::handle constants)
      : code_(code), constants_(constants), inputs_(inputs), operands_(arrays.size()) {
    require(code_.contiguous() && code_.ndim() == 2 && code_.shape(1) == 6 &&
                constants_.contiguous() && inputs >= 0,
            "chain: invalid code");
    for (Index n = 0; n < Index(arrays.size()); ++n) {
      Array<T> array(arrays[n]);
      Array<bool> mask(arrays[n]);
      require(n < inputs ? array || (mask && kIsFloat) : array.writable(), "chain: invalid array");
      mask ? add(mask, operands_[n]) : add(array, operands_[n]);
    }
    first_scratch_ = registers_ = operands_.size() + constants_.size();
    for (const std::int32_t* line = code_.data; line < code_.data + code_.size(); line += 6) {
      auto [lowest, highest] = std::minmax_element(line + 1, line + 6);
      bool is_result = line[1] >= inputs && line[1] < Index(operands_.size());
      require(*lowest >= 0 && line[0] >= -kIsFloat && line[0] < Index(std::size(formula_table)) &&
                  (line[0] < 0 ? is_result
                               : formula(line[0]) && (is_result || line[1] >= first_scratch_)),
              "chain: invalid instruction");
      registers_ = std::max<Index>(registers_, *highest + 1);
      if (is_result && line[0] >= 0)
        require(operands_[line[1]].count == size(), "chain: invalid result");
      if (line[0] < 0)
        operands_[line[1]].first_total = std::exchange(totals_, totals_ + operands_[line[1]].count);
    }
    merge_axes();
  }

  void run() const {
    Index blocks = 1;
    for (int axis = 0; axis < rank_; ++axis) blocks *= ceil_div(sizes_[axis], steps_[axis]);
    Index threads = threads_for(size() * code_.shape(0)), pitch = round_up(totals_, 16);
    Index tasks = std::min(blocks, totals_ || threads == 1 ? threads : 4 * threads);
    Scratch<double> totals(tasks * pitch, true);
    std::optional<py::gil_scoped_release> released;
    if (blocks > 1) released.emplace();
    run_tasks(tasks, threads, [&](Index k) {
      run_blocks(blocks * k / tasks, blocks * (k + 1) / tasks, totals + k * pitch);
    });
    for (const Operand& sum : operands_) {
      for (Index k = 0; sum.first_total >= 0 && k < sum.count; ++k) {
        double total = 0;
        for (Index task = 0; task < tasks; ++task)
          total += totals[task * pitch + sum.first_total + k];
        reinterpret_cast<T*>(sum.data)[k] = total;
      }
    }
  }

 private:
  static constexpr int kMostAxes = StridedLoop::kMostAxes;
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  struct Operand {  // its axes are counted from the last
    char* data;
    Index bytes, count = 1, first_total = -1, strides[kMostAxes] = {};
  };

  static BlockFormula::In<T> formula(int k) {
    if constexpr (kIsFloat) return formula_table[k].run.in_float;
    if constexpr (!kIsFloat) return formula_table[k].run.in_double;
  }
  Index size() const {
    return std::accumulate(sizes_, sizes_ + rank_, Index{1}, std::multiplies());
  }

  template <class S> void add(const Array<S>& array, Operand& operand) {
    require(array.ndim() <= kMostAxes && array.size(), "chain: invalid shape");
    require(&operand < &operands_[0] + inputs_ || array.dense(), "chain: a result must be dense");
    operand.data = reinterpret_cast<char*>(array.data), operand.bytes = sizeof(S);
    for (; rank_ < array.ndim(); ++rank_) sizes_[rank_] = 1;
    for (int axis = 0; axis < array.ndim(); ++axis) {
      Index size = array.shape(-1 - axis);
      if (size == 1) continue;
      require(sizes_[axis] == 1 || sizes_[axis] == size, "chain: the shapes do not broadcast");
      sizes_[axis] = size, operand.count *= size, operand.strides[axis] = array.stride(-1 - axis);
    }
  }

  // Into the order in memory of the last operand that fills the whole, and then into blocks.
  void merge_axes() {
    auto leader = std::find_if(operands_.rbegin(), operands_.rend(),
                               [&](auto& x) { return x.count == size(); });
    int order[kMostAxes], given = std::exchange(rank_, 0);
    std::iota(order, order + given, 0);
    if (leader != operands_.rend())
      std::stable_sort(order, order + given,
                       [&](int a, int b) { return leader->strides[a] < leader->strides[b]; });
    auto reorder = [&](Index(&values)[kMostAxes]) {
      Index old[kMostAxes];
      std::copy_n(values, given, old);
      for (int k = 0; k < given; ++k) values[k] = old[order[k]];
    };
    reorder(sizes_);
    for (Operand& operand : operands_) reorder(operand.strides);
    for (int k = 0; k < given; ++k) {
      auto follows = [&](Operand& x) {
        return x.strides[k] == x.strides[rank_ - 1] * sizes_[rank_ - 1];
      };
      if (sizes_[k] == 1) continue;
      if (rank_ && std::all_of(operands_.begin(), operands_.end(), follows)) {
        sizes_[rank_ - 1] *= sizes_[k];
        continue;
      }
      for (Operand& operand : operands_) operand.strides[rank_] = operand.strides[k];
      sizes_[rank_++] = sizes_[k];
    }
    while (rank_ < 2) sizes_[rank_++] = 1;
    bool sums_columns = false;
    for (Index n = inputs_; n < Index(operands_.size()); ++n) {
      Index step = operands_[n].strides[0];
      sums_columns |= operands_[n].first_total >= 0 && step;
      require(step == 1 || sizes_[0] == 1 || operands_[n].first_total >= 0,
              "chain: the results lie in different orders");
    }
    std::fill_n(steps_, rank_, 1);
    steps_[0] = std::min<Index>(sizes_[0], sums_columns ? 128 : 1024);
    steps_[1] = std::min({sizes_[1], 1024 / steps_[0], Index{64}});
  }

  void run_blocks(Index begin, Index end, double* totals) const {
    Index pitch = round_up(steps_[0] * steps_[1], 16) + 16, count = operands_.size();
    Scratch<T> blocks((registers_ - first_scratch_ + inputs_) * pitch);
    std::vector<Matrix<T>> registers(registers_);
    std::vector<Matrix<double>> sums(totals_ ? count : 0);
    for (Index k = count; k < first_scratch_; ++k)
      registers[k] = {constants_.data + k - count, 0, 0};
    for (Index k = first_scratch_; k < registers_; ++k)
      registers[k] = {blocks + (k - first_scratch_ + inputs_) * pitch, steps_[0], 1};
    for (Index block = begin; block < end; ++block) {
      Index starts[kMostAxes];
      for (Index axis = 0, rest = block; axis < rank_; ++axis) {
        Index parts = ceil_div(sizes_[axis], steps_[axis]);
        starts[axis] = rest % parts * steps_[axis], rest /= parts;
      }
      Index columns = std::min(steps_[0], sizes_[0] - starts[0]),
            rows = std::min(steps_[1], sizes_[1] - starts[1]);
      for (Index n = 0; n < count; ++n) {
        const auto& [data, bytes, _, first_total, strides] = operands_[n];
        Index offset = std::inner_product(starts, starts + rank_, strides, Index{0});
        Matrix<T> own{reinterpret_cast<T*>(data + offset * bytes), strides[1], strides[0]};
        bool is_buffered = n < inputs_ && (bytes == 1 || strides[0] > 1 || strides[0] < 0);
        registers[n] = is_buffered ? Matrix<T>{blocks + n * pitch, steps_[0], 1} : own;
        if (first_total >= 0) sums[n] = {totals + first_total + offset, strides[1], strides[0]};
        if (is_buffered && bytes > 1) copy_matrix(own, registers[n], rows, columns);
        if constexpr (kIsFloat) {
          if (bytes == 1)
            kReaders[kBool]({data + offset, strides[1], strides[0]}, registers[n], rows, columns);
        }
      }
      for (const std::int32_t *line = code_.data, *last = line + code_.size(); line < last;
           line += 6) {
        const Matrix<T> in[] = {registers[line[2]], registers[line[3]], registers[line[4]],
                                registers[line[5]]};
        if (line[0] >= 0) formula(line[0])(in, registers[line[1]], rows, columns);
        if constexpr (kIsFloat) {
          if (line[0] < 0) add_up(in[0], sums[line[1]], rows, columns);
        }
      }
    }
  }

  Array<std::int32_t> code_;
  Array<T> constants_;
  Index inputs_, first_scratch_, registers_, totals_ = 0, sizes_[kMostAxes], steps_[kMostAxes];
  int rank_ = 0;
  std::vector<Operand> operands_;
};

// The constants, even if there are none, have the type in which the chain is computed.
inline void run_chain(py::handle code, py::tuple arrays, Index inputs, py::handle constants) {
  Array<double>{constants} ? Chain<double>(code, arrays, inputs, constants).run()
                           : Chain<float>(code, arrays, inputs, constants).run();
}

}  // namespace minifw
