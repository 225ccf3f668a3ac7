// What the parts of polykern._core share.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <polykern/polykern.h>
#include <unistd.h>

namespace pk::python {

namespace nb = nanobind;
using namespace nb::literals;

class Framework;

/// polykern.Array.
struct PyArray {
  Array array;
  Framework* source;  ///< Whose stream its work is on.
};

/// polykern.Handle.
struct PyHandle {
  AnyHandle handle;
};

/// Releases the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (abi::__forced_unwind&) {
      // Python is exiting, and ends a daemon thread by unwinding it, which would abort here.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* const state_ = PyEval_SaveThread();
};

/// The object that a Python API function returned, or its error as an exception.
inline nb::object checked(PyObject* result) {
  if (!result) nb::raise_python_error();
  return nb::steal(result);
}

/// Text from a library or a path, which need not be valid UTF-8.
inline nb::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

template <class Numbers>
nb::object to_tuple(const Numbers& numbers) {
  nb::object tuple = checked(PyTuple_New(numbers.size()));
  for (size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SetItem(tuple.ptr(), i, checked(PyLong_FromLongLong(numbers[i])).release().ptr());
  }
  return tuple;
}

/// A function of polykern._frameworks.
nb::object hook(const char* name);

void set_error(const Error& error);
const Device& to_device(nb::handle device);
/// Tells the runtime where pip's vendor libraries are, before it may want one.
void share_package_folders();

/// The op as a built-in function, and back.
nb::object to_function(const Op& op);
const Op& to_op(nb::handle function);

void bind_array(nb::module_& module);
void bind_ops(nb::module_& module);

}  // namespace pk::python
