// The formulas of formulas.h, copies and sums, each as one pass of the strided loop.
#pragma once

#include <pybind11/stl.h>

#include "strided.h"
#include "vector_math.h"

namespace minifw {

template <class... Parameters> constexpr std::size_t arity(Floats (*)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto formula, std::size_t... K>
MINIFW_INLINE void run_rows(const Matrix<>* in, Matrix<> out, Index rows, Index columns,
                            std::index_sequence<K...>) {
  const Index moves[] = {-in[K].column_stride...};  // all ones, or zero for a constant
  for (Index i = 0; i < rows; ++i) {
    const Floats constants[] = {splat(in[K].at(i, 0))...};
    const float* from[] = {moves[K] ? &in[K].at(i, 0) : (const float*)&constants[K]...};
    for_each_vector(0, columns, [&, to = &out.at(i, 0)](Index k, Index n) {
      store(to + k, formula(load(from[K] + (k & moves[K]), n)...), n);
    });
  }
}

template <auto formula>
MINIFW_FLAT void run_block(const Matrix<>* in, Matrix<> out, Index rows, Index columns) {
  run_rows<formula>(in, out, rows, columns, std::make_index_sequence<arity(formula)>());
}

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
    if (!served || !loop.has_floats() || ndim > StridedLoop::kMostAxes) Py_RETURN_NOTIMPLEMENTED;
    if (writes) {
      bool done = loop.map_into(formula->run, Array<>(args[count - 1]));
      return Py_NewRef(done ? args[count - 1] : Py_NotImplemented);
    }
    npy_intp shape[StridedLoop::kMostAxes];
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

// Gives the module a function for each formula, and a list of their names.
inline void add_formulas(py::module_& module) {
#define MINIFW_ENTRY(name, parameters, value)                              \
  {{#name, (PyCFunction)(void (*)())call_formula, METH_FASTCALL, nullptr}, \
   run_block<formulas::elementwise::name##_<Floats>>,                      \
   arity(formulas::elementwise::name##_<Floats>)},
  static Formula table[] = {MINIFW_FORMULAS(MINIFW_ENTRY)};
#undef MINIFW_ENTRY
  py::list names;
  for (Formula& formula : table) {
    PyObject* function = PyCFunction_New(&formula.method, py::capsule(&formula).ptr());
    module.attr(formula.method.ml_name) = py::reinterpret_steal<py::object>(function);
    names.append(formula.method.ml_name);
  }
  module.attr("formula_names") = names;
}

inline Floats same(Floats x) { return x; }

// target = value, or target += value.
template <bool kAdds> py::object write(py::handle target, py::handle value) {
  StridedLoop loop;
  if ((kAdds && !loop.add_input(target)) || !loop.add_input(value)) return declined();
  BlockFormula formula = kAdds ? run_block<formulas::elementwise::add_<Floats>> : run_block<same>;
  return loop.map_into(formula, Array<>(target)) ? py::none() : declined();
}

inline py::object total(py::handle input, const std::vector<int>& axes, bool keepdim) {
  Array<> x(input);
  StridedLoop loop;
  if (!x || !loop.add_input(input)) return declined();
  npy_intp shape[StridedLoop::kMostAxes];
  for (int axis = 0; axis < x.ndim(); ++axis) shape[axis] = x.shape(axis);
  unsigned summed = 0;
  for (int axis : axes) {
    if (axis < 0 || axis >= x.ndim()) return declined();
    shape[axis] = 1, summed |= 1u << (x.ndim() - 1 - axis);
  }
  return loop.reduce(nullptr, x.ndim(), shape, keepdim ? 0 : summed);
}

}  // namespace minifw
