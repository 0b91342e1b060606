// The extension module. It is built once for each instruction set, under the name MINIFW_MODULE.
// Separate libraries keep the linker from mixing one set's inline functions into another's.

#include "convolution.h"
#include "elementwise.h"
#include "matmul.h"
#include "normalization.h"
#include "pooling.h"

namespace minifw {

// The instruction sets that this processor runs, the best first.
py::list instruction_sets() {
  py::list names;
#if defined(__x86_64__)
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    names.append("avx512");
  }
  if (avx2) names.append("avx2");
#endif
  names.append("baseline");
  return names;
}

// Has NumPy take its memory from the block cache, in the current context only.
void use_buffer_cache() {
  static PyDataMem_Handler handler = {
      "minifw",
      1,
      {&BlockCache::instance(),
       [](void* cache, size_t size) { return static_cast<BlockCache*>(cache)->allocate(size); },
       [](void* cache, size_t count, size_t size) {
         return static_cast<BlockCache*>(cache)->allocate(count * size, true);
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

  module.def("instruction_sets", instruction_sets);
  module.def("set_thread_count", [](int count) { thread_count = std::max(count, 1); });
  module.def("use_buffer_cache", use_buffer_cache);
  module.def("idle_buffer_bytes", [] { return BlockCache::instance().idle_bytes(); });

  module.def("activation", activation, arg("x"), arg("name"), arg("a") = 0.0, arg("b") = 0.0);
  module.def("activation_gradient", activation_gradient, arg("grad"), arg("saved"), arg("name"),
             arg("a") = 0.0, arg("b") = 0.0);
  module.def("adam_step", adam_step);
  module.def("batch_norm", batch_norm);
  module.def("batch_norm_gradients", batch_norm_gradients);
  module.def("channel_moments", channel_moments);
  module.def("channel_totals", channel_totals);
  module.def("convolve", convolve, arg("x"), arg("weight"), arg("bias"), arg("result"),
             arg("window"), arg("groups"), arg("slope") = 1.0);
  module.def("convolve_input_gradient", convolve_input_gradient);
  module.def("convolve_weight_gradient", convolve_weight_gradient);
  module.def("matmul", matmul, arg("a"), arg("b"), arg("bias") = py::none());
  module.def("max_pool", max_pool);
  module.def("sgd_step", sgd_step);
  module.def("unpool", unpool);
}
