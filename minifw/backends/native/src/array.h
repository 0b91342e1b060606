// Python and NumPy as the kernels see them. No pointer is handed out before its dtype is checked.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION   // older headers would hide memory handlers
#define PY_ARRAY_UNIQUE_SYMBOL minifw_numpy_api  // one table of functions for both sources
#include <numpy/arrayobject.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "simd.h"

namespace minifw {

namespace py = pybind11;

// What a kernel returns for a call that it leaves to the reference kernel.
inline py::object declined() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

inline void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

// Gives the module those functions under their own names.
#define MINIFW_BIND(...) bind_all(module, py::str(#__VA_ARGS__).attr("split")(", "), __VA_ARGS__)
template <class... Function>
void bind_all(py::module_& module, py::list names, Function... functions) {
  int k = 0;
  (module.def(py::cast<std::string>(names[k++]).c_str(), functions), ...);
}

enum class BFloat16 : std::uint16_t {};
enum class Float16 : std::uint16_t {};

template <class T>
constexpr int kTypeNumber = std::is_same_v<T, float>           ? NPY_FLOAT32
                            : std::is_same_v<T, double>        ? NPY_FLOAT64
                            : std::is_same_v<T, Float16>       ? NPY_FLOAT16
                            : std::is_same_v<T, bool>          ? NPY_BOOL
                            : std::is_same_v<T, std::int32_t>  ? NPY_INT32
                            : std::is_same_v<T, std::uint32_t> ? NPY_UINT32
                                                               : NPY_INT64;

template <class T> bool is_dtype(const PyArray_Descr* dtype) {
  if (!std::is_same_v<T, BFloat16>) return dtype->type_num == kTypeNumber<T>;
  // ml_dtypes gets its numbers when it is imported.
  return dtype->type_num >= NPY_USERDEF && dtype->type == 'E' && PyDataType_ELSIZE(dtype) == 2;
}

// Null unless the object is an array.
inline PyArrayObject* as_array(py::handle object) {
  return object && PyArray_Check(object.ptr()) ? (PyArrayObject*)object.ptr() : nullptr;
}

// For what a call of Python's C API has made, or has failed to.
inline py::object adopt(PyObject* created) {
  if (!created) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(created);
}

// `strides`, in bytes, may put the axes in another order.
inline py::object new_array(PyArray_Descr* dtype, int ndim, const npy_intp* shape,
                            const npy_intp* strides = nullptr) {
  Py_INCREF(dtype);
  return adopt(PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, 0, 0, nullptr));
}

// The addresses that an array's elements lie between.
struct Bounds {
  char *low, *high;

  static Bounds of(PyArrayObject* array) {
    Bounds bounds{PyArray_BYTES(array), PyArray_BYTES(array) + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
      Index reach = std::max<Index>(PyArray_DIM(array, axis) - 1, 0) * PyArray_STRIDE(array, axis);
      (reach < 0 ? bounds.low : bounds.high) += reach;
    }
    return bounds;
  }
  bool overlap(Bounds other) const { return low < other.high && other.low < high; }
};

// A kernel's argument, which may be any object. It is false, and has a null `data`, unless that is
// an aligned array of T.
template <class T = float> class Array : public py::object {
 public:
  T* data = nullptr;

  Array(py::handle object = {}, borrowed_t = {}) : py::object(object, borrowed_t{}) {
    if (as_array(object) && is_dtype<T>(dtype()) && PyArray_ISBEHAVED_RO(raw())) {
      data = static_cast<T*>(PyArray_DATA(raw()));
    }
  }
  Array(py::handle null, stolen_t) : Array(null) {}  // this and the next are for pybind11
  static bool check_(py::handle) { return true; }

  static Array empty(int ndim, const npy_intp* shape, const npy_intp* strides = nullptr) {
    return adopt(PyArray_New(&PyArray_Type, ndim, shape, kTypeNumber<T>, strides, 0, 0, 0, 0));
  }
  static Array empty(std::initializer_list<npy_intp> shape) {
    return empty(static_cast<int>(shape.size()), shape.begin());
  }
  // A new array with this one's shape, and by default its order of axes.
  Array empty_like(NPY_ORDER order = NPY_KEEPORDER) const {
    return adopt(PyArray_NewLikeArray(raw(), order, nullptr, 0));
  }

  explicit operator bool() const { return data != nullptr; }
  PyArrayObject* raw() const { return reinterpret_cast<PyArrayObject*>(ptr()); }
  PyArray_Descr* dtype() const { return PyArray_DESCR(raw()); }

  int ndim() const { return PyArray_NDIM(raw()); }
  Index size() const { return size_from(0); }
  Index shape(int axis) const { return PyArray_DIM(raw(), axis < 0 ? axis + ndim() : axis); }
  // In elements.
  Index stride(int axis) const {
    return PyArray_STRIDE(raw(), axis < 0 ? axis + ndim() : axis) / Index{sizeof(T)};
  }
  // The number of elements in the axes from `first` on.
  Index size_from(int first) const {
    Index size = 1;
    for (int axis = first; axis < ndim(); ++axis) size *= shape(axis);
    return size;
  }

  bool writable() const { return data && PyArray_ISWRITEABLE(raw()); }
  bool contiguous() const { return data && PyArray_IS_C_CONTIGUOUS(raw()); }
  bool is_vector_of(Index length) const {
    return contiguous() && ndim() == 1 && shape(0) == length;
  }
  bool is_matrix_of(Index rows, Index columns) const {
    return contiguous() && ndim() == 2 && shape(0) == rows && shape(1) == columns;
  }
  bool is_none_or_vector_of(Index length) const { return is_none() || is_vector_of(length); }
  // Whether it is a contiguous array of positions in [low, end).
  bool is_within(Index low, Index end) const {
    Vector<std::uint64_t> outside{};  // one of these differences is then negative
    for_each_vector<Index>(0, contiguous() ? size() : 0, [&, from = data](Index k, Index n) {
      auto own = (Vector<std::uint64_t>)load(from + k, n);
      outside |= (own - low) | (end - 1 - own);
    });
    return contiguous() && !any_lane((Ints)((Vector<Index>)outside < 0));
  }

  // Whether the elements fill one run of memory from `data` on, in any order of axes.
  bool dense() const {
    if (!data || contiguous()) return data;
    for (Index run = 1, end = size(); run < end;) {
      int axis = 0;
      while (axis < ndim() && !(stride(axis) == run && shape(axis) > 1)) ++axis;
      if (axis == ndim()) return false;
      run *= shape(axis);
    }
    return true;
  }

  // Whether each element is as far from `data` as the same element of `other` is.
  bool laid_out_like(const Array& other) const {
    if (!data || !other.data || ndim() != other.ndim()) return false;
    for (int axis = 0; axis < ndim(); ++axis) {
      if (shape(axis) != other.shape(axis)) return false;
      if (shape(axis) > 1 && stride(axis) != other.stride(axis)) return false;
    }
    return true;
  }

  // This array if it is laid out like `model`, else a copy that is. It must broadcast to `model`.
  Array as_laid_out(const Array& model) const {
    if (laid_out_like(model)) return *this;
    Array copy = model.empty_like();
    if (PyArray_CopyInto(copy.raw(), raw()) < 0) throw py::error_already_set();
    return copy;
  }

  Array as_contiguous() const {
    return contiguous() ? *this : Array(adopt(PyArray_NewCopy(raw(), NPY_CORDER)));
  }
};

// An argument that a kernel writes to.
template <class T = float> struct Result : Array<T> {
  using Array<T>::Array;
  Result(py::handle object, typename Array<T>::borrowed_t) : Array<T>(object) {
    require(this->writable() && this->dense(), "the result must be a dense, writable array");
  }
};

}  // namespace minifw
