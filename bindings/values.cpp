#include "values.h"

namespace pk::python {

void Inputs::convert(PyObject* object, pk_value& value, int depth) {
  PyTypeObject* const type = Py_TYPE(object);
  static PyObject* const array_type = nb::type<PyArray>().ptr();
  static PyObject* const handle_type = nb::type<PyHandle>().ptr();
  if (type == &PyFloat_Type) {
    value.kind = PK_FLOAT;
    value.f = PyFloat_AsDouble(object);
  } else if (type == &PyLong_Type) {
    convert_integer(object, value);
  } else if (object == Py_None) {
    value.kind = PK_NONE;
  } else if (type == &PyBool_Type) {
    value.kind = PK_BOOL;
    value.i = object == Py_True;
  } else if (type == &PyUnicode_Type) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) return PyErr_Clear(), refuse(value, "text that is not valid Unicode");
    value.kind = PK_STR;
    value.text = {text, static_cast<size_t>(size)};
  } else if (type == &PyBytes_Type) {
    value.kind = PK_BYTES;
    value.text = {PyBytes_AsString(object), static_cast<size_t>(PyBytes_Size(object))};
  } else if (type == &PyTuple_Type || type == &PyList_Type) {
    convert_sequence(object, value, depth);
  } else if (reinterpret_cast<PyObject*>(type) == array_type && nb::inst_ready(object)) {
    const PyArray& own = *nb::inst_ptr<PyArray>(object);
    value = own.array.abi();
    note(value.array, Framework::own(), own.source);
  } else if (reinterpret_cast<PyObject*>(type) == handle_type && nb::inst_ready(object)) {
    value.kind = PK_HANDLE;
    value.owner = handles_.emplace_back(nb::inst_ptr<PyHandle>(object)->handle).get();
  } else if (Framework* framework = Framework::of(type)) {
    convert_array(*framework, object, value);
  } else {
    convert_other(object, value, depth);
  }
}

void Inputs::convert_integer(PyObject* object, pk_value& value) {
  int overflow = 0;
  value.kind = PK_INT;
  value.i = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (!overflow) return;
  value.kind = PK_UINT;
  value.u = PyLong_AsUnsignedLongLong(object);
  if (!PyErr_Occurred()) return;
  PyErr_Clear();
  refuse(value, "an integer of more than 64 bits");
}

void Inputs::convert_sequence(PyObject* object, pk_value& value, int depth) {
  if (depth > 32) detail::fail(PK_ARGUMENT_ERROR, "an argument is nested more than 32 deep");
  // A tuple, because a list could change under the call.
  PyObject* tuple = objects_.emplace_back(checked(PySequence_Tuple(object))).ptr();
  std::vector<pk_value>& items = lists_.emplace_front(PyTuple_Size(tuple));
  for (size_t i = 0; i < items.size(); ++i) convert(PyTuple_GetItem(tuple, i), items[i], depth + 1);
  value.kind = PK_LIST;
  value.list = {items.data(), items.size()};
}

void Inputs::convert_array(Framework& framework, PyObject* object, pk_value& value) {
  try {
    if (nb::object holder = framework.borrow(object, value)) objects_.push_back(std::move(holder));
    note(value.array, &framework, &framework);
  } catch (const Unusable& unusable) {
    refuse(value, unusable.what);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string why = nb::str(error.value()).c_str();
    refuse(value, detail::concat("an object of type ", nb::inst_name(object).c_str(),
                                 " that cannot be shared: ", why.substr(0, why.find('\n'))));
  }
}

void Inputs::convert_other(PyObject* object, pk_value& value, int depth) {
  static nb::handle plain;
  if (!plain) plain = hook("plain").release();
  const nb::object simpler = plain(nb::handle(object));
  if (simpler.is(object)) {
    return refuse(value, detail::concat("an object of type ", nb::inst_name(object).c_str()));
  }
  objects_.push_back(simpler);
  convert(simpler.ptr(), value, depth);
}

void Inputs::note(const pk_array& array, Framework* framework, Framework* source) {
  const bool on_gpu = array.memory == PK_MEMORY_CUDA || array.memory == PK_MEMORY_HIP ||
                      array.memory == PK_MEMORY_MANAGED;
  if (!first_[on_gpu]) first_[on_gpu] = framework;
  if (!on_gpu || source == first_source_) return;
  if (!first_source_) {
    first_source_ = source;
  } else if (!std::count(more_sources_.begin(), more_sources_.end(), source)) {
    more_sources_.push_back(source);
  }
}

void Inputs::refuse(pk_value& value, std::string description) {
  const std::string& text = descriptions_.emplace_front(std::move(description));
  value.kind = PK_OTHER;
  value.text = {text.data(), text.size()};
}

void mark_written(const Type& type, PyObject* object) {
  if (!type.written || object == Py_None) return;
  if (type.kind == Type::Kind::optional) return mark_written(type.items[0], object);
  if (type.kind == Type::Kind::array) {
    if (Framework* framework = Framework::of(Py_TYPE(object))) framework->mark_written(object);
    return;
  }
  size_t index = 0;
  for (const nb::handle item : nb::handle(object)) {
    // Converting a later argument may have run code that changed a list.
    if (type.kind == Type::Kind::tuple && index == type.items.size()) break;
    mark_written(type.item(index++), item.ptr());
  }
}

nb::object to_python(const Type& type, const Value& value, ArrayMaker* arrays) {
  if (type.kind == Type::Kind::optional) return to_python(type.items[0], value, arrays);
  const auto convert = [&](const auto& item) -> nb::object {
    using T = std::decay_t<decltype(item)>;
    if constexpr (std::is_same_v<T, std::monostate>) {
      return nb::none();
    } else if constexpr (std::is_same_v<T, std::string>) {
      return to_str(item);
    } else if constexpr (std::is_same_v<T, Blob>) {
      return nb::bytes(item.data.data(), item.data.size());
    } else if constexpr (std::is_same_v<T, DType>) {
      return to_str(::to_string(item));
    } else if constexpr (std::is_same_v<T, Array>) {
      return arrays->to_python(item);
    } else if constexpr (std::is_same_v<T, AnyHandle>) {
      return nb::cast(PyHandle{item});
    } else if constexpr (std::is_same_v<T, Value::List>) {
      const bool is_tuple = type.kind == Type::Kind::tuple && type.items.size() == item.size();
      nb::list items;
      for (size_t i = 0; i < item.size(); ++i) {
        // A default need not fit its type.
        const bool fits = is_tuple || type.kind == Type::Kind::list;
        items.append(to_python(fits ? type.item(i) : type, item[i], arrays));
      }
      return is_tuple ? nb::object(nb::tuple(items)) : nb::object(items);
    } else {
      return nb::cast(item);
    }
  };
  return std::visit(convert, value.content());
}

}  // namespace pk::python
