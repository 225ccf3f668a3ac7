// Array parameters. The runtime has checked all that a view's type states before the op runs.
#pragma once

#include <polykern/dtype.h>
#include <polykern/error.h>

#include <utility>

namespace pk {

inline constexpr int any_rank = -1;

/// Flags of a view; combine them with `|`.
inline constexpr unsigned strided = 1;  ///< Any strides, not just contiguous ones.
inline constexpr unsigned host = 2;     ///< Memory that the op's host code can read.
inline constexpr unsigned pinned = 4;   ///< Pinned or managed memory, which kernels reach too.

/// An element type that is any of `T...`. `void` stands for any dtype at all.
template <class... T>
struct OneOf {};

/// A shape or strides, held by value so that a view can be passed to a kernel.
template <int Rank>
struct Extents {
  int64_t values[Rank == any_rank ? PK_MAX_RANK : Rank == 0 ? 1 : Rank];
  int count;

  PK_HOST_DEVICE int size() const { return Rank == any_rank ? count : Rank; }
  PK_HOST_DEVICE const int64_t* begin() const { return values; }
  PK_HOST_DEVICE const int64_t* end() const { return values + size(); }
  PK_HOST_DEVICE int64_t operator[](int axis) const {
    return values[axis < 0 ? axis + size() : axis];
  }

  template <int Other>
  bool operator==(const Extents<Other>& other) const {
    bool same = size() == other.size();
    for (int axis = 0; same && axis < size(); ++axis) same = values[axis] == other.values[axis];
    return same;
  }
};

template <int Rank>
std::string to_string(const Extents<Rank>& extents) {
  std::string text;
  for (int64_t value : extents) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "(" + text + ")";
}

namespace detail {

enum class Access { in, out, in_out, created };

template <class T>
struct Element {
  using type = T;
};
template <class... T>
struct Element<OneOf<T...>> {
  using type = void;
};

}  // namespace detail

template <class T, int Rank, unsigned Flags, detail::Access Mode>
class View {
  static_assert(Rank >= any_rank && Rank <= PK_MAX_RANK, "a view has at most 16 axes");

  template <class U>
  using Qualified = std::conditional_t<Mode == detail::Access::in, const U, U>;

 public:
  using Element = Qualified<typename detail::Element<T>::type>;

  explicit View(const pk_array& array, void* owner = nullptr)
      : data_(array.data), owner_(owner), dtype_(array.dtype) {
    shape_.count = strides_.count = array.rank;
    for (int axis = rank() - 1; axis >= 0; --axis) {
      shape_.values[axis] = array.shape[axis];
      strides_.values[axis] = (Flags & strided) && array.strides ? array.strides[axis] : size_;
      size_ *= array.shape[axis];
    }
  }

  /// A writable view serves wherever its read-only form or another writable one is wanted.
  template <detail::Access From>
    requires(From != Mode && From != detail::Access::in && Mode != detail::Access::created)
  View(const View<T, Rank, Flags, From>& other) : View(other.array()) {}

  PK_HOST_DEVICE Element* data() const { return static_cast<Element*>(data_); }
  PK_HOST_DEVICE DType dtype() const { return dtype_; }
  PK_HOST_DEVICE int rank() const { return shape_.size(); }
  PK_HOST_DEVICE int64_t size() const { return size_; }
  PK_HOST_DEVICE const Extents<Rank>& shape() const { return shape_; }
  PK_HOST_DEVICE const Extents<Rank>& strides() const { return strides_; }
  /// Negative axes count from the end.
  PK_HOST_DEVICE int64_t shape(int axis) const { return shape_[axis]; }
  PK_HOST_DEVICE int64_t stride(int axis) const { return strides_[axis]; }
  int64_t bytes() const { return size_ * static_cast<int64_t>(size_of(dtype_)); }

  /// The element at one index per axis.
  template <class... Index>
  PK_HOST_DEVICE auto& operator()(Index... index) const {
    static_assert(Rank == any_rank || sizeof...(Index) == Rank, "give one index per axis");
    int64_t offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += static_cast<int64_t>(index) * strides_.values[axis++]), ...);
    return data()[offset];
  }

  /// The element at a position in row-major order, whatever the strides.
  PK_HOST_DEVICE auto& operator[](int64_t position) const {
    if constexpr (Flags & strided) {
      int64_t offset = 0;
      for (int axis = rank() - 1; axis >= 0; --axis) {
        offset += position % shape_.values[axis] * strides_.values[axis];
        position /= shape_.values[axis];
      }
      return data()[offset];
    } else {
      return data()[position];
    }
  }

  /// The same array with its element type known. Refuses any other dtype.
  template <class U>
  View<U, Rank, Flags, Mode> as() const {
    if (dtype_ != dtype_of<U>) {
      detail::fail(PK_ARGUMENT_ERROR, "expected an array of ", dtype_of<U>, ", got one of ",
                   dtype_);
    }
    return View<U, Rank, Flags, Mode>(array(), owner_);
  }

  pk_array array() const {
    return {data_, 0, 0, rank(), dtype_, shape_.values, strides_.values, 0};
  }
  void* owner() const { return owner_; }

 private:
  void* data_;
  void* owner_;
  int64_t size_ = 1;
  DType dtype_;
  Extents<Rank> shape_;
  Extents<Rank> strides_;
};

template <class T = void, int Rank = any_rank, unsigned Flags = 0>
using In = View<T, Rank, Flags, detail::Access::in>;
template <class T = void, int Rank = any_rank, unsigned Flags = 0>
using Out = View<T, Rank, Flags, detail::Access::out>;
template <class T = void, int Rank = any_rank, unsigned Flags = 0>
using InOut = View<T, Rank, Flags, detail::Access::in_out>;

/// Calls `body.operator()<T>()` for the one of `T...` that `dtype` names.
template <class... T, class Body>
void dispatch(DType dtype, Body&& body) {
  if (!((dtype == dtype_of<T> && (body.template operator()<T>(), true)) || ...)) {
    std::string names;
    ((names += (names.empty() ? "" : ", ") + to_string(dtype_of<T>)), ...);
    detail::fail(PK_ARGUMENT_ERROR, "expected one of ", names, ", got ", dtype);
  }
}

/// The same, over the element types that a view admits.
template <class... T, int Rank, unsigned Flags, detail::Access Mode, class Body>
void dispatch(const View<OneOf<T...>, Rank, Flags, Mode>& view, Body&& body) {
  dispatch<T...>(view.dtype(), body);
}

}  // namespace pk
