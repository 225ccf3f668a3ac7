// What a piece of device code says about itself, whatever its slice's note claims.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

namespace {

template <class T>
T read_at(const void* bytes, size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(bytes) + offset, sizeof value);
  return value;
}

std::string hexadecimal(const void* bytes, size_t size) {
  std::string text;
  for (size_t i = 0; i < size; ++i) {
    const auto byte = read_at<uint8_t>(bytes, i);
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text;
}

/// The target of a fatbin's or an offload bundle's first code, or nothing for a bare object.
std::string target_of(const void* image) {
  const char* const bytes = static_cast<const char*>(image);
  if (read_at<uint32_t>(image, 0) == 0xBA55ED50) {
    const char* const entry = bytes + 16;
    const auto flags = read_at<uint64_t>(entry, 40);
    return (read_at<uint16_t>(entry, 0) == 1 ? "compute_" : "sm_") +
           std::to_string(read_at<uint32_t>(entry, 28)) + (flags & 0x100000 ? "a" : "") +
           (flags & 0x200000 ? "f" : "");
  }
  if (std::strncmp(bytes, "__CLANG_OFFLOAD_BUNDLE__", 24) != 0) return "";
  for (size_t offset = 32;;) {
    const std::string id(bytes + offset + 24, read_at<uint64_t>(image, offset + 16));
    if (id.find("amdhsa--") != id.npos) return id.substr(id.find("--") + 2);
    offset += 24 + id.size();
  }
}

/// How compilers hand device code to `__cudaRegisterFatBinary` and `__hipRegisterFatBinary`.
const void* unwrapped(const void* wrapper) { return read_at<const void*>(wrapper, 8); }

}  // namespace
