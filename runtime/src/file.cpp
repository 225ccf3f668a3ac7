#include "file.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "text.h"

namespace pk::detail {
namespace {

#if defined(__aarch64__)
constexpr int host_machine = EM_AARCH64;
#else
constexpr int host_machine = EM_X86_64;
#endif

template <class T>
T record_at(std::string_view bytes, size_t offset = 0) {
  T record;
  std::memcpy(&record, bytes.data() + offset, sizeof record);
  return record;
}

std::string hexadecimal(std::string_view bytes) {
  constexpr char digits[] = "0123456789abcdef";
  std::string text;
  for (unsigned char byte : bytes) text += {digits[byte >> 4], digits[byte & 15]};
  return text;
}

/// Where the parts of one ELF note are, from its start.
struct Note {
  Note(std::string_view head, uint64_t room, size_t alignment, const std::string& path)
      : header(record_at<Elf64_Nhdr>(head)) {
    const auto padded = [=](uint64_t bytes) { return (bytes + alignment - 1) & -alignment; };
    start = padded(sizeof header + header.n_namesz);
    end = start + header.n_descsz;
    if (end > room) fail(PK_LOAD_ERROR, path, " is corrupt: a note overruns its segment");
    size = std::min(padded(end), room);
  }

  static std::string_view until_nul(std::string_view text) {
    return text.substr(0, text.find('\0'));
  }
  bool is(std::string_view bytes, std::string_view owner, uint32_t type) const {
    return header.n_type == type &&
           until_nul(bytes.substr(sizeof header, header.n_namesz)) == owner;
  }
  std::string_view text(std::string_view bytes) const {
    return until_nul(bytes.substr(start, header.n_descsz));
  }

  Elf64_Nhdr header;
  uint64_t start, end, size;
};

auto identity(const struct stat& status) { return std::pair(status.st_dev, status.st_ino); }

}  // namespace

File::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

File::File(std::string path)
    : path_(std::move(path)), descriptor_{open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)} {
  if (descriptor_.number < 0 || fstat(descriptor_.number, &status_) != 0) {
    fail(PK_LOAD_ERROR, "cannot open ", path_, ": ", std::strerror(errno));
  }
  if (S_ISREG(status_.st_mode) && status_.st_size >= SELFMAG && read(0, SELFMAG) == ELFMAG) {
    index_ = read_index();
  }
}

std::string File::read(uint64_t offset, uint64_t size) const {
  const uint64_t total = status_.st_size;
  std::string bytes(size <= total ? size : 0, '\0');
  if (size > total || offset > total - size ||
      pread(descriptor_.number, bytes.data(), size, offset) != static_cast<ssize_t>(size)) {
    fail(PK_LOAD_ERROR, path_, " is truncated or corrupt: it ends at byte ", total);
  }
  return bytes;
}

File::Index File::read_index() const {
  Index index;
  const auto header = record_at<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)));
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN) return index;
  const std::string table = read(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Phdr)) {
    const auto segment = record_at<Elf64_Phdr>(table, offset);
    // Loading a file that ends inside a segment would kill the process with SIGBUS.
    if (segment.p_type == PT_LOAD) read(segment.p_offset + segment.p_filesz, 0);
    if (segment.p_type == PT_NOTE) {
      const Range notes{segment.p_offset, segment.p_offset + segment.p_filesz};
      index_notes(notes, segment.p_align == 8 ? 8 : 4, index);
    }
  }
  if (index.slices.empty()) return index;
  // A copy or download that stops part-way can leave the full size, with zeros for the rest. The
  // linker writes the table of sections last.
  if (header.e_shnum > 1) {
    const uint64_t last = header.e_shoff + (header.e_shnum - 1) * sizeof(Elf64_Shdr);
    if (record_at<Elf64_Shdr>(read(last, sizeof(Elf64_Shdr))).sh_type == SHT_NULL) {
      fail(PK_LOAD_ERROR, path_, " is truncated or corrupt: it ends in zeros");
    }
  }
  if (header.e_machine != host_machine) {
    fail(PK_LOAD_ERROR, path_, " was built for another host processor (ELF machine ",
         header.e_machine, ')');
  }
  return index;
}

void File::index_notes(Range segment, size_t alignment, Index& index) const {
  const size_t first = index.slices.size();
  read(segment.end, 0);
  for (uint64_t at = segment.start; at + sizeof(Elf64_Nhdr) <= segment.end;) {
    const Note layout(read(at, sizeof(Elf64_Nhdr)), segment.end - at, alignment, path_);
    const std::string bytes = read(at, layout.end);
    uint64_t next = at + layout.size;
    if (layout.is(bytes, "GNU", NT_GNU_BUILD_ID)) {
      index.build_id = hexadecimal(std::string_view(bytes).substr(layout.start));
    } else if (layout.is(bytes, PK_NOTE_OWNER, PK_NOTE_SLICE)) {
      if (index.slices.size() > first) index.slices.back().ops.end = at;
      index.slices.push_back({std::string(layout.text(bytes)), {next, segment.end}});
      // So that a slice which is not chosen costs the same however many ops it has.
      next += number<uint32_t>(field(index.slices.back().text, "op_bytes")).value_or(0);
    }
    at = next;
  }
}

std::vector<std::string_view> File::op_notes(const SliceNote& slice, std::string& bytes) const {
  bytes = read(slice.ops.start, slice.ops.end - slice.ops.start);
  check_unchanged();
  std::vector<std::string_view> texts;
  for (std::string_view rest = bytes; rest.size() >= sizeof(Elf64_Nhdr);) {
    const Note layout(rest, rest.size(), 4, path_);
    if (layout.is(rest, PK_NOTE_OWNER, PK_NOTE_OP)) texts.push_back(layout.text(rest));
    rest.remove_prefix(layout.size);
  }
  return texts;
}

// Times would miss a copy that keeps them, or one within the clock's tick.
void File::check_unchanged() const {
  struct stat now{};
  if (fstat(descriptor_.number, &now) != 0 || now.st_size != status_.st_size ||
      read_index().build_id != build_id()) {
    fail(PK_LOAD_ERROR, path_, " has been overwritten since it was read; load it again");
  }
}

void* File::load() {
  struct Loaded {
    void* handle;
    std::string build_id;
  };
  static std::mutex mutex;
  static auto& loaded = *new std::map<decltype(identity(status_)), Loaded>;
  const std::lock_guard lock(mutex);

  const auto known = loaded.find(identity(status_));
  if (known != loaded.end()) {
    if (known->second.build_id == build_id()) return known->second.handle;
    fail(PK_LOAD_ERROR, path_,
         " was overwritten while in use; remove a library before copying "
         "another to its name, and restart this process");
  }
  check_unchanged();
  // Debuggers want the real name. But dlopen knows libraries by name, and would hand back an
  // earlier build. A descriptor's name is never reused, because the copy is never closed.
  // dlopen also expands $ORIGIN and its kin.
  struct stat now{};
  const bool name_is_ours = path_.find('$') == path_.npos && stat(path_.c_str(), &now) == 0 &&
                            identity(now) == identity(status_) &&
                            !dlopen(path_.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const std::string name =
      name_is_ours ? path_
                   : concat("/proc/self/fd/", fcntl(descriptor_.number, F_DUPFD_CLOEXEC, 0));
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail(PK_LOAD_ERROR, "cannot load ", path_, ": ", dlerror());
  loaded[identity(status_)] = {handle, build_id()};
  return handle;
}

void* File::symbol(const std::string& name) {
  if (void* address = dlsym(load(), name.c_str())) return address;
  fail(PK_LOAD_ERROR, path_, " is corrupt: it has no symbol ", quote(name));
}

std::string_view field(std::string_view note, std::string_view key) {
  while (!note.empty()) {
    const size_t end = std::min(note.find('\n'), note.size());
    const bool is_doc = note.substr(0, 4) == "doc=";
    std::string_view line = is_doc ? note : note.substr(0, end);
    if (consume(line, key) && consume(line, "=")) return trimmed(line);
    note.remove_prefix(is_doc ? note.size() : std::min(end + 1, note.size()));
  }
  return {};
}

}  // namespace pk::detail
