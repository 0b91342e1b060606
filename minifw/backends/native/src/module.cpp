// The extension module, built once for each instruction set under the name MINIFW_MODULE. Separate
// libraries with hidden symbols keep one set's inline functions and constants out of another's.

#include "chain.h"
#include "elementwise.h"
#include "indexing.h"
#include "lanes.h"
#include "matmul.h"
#include "optimizers.h"
#include "random.h"
#include "recall.h"

using namespace minifw;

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

void add_layers(py::module_& module);  // in layers.cpp

PYBIND11_MODULE(MINIFW_MODULE, module) {
  using namespace py::literals;
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();

  module.def("set_thread_count", [](int count) { thread_count = std::max(count, 1); });
  module.def("idle_buffer_bytes", [] { return BlockCache::instance().idle_bytes(); });

  add_layers(module);
  for (Formula& formula : formula_table) {
    PyObject* function = PyCFunction_New(&formula.method, py::capsule(&formula).ptr());
    module.attr(formula.method.ml_name) = adopt(function);
  }
  static PyMethodDef recall{"recall", (PyCFunction)(void (*)())Recall::call, METH_FASTCALL, ""};
  module.attr("recall") = adopt(PyCFunction_New(&recall, nullptr));
  module.def("adam_steps", step_all<formulas::Adam>);
  module.def("add_into", minifw::write<true>);
  module.def("assign", minifw::write<false>);
  module.def("matmul", matmul, "a"_a, "b"_a, "bias"_a = py::none(), "formula"_a = -1);
  module.def("prepare_recall", Recall::prepare);
  module.def("sgd_steps", step_all<formulas::Sgd>);
  MINIFW_BIND(adam_rows_step, add_rows, all_unchanged, checked_index, converted, extreme_positions,
              first_in_order, mersenne_coins, mersenne_normal, mersenne_permutation,
              mersenne_uniform, mersenne_words, moments, run_chain, running, sparse_product,
              take_at, take_rows, total, true_positions, use_buffer_cache);
}
