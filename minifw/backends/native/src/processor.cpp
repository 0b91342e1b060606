// A module that any processor can load, to ask which builds of the kernels it can run.

#include <Python.h>

PyMODINIT_FUNC PyInit__processor() {
  const char* names = "baseline";  // the best first
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    bool is_wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    names = is_wide ? "avx512 avx2 baseline" : "avx2 baseline";
  }
#endif
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_processor", nullptr, -1};
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "instruction_sets", names) < 0) Py_CLEAR(module);
  return module;
}
