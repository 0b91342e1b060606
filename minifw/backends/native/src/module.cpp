// The extension module. It is built once for each instruction set, under the name MINIFW_MODULE.
// Separate libraries with hidden symbols keep one set's inline functions and constants out of
// another's.

#include "attention.h"
#include "batch_norm.h"
#include "bins.h"
#include "chain.h"
#include "convolution.h"
#include "elementwise.h"
#include "indexing.h"
#include "lanes.h"
#include "layer_norm.h"
#include "matmul.h"
#include "optimizers.h"
#include "pooling.h"
#include "random.h"
#include "recall.h"
#include "recurrent.h"
#include "softmax.h"

namespace minifw {

void zero_in_parallel(void* block, std::size_t size) {
  parallel_for(size, 1.0 / 8, [=](Index begin, Index end) {
    for (constexpr Index kRun = 1 << 16; begin < end; begin += kRun)  // longer runs are slower
      std::memset(static_cast<char*>(block) + begin, 0, std::min(kRun, end - begin));
  });
}

// The product, with a formula of one operand applied to each task's part while that is at hand.
py::object matmul_activated(py::handle a, py::handle b, py::handle bias, std::size_t formula) {
  Array<> x(a), y(b);
  require(x && y && formula < std::size(formula_table) && formula_table[formula].inputs == 1,
          "matmul: invalid activation");
  return matmul_of(x, y, bias, formula_table[formula].run.in_float);
}

// Has NumPy take its memory from the block cache, in the current context only.
void use_buffer_cache() {
  static PyDataMem_Handler handler = {
      "minifw",
      1,
      {&BlockCache::instance(),
       [](void* cache, size_t size) { return static_cast<BlockCache*>(cache)->allocate(size); },
       [](void* cache, size_t count, size_t size) {
         return static_cast<BlockCache*>(cache)->allocate(count * size, zero_in_parallel);
       },
       [](void* cache, void* block, size_t size) {
         return static_cast<BlockCache*>(cache)->resize(block, size);
       },
       [](void* cache, void* block, size_t) { static_cast<BlockCache*>(cache)->release(block); }}};
  static PyObject* capsule = PyCapsule_New(&handler, "mem_handler", nullptr);
  if (!py::reinterpret_steal<py::object>(PyDataMem_SetHandler(capsule)))
    throw py::error_already_set();
}

}  // namespace minifw

PYBIND11_MODULE(MINIFW_MODULE, module) {
  using namespace minifw;
  using py::arg;
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();

  module.def("set_thread_count", [](int count) { thread_count = std::max(count, 1); });
  module.def("use_buffer_cache", use_buffer_cache);
  module.def("idle_buffer_bytes", [] { return BlockCache::instance().idle_bytes(); });

  add_draws(module);
  add_formulas(module);
  add_recall(module);
  module.def("adam_steps", step_all<formulas::Adam>);
  module.def("add_into", minifw::write<true>);
  module.def("assign", minifw::write<false>);
  module.def("layer_norm", layer_norm<float>);
  module.def("layer_norm_float64", layer_norm<double>);
  module.def("layer_norm_gradients", layer_norm_gradients<float>);
  module.def("layer_norm_gradients_float64", layer_norm_gradients<double>);
  module.def("log_softmax", softmax<true>);
  module.def("log_softmax_gradient", softmax_gradient<true>);
  module.def("matmul", matmul, arg("a"), arg("b"), arg("bias") = py::none());
  module.def("matmul_activated", matmul_activated);
  module.def("sgd_steps", step_all<formulas::Sgd>);
  module.def("softmax", softmax<false>);
  module.def("softmax_gradient", softmax_gradient<false>);
#define MINIFW_BIND(name) module.def(#name, name)
  MINIFW_BIND(adam_rows_step);
  MINIFW_BIND(add_rows);
  MINIFW_BIND(attend);
  MINIFW_BIND(attend_backward);
  MINIFW_BIND(batch_norm);
  MINIFW_BIND(batch_norm_gradients);
  MINIFW_BIND(bin_maxima);
  MINIFW_BIND(bin_means);
  MINIFW_BIND(channel_moments);
  MINIFW_BIND(checked_index);
  MINIFW_BIND(converted);
  MINIFW_BIND(convolve);
  MINIFW_BIND(convolve_input_gradient);
  MINIFW_BIND(convolve_pairs);
  MINIFW_BIND(convolve_weight_gradient);
  MINIFW_BIND(cross_entropy);
  MINIFW_BIND(cross_entropy_gradients);
  MINIFW_BIND(extreme_positions);
  MINIFW_BIND(first_in_order);
  MINIFW_BIND(max_pool);
  MINIFW_BIND(moments);
  MINIFW_BIND(recur);
  MINIFW_BIND(recur_backward);
  MINIFW_BIND(run_chain);
  MINIFW_BIND(running);
  MINIFW_BIND(sparse_product);
  MINIFW_BIND(spread_over_bins);
  MINIFW_BIND(take_at);
  MINIFW_BIND(take_rows);
  MINIFW_BIND(total);
  MINIFW_BIND(true_positions);
  MINIFW_BIND(unpool);
}
