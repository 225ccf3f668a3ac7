// Setting up takes several steps, with an all-gather of small cards between each two. The caller
// does the gathering, so any transport serves.
#pragma once

#include <polykern/kernel.h>

#include <deque>
#include <functional>

#include "../selector.h"
#include "descriptor.h"

namespace pk::kernels {

/// Equal in the processes that can hand each other descriptors.
std::string node_name();
/// Equal in the ranks that share this copy of the library.
uint64_t process_token();

/// What one rank tells the others in a round.
struct Card {
  char build[96], node[96];
  char error[320];  ///< Why its step failed, so that all ranks stop together.
  int rank, size;
  uint64_t round, process;

  // Each step fills in what the next needs.
  uint64_t wanted_bytes, bytes, region;
  Mailbox::Address mailbox;
  std::array<char, 64> ipc;
  std::array<char, 32> gpu;
  int64_t relays;
  bool multicast;
  Nvls nvls;
};

class Rounds {
 public:
  using Cards = std::vector<Card>;
  /// Reads the cards of the last round, and writes this rank's next.
  using Step = std::function<void(const Cards&, Card&)>;

  Rounds(int rank, int size);

  bool is_idle() const { return steps_.empty(); }
  void add(Step step) { steps_.push_back(std::move(step)); }
  /// Takes one step, and returns the card to gather. After the last step there is none.
  std::optional<Bytes> advance(const std::optional<std::vector<Bytes>>& gathered);

 private:
  Cards read(const std::vector<Bytes>& gathered) const;

  Card blank_{};
  std::deque<Step> steps_;
  bool awaits_cards_ = false;
};

}  // namespace pk::kernels
