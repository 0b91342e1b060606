// Several formulas in one pass. Each runs on a block that stays in the first cache, so that the
// values between them never reach memory.
//
// An instruction is six numbers: a formula, the register for its values, and those of its operands.
// The formula -1 adds its operand up into a float32 result of a shape that broadcasts to the whole.
// The registers are the input arrays, the results, the constants, and then scratch blocks.
#pragma once

#include "elementwise.h"

namespace minifw {

template <class T> class Chain : Grid {
 public:
  Chain(Array<std::int32_t> code, const py::tuple& arrays, Index inputs, Array<T> constants)
      : code_(code), constants_(constants), inputs_(inputs), operands_(arrays.size()) {
    require(code.contiguous() && code.ndim() == 2 && code.shape(1) == 6 && constants.contiguous() &&
                inputs >= 0,
            "chain: invalid code");
    const Index count = operands_.size();
    for (Index n = 0; n < count; ++n) {
      Array<T> array(arrays[n]);
      bool fits = n < inputs ? array || (kIsFloat && Array<bool>(array))
                             : array.writable() && array.dense();
      require(fits && broadcast(array, operands_[n]), "chain: invalid array");
    }
    first_scratch_ = registers_ = count + constants.size(), first_totals_.assign(count, -1);
    for (const std::int32_t* line = code.data; line < code.data + code.size(); line += 6) {
      auto [lowest, highest] = std::minmax_element(line + 1, line + 6);
      bool is_result = line[1] >= inputs && line[1] < count;
      require(*lowest >= 0 && line[0] >= -kIsFloat && line[0] < Index(std::size(formula_table)) &&
                  (is_result ? line[0] < 0 || operands_[line[1]].count == size()
                             : line[0] >= 0 && line[1] >= first_scratch_),
              "chain: invalid instruction");
      registers_ = std::max<Index>(registers_, *highest + 1);
      if (line[0] < 0) first_totals_[line[1]] = totals_, totals_ += operands_[line[1]].count;
    }
    plan_blocks();
  }

  void run() const {
    Index blocks = 1;
    for (int k = 0; k < rank_; ++k) blocks *= axes_[k].blocks();
    if (blocks == 1 && !totals_) return run_blocks(0, 1, nullptr);
    Index threads = threads_for(size() * code_.shape(0)), pitch = round_up(totals_, 16);
    Index tasks = std::min(blocks, totals_ || threads == 1 ? threads : 4 * threads);
    Scratch<double> totals(tasks * pitch, true);
    run_tasks(tasks, threads, [&](Index k) {
      run_blocks(blocks * k / tasks, blocks * (k + 1) / tasks, totals + k * pitch);
    });
    for (std::size_t n = inputs_; n < operands_.size(); ++n) {
      if (first_totals_[n] >= 0)
        finish_sums(operands_[n], totals + first_totals_[n], operands_[n].count, tasks, pitch);
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;

  // In the order in memory of the last operand that fills the whole.
  void plan_blocks() {
    auto is_full = [whole = size()](const Operand& x) { return x.count == whole; };
    auto leader = std::find_if(operands_.rbegin(), operands_.rend(), is_full);
    sort_axes(leader == operands_.rend() ? nullptr : &*leader);
    merge_axes(operands_.data(), operands_.data() + operands_.size());
    bool sums_columns = false;
    for (std::size_t n = inputs_; n < operands_.size(); ++n) {
      sums_columns |= first_totals_[n] >= 0 && operands_[n].strides[axes_[0].number];
      require(first_totals_[n] >= 0 || !is_scattered(operands_[n]),
              "chain: the results lie in different orders");
    }
    cut(sums_columns ? 128 : 1024, 64, 1024);
  }

  void run_blocks(Index begin, Index end, double* totals) const {
    Index pitch = buffer_size(), count = operands_.size();
    Scratch<T> buffers((registers_ - first_scratch_ + inputs_) * pitch);
    auto buffer = [&](Index k) { return Matrix<T>{buffers + k * pitch, columns_.step, 1}; };
    std::vector<Matrix<T>> registers(registers_);
    for (Index k = count; k < first_scratch_; ++k)
      registers[k] = {constants_.data + k - count, 0, 0};
    for (Index k = first_scratch_; k < registers_; ++k)
      registers[k] = buffer(k - first_scratch_ + inputs_);
    for (Index number = begin; number < end; ++number) {
      const Block block = block_at(number);
      for (Index n = 0; n < count; ++n) {
        const Operand& x = operands_[n];
        bool is_buffered = n < inputs_ && (x.element == kBool || is_scattered(x));
        registers[n] = is_buffered ? fetch(x, block, buffer(n)) : part(x, block, (T*)x.data);
      }
      for (const std::int32_t *line = code_.data, *last = line + code_.size(); line < last;
           line += 6) {
        const Matrix<T> in[] = {registers[line[2]], registers[line[3]], registers[line[4]],
                                registers[line[5]]};
        if (line[0] >= 0) {
          formula_table[line[0]].run.template in<T>()(in, registers[line[1]], block.rows,
                                                      block.columns);
        } else if constexpr (kIsFloat) {
          auto sums = part(operands_[line[1]], block, totals + first_totals_[line[1]]);
          add_up(in[0], sums, block.rows, block.columns);
        }
      }
    }
  }

  Array<std::int32_t> code_;
  Array<T> constants_;
  Index inputs_, first_scratch_, registers_, totals_ = 0;
  std::vector<Operand> operands_;
  std::vector<Index> first_totals_;  // where each operand's sums start, or -1
};

// The constants, even if there are none, have the type in which the chain is computed.
inline void run_chain(py::handle code, py::tuple arrays, Index inputs, py::handle constants) {
  Array<double>{constants} ? Chain<double>(code, arrays, inputs, constants).run()
                           : Chain<float>(code, arrays, inputs, constants).run();
}

}  // namespace minifw
