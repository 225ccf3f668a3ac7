#include "framework.h"

#include <unordered_map>

#include "backend.h"

namespace pk::python {
namespace {

nb::handle interned(const char* name) {
  return checked(PyUnicode_InternFromString(name)).release();
}

nb::object optional_attribute(nb::handle object, const char* name) {
  nb::object value = nb::getattr(object, name, nb::none());
  return value.is_none() ? nb::object() : value;
}

const dlpack::Exchange* exchange_of(nb::handle type) {
  using dlpack::Exchange;
  const nb::object capsule = optional_attribute(type, "__dlpack_c_exchange_api__");
  if (!PyCapsule_IsValid(capsule.ptr(), Exchange::capsule)) return nullptr;
  auto* api = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), Exchange::capsule));
  while (api && api->version.major != 1) api = api->older;
  return api && api->borrow ? api : nullptr;
}

template <class Managed>
const Managed* content_of(nb::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), Managed::capsule)) return nullptr;
  return static_cast<const Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::capsule));
}

/// The at::Tensor in a PyTorch tensor, which is a pointer to its implementation.
void* const* tensor_in(nb::handle object) { return reinterpret_cast<void**>(object.ptr() + 1); }

}  // namespace

nb::object hook(const char* name) {
  return nb::module_::import_("polykern._frameworks").attr(name);
}

Framework::Framework(nb::handle type, nb::handle description)
    : stream_(optional_attribute(description, "stream")),
      dlpack_stream_(description.attr("dlpack_stream")),
      allocator_(optional_attribute(description, "allocator")),
      adopt_(optional_attribute(description, "adopt")),
      rescue_(optional_attribute(description, "rescue")),
      grad_enabled_(optional_attribute(description, "grad_enabled")),
      forward_mode_(optional_attribute(description, "forward_mode")),
      mark_written_(optional_attribute(description, "mark_written")),
      find_shortcut_(optional_attribute(description, "shortcut")),
      read_only_(nb::cast<bool>(description.attr("read_only"))) {
  exchange_ = exchange_of(type);
  if (const nb::object layout = optional_attribute(description, "cupy_layout"))
    cupy_.emplace(layout);
}

Framework* Framework::look_up(PyTypeObject* type) {
  // Types are kept alive, so that no other can come to have the same address.
  static auto& known = *new std::unordered_map<PyTypeObject*, Framework*>;
  auto found = known.find(type);
  if (found == known.end()) {
    const nb::handle handle(reinterpret_cast<PyObject*>(type));
    const nb::object description = hook("describe")(handle.inc_ref());
    found =
        known.emplace(type, description.is_none() ? nullptr : new Framework(handle, description))
            .first;
  }
  last_type_ = type;
  return last_ = found->second;
}

Framework* Framework::own() {
  static Framework* const framework = new Framework;
  return framework;
}

Framework* Framework::ambient(const Device& device) {
  static nb::handle find;
  if (!find) find = hook("ambient_type").release();
  const nb::object type = find(device.platform == Platform::hip);
  return type.is_none() ? own() : of(reinterpret_cast<PyTypeObject*>(type.ptr()));
}

nb::object Framework::borrow(nb::handle array, pk_value& value) {
  if (exchange_) {
    if (!take_shortcut(array, value.array) && exchange_->borrow(array.ptr(), &value.array) != 0) {
      nb::raise_python_error();
    }
  } else if (!cupy_ || !cupy_->read(array, value.array)) {
    nb::object holder = hold(array, value);
    if (cupy_) cupy_->learn(array, value.array);
    return holder;
  }
  value.kind = PK_ARRAY;
  value.read_only = read_only_;
  value.owner = nullptr;
  if (grad_enabled_.is_valid()) refuse_hidden_state(array, value.array);
  return {};
}

bool Framework::take_shortcut(nb::handle tensor, pk_array& array) {
  if (find_shortcut_.is_valid()) {
    const nb::object found = std::exchange(find_shortcut_, {})(tensor);
    if (found.is_none()) return false;
    const auto take = [&](auto& function, int index) {
      function = reinterpret_cast<decltype(+function)>(nb::cast<uintptr_t>(found[index]));
    };
    take(shortcut_.describe, 0);
    take(shortcut_.autograd_state, 1);
    take(shortcut_.requires_grad, 2);
    take(shortcut_.mark_written, 3);
  }
  if (!shortcut_.describe) return false;
  try {
    shortcut_.describe(tensor_in(tensor), &array, false);
    return true;
  } catch (const std::exception&) {
    return false;  // The exchange API says why.
  }
}

bool Framework::requires_grad(nb::handle tensor) const {
  if (shortcut_.requires_grad) return shortcut_.requires_grad(*tensor_in(tensor));
  static const nb::handle name = interned("requires_grad");
  return checked(PyObject_GetAttr(tensor.ptr(), name.ptr())).is(Py_True);
}

bool Framework::has_tangent(nb::handle tensor) const {
  static const nb::handle key = interned("_current_level"), off = nb::int_(-1).release();
  return PyDict_GetItemWithError(forward_mode_.ptr(), key.ptr()) != off.ptr() &&
         !nb::object(nb::object(forward_mode_["unpack_dual"])(tensor)[1]).is_none();
}

void Framework::refuse_gradients(nb::handle tensor) const {
  if (requires_grad(tensor) && grad_enabled_().is(Py_True)) {
    throw Unusable{
        "a tensor that requires a gradient, which this call would drop; wrap the op with "
        "polykern.functions.function, or use torch.no_grad() or detach()"};
  }
  if (has_tangent(tensor)) {
    throw Unusable{"a tensor with a forward-mode gradient, which this call would drop"};
  }
}

/// DLPack says nothing of a PyTorch tensor's gradient, or of its lazy conjugation and negation.
void Framework::refuse_hidden_state(nb::handle tensor, const pk_array& array) const {
  constexpr uint8_t last_integer_code = 1, complex_code = 5;
  if (array.dtype.code <= last_integer_code) return;
  if (!shortcut_.autograd_state || shortcut_.autograd_state(*tensor_in(tensor))) {
    refuse_gradients(tensor);
  }
  // A lazily negated tensor is the imaginary part of a complex one, so it has gaps.
  const bool is_dense = array.rank > 0 && (!array.strides || array.strides[array.rank - 1] == 1);
  if ((array.dtype.code == complex_code || !is_dense) &&
      (tensor.attr("is_conj")().is(Py_True) || tensor.attr("is_neg")().is(Py_True))) {
    throw Unusable{"a lazily conjugated or negated tensor; use resolve_conj() or resolve_neg()"};
  }
}

void Framework::mark_written(nb::handle array) {
  try {
    if (shortcut_.mark_written) return shortcut_.mark_written(tensor_in(array));
  } catch (const std::exception&) {
    // An inference tensor outside inference mode. Python passes over those, faster than a throw.
    shortcut_.mark_written = nullptr;
  }
  if (mark_written_.is_valid()) mark_written_(array);
}

nb::object Framework::capsule_of(nb::handle array) {
  static const nb::handle method = interned("__dlpack__");
  static const nb::handle version = nb::make_tuple(1, 1).release();
  static const nb::handle stream = interned("stream"), max_version = interned("max_version");
  static const nb::handle keywords[] = {nb::make_tuple(stream).release(),
                                        nb::make_tuple(stream, max_version).release()};
  const auto call = [&] {
    PyObject* const arguments[] = {array.ptr(), dlpack_stream_.ptr(), version.ptr()};
    return PyObject_VectorcallMethod(method.ptr(), arguments, 1, keywords[takes_version_].ptr());
  };
  PyObject* capsule = call();
  if (!capsule && takes_version_ && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();  // It may be a producer from before DLPack 1.
    takes_version_ = false;
    takes_version_ = !(capsule = call());
  }
  return checked(capsule);
}

nb::object Framework::hold(nb::handle array, pk_value& value) {
  nb::object capsule;
  try {
    capsule = capsule_of(array);
  } catch (nb::python_error& error) {
    if (!rescue_.is_valid() || !error.matches(PyExc_Exception)) throw;
    const nb::object rescued = rescue_(array);
    if (rescued.is_none()) throw;
    if (nb::isinstance<PyArray>(rescued)) {
      value = nb::inst_ptr<PyArray>(rescued)->array.abi();
      return rescued;
    }
    capsule = capsule_of(rescued);
  }
  // The capsule is left unconsumed, so that its own destructor releases the tensor.
  value.kind = PK_ARRAY;
  value.read_only = read_only_;
  value.owner = nullptr;
  if (const auto* managed = content_of<dlpack::Versioned>(capsule)) {
    if (managed->version.major != 1) {
      throw Unusable{detail::concat("an array of DLPack version ", managed->version.major)};
    }
    value.array = managed->tensor;
    // Writes to a copy would be lost.
    value.read_only |= (managed->flags & (managed->read_only | managed->copied)) != 0;
  } else if (const auto* older = content_of<dlpack::Unversioned>(capsule)) {
    value.array = older->tensor;
  } else {
    throw Unusable{"an object whose __dlpack__ gives no DLPack capsule"};
  }
  if (grad_enabled_.is_valid()) refuse_hidden_state(array, value.array);
  return capsule;
}

void* Framework::stream(const Device& device) const {
  void* current = nullptr;
  if (exchange_) {
    if (exchange_->current_stream(detail::memory_of(device), device.index, &current) != 0) {
      nb::raise_python_error();
    }
  } else if (stream_.is_valid()) {
    current = reinterpret_cast<void*>(nb::cast<uintptr_t>(stream_(device.index)));
  }
  return current;
}

nb::object Framework::allocate(DType dtype, const Shape& shape, const Device& device) {
  if (!allocator_.is_valid()) return {};
  auto maker = std::find_if(makers_.begin(), makers_.end(), [&](const Maker& known) {
    return known.device == &device && known.dtype == dtype;
  });
  if (maker == makers_.end()) {
    const nb::object found = allocator_(device.platform != Platform::cpu, name_of(dtype));
    if (found.is_none()) return {};
    maker = makers_.insert(makers_.end(), {&device, dtype, found[0], found[1]});
  }
  // A loop makes arrays of one shape again and again.
  if (shape != last_shape_ || !last_sizes_.is_valid()) {
    Shape strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) {
      if (__builtin_mul_overflow(strides[axis], std::max<int64_t>(shape[axis], 1),
                                 &strides[axis - 1])) {
        return {};  // The runtime's own allocator says why.
      }
    }
    std::tie(last_sizes_, last_strides_, last_shape_) =
        std::tuple(to_tuple(shape), to_tuple(strides), shape);
  }
  const nb::object sizes = last_sizes_, strides = last_strides_;
  return maker->function(sizes, strides, maker->token);
}

}  // namespace pk::python
