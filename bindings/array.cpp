// polykern.Array, and its side of DLPack.
#include "backend.h"
#include "framework.h"
#include "storage.h"
#include "text.h"

namespace pk::python {
namespace {

using Pair = std::optional<std::pair<int, int>>;

DType to_dtype(nb::handle given) {
  std::string name;
  const bool is_text = nb::try_cast(hook("plain")(given), name);
  if (const DType dtype = dtype_named(name); is_text && dtype.bits) return dtype;
  detail::fail(PK_ARGUMENT_ERROR, "expected a dtype such as float32, got ",
               nb::repr(given).c_str());
}

Shape to_shape(nb::handle given) {
  Shape shape(1);
  if (nb::try_cast(given, shape[0]) || nb::try_cast(given, shape)) return shape;
  detail::fail(PK_ARGUMENT_ERROR, "expected a shape, got ", nb::repr(given).c_str());
}

/// Its last share may be dropped on any thread.
std::shared_ptr<void> owning(nb::object object) {
  return std::shared_ptr<void>(object.release().ptr(), [](void* held) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    Py_DECREF(static_cast<PyObject*>(held));
  });
}

PyArray wrap(nb::handle source) {
  if (nb::isinstance<PyArray>(source)) return nb::cast<PyArray>(source);
  Framework* framework = Framework::of(Py_TYPE(source.ptr()));
  try {
    if (!framework) throw Unusable{nb::inst_name(source).c_str()};
    pk_value value;
    nb::object holder = framework->hold(source, value);
    return {Array(value.array, value.read_only, owning(std::move(holder))), framework};
  } catch (const Unusable& unusable) {
    detail::fail(PK_ARGUMENT_ERROR, "expected a DLPack array, got ", unusable.what);
  }
}

PyArray copied(const Array& array, const Device& device) {
  const WithoutGil released;  // It waits for the GPU.
  return {array.to(device), Framework::own()};
}

PyArray from_bytes(const nb::bytes& data, nb::handle dtype, nb::handle shape, nb::handle device) {
  const Array host(const_cast<void*>(data.data()), to_dtype(dtype), to_shape(shape), cpu_device());
  if (host.size() * size_of(host.dtype()) != data.size()) {
    detail::fail(PK_ARGUMENT_ERROR, "expected ", host.size() * size_of(host.dtype()),
                 " bytes for that dtype and shape, got ", data.size());
  }
  return copied(host, to_device(device));
}

void construct(PyArray* self, nb::handle source, nb::handle device, nb::handle dtype) {
  const bool is_array = nb::hasattr(source, "__dlpack__");
  const Array array =
      wrap(is_array ? nb::borrow(source)
                    : nb::module_::import_("polykern._lists").attr("from_list")(source, dtype))
          .array;
  if (!dtype.is_none() && to_dtype(dtype) != array.dtype()) {
    detail::fail(PK_ARGUMENT_ERROR, "Array does not convert ", array.dtype(), " to ",
                 to_dtype(dtype), "; view(dtype) reinterprets the bytes");
  }
  new (self) PyArray(copied(array, device.is_none() ? array.device() : to_device(device)));
}

template <class Managed>
nb::object capsule_for(const Array& array, bool is_copy) {
  auto* managed = new Managed{};
  managed->tensor = array.abi().array;
  if (array.size() == 0) managed->tensor.data = nullptr;  // As DLPack asks.
  managed->context = new Array(array);
  managed->deleter = [](Managed* self) {
    delete static_cast<Array*>(self->context);
    delete self;
  };
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    managed->version = {1, 1};
    managed->flags = (array.read_only() ? Managed::read_only : 0) | (is_copy ? Managed::copied : 0);
  }
  // A consumer renames the capsule, and calls the deleter itself.
  return checked(PyCapsule_New(managed, Managed::capsule, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::capsule)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::capsule));
    unused->deleter(unused);
  }));
}

std::pair<int, int> dlpack_device(const PyArray& self) {
  return {self.array.abi().array.memory, self.array.abi().array.device};
}

nb::object to_dlpack(const PyArray& self, std::optional<intptr_t> stream, Pair max_version,
                     Pair wanted, std::optional<bool> copy) {
  const bool moves = wanted && wanted != dlpack_device(self);
  if (moves && copy == false) throw nb::buffer_error("the array is on another device");
  const bool is_copy = moves || copy == true;
  pk_array place = self.array.abi().array;
  if (moves) std::tie(place.memory, place.device) = *wanted;
  if (moves && place.memory != PK_MEMORY_HOST && place.memory != PK_MEMORY_CUDA &&
      place.memory != PK_MEMORY_HIP) {
    throw nb::buffer_error(
        detail::concat("polykern cannot copy to DLPack device type ", place.memory).c_str());
  }
  const Device& device = detail::device_of(place);
  const Array array = is_copy ? copied(self.array, device).array : self.array;
  Storage::share(array.abi());
  if (device.platform != Platform::cpu && !is_copy && stream != -1) {
    // DLPack's 1 is CUDA's default stream.
    void* const theirs = reinterpret_cast<void*>(stream == 1 ? 0 : stream.value_or(0));
    void* const ours = self.source->stream(device);
    const detail::DeviceScope scope(device);
    if (ours != theirs && !scope->capturing(ours) && !scope->capturing(theirs)) {
      scope->order(ours, theirs);
    }
  }
  if (max_version && max_version->first >= 1) return capsule_for<dlpack::Versioned>(array, is_copy);
  if (array.read_only()) throw nb::buffer_error("a read-only array needs DLPack 1 or newer");
  return capsule_for<dlpack::Unversioned>(array, is_copy);
}

}  // namespace

void bind_array(nb::module_& module) {
  nb::class_<PyArray>(module, "Array", "A minimal DLPack array on the host or a device.",
                      nb::is_final())
      .def("__init__", construct, "source"_a, "device"_a = nb::none(), "dtype"_a = nb::none(),
           "Copy a DLPack array, or nested lists of numbers.")
      .def_static("wrap", wrap, "source"_a, "Share a DLPack array's memory.")
      .def_static(
          "empty",
          [](nb::handle shape, nb::handle dtype, nb::handle device) {
            return PyArray{Array::empty(to_dtype(dtype), to_shape(shape), to_device(device)),
                           Framework::own()};
          },
          "shape"_a, "dtype"_a = "float32", "device"_a = "cpu")
      .def_static(
          "from_address",
          [](uintptr_t address, nb::handle shape, nb::handle dtype, nb::handle device,
             nb::object owner) {
            return PyArray{Array(reinterpret_cast<void*>(address), to_dtype(dtype), to_shape(shape),
                                 to_device(device), false, owning(std::move(owner))),
                           Framework::own()};
          },
          "address"_a, "shape"_a, "dtype"_a, "device"_a, "owner"_a = nb::none(),
          "Share contiguous memory, unchecked. The array and its views keep `owner` alive.")
      .def_static("from_bytes", from_bytes, "data"_a, "dtype"_a, "shape"_a, "device"_a = "cpu")
      .def(
          "to",
          [](const PyArray& self, nb::handle device) {
            return copied(self.array, to_device(device));
          },
          "device"_a, "A contiguous copy. It waits for the work on both devices.")
      .def(
          "view",
          [](const PyArray& self, nb::handle dtype) {
            return PyArray{self.array.view(to_dtype(dtype)), self.source};
          },
          "dtype"_a, "The same bytes as another dtype.")
      .def(
          "reshape",
          [](const PyArray& self, nb::handle shape) {
            return PyArray{self.array.reshape(to_shape(shape)), self.source};
          },
          "shape"_a)
      .def("tobytes",
           [](const PyArray& self) {
             const Array host = copied(self.array, cpu_device()).array;
             return nb::bytes(host.data(), host.size() * size_of(host.dtype()));
           })
      .def("tolist",
           [](nb::object self) {
             return nb::module_::import_("polykern._lists").attr("to_list")(self);
           })
      .def(
          "__array__",
          [](nb::object self, nb::handle dtype, nb::handle copy) {
            return hook("to_numpy")(self, dtype, copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def_prop_ro("shape", [](const PyArray& self) { return to_tuple(self.array.shape()); })
      .def_prop_ro("strides", [](const PyArray& self) { return to_tuple(self.array.strides()); })
      .def_prop_ro("ndim", [](const PyArray& self) { return self.array.shape().size(); })
      .def_prop_ro("size", [](const PyArray& self) { return self.array.size(); })
      .def_prop_ro("dtype", [](const PyArray& self) { return ::to_string(self.array.dtype()); })
      .def_prop_ro("device", [](const PyArray& self) { return to_string(self.array.device()); })
      .def_prop_ro("data_ptr",
                   [](const PyArray& self) {
                     Storage::share(self.array.abi());
                     return reinterpret_cast<uintptr_t>(self.array.data());
                   })
      .def("__dlpack_device__", dlpack_device)
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", [](const PyArray& self) {
        const pk_array& array = self.array.abi().array;
        return detail::concat("<polykern.Array of ", array.dtype, ' ',
                              detail::tuple_text(array.shape, array.rank), " on ",
                              self.array.device(), '>');
      });
}

}  // namespace pk::python
