// The extension module. It is built once for each instruction set, under the name MINIFW_MODULE.
// Separate libraries with hidden symbols keep one set's inline functions and constants out of
// another's.

#include "attention.h"
#include "chain.h"
#include "convolution.h"
#include "elementwise.h"
#include "indexing.h"
#include "lanes.h"
#include "matmul.h"
#include "normalization.h"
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
  adopt(PyDataMem_SetHandler(capsule));
}

// Gives the module those functions under their own names.
#define MINIFW_BIND(...) bind_all(module, py::str(#__VA_ARGS__).attr("split")(", "), __VA_ARGS__)
template <class... Function>
void bind_all(py::module_& module, py::list names, Function... functions) {
  int k = 0;
  (module.def(py::cast<std::string>(names[k++]).c_str(), functions), ...);
}

}  // namespace minifw

PYBIND11_MODULE(MINIFW_MODULE, module) {
  using namespace minifw;
  using namespace py::literals;
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();

  module.def("set_thread_count", [](int count) { thread_count = std::max(count, 1); });
  module.def("idle_buffer_bytes", [] { return BlockCache::instance().idle_bytes(); });

  add_formulas(module);
  static PyMethodDef recall{"recall", (PyCFunction)(void (*)())Recall::call, METH_FASTCALL, ""};
  module.attr("recall") = adopt(PyCFunction_New(&recall, nullptr));
  module.def("adam_steps", step_all<formulas::Adam>);
  module.def("add_into", minifw::write<true>);
  module.def("assign", minifw::write<false>);
  module.def("layer_norm", layer_norm<float>);
  module.def("layer_norm_float64", layer_norm<double>);
  module.def("layer_norm_gradients", layer_norm_gradients<float>);
  module.def("layer_norm_gradients_float64", layer_norm_gradients<double>);
  module.def("log_softmax", softmax<true>);
  module.def("log_softmax_gradient", softmax_gradient<true>);
  module.def("matmul", matmul, "a"_a, "b"_a, "bias"_a = py::none(), "formula"_a = -1);
  module.def("prepare_recall", Recall::prepare);
  module.def("sgd_steps", step_all<formulas::Sgd>);
  module.def("softmax", softmax<false>);
  module.def("softmax_gradient", softmax_gradient<false>);
  MINIFW_BIND(adam_rows_step, add_rows, all_unchanged, attend, attend_backward,
              batch_norm_gradients, bin_maxima, bin_means, channel_moments, checked_index,
              converted, convolve, convolve_input_gradient, convolve_pairs,
              convolve_weight_gradient, cross_entropy, cross_entropy_gradients, extreme_positions,
              first_in_order, max_pool, mersenne_coins, mersenne_normal, mersenne_permutation,
              mersenne_uniform, mersenne_words, moments, recur, recur_backward, run_chain, running,
              sparse_product, spread_over_bins, take_at, take_rows, total, true_positions, unpool,
              use_buffer_cache);
}
