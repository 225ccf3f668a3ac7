#include "file.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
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
    read_notes();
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

void File::read_notes() {
  const auto header = record_at<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)));
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN) return;
  const std::string table = read(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
  for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Phdr)) {
    const auto segment = record_at<Elf64_Phdr>(table, offset);
    // Loading a file that ends inside a segment would kill the process with SIGBUS.
    if (segment.p_type == PT_LOAD) read(segment.p_offset + segment.p_filesz, 0);
    if (segment.p_type == PT_NOTE) {
      const auto [notes, is_new] =
          segments_.emplace(segment.p_offset, read(segment.p_offset, segment.p_filesz));
      if (is_new) index_notes(notes->second, segment.p_align == 8 ? 8 : 4);
    }
  }
  if (slice_notes_.empty()) return;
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
}

void File::index_notes(std::string_view notes, size_t alignment) {
  const auto padded = [=](size_t size) { return (size + alignment - 1) & -alignment; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto note = record_at<Elf64_Nhdr>(notes);
    const size_t start = padded(sizeof note + note.n_namesz), end = start + note.n_descsz;
    if (end > notes.size()) fail(PK_LOAD_ERROR, path_, " is corrupt: a note overruns its segment");
    std::string_view owner = notes.substr(sizeof note, note.n_namesz);
    owner = owner.substr(0, owner.find('\0'));
    const std::string_view content = notes.substr(start, note.n_descsz);
    if (owner == "GNU" && note.n_type == NT_GNU_BUILD_ID) build_id_ = hexadecimal(content);
    if (owner == PK_NOTE_OWNER) {
      const std::string_view text = content.substr(0, content.find('\0'));
      if (note.n_type == PK_NOTE_SLICE) slice_notes_.push_back(text);
      if (note.n_type == PK_NOTE_OP) op_notes_.push_back(text);
    }
    notes.remove_prefix(std::min(padded(end), notes.size()));
  }
}

// Times would miss a copy that keeps them, or one within the clock's tick.
bool File::is_unchanged() const {
  struct stat now{};
  return fstat(descriptor_.number, &now) == 0 && now.st_size == status_.st_size &&
         std::all_of(segments_.begin(), segments_.end(), [&](const auto& segment) {
           return read(segment.first, segment.second.size()) == segment.second;
         });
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
    if (known->second.build_id == build_id_) return known->second.handle;
    fail(PK_LOAD_ERROR, path_,
         " was overwritten while in use; remove a library before copying "
         "another to its name, and restart this process");
  }
  if (!is_unchanged()) {
    fail(PK_LOAD_ERROR, path_, " has been overwritten since it was read; load it again");
  }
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
  loaded[identity(status_)] = {handle, build_id_};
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
