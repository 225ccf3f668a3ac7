// Ops as built-in functions. This is the hot path, so it is written against CPython's own API.
#include "arguments.h"
#include "invocation.h"
#include "text.h"
#include "values.h"

namespace pk::python {
namespace {

/// The keywords that every op takes, unless it has a parameter of that name.
enum Option { variant_option, device_option, stream_option, option_count };
constexpr const char* option_names[] = {"variant", "device", "stream"};

/// What an op's function is bound to.
struct BoundOp {
  Op op;
  std::string doc;
  std::vector<nb::object> keywords;  ///< Interned: the parameters' names, then the options'.
  PyMethodDef definition;

  size_t position_of(PyObject* keyword) const {
    for (size_t i = 0; i < keywords.size(); ++i) {
      if (keywords[i].ptr() == keyword) return i;
    }
    for (size_t i = 0; i < keywords.size(); ++i) {
      if (keywords[i].equal(nb::handle(keyword))) return i;
    }
    detail::fail(PK_ARGUMENT_ERROR, op.signature().name, ": it has no parameter ",
                 nb::repr(keyword).c_str(), "; the signature is ", op.signature().text);
  }
};

/// Takes new arrays from the framework of the call's first array.
class Outputs final : public Allocator, public ArrayMaker {
 public:
  Outputs(detail::Invocation& call, Framework* framework, bool stream_is_given)
      : call_(call),
        framework_(framework ? *framework : *Framework::own()),
        stream_is_given_(stream_is_given) {}

  std::optional<Array> allocate(DType dtype, const Shape& shape, const Device& device, void*,
                                bool scratch) override {
    std::optional<nb::gil_scoped_acquire> gil;
    if (call_.entry().signature.blocking) gil.emplace();
    const bool on_gpu = device.platform != Platform::cpu;
    nb::object object = framework_.allocate(dtype, shape, device);
    if (!object) {
      // A polykern.Array is on the default stream, which must not chain the caller's own streams.
      if (on_gpu && !scratch && !stream_is_given_) call_.order_with(nullptr);
      return std::nullopt;
    }
    // Its allocator takes the memory to be in use on the framework's current stream.
    if (on_gpu) call_.order_with(framework_.stream(device));
    pk_value value;
    const nb::object holder = framework_.borrow(object, value);
    Array array(value.array);
    made_.emplace_back(&array.abi(), std::move(object));
    return array;
  }

  nb::object to_python(const Array& array) override {
    for (const auto& [made, object] : made_) {
      if (made == &array.abi()) return object;
    }
    return framework_.adopt(nb::cast(PyArray{array, Framework::own()}));
  }

 private:
  detail::Invocation& call_;
  Framework& framework_;
  const bool stream_is_given_;
  std::vector<std::pair<const pk_value*, nb::object>> made_;
};

void* to_stream(PyObject* stream) {
  const nb::object handle =
      PyLong_CheckExact(stream) ? nb::borrow(stream) : hook("stream_handle")(nb::handle(stream));
  uintptr_t address = 0;
  if (!nb::try_cast(handle, address)) {
    detail::fail(PK_ARGUMENT_ERROR, "expected a stream or its address, got ",
                 nb::repr(stream).c_str());
  }
  return reinterpret_cast<void*>(address);
}

/// The call takes the stream of the first framework that has streams, and is ordered with the rest.
void join_streams(detail::Invocation& call, const Inputs& inputs, PyObject* given) {
  const Device& device = call.entry().device;
  Framework* lead = nullptr;
  bool has_strangers = false;
  inputs.each_on_gpu([&](Framework& framework) {
    if (!framework.knows_its_stream()) {
      has_strangers = true;
    } else if (!lead || lead == Framework::own()) {
      lead = &framework;
    }
  });
  if (!given && !inputs.first(true)) lead = Framework::ambient(device);
  call.use_stream(given ? to_stream(given) : lead ? lead->stream(device) : nullptr);
  if (has_strangers) {
    call.order_with(nullptr);
    call.finish_before_returning();
  }
  inputs.each_on_gpu([&](Framework& framework) {
    if (!given && &framework != lead) call.order_with(framework.stream(device));
  });
}

nb::object call_op(const BoundOp& bound, PyObject* const* objects, size_t positional,
                   PyObject* keywords) {
  detail::OpState& op = bound.op.state();
  const Signature& signature = op.signature;
  detail::Arguments arguments(signature, positional);
  Inputs inputs;
  for (size_t i = 0; i < positional; ++i) inputs.convert(objects[i], arguments[i]);

  PyObject* options[option_count] = {};
  const size_t named = keywords ? PyTuple_Size(keywords) : 0;
  for (size_t i = 0; i < named; ++i) {
    const size_t position = bound.position_of(PyTuple_GetItem(keywords, i));
    PyObject* const object = objects[positional + i];
    if (position >= signature.parameters.size()) {
      if (object != Py_None) options[position - signature.parameters.size()] = object;
    } else if (position < positional) {
      detail::fail(PK_ARGUMENT_ERROR, signature.name, ": argument '",
                   signature.parameters[position].name, "' was given twice");
    } else {
      inputs.convert(object, arguments[position]);
    }
  }
  std::string_view variant;
  if (options[variant_option] && !nb::try_cast(nb::handle(options[variant_option]), variant)) {
    detail::fail(PK_ARGUMENT_ERROR, signature.name, ": expected a variant's name, got ",
                 nb::repr(options[variant_option]).c_str());
  }
  const Device* device = options[device_option] ? &to_device(options[device_option]) : nullptr;

  detail::Invocation call(op, arguments.data(), device);
  const detail::Entry& entry = call.entry();
  const bool on_gpu = entry.device.platform != Platform::cpu;
  if (on_gpu) join_streams(call, inputs, options[stream_option]);
  // Beforehand, since an op may write and then throw.
  for (size_t i = 0; i < positional + named; ++i) {
    const size_t position =
        i < positional ? i : bound.position_of(PyTuple_GetItem(keywords, i - positional));
    if (position < signature.parameters.size() && signature.parameters[position].type.written) {
      mark_written(signature.parameters[position].type, objects[i]);
    }
  }
  Outputs outputs(call, inputs.first(on_gpu), options[stream_option] != nullptr);
  const Value& result = [&]() -> Value&& {
    std::optional<WithoutGil> released;
    if (entry.signature.blocking) released.emplace();
    return call.run(variant, &outputs);
  }();
  return result.is_none() ? nb::none() : to_python(entry.signature.result, result, &outputs);
}

PyObject* fastcall(PyObject* self, PyObject* const* objects, Py_ssize_t count, PyObject* keywords) {
  try {
    return call_op(*nb::inst_ptr<BoundOp>(self), objects, count, keywords).release().ptr();
  } catch (const Error& error) {
    set_error(error);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(Error(PK_OP_ERROR, error.what()));
  }
  return nullptr;
}

nb::object default_of(const Parameter& parameter) {
  return to_python(parameter.type, parameter.default_value.value_or(Value()));
}

/// CPython reads a function's signature from the first line of its docstring.
std::string docstring(const Signature& signature) {
  std::vector<std::string> words, names;
  for (const Parameter& parameter : signature.parameters) {
    names.push_back(parameter.name);
    words.push_back(parameter.name);
    if (parameter.default_value) {
      words.back() += detail::concat(
          '=', nb::cast<std::string>(checked(PyObject_ASCII(default_of(parameter).ptr()))));
    }
  }
  for (const char* option : option_names) {
    if (std::count(names.begin(), names.end(), option)) continue;
    if (words.size() == names.size()) words.push_back("*");
    words.push_back(detail::concat(option, "=None"));
  }
  return detail::concat(signature.name, '(', detail::join(words), ")\n--\n\n", signature.text,
                        signature.doc.empty() ? "" : "\n\n", signature.doc);
}

void bind_signatures(nb::module_& module) {
  const auto is_array = [](const Type& type) { return type.kind == Type::Kind::array; };
  nb::class_<Type>(module, "Type")
      .def_prop_ro("kind", [=](const Type& type) { return is_array(type) ? "array" : type.name; })
      .def_prop_ro("access", [=](const Type& type) { return is_array(type) ? type.name : ""; })
      .def_prop_ro("dtypes",
                   [](const Type& type) {
                     std::vector<std::string_view> names;
                     for (DType dtype : type.dtypes) names.push_back(name_of(dtype));
                     return names;
                   })
      .def_prop_ro(
          "rank", [](const Type& type) { return type.rank < 0 ? nb::none() : nb::cast(type.rank); })
      .def_ro("names", &Type::names)
      .def_ro("items", &Type::items)
      .def_ro("strided", &Type::strided)
      .def_ro("host", &Type::host)
      .def_ro("pinned", &Type::pinned)
      .def("__repr__", [](const Type& type) { return to_str(type.text); });
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("type", &Parameter::type)
      .def_prop_ro("has_default", [](const Parameter& self) { return !!self.default_value; })
      .def_prop_ro("default", default_of);
  nb::class_<Signature>(module, "Signature")
      .def_ro("name", &Signature::name)
      .def_ro("doc", &Signature::doc)
      .def_ro("parameters", &Signature::parameters)
      .def_ro("result", &Signature::result)
      .def_ro("blocking", &Signature::blocking)
      .def("__repr__", [](const Signature& self) { return to_str(self.text); });
  module.def(
      "signature",
      [](nb::handle op, nb::handle device) {
        return device.is_none() ? to_op(op).signature() : to_op(op).signature(to_device(device));
      },
      "op"_a, "device"_a = nb::none(), "An op's parameters and result.");
}

}  // namespace

nb::object to_function(const Op& op) {
  const nb::object self = nb::cast(BoundOp{op, docstring(op.signature()), {}, {}});
  BoundOp& bound = *nb::inst_ptr<BoundOp>(self);
  const auto add = [&](const char* name) {
    bound.keywords.push_back(checked(PyUnicode_InternFromString(name)));
  };
  for (const Parameter& parameter : op.signature().parameters) add(parameter.name.c_str());
  for (const char* option : option_names) add(option);
  bound.definition = {op.signature().name.c_str(),
                      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(fastcall)),
                      METH_FASTCALL | METH_KEYWORDS, bound.doc.c_str()};
  return checked(PyCFunction_NewEx(&bound.definition, self.ptr(), nullptr));
}

const Op& to_op(nb::handle function) {
  const nb::object self = nb::getattr(function, "__self__", nb::none());
  if (!nb::isinstance<BoundOp>(self)) {
    detail::fail(PK_ARGUMENT_ERROR, "expected a library's op, got ", nb::repr(function).c_str());
  }
  return nb::inst_ptr<BoundOp>(self)->op;
}

void bind_ops(nb::module_& module) {
  nb::class_<BoundOp>(module, "Op");
  nb::class_<PyHandle>(module, "Handle", "State that an op returned.", nb::is_final())
      .def(
          "close", [](PyHandle& self) { self.handle.reset(); }, "Run its destructor now.")
      .def_prop_ro("closed", [](const PyHandle& self) { return !self.handle; })
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](PyHandle& self, nb::args) { self.handle.reset(); })
      .def("__repr__", [](const PyHandle& self) {
        if (!self.handle) return to_str("<closed polykern.Handle>");
        return to_str(detail::concat("<polykern.Handle to ", self.handle->object->type, " on ",
                                     self.handle->device, '>'));
      });
  bind_signatures(module);
}

}  // namespace pk::python
