// New arrays and scratch memory. Both come from the caller's allocator, on the call's stream.
#pragma once

#include <polykern/kernel/call.h>
#include <polykern/kernel/view.h>

#include <concepts>

namespace pk {

/// An uninitialised array that the op may return.
template <class T = void, int Rank = any_rank>
using New = View<T, Rank, 0, detail::Access::created>;

namespace detail {

inline pk_value allocate(DType dtype, const int64_t* shape, size_t rank, bool scratch) {
  pk_value value{};
  value.kind = PK_ARRAY;
  value.array = {nullptr, 0, 0, static_cast<int32_t>(rank), dtype, shape, nullptr, 0};
  pk_call& current = call();
  require(current.host->allocate(&current, &value, scratch));
  return value;
}

template <class T, int Rank>
New<T, Rank> create(DType dtype, const int64_t* shape, size_t rank) {
  const pk_value value = allocate(dtype, shape, rank, false);
  return New<T, Rank>(value.array, value.owner);
}

}  // namespace detail

/// `pk::empty<float>(rows, columns)`
template <class T, std::integral... Size>
New<T, sizeof...(Size)> empty(Size... sizes) {
  const int64_t shape[] = {static_cast<int64_t>(sizes)..., 0};
  return detail::create<T, sizeof...(Size)>(dtype_of<T>, shape, sizeof...(Size));
}

/// `pk::empty(x.dtype(), rows, columns)`
template <std::integral... Size>
New<void, sizeof...(Size)> empty(DType dtype, Size... sizes) {
  const int64_t shape[] = {static_cast<int64_t>(sizes)..., 0};
  return detail::create<void, sizeof...(Size)>(dtype, shape, sizeof...(Size));
}

/// `pk::empty(dtype, x.shape())`, or any other contiguous range of int64_t.
template <class Shape>
  requires requires(const Shape& shape) { shape.begin(); }
New<> empty(DType dtype, const Shape& shape) {
  const int64_t* first = shape.size() ? &*shape.begin() : nullptr;
  return detail::create<void, any_rank>(dtype, first, shape.size());
}

/// A contiguous array with the dtype and shape of `like`.
template <class T, int Rank, unsigned Flags, detail::Access Mode>
New<T, Rank> empty_like(const View<T, Rank, Flags, Mode>& like) {
  return detail::create<T, Rank>(like.dtype(), like.shape().begin(), like.rank());
}

/// Memory for `count` elements that lasts until the work that the op has queued is done.
template <class T = unsigned char>
T* scratch(std::integral auto count) {
  const int64_t shape[] = {static_cast<int64_t>(count), sizeof(T)};
  return static_cast<T*>(detail::allocate(dtype_of<uint8_t>, shape, 2, true).array.data);
}

}  // namespace pk
