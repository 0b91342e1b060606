// NumPy arrays as the kernels see them. No pointer is handed out before its dtype is checked.
#pragma once

#include <pybind11/pybind11.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <initializer_list>
#include <stdexcept>
#include <type_traits>

#include "simd.h"

namespace minifw {

namespace py = pybind11;

// What a kernel returns for a call that it leaves to the reference kernel.
inline py::object declined() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

inline void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(complaint);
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

// False, and with a null `data`, unless the object is an aligned array of T.
template <class T = float> class Array {
 public:
  T* data = nullptr;

  explicit Array(py::handle object) : object_(py::reinterpret_borrow<py::object>(object)) {
    if (PyArray_Check(object.ptr()) && is_dtype<T>(PyArray_DESCR(raw())) &&
        PyArray_ISBEHAVED_RO(raw())) {
      data = static_cast<T*>(PyArray_DATA(raw()));
    }
  }

  // `strides`, in bytes, may put the axes in another order.
  static Array empty(int ndim, const npy_intp* shape, const npy_intp* strides = nullptr) {
    return adopt(
        PyArray_New(&PyArray_Type, ndim, shape, kTypeNumber<T>, strides, nullptr, 0, 0, nullptr));
  }
  static Array empty(std::initializer_list<npy_intp> shape) {
    return empty(static_cast<int>(shape.size()), shape.begin());
  }
  static Array empty_shaped_like(const Array& model) {
    return empty(model.ndim(), PyArray_DIMS(model.raw()));
  }
  // A new array with this one's shape and order of axes.
  Array empty_like() const { return adopt(PyArray_NewLikeArray(raw(), NPY_KEEPORDER, nullptr, 0)); }

  explicit operator bool() const { return data != nullptr; }
  const py::object& object() const { return object_; }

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
  bool is_none_or_vector_of(Index length) const {
    return object_.is_none() || is_vector_of(length);
  }

  // The addresses that the elements of a non-empty array lie between.
  std::pair<const T*, const T*> bounds() const {
    const T *low = data, *high = data + 1;
    for (int axis = 0; axis < ndim(); ++axis) {
      (stride(axis) < 0 ? low : high) += (shape(axis) - 1) * stride(axis);
    }
    return {low, high};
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
    return contiguous() ? *this : adopt(PyArray_NewCopy(raw(), NPY_CORDER));
  }

 private:
  static Array adopt(PyObject* created) {
    if (!created) throw py::error_already_set();
    return Array(py::reinterpret_steal<py::object>(created));
  }
  PyArrayObject* raw() const { return reinterpret_cast<PyArrayObject*>(object_.ptr()); }

  py::object object_;
};

template <class T = float> Array<T> writable_array(py::handle object) {
  Array<T> array(object);
  require(array.writable() && array.dense(), "the result must be a dense, writable array");
  return array;
}

}  // namespace minifw
