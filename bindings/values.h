// Python objects to arguments, and results back.
#pragma once

#include <forward_list>

#include "framework.h"

namespace pk::python {

/// Converts a call's arguments, and keeps alive what they point to. What cannot be converted
/// becomes PK_OTHER, so that the runtime refuses it with the parameter's name and type.
class Inputs {
 public:
  void convert(PyObject* object, pk_value& value, int depth = 0);

  /// The framework of the first array on the host or a GPU, or null.
  Framework* first(bool on_gpu) const { return first_[on_gpu]; }
  /// Calls `visit` for each framework that has an array on a GPU.
  template <class Visit>
  void each_on_gpu(Visit visit) const {
    if (first_source_) visit(*first_source_);
    for (Framework* source : more_sources_) visit(*source);
  }

 private:
  void convert_integer(PyObject* object, pk_value& value);
  void convert_sequence(PyObject* object, pk_value& value, int depth);
  void convert_array(Framework& framework, PyObject* object, pk_value& value);
  void convert_other(PyObject* object, pk_value& value, int depth);
  void note(const pk_array& array, Framework* framework, Framework* source);
  void refuse(pk_value& value, std::string description);

  Framework* first_[2] = {};
  Framework* first_source_ = nullptr;
  std::vector<Framework*> more_sources_;

  std::vector<nb::object> objects_;
  std::forward_list<std::vector<pk_value>> lists_;
  std::forward_list<std::string> descriptions_;
  std::vector<AnyHandle> handles_;  ///< Another thread may close one during a blocking op.
};

/// Tells their frameworks of the arrays in an argument that an op has written.
void mark_written(const Type& type, PyObject* object);

/// Makes the arrays of a result.
class ArrayMaker {
 public:
  virtual nb::object to_python(const Array& array) = 0;

 protected:
  ~ArrayMaker() = default;
};

nb::object to_python(const Type& type, const Value& value, ArrayMaker* arrays = nullptr);

}  // namespace pk::python
