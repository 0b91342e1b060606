// One optimizer step for many parameters, as one job for the threads.
#pragma once

#include "matrix.h"
#include "parallel.h"
#include "special.h"

namespace minifw {

template <class Rule> struct Update {
  Rule rule;
  float* arrays[Rule::kArrays];  // the last may be null
  Index size = 0;

  MINIFW_FLAT void run(Index begin, Index end) const {
    const Update own = *this;  // a copy, which can stay in registers
    for_each_vector(begin, end, [&](Index k, Index n) {
      constexpr int kLast = Rule::kArrays - 1;
      Floats values[Rule::kArrays] = {};
      MINIFW_UNROLL for (int a = 0; a <= kLast; ++a) {
        if (a < kLast || own.arrays[a]) values[a] = load(own.arrays[a] + k, n);
      }
      own.rule.update(values, own.arrays[kLast]);
      MINIFW_UNROLL for (int a = 0; a <= kLast; ++a) {
        if (a != 1 && (a < kLast || own.arrays[a])) store(own.arrays[a] + k, values[a], n);
      }
    });
  }
};

// Takes a list of the reference kernel's arguments, and returns those that it leaves to that.
template <class Rule> py::list step_all(const py::list& calls) {
  std::vector<Update<Rule>> updates;
  std::vector<Array<>> held;
  std::vector<std::pair<const float*, const float*>> written;
  py::list left;
  for (py::handle item : calls) {
    auto call = item.cast<py::tuple>();
    require(call.size() == Rule::kArrays + Rule::kSettings, "a step got the wrong arguments");
    double settings[Rule::kSettings];
    for (int k = 0; k < Rule::kSettings; ++k)
      settings[k] = call[Rule::kArrays + k].template cast<double>();
    const Array<> parameter(call[0]);
    Update<Rule> update{Rule(settings), {}, parameter ? parameter.size() : 0};
    bool served = parameter.dense();
    for (int a = 0; served && a < Rule::kArrays; ++a) {
      Array<> array(call[a]);
      if (a == 1 && array) array = array.as_laid_out(parameter);
      served = (a == Rule::kArrays - 1 && call[a].is_none()) ||
               (array.laid_out_like(parameter) && (a == 1 || array.writable()));
      update.arrays[a] = array.data;
      held.push_back(array);
    }
    if (!served) left.append(call);
    if (served)
      updates.push_back(update), written.emplace_back(parameter.data, parameter.data + update.size);
  }

  std::vector<Index> starts{0};
  for (const auto& update : updates)
    starts.push_back(starts.back() + ceil_div(update.size, kLanes));
  // Parameters that share memory have to take their steps one after another.
  std::sort(written.begin(), written.end());
  auto overlap = [](auto a, auto b) { return a.second > b.first; };
  bool shared = std::adjacent_find(written.begin(), written.end(), overlap) != written.end();
  parallel_for(starts.back(), shared ? 0 : 2 * kLanes, [&](Index begin, Index end) {
    for (std::size_t u = 0; u < updates.size(); ++u) {
      Index first = std::max<Index>(begin - starts[u], 0) * kLanes;
      Index last = std::min(updates[u].size, (end - starts[u]) * kLanes);
      if (first < last) updates[u].run(first, last);
    }
  });
  return left;
}

// Adam's step for some rows of a matrix, which are distinct. The gradient has just those rows.
inline py::object adam_rows_step(Array<Index> rows, Array<> values, Array<> grads, Array<> firsts,
                                 Array<> seconds, double step_size, double beta1, double beta2,
                                 double eps) {
  if (!values.contiguous() || values.ndim() != 2 || !rows.contiguous() ||
      !grads.is_matrix_of(rows.size(), values.shape(1))) {
    return declined();
  }
  for (const Array<>* table : {&values, &firsts, &seconds}) {
    if (!table->writable() || !table->laid_out_like(values)) return declined();
  }
  Index count = rows.size(), width = values.shape(1);
  require(rows.is_within(0, values.shape(0)), "adam_rows_step: a row is out of range");
  const double settings[] = {step_size, beta1, beta2, 1, eps, 0, 1};
  const formulas::Adam rule(settings);
  parallel_for(count, 4 * width + 64, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      Index at = rows.data[k] * width, ahead = rows.data[std::min(k + 4, end - 1)] * width;
      for (float* table : {values.data, firsts.data, seconds.data})
        prefetch({table + ahead, 0, 1}, 1, std::min<Index>(width, 128));
      float* grad = grads.data + k * width;
      Update<formulas::Adam> row{rule,
                                 {values.data + at, grad, firsts.data + at, seconds.data + at}};
      row.run(0, width);
    }
  });
  return py::none();
}

}  // namespace minifw
