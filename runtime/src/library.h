// A library's slices, and the choice among them for a device.
#pragma once

#include <polykern/caller/library.h>

#include <atomic>
#include <map>
#include <mutex>

#include "backend.h"
#include "file.h"

namespace pk::detail {

class Slice {
 public:
  Slice(std::shared_ptr<File> file, const File::SliceNote& note);

  const std::string library, target;

  const File& file() const { return *file_; }
  /// Why it does not run on the device, or nothing.
  std::optional<std::string> refusal(const Device& device) const;
  /// Each op's note, by its name. They are read the first time.
  const std::map<std::string_view, std::string_view>& ops();
  /// Loads the file and runs the slice's constructors, the first time.
  pk_exports start();

 private:
  const std::shared_ptr<File> file_;
  const File::SliceNote& note_;
  std::mutex mutex_;
  std::string op_notes_;
  std::optional<std::map<std::string_view, std::string_view>> ops_;
};

class LibraryState {
 public:
  LibraryState(const std::string& path, std::string_view target);

  const std::string path;
  std::vector<std::unique_ptr<Slice>> slices;

  std::vector<std::string> targets() const;
  /// The best slice, or null. A folder can hold several libraries: an empty name is any of them.
  Slice* choose(const Device& device, std::string_view library) const;
  std::string explain(const Device& device, std::string_view library) const;
  /// Where a call without arrays runs: the current GPU, or on a machine without one, the host.
  const Device& default_device();

 private:
  /// A target that a package has, but that is not installed.
  struct Absent {
    std::string why;
    std::string command;
  };

  void add(const std::shared_ptr<File>& file);
  void add_folder();
  void add_listed(const std::string& manifest);
  void keep_only(const std::string& target);

  std::map<std::string, Absent> absent_;
  bool forced_ = false;
  std::atomic<Backend*> default_backend_{nullptr};
};

}  // namespace pk::detail
