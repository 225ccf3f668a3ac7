#include "cupy.h"

#include "backend.h"

namespace pk::python {
namespace {

/// Two std::vector<Py_ssize_t>. The strides are in bytes.
struct Axes {
  const int64_t *shape, *shape_end, *shape_limit, *strides;
};

/// The fields of a cupy.cuda.MemoryPointer.
struct Pointer {
  void* address;
  int32_t device;
  PyObject* memory;
};

template <class T>
const T& field(nb::handle object, size_t offset) {
  return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(object.ptr()) + offset);
}

}  // namespace

CupyReader::CupyReader(nb::handle layout)
    : axes_(nb::cast<size_t>(layout[0])),
      dtype_(nb::cast<size_t>(layout[1])),
      data_(nb::cast<size_t>(layout[2])),
      pointer_(nb::cast<size_t>(layout[3])),
      pooled_type_(layout[4]),
      identity_(checked(PyUnicode_InternFromString("identity"))),
      device_memory_(checked(PyUnicode_InternFromString("Memory"))) {}

const CupyReader::Known* CupyReader::find(nb::handle object) const {
  for (const Known& known : known_) {
    if (known.dtype.is(field<PyObject*>(object, dtype_))) return &known;
  }
  return nullptr;
}

bool CupyReader::read(nb::handle object, pk_array& array) const {
  const Known* known = find(object);
  const nb::handle data = field<PyObject*>(object, data_);
  if (!known || data.is_none()) return false;
  const Pointer& pointer = field<Pointer>(data, pointer_);
  // The pool's own record is quicker to read than the driver is to ask.
  const bool is_from_device_pool =
      nb::handle(pointer.memory).type().is(pooled_type_) &&
      checked(PyObject_GetAttr(pointer.memory, identity_.ptr())).is(device_memory_);
  if (!is_from_device_pool && known->memory == PK_MEMORY_CUDA &&
      !detail::backend(Platform::cuda).is_unmanaged(pointer.address)) {
    return false;
  }

  const Axes& axes = field<Axes>(object, axes_);
  const auto rank = static_cast<int32_t>(axes.shape_end - axes.shape);
  auto stride = static_cast<int64_t>(size_of(known->meaning));
  for (int axis = rank; axis-- > 0; stride *= axes.shape[axis]) {
    if (axes.strides[axis] != stride) return false;
  }
  array = {pointer.address, known->memory, pointer.device, rank,
           known->meaning,  axes.shape,    nullptr,        0};
  return true;
}

void CupyReader::learn(nb::handle object, const pk_array& array) {
  constexpr size_t most = 32;  // A program can make any number of equal dtypes.
  const bool on_device = array.memory == PK_MEMORY_CUDA || array.memory == PK_MEMORY_HIP;
  if (!on_device || known_.size() == most || find(object)) return;
  known_.push_back({nb::borrow(field<PyObject*>(object, dtype_)), array.dtype, array.memory});
}

}  // namespace pk::python
