// One line of JSON for each call of a stand-in, appended to the file that STANDIN_LOG names.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

namespace {

/// Settings are read at each use, so that a scenario can change them as it goes.
inline const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

class Record {
 public:
  Record(const char* function, const char* kind) {
    if (!is_kept()) return;
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&setting), &self);
    text("function", function).text("kind", kind).text("library", self.dli_fname);
  }
  Record(const Record&) = delete;
  ~Record() {
    if (!is_kept()) return;
    line_ += "}\n";
    const int file = open(log_, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (write(file, line_.data(), line_.size()) < 0) std::abort();
    close(file);
  }

  bool is_kept() const { return *log_; }

  Record& json(const char* key, const std::string& value) {
    line_ += (line_.empty() ? "{\"" : ", \"") + std::string(key) + "\": " + value;
    return *this;
  }
  Record& text(const char* key, const std::string& value) { return json(key, '"' + value + '"'); }
  Record& number(const char* key, int64_t value) {
    return is_kept() ? json(key, std::to_string(value)) : *this;
  }
  Record& address(const char* key, const void* value) {
    return number(key, reinterpret_cast<intptr_t>(value));
  }

 private:
  const char* const log_ = setting("STANDIN_LOG");
  std::string line_;
};

}  // namespace
