// The formulas of formulas.h, copies and sums, each as one pass of the strided loop.
#pragma once

#include "special.h"
#include "strided.h"

namespace minifw {

struct Formula {
  PyMethodDef method;
  BlockFormula run;
  Index inputs;
};

// formula(*operands); formula(*operands, shape) for the values summed to that shape; or
// formula(*operands, out), which writes them there. This is bound by hand, as pybind11's dispatch
// would cost more than a small array's arithmetic.
inline PyObject* call_formula(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  try {
    auto* formula = static_cast<const Formula*>(PyCapsule_GetPointer(self, nullptr));
    bool sums = count == formula->inputs + 1 && PyTuple_Check(args[count - 1]);
    bool writes = count == formula->inputs + 1 && PyArray_Check(args[count - 1]);
    require(count == formula->inputs + sums + writes, "a formula got the wrong number of operands");
    StridedLoop loop;
    bool served =
        std::all_of(args, args + formula->inputs, [&](auto arg) { return loop.add_input(arg); });
    int ndim = sums ? PyTuple_GET_SIZE(args[count - 1]) : 0;
    PyArray_Descr* dtype = served ? loop.dtype_of(formula->run) : nullptr;
    if (!dtype || ndim > kMostAxes) Py_RETURN_NOTIMPLEMENTED;
    if (PyObject* out = args[count - 1]; writes) {
      bool fits = PyArray_TYPE(as_array(out)) == dtype->type_num;
      return Py_NewRef(fits && loop.map_into(formula->run, out) ? out : Py_NotImplemented);
    }
    npy_intp shape[kMostAxes];
    for (int axis = 0; axis < ndim; ++axis) {
      shape[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(args[count - 1], axis));
    }
    if (PyErr_Occurred()) return nullptr;
    return (sums ? loop.reduce(formula->run, ndim, shape) : loop.map(formula->run)).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
  return nullptr;
}

// Only a formula of a few instructions gains from having its loop unrolled.
template <auto in_float, auto in_double, formulas::Cost cost> constexpr BlockFormula on_blocks() {
  constexpr int kAtOnce = cost == formulas::light ? 4 : 1;
  return {run_block<in_float, float, kAtOnce>, run_block<in_double, double, kAtOnce>};
}

#define MINIFW_ENTRY(name, cost, parameters, value)                                           \
  {{#name, (PyCFunction)(void (*)())call_formula, METH_FASTCALL, nullptr},                    \
   on_blocks<formulas::elementwise::name##_<Floats>, formulas::elementwise::name##_<Doubles>, \
             formulas::cost>(),                                                               \
   arity(formulas::elementwise::name##_<Floats>)},
inline Formula formula_table[] = {MINIFW_FORMULAS(MINIFW_ENTRY)};
#undef MINIFW_ENTRY

// target = value, or target += value.
template <bool kAdds> py::object write(py::handle target, py::handle value) {
  StridedLoop loop;
  if ((kAdds && !loop.add_input(target)) || !loop.add_input(value)) return declined();
  using formulas::elementwise::add_;
  BlockFormula add{run_block<add_<Floats>>, run_block<add_<Doubles>, double>};
  return loop.map_into(kAdds ? add : BlockFormula{}, target) ? py::none() : declined();
}

inline py::object converted(py::handle input, py::handle dtype) {
  StridedLoop loop;
  auto* wanted = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  bool is_float = PyArray_DescrCheck(dtype.ptr()) && element_of(wanted) > kBool;
  if (!is_float || !as_array(input) || !loop.add_input(input)) return declined();
  Py_INCREF(wanted);
  py::object result = adopt(PyArray_NewLikeArray(as_array(input), NPY_KEEPORDER, wanted, 0));
  return loop.map_into({}, result) ? result : declined();
}

inline py::object total(py::handle input, const std::vector<int>& axes, bool keepdim) {
  StridedLoop loop;
  PyArrayObject* x = as_array(input);
  if (!x || !loop.add_input(input) || !loop.dtype_of({})) return declined();
  int ndim = PyArray_NDIM(x);
  npy_intp shape[kMostAxes];
  std::copy_n(PyArray_DIMS(x), ndim, shape);
  unsigned summed = 0;
  for (int axis : axes) {
    if (axis < 0 || axis >= ndim) return declined();
    shape[axis] = 1, summed |= 1u << (ndim - 1 - axis);
  }
  return loop.reduce({}, ndim, shape, keepdim ? 0 : summed);
}

// The means, and the sums of the squared deviations from them.
inline py::object moments(Array<> x, const std::vector<int>& axes) {
  Array<> centers(x ? total(x, axes, true) : declined());
  if (!centers) return declined();
  float count = x.size() / centers.size();
  for (Index k = 0, size = centers.size(); k < size; ++k) centers.data[k] /= count;
  StridedLoop loop;
  loop.add_input(x), loop.add_input(centers);
  Array<> squares(loop.reduce({run_block<formulas::elementwise::squared_deviation_<Floats>>},
                              x.ndim(), PyArray_DIMS(centers.raw())));
  // float32 will not do if the squares leave its range, or if the mean's rounding shows in them.
  for (Index k = 0, size = centers.size(); k < size; ++k) {
    float least = count * (1e-30f + 1e-6f * centers.data[k] * centers.data[k]);
    if (!(squares.data[k] > least && squares.data[k] < HUGE_VALF)) return declined();
  }
  return py::make_tuple(centers, squares);
}

}  // namespace minifw
