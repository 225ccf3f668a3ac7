// One library file. Its notes are read without loading it, and it is loaded only when needed.
#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pk::detail {

class File {
 public:
  /// Throws a load error for a file that cannot be read, is cut short or is for another processor.
  explicit File(std::string path);
  File(const File&) = delete;

  const std::string& path() const { return path_; }
  const std::string& build_id() const { return build_id_; }
  /// The text of each of polykern's notes. A file that is not polykern's has none.
  const std::vector<std::string_view>& slice_notes() const { return slice_notes_; }
  const std::vector<std::string_view>& op_notes() const { return op_notes_; }

  /// Loads the very file whose notes were read, even if its name has gone to another since.
  void* symbol(const std::string& name);

 private:
  struct Descriptor {
    ~Descriptor();
    int number;
  };

  std::string read(uint64_t offset, uint64_t size) const;
  void read_notes();
  void index_notes(std::string_view notes, size_t alignment);
  bool is_unchanged() const;
  void* load();

  const std::string path_;
  const Descriptor descriptor_;
  struct stat status_{};
  std::string build_id_;
  std::map<uint64_t, std::string> segments_;  ///< Those that hold notes, by their offset.
  std::vector<std::string_view> slice_notes_, op_notes_;
};

/// The value of a note's `key=value` line, or nothing. That of `doc` runs to the note's end.
std::string_view field(std::string_view note, std::string_view key);

}  // namespace pk::detail
