// The part of XLA's foreign function interface that polykern uses, so that building needs no
// jaxlib. tests/kernels/xla_layout.cpp checks it against jaxlib's own header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace pk::xla {

inline constexpr int api_major = 0, api_minor = 3;

enum : int { invalid_argument = 3, failed_precondition = 9, internal = 13 };
enum : int { array_attribute = 1, text_attribute = 4 };
enum : int { metadata_extension = 1 };

struct Error;
struct Context;

struct Extension {
  size_t size;
  int type;
  Extension* next;
};

/// What most structs start with.
struct Head {
  size_t size;
  Extension* extension = nullptr;
};

struct Metadata {
  size_t size;
  Head version;
  int major, minor;
  uint32_t traits;
};

struct MetadataRequest {
  Extension extension;
  Metadata* metadata;
};

struct Buffer {
  Head head;
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* shape;
};

struct Buffers {
  Head head;
  int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Text {
  const char* data;
  size_t size;
};

struct Numbers {
  int dtype;
  size_t count;
  const void* data;
};

/// Sorted by name.
struct Attributes {
  Head head;
  int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* items;
};

struct NewError {
  Head head;
  const char* message;
  int code;
};

struct DropError {
  Head head;
  Error* error;
};

template <class Answer>
struct Query {
  Head head;
  Context* context;
  Answer answer;
};

struct Allocate {
  Head head;
  Context* context;
  size_t bytes;
  size_t alignment;
  void* data;
};

struct Free {
  Head head;
  Context* context;
  size_t bytes;
  void* data;
};

struct Api {
  Head head;
  Head version;
  int major, minor;
  void* unused0;
  Error* (*new_error)(NewError*);
  void* unused1;
  void (*drop_error)(DropError*);
  void* unused2;
  Error* (*stream)(Query<void*>*);
  void* unused3[4];
  Error* (*allocate)(Allocate*);
  Error* (*free)(Free*);
  void* unused4[6];
  Error* (*device_index)(Query<int32_t>*);
};

struct Frame {
  Head head;
  const Api* api;
  Context* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

/// polykern's name for one of XLA's element types, or an empty one.
constexpr std::string_view dtype_name(int code) {
  constexpr std::pair<int, std::string_view> names[] = {
      {1, "bool"},
      {2, "int8"},
      {3, "int16"},
      {4, "int32"},
      {5, "int64"},
      {6, "uint8"},
      {7, "uint16"},
      {8, "uint32"},
      {9, "uint64"},
      {10, "float16"},
      {11, "float32"},
      {12, "float64"},
      {15, "complex64"},
      {16, "bfloat16"},
      {18, "complex128"},
      {19, "float8_e5m2"},
      {20, "float8_e4m3fn"},
      {24, "float8_e5m2fnuz"},
      {25, "float8_e4m3fnuz"},
      {33, "float8_e8m0fnu"},
  };
  for (const auto& row : names) {
    if (row.first == code) return row.second;
  }
  return {};
}

}  // namespace pk::xla
