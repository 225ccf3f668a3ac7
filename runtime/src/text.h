// Small string helpers.
#pragma once

#include <polykern/error.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

namespace pk::detail {

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// A name as people type it, without its spaces and capitals.
inline std::string normalized(std::string_view text) {
  std::string name(trimmed(text));
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

/// Drops `prefix` from `text` if it starts so.
inline bool consume(std::string_view& text, std::string_view prefix) {
  if (text.substr(0, prefix.size()) != prefix) return false;
  text.remove_prefix(prefix.size());
  return true;
}

inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end; (end = text.find(separator)) != text.npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

template <class Items>
std::string join(const Items& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    text += concat(first ? "" : separator, item);
    first = false;
  }
  return text;
}

/// The number that is all of `text`.
template <class T>
std::optional<T> number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Someone else's text for a message: short, and without control characters.
inline std::string quote(std::string_view text) {
  std::string shown(text.substr(0, 80));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return c < 32 || c == 127; }, '?');
  return concat('\'', shown, text.size() > shown.size() ? "...'" : "'");
}

inline std::string tuple_text(const int64_t* values, int count) {
  return concat('(', join(std::vector<int64_t>(values, values + count)), count == 1 ? ",)" : ")");
}

}  // namespace pk::detail
