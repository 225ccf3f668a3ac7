#include "rounds.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstring>

namespace pk::kernels {
namespace {

/// The GNU build ID in one segment of notes, in hexadecimal.
std::string build_id(const unsigned char* note, const unsigned char* end) {
  const auto padded = [](size_t bytes) { return ceil_div(bytes, 4) * 4; };
  std::string id;
  while (id.empty() && note + sizeof(ElfW(Nhdr)) < end) {
    const auto& head = *reinterpret_cast<const ElfW(Nhdr)*>(note);
    const unsigned char* text = note + sizeof head + padded(head.n_namesz);
    for (size_t i = 0; head.n_type == NT_GNU_BUILD_ID && i < head.n_descsz; ++i) {
      id += {"0123456789abcdef"[text[i] / 16], "0123456789abcdef"[text[i] % 16]};
    }
    note = text + padded(head.n_descsz);
  }
  return id;
}

extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

/// The target, and the build ID of the file that this code is in.
std::string build_name() {
  const auto* file = reinterpret_cast<const unsigned char*>(&__ehdr_start);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(file + __ehdr_start.e_phoff);
  std::string id;
  for (int i = 0; id.empty() && i < __ehdr_start.e_phnum; ++i) {
    const unsigned char* start = file + segments[i].p_vaddr;
    if (segments[i].p_type == PT_NOTE) id = build_id(start, start + segments[i].p_memsz);
  }
  return PK_TARGET " " + id;
}

template <size_t Size>
void write(char (&field)[Size], const std::string& text) {
  field[text.copy(field, Size - 1)] = 0;
}

template <size_t Size>
std::string text(const char (&field)[Size]) {
  return {field, strnlen(field, Size)};
}

}  // namespace

std::string node_name() {
  const Descriptor file(
      checked(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC), "reading boot_id"));
  std::string boot(36, ' ');
  checked(static_cast<int>(read(file.number(), boot.data(), boot.size())), "reading boot_id");
  struct stat network{};  // A kernel without namespaces has no such file, and just one network.
  stat("/proc/self/ns/net", &network);
  return boot + "/" + std::to_string(network.st_ino);
}

uint64_t process_token() {
  static const uint64_t token = random_token();
  return mix(token, getpid());  // A forked child is another process.
}

Rounds::Rounds(int rank, int size) {
  write(blank_.build, build_name());
  write(blank_.node, node_name());
  blank_.rank = rank;
  blank_.size = size;
  blank_.process = process_token();
}

Rounds::Cards Rounds::read(const std::vector<Bytes>& gathered) const {
  check(std::ssize(gathered) == blank_.size, "expected the all-gather to give ", blank_.size,
        " items, got ", gathered.size());
  Cards cards(gathered.size());
  for (int rank = 0; rank < blank_.size; ++rank) {
    Card& card = cards[rank];
    check(gathered[rank].size() == sizeof card, "rank ", rank, " runs another build, or the ",
          "all-gather changed its message: it has ", gathered[rank].size(), " bytes, not ",
          sizeof card);
    std::memcpy(&card, gathered[rank].data(), sizeof card);
    check(text(card.build) == blank_.build, "rank ", rank, " runs the build ", text(card.build),
          ", and this rank ", blank_.build);
    check(card.rank == rank && card.size == blank_.size, "item ", rank, " of the all-gather is ",
          "from rank ", card.rank, " of ", card.size, ", and this is one of ", blank_.size);
    check(text(card.node) == blank_.node, "rank ", rank, " is on another node, or in another ",
          "network namespace; such groups need Communicator.from_group");
    check(card.round == blank_.round, "rank ", rank, " is at another step of setting up");
  }
  for (const Card& card : cards) {
    if (!card.error[0]) continue;
    throw Error(PK_OP_ERROR, "rank " + std::to_string(card.rank) + ": " + text(card.error));
  }
  return cards;
}

std::optional<Bytes> Rounds::advance(const std::optional<std::vector<Bytes>>& gathered) {
  // An error drops the remaining steps, and all that they hold.
  std::deque<Step> steps = std::exchange(steps_, {});
  const bool was_waiting = std::exchange(awaits_cards_, false);
  check(!steps.empty(), "there is nothing to set up");
  check(gathered.has_value() == was_waiting, "expected None at first, and then the cards");
  const Cards cards = gathered ? read(*gathered) : Cards();
  ++blank_.round;
  Card card = blank_;
  if (steps.size() == 1) return steps.front()(cards, card), std::nullopt;
  try {
    steps.front()(cards, card);
  } catch (const std::exception& error) {
    write(card.error, error.what());
  }
  steps.pop_front();
  steps_ = std::move(steps);
  awaits_cards_ = true;
  return Bytes(reinterpret_cast<const char*>(&card), sizeof card);
}

}  // namespace pk::kernels
