// Looks a call up by all that it depends on but the tensors' values. ops/base/recipes.py has the
// rest: it learns a recipe for a call that keeps coming, and this runs it from then on.
#pragma once

#include <structmember.h>

#include "array.h"

namespace minifw {

class Recall {
 public:
  // Each of the `settings` is an object and names; the first is whether ops are recorded. One
  // of the `atoms` counts by its identity. Kernels run in a copy of `context`.
  static void prepare(py::type tensor, py::tuple atoms, py::tuple settings, py::object context,
                      py::object learn) {
    auto offset = [&](const char* name) {
      return reinterpret_cast<PyMemberDescrObject*>(tensor.attr(name).ptr())->d_member->offset;
    };
    py::object dict = stolen(PyUnicode_InternFromString("__dict__"));
    known_ = new Known{
        tensor,           atoms,           settings,        context,           learn, dict,
        offset("_array"), offset("_node"), offset("_view"), offset("_counter")};
  }

  // recall(function, recipes, args, kwargs) gives the result, or NotImplemented to leave the call
  // to the function. `recipes` has, by key, a recipe, a count of calls, or None for "never".
  static PyObject* call(PyObject*, PyObject* const* given, Py_ssize_t count) {
    if (count != 4 || !known_ || !PyDict_CheckExact(given[1]) || !PyTuple_CheckExact(given[2])) {
      return PyErr_Format(PyExc_TypeError, "recall takes a function, a dict, a tuple and a dict");
    }
    Recall call;
    if (!call.describe(given[2], given[3])) {
      if (PyErr_Occurred()) return nullptr;
      Py_RETURN_NOTIMPLEMENTED;
    }
    auto key = stolen(PyBytes_FromStringAndSize(reinterpret_cast<char*>(call.words_),
                                                call.length_ * sizeof(Index)));
    if (!key) return nullptr;
    auto entry = py::reinterpret_borrow<py::object>(PyDict_GetItem(given[1], key.ptr()));
    if (entry && PyFunction_Check(entry.ptr())) return call.run(entry.ptr());
    if (entry.ptr() == Py_None) Py_RETURN_NOTIMPLEMENTED;
    long calls = entry ? PyLong_AsLong(entry.ptr()) + 1 : 1;
    if (calls > kPatience) {
      return PyObject_CallFunctionObjArgs(known_->learn.ptr(), given[0], given[1], key.ptr(),
                                          given[2], given[3], nullptr);
    }
    if (PyDict_GET_SIZE(given[1]) >= kMostKeys) PyDict_Clear(given[1]);
    if (PyDict_SetItem(given[1], key.ptr(), py::int_(calls).ptr()) < 0) return nullptr;
    Py_RETURN_NOTIMPLEMENTED;
  }

 private:
  static constexpr int kPatience = 12;  // calls, as learning takes as long as several
  static constexpr int kMostKeys = 512, kMostWords = 192, kMostTensors = 16;

  struct Known {
    py::object tensor;
    py::tuple atoms, settings;
    py::object context, learn, dict;
    Py_ssize_t array, node, view, counter;  // where a tensor has these
  };
  static inline const Known* known_ = nullptr;  // never freed, as Python may have ended by then

  static py::object stolen(PyObject* object) { return py::reinterpret_steal<py::object>(object); }
  static PyObject* field(PyObject* tensor, Py_ssize_t offset) {
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(tensor) + offset);
  }

  template <class T> bool note(T value) {
    if (length_ == kMostWords) return false;
    words_[length_] = 0;
    return std::memcpy(words_ + length_++, &value, sizeof value);
  }

  // A recipe holds the objects whose addresses are in its key, so that no other can get those. A
  // setting that an object has from its class counts as null, as reading its dict is much faster.
  bool add_settings(Py_ssize_t k) {
    PyObject* group = PyTuple_GET_ITEM(known_->settings.ptr(), k);
    PyObject* owner = PyTuple_GET_ITEM(group, 0);
    auto own = stolen(PyModule_Check(owner) ? Py_NewRef(PyModule_GetDict(owner))
                                            : PyObject_GetAttr(owner, known_->dict.ptr()));
    for (Py_ssize_t n = 1; own && n < PyTuple_GET_SIZE(group); ++n) {
      if (!note(PyDict_GetItemWithError(own.ptr(), PyTuple_GET_ITEM(group, n)))) return false;
    }
    return bool(own);
  }

  bool describe(PyObject* args, PyObject* kwargs) {
    if (!add_settings(0)) return false;
    is_recording_ = words_[0] != reinterpret_cast<Index>(Py_False);
    if (!add(args)) return false;
    PyObject *name, *value;
    for (Py_ssize_t place = 0;
         PyDict_Check(kwargs) && PyDict_Next(kwargs, &place, &name, &value);) {
      if (!add(name) || !add(value)) return false;
    }
    for (Py_ssize_t k = 1; k < PyTuple_GET_SIZE(known_->settings.ptr()); ++k) {
      if (!add_settings(k)) return false;
    }
    return true;
  }

  bool add(PyObject* value) {
    PyTypeObject* type = Py_TYPE(value);
    if (!note(type)) return false;
    if (type == &PyFloat_Type) return note(PyFloat_AS_DOUBLE(value));
    if (type == &PyLong_Type) {
      int overflow;
      return note(PyLong_AsLongLongAndOverflow(value, &overflow)) && !overflow;
    }
    if (PyType_IsSubtype(type, reinterpret_cast<PyTypeObject*>(known_->tensor.ptr()))) {
      return add_tensor(value);
    }
    if (PyTuple_Check(value) || type == &PyList_Type) {
      Py_ssize_t size = PySequence_Fast_GET_SIZE(value);
      PyObject** items = PySequence_Fast_ITEMS(value);
      return note(size) && std::all_of(items, items + size, [&](auto item) { return add(item); });
    }
    if (type == &PySlice_Type) {
      auto* slice = reinterpret_cast<PySliceObject*>(value);
      return add(slice->start) && add(slice->stop) && add(slice->step);
    }
    if (type == &PyUnicode_Type && PyUnicode_IS_ASCII(value)) {
      Py_ssize_t size = PyUnicode_GET_LENGTH(value), words = ceil_div(size, sizeof(Index));
      if (!note(size) || length_ + words > kMostWords) return false;
      std::fill_n(words_ + length_, words, 0);
      std::memcpy(words_ + length_, PyUnicode_DATA(value), size);
      return length_ += words;
    }
    for (py::handle atom : known_->atoms) {
      if (atom.ptr() == reinterpret_cast<PyObject*>(type)) return note(value);
    }
    return false;
  }

  // False for one that is not on the CPU, is tied to another, or is a view with a stale node.
  bool add_tensor(PyObject* tensor) {
    PyObject *node = field(tensor, known_->node), *view = field(tensor, known_->view);
    PyObject *counter = field(tensor, known_->counter), *held = field(tensor, known_->array);
    if (!held || !node || !view || !counter || count_ == kMostTensors) return false;
    bool is_stale = view != Py_None &&
                    field(PyTuple_GET_ITEM(view, 0), known_->node) != PyTuple_GET_ITEM(view, 1);
    if (is_stale || !PyArray_CheckExact(held) || PyList_GET_SIZE(counter) != 2) return false;
    if (view != Py_None && node == Py_None && PyTuple_GET_ITEM(view, 1) != Py_None && is_recording_)
      return false;  // it was made under no_grad, which an error may have to point out
    auto* array = reinterpret_cast<PyArrayObject*>(held);
    Index facts = PyArray_TYPE(array) * 128 + PyArray_NDIM(array);
    facts = facts * 2 + (node != Py_None);
    facts = facts * 2 + bool(PyArray_ISWRITEABLE(array));
    facts = facts * 2 + (PyLong_AsLongLong(PyList_GET_ITEM(counter, 0)) < 0);
    Index kin = 0;  // four bits for each earlier one: is that, or has its array, memory, counter
    bounds_[count_] = Bounds::of(array);
    for (int k = 0; k < count_; ++k) {
      bool overlaps = bounds_[k].overlap(bounds_[count_]);
      kin = kin * 16 + (tensor == tensors_[k]) * 8 +
            (held == field(tensors_[k], known_->array)) * 4 + overlaps * 2 +
            (counter == field(tensors_[k], known_->counter));
    }
    tensors_[count_++] = tensor;
    bool fits = note(facts) && note(kin);
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
      fits = fits && note(PyArray_DIM(array, axis)) && note(PyArray_STRIDE(array, axis));
    }
    return fits;
  }

  PyObject* run(PyObject* recipe) {
    auto context = stolen(PyContext_Copy(known_->context.ptr()));
    if (!context || PyContext_Enter(context.ptr()) < 0) return nullptr;
    auto result = stolen(PyObject_Vectorcall(recipe, tensors_, count_, nullptr));
    return PyContext_Exit(context.ptr()) < 0 ? nullptr : result.release().ptr();
  }

  Index words_[kMostWords];
  PyObject* tensors_[kMostTensors];
  Bounds bounds_[kMostTensors];
  int length_ = 0, count_ = 0;
  bool is_recording_ = false;
};

// The loop of compiler/guards.py: whether each (reader, *args) gives the very object beside it.
inline bool all_unchanged(py::tuple readings, py::tuple values) {
  auto holds = [](py::handle reading, py::handle value) {
    require(PyTuple_Check(reading.ptr()) && Py_SIZE(reading.ptr()), "a guard is invalid");
    PyObject** call = PySequence_Fast_ITEMS(reading.ptr());
    return adopt(PyObject_Vectorcall(*call, call + 1, Py_SIZE(reading.ptr()) - 1, 0)).is(value);
  };
  return std::equal(readings.begin(), readings.end(), values.begin(), values.end(), holds);
}

}  // namespace minifw
