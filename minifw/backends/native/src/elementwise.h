// The formulas of formulas.h, copies and sums, each as one pass of the strided loop.
#pragma once

#include <pybind11/stl.h>

#include "strided.h"
#include "vector_math.h"

namespace minifw {

template <class V, class... Parameters> constexpr std::size_t arity(V (*)(Parameters...)) {
  return sizeof...(Parameters);
}

// `kAtOnce` vectors go in one turn of the loop. The rest go one by one, and the last may be
// partial.
template <auto formula, int kAtOnce, class T, std::size_t... K>
MINIFW_INLINE void run_rows(const Matrix<T>* in, Matrix<T> out, Index rows, Index columns,
                            std::index_sequence<K...>) {
  constexpr Index kWidth = kLanesOf<T>;
  const Index steps[] = {in[K].column_stride * kWidth...};
  Vector<T> constants[sizeof...(K)][kAtOnce];
  for (Index i = 0; i < rows; ++i) {
    ((steps[K] || std::fill_n(constants[K], kAtOnce, splat(in[K].at(i, 0)))), ...);
    const T* from[] = {steps[K] ? &in[K].at(i, 0) : (const T*)constants[K]...};
    T *to = &out.at(i, 0), *end = to + columns;
    for (; kAtOnce > 1 && end - to >= kAtOnce * kWidth; to += kAtOnce * kWidth) {
      MINIFW_UNROLL for (Index k = 0; k < kAtOnce * kWidth; k += kWidth)
          store(to + k, formula(load(from[K] + k)...));
      ((from[K] += kAtOnce * steps[K]), ...);
    }
    for (Index n; (n = std::min(kWidth, end - to)); to += n, ((from[K] += steps[K]), ...))
      store(to, formula(load(from[K], n)...), n);
  }
}

template <auto formula, class T = float, int kAtOnce = 4>
MINIFW_FLAT void run_block(const Matrix<T>* in, Matrix<T> out, Index rows, Index columns) {
  run_rows<formula, kAtOnce>(in, out, rows, columns, std::make_index_sequence<arity(formula)>());
}

constexpr bool mentions(std::string_view text, std::initializer_list<const char*> words) {
  for (auto word : words) {
    if (text.find(word) != text.npos) return true;
  }
  return false;
}

// Only a formula of a few instructions gains from having its loop unrolled.
constexpr int at_once(std::string_view value) {
  return mentions(value, {"/", "cos", "erf", "exp", "gelu", "hypot", "log", "mod", "normal_",
                          "floored", "sin", "sqrt", "tan"})
             ? 1
             : 4;
}

// These use functions that are only as accurate as float32.
constexpr bool serves_double(std::string_view value) {
  return !mentions(value, {"floored", "fmod", "log10"});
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
    PyArray_Descr* dtype = served ? loop.dtype_of(formula->run) : nullptr;
    if (!dtype || ndim > StridedLoop::kMostAxes) Py_RETURN_NOTIMPLEMENTED;
    if (PyObject* out = args[count - 1]; writes) {
      bool fits = PyArray_TYPE(reinterpret_cast<PyArrayObject*>(out)) == dtype->type_num;
      return Py_NewRef(fits && loop.map_into(formula->run, out) ? out : Py_NotImplemented);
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

#define MINIFW_ENTRY(name, parameters, value)                                                      \
  {{#name, (PyCFunction)(void (*)())call_formula, METH_FASTCALL, nullptr},                         \
   {run_block<formulas::elementwise::name##_<Floats>, float, at_once(#value)>,                     \
    [](auto wide) -> BlockFormula::In<double> {                                                    \
      if constexpr (!serves_double(#value))                                                        \
        return nullptr;                                                                            \
      else                                                                                         \
        return run_block<formulas::elementwise::name##_<decltype(wide)>, double, at_once(#value)>; \
    }(Doubles{})},                                                                                 \
   arity(formulas::elementwise::name##_<Floats>)},
inline Formula formula_table[] = {MINIFW_FORMULAS(MINIFW_ENTRY)};
#undef MINIFW_ENTRY

// Gives the module a function for each formula, and a list of their names.
inline void add_formulas(py::module_& module) {
  py::list names;
  for (Formula& formula : formula_table) {
    PyObject* function = PyCFunction_New(&formula.method, py::capsule(&formula).ptr());
    module.attr(formula.method.ml_name) = py::reinterpret_steal<py::object>(function);
    names.append(formula.method.ml_name);
  }
  module.attr("formula_names") = names;
}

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
  if (!PyArray_Check(input.ptr()) || !PyArray_DescrCheck(dtype.ptr()) ||
      element_of(wanted) <= kBool || !loop.add_input(input)) {
    return declined();
  }
  Py_INCREF(wanted);
  auto* x = reinterpret_cast<PyArrayObject*>(input.ptr());
  auto result =
      py::reinterpret_steal<py::object>(PyArray_NewLikeArray(x, NPY_KEEPORDER, wanted, 0));
  if (!result) throw py::error_already_set();
  return loop.map_into({}, result) ? result : declined();
}

inline py::object total(py::handle input, const std::vector<int>& axes, bool keepdim) {
  StridedLoop loop;
  if (!PyArray_Check(input.ptr()) || !loop.add_input(input) || !loop.dtype_of({}))
    return declined();
  auto* x = reinterpret_cast<PyArrayObject*>(input.ptr());
  int ndim = PyArray_NDIM(x);
  npy_intp shape[StridedLoop::kMostAxes];
  std::copy_n(PyArray_DIMS(x), ndim, shape);
  unsigned summed = 0;
  for (int axis : axes) {
    if (axis < 0 || axis >= ndim) return declined();
    shape[axis] = 1, summed |= 1u << (ndim - 1 - axis);
  }
  return loop.reduce({}, ndim, shape, keepdim ? 0 : summed);
}

// The means, and the sums of the squared deviations from them.
inline py::object moments(py::handle input, const std::vector<int>& axes) {
  Array<> x(input), centers(x ? total(input, axes, true) : declined());
  if (!centers) return declined();
  float count = x.size() / centers.size();
  for (Index k = 0, size = centers.size(); k < size; ++k) centers.data[k] /= count;
  StridedLoop loop;
  loop.add_input(input), loop.add_input(centers.object());
  auto* kept = reinterpret_cast<PyArrayObject*>(centers.object().ptr());
  Array<> squares(loop.reduce({run_block<formulas::elementwise::squared_deviation_<Floats>>},
                              x.ndim(), PyArray_DIMS(kept)));
  // float32 will not do if the squares leave its range, or if the mean's rounding shows in them.
  for (Index k = 0, size = centers.size(); k < size; ++k) {
    float least = count * (1e-30f + 1e-6f * centers.data[k] * centers.data[k]);
    if (!(squares.data[k] > least && squares.data[k] < HUGE_VALF)) return declined();
  }
  return py::make_tuple(centers.object(), squares.object());
}

}  // namespace minifw
