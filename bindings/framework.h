// One type of array, as polykern._frameworks describes it. All of this needs the GIL.
#pragma once

#include "bindings.h"
#include "cupy.h"
#include "dlpack.h"

namespace pk::python {

class Framework {
 public:
  /// Null for a type that is no array.
  static Framework* of(PyTypeObject* type) { return type == last_type_ ? last_ : look_up(type); }
  /// That of polykern.Array.
  static Framework* own();
  /// Whose stream a call without arrays takes.
  static Framework* ambient(const Device& device);

  /// Describes `array` in `value`, which is valid while the array and the returned object live.
  nb::object borrow(nb::handle array, pk_value& value);
  /// The same, with an object that keeps the memory alive whatever happens to the array.
  nb::object hold(nb::handle array, pk_value& value);

  /// Tells autograd, which may have saved the array's old contents for a gradient.
  void mark_written(nb::handle array);

  /// If not, it has ordered its work before the default stream's, and a call must wait for its own.
  bool knows_its_stream() const { return exchange_ || stream_.is_valid() || this == own(); }
  void* stream(const Device& device) const;

  /// A new array, or null if the framework cannot make it.
  nb::object allocate(DType dtype, const Shape& shape, const Device& device);
  /// A polykern.Array as one of the framework's own, where it has no allocator.
  nb::object adopt(nb::object array) const { return adopt_.is_valid() ? adopt_(array) : array; }

 private:
  struct Maker {
    const Device* device;
    DType dtype;
    nb::object function, token;
  };

  /// What the Python functions for these steps come down to, at a quarter of their cost.
  struct Shortcut {
    /// Older releases lack the last parameter, and ignore its register.
    void (*describe)(void* const* tensor, pk_array* array, bool read_only) = nullptr;
    void* (*autograd_state)(void* implementation) = nullptr;
    bool (*requires_grad)(void* implementation) = nullptr;
    void (*mark_written)(void* const* tensor) = nullptr;
  };

  Framework() = default;
  Framework(nb::handle type, nb::handle description);
  static Framework* look_up(PyTypeObject* type);

  bool take_shortcut(nb::handle tensor, pk_array& array);
  bool requires_grad(nb::handle tensor) const;
  bool has_tangent(nb::handle tensor) const;
  void refuse_gradients(nb::handle tensor) const;
  void refuse_hidden_state(nb::handle tensor, const pk_array& array) const;
  nb::object capsule_of(nb::handle array);

  static inline PyTypeObject* last_type_;
  static inline Framework* last_;

  const dlpack::Exchange* exchange_ = nullptr;
  nb::object stream_, dlpack_stream_, allocator_, adopt_, rescue_, grad_enabled_, forward_mode_;
  nb::object mark_written_;
  nb::object find_shortcut_;  ///< Until the first array comes.
  Shortcut shortcut_;
  std::optional<CupyReader> cupy_;
  bool read_only_ = false;
  bool takes_version_ = true;
  std::vector<Maker> makers_;
  Shape last_shape_;
  nb::object last_sizes_, last_strides_;
};

/// Why an array cannot be passed. It completes "expected an array, got …".
struct Unusable {
  std::string what;
};

}  // namespace pk::python
