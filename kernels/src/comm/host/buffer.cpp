#include "buffer.h"

#include <algorithm>
#include <mutex>

namespace pk::kernels {
namespace {

/// Ranks of one process share each other's regions instead of mapping them again.
class Directory {
 public:
  uint64_t add(const std::shared_ptr<Region>& region) {
    const std::lock_guard lock(mutex_);
    std::erase_if(regions_, [](const auto& entry) { return entry.second.expired(); });
    regions_[++last_] = region;
    return last_;
  }

  std::shared_ptr<Region> find(uint64_t key) {
    const std::lock_guard lock(mutex_);
    return regions_[key].lock();
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Region>> regions_;
  uint64_t last_ = 0;
};

Directory directory;

struct Allocation {
  using Cards = Rounds::Cards;
  static constexpr int multicast_label = max_ranks;

  void allocate(const Cards&, Card& card) {
    own->allocate(ceil_div(buffer.bytes + 1, 16) * 16);  // Kernels read whole packets.
    mailbox.emplace();
    if (wants_multicast && card.size > 1) buffer.multicast = Multicast::make();
    card.wanted_bytes = buffer.bytes;
    card.bytes = own->bytes;
    card.region = directory.add(own);
    card.mailbox = mailbox->address();
    card.ipc = own->ipc;
    card.multicast = buffer.multicast != nullptr;
  }

  void send(const Cards& cards, Card& card) {
    offers = cards;
    for (const Card& other : offers) {
      check(other.wanted_bytes == buffer.bytes, "rank ", other.rank, " asks for ",
            other.wanted_bytes, " bytes of symmetric memory, and rank ", card.rank, " for ",
            buffer.bytes);
      if (other.process != card.process && own->file) {
        mailbox->send(other.mailbox, card.rank, own->file);
      }
    }
    own->file = Descriptor();
    try_multicast(cards, card, [&] {
      if (card.rank != 0) return;
      const Descriptor created = buffer.multicast->create(card.size, own->bytes);
      for (const Card& other : offers) mailbox->send(other.mailbox, multicast_label, created);
    });
  }

  void map(const Cards& cards, Card& card) {
    std::map<int, Descriptor> arrived = mailbox->collect();
    for (const Card& other : offers) {
      std::shared_ptr<Region>& region = buffer.regions[other.rank];
      if (other.process == card.process) {
        region = directory.find(other.region);
        check(region != nullptr, "rank ", other.rank, " has stopped setting up");
        region->admit();
      } else {
        region = std::make_shared<Region>();
        region->bytes = other.bytes;
        region->ipc = other.ipc;
        region->file = std::move(arrived[other.rank]);
        region->open();
        region->file = Descriptor();
      }
    }
    try_multicast(cards, card, [&] { buffer.multicast->join(arrived[multicast_label]); });
  }

  void bind(const Cards& cards, Card& card) {
    try_multicast(cards, card, [&] { buffer.multicast_data = buffer.multicast->bind(*own); });
  }

  void finish(const Cards& cards, Card& card) {
    try_multicast(cards, card, [] {});
    done(std::move(buffer));
  }

  /// Multicast is a scarce extra: once any rank fails to get it, all go on without.
  template <class Step>
  void try_multicast(const Cards& cards, Card& card, Step step) {
    if (!std::ranges::all_of(cards, &Card::multicast)) {
      buffer.multicast.reset();
      buffer.multicast_data = nullptr;
      return;
    }
    try {
      step();
      card.multicast = true;
    } catch (const Error&) {
      card.multicast = false;
    }
  }

  std::shared_ptr<Region> own;
  bool wants_multicast = false;
  std::function<void(Buffer)> done;
  Buffer buffer;
  std::optional<Mailbox> mailbox;
  Cards offers;
};

}  // namespace

void plan_buffer(Rounds& rounds, std::shared_ptr<Region> own, uint64_t bytes, bool multicast,
                 std::function<void(Buffer)> done) {
  const auto allocation = std::make_shared<Allocation>();
  allocation->own = std::move(own);
  allocation->wants_multicast = multicast;
  allocation->done = std::move(done);
  allocation->buffer.bytes = bytes;
  for (const auto step : {&Allocation::allocate, &Allocation::send, &Allocation::map,
                          &Allocation::bind, &Allocation::finish}) {
    rounds.add(std::bind_front(step, allocation));
  }
}

}  // namespace pk::kernels
