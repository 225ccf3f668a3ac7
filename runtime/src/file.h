// One library file. Its notes are read without loading it, and it is loaded only when needed.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>
#include <vector>

namespace pk::detail {

class File {
 public:
  struct Range {
    uint64_t start, end;
  };
  struct SliceNote {
    std::string text;
    Range ops;  ///< Where the notes of its ops are.
  };

  /// Throws a load error for a file that cannot be read, is cut short or is for another processor.
  explicit File(std::string path);
  File(const File&) = delete;

  const std::string& path() const { return path_; }
  const std::string& build_id() const { return index_.build_id; }
  /// A file that is not polykern's has none.
  const std::vector<SliceNote>& slice_notes() const { return index_.slices; }
  /// Reads a slice's notes into `bytes`, and returns the text of each op's.
  std::vector<std::string_view> op_notes(const SliceNote& slice, std::string& bytes) const;

  /// Loads the very file whose notes were read, even if its name has gone to another since.
  void* symbol(const std::string& name);

 private:
  struct Descriptor {
    ~Descriptor();
    int number;
  };

  struct Index {
    std::string build_id;
    std::vector<SliceNote> slices;
  };

  std::string read(uint64_t offset, uint64_t size) const;
  Index read_index() const;
  void index_notes(Range segment, size_t alignment, Index& index) const;
  void check_unchanged() const;
  void* load();

  const std::string path_;
  const Descriptor descriptor_;
  struct stat status_{};
  Index index_;
};

/// The value of a note's `key=value` line, or nothing. That of `doc` runs to the note's end.
std::string_view field(std::string_view note, std::string_view key);

}  // namespace pk::detail
