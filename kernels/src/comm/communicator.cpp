// The ops that set up a communicator and look after it.
#include "endpoint.h"

namespace pk::kernels {

/// Keeps this rank's region of a buffer mapped for as long as arrays point into it.
struct SymmetricMemory {
  ~SymmetricMemory() { wait_for_device(); }

  std::shared_ptr<Region> region = std::make_shared<Region>();
};

static constexpr int64_t control_bytes = ceil_div(sizeof(Control), 4096) * 4096;
static constexpr int64_t most_bytes = int64_t{1} << 46;

static Nvls least_nvls(const Rounds::Cards& cards) {
  return std::ranges::min(cards, {}, &Card::nvls).nvls;
}

/// Blocks that wait must leave room for those they wait for: the ranks that share a GPU divide it,
/// and a rank never takes more than a quarter, so that other communicators' kernels can run too.
static void divide_gpus(Endpoint& end, const Rounds::Cards& cards) {
  // Fewer bytes in flight wait for the barriers, and more fall out of a Hopper's L2.
  constexpr int64_t cached_bytes = 40 << 20;
  int64_t sharers = 1;
  for (const Card& card : cards) {
    sharers = std::max<int64_t>(sharers, std::ranges::count(cards, card.gpu, &Card::gpu));
  }
  const int64_t relays = std::ranges::min(cards, {}, &Card::relays).relays;
  end.channels = std::clamp<int64_t>(relays / std::max<int64_t>(sharers, 4), 2, max_channels);
  end.relay_bytes = cached_bytes / sharers;
}

static void plan_start(Endpoint& end, bool nvls) {
  plan_buffer(end.rounds, std::make_shared<Region>(), control_bytes + end.staging_bytes, nvls,
              [&end](Buffer buffer) { end.buffers.push_back(std::move(buffer)); });
  end.rounds.add([&end](const Rounds::Cards&, Card& card) {
    char* first = end.buffers[0].regions[end.group.rank]->data;
    end.group.controls = end.locate(first, control_bytes).peers;
    end.staging = end.locate(first + control_bytes, end.staging_bytes);
    const Control zeros{};
    transfer(first, &zeros, sizeof zeros);
    for (const auto load : loaders()) end.resident.push_back(std::max<int64_t>(load(), 1));
    card.gpu = gpu_name();
    card.relays = resident_relays();
    card.nvls = end.staging.multicast ? probe_code() : Nvls::none;
  });
  end.rounds.add([&end](const Rounds::Cards& cards, Card& card) {
    divide_gpus(end, cards);
    end.is_ready = true;
    card.nvls = verify_nvls(end, least_nvls(cards));
  });
  end.rounds.add([&end](const Rounds::Cards& cards, Card&) { end.nvls = least_nvls(cards); });
}

Handle<Endpoint> comm_create(int rank, int size, double timeout, int64_t staging_bytes, bool nvls) {
  check(size >= 1 && size <= max_ranks, "expected 1 to ", max_ranks, " ranks, got ", size);
  check(rank >= 0 && rank < size, "expected a rank from 0 to ", size - 1, ", got ", rank);
  check(timeout > 0 && timeout <= 1e9, "expected a timeout above 0 and up to 1e9 seconds, got ",
        timeout);
  check(staging_bytes >= 1024 && staging_bytes <= most_bytes,
        "expected staging_bytes from 1024 to 2^46, got ", staging_bytes);
  const auto end = make_handle<Endpoint>(rank, size, timeout);
  end->staging_bytes = staging_bytes / 16 * 16;
  plan_start(*end, nvls);
  return end;
}
PK_EXPORT(comm_create, "rank", "size", "timeout=300", "staging_bytes=67108864", "nvls=True",
          blocking, doc("One rank's end of a communicator. comm_connect sets it up."));

Handle<SymmetricMemory> comm_allocate(Handle<Endpoint> end, int64_t bytes, bool multicast) {
  const std::lock_guard lock(end->mutex);
  end->check_health();
  check(end->rounds.is_idle(), "an earlier allocation is not set up yet");
  check(bytes >= 0 && bytes <= most_bytes, "expected 0 to 2^46 bytes, got ", bytes);
  const auto memory = make_handle<SymmetricMemory>();
  plan_buffer(end->rounds, memory->region, bytes, multicast && end->nvls != Nvls::none,
              [&buffers = end->buffers](Buffer buffer) { buffers.push_back(std::move(buffer)); });
  return memory;
}
PK_EXPORT(comm_allocate, "communicator", "bytes", "multicast=True", blocking,
          doc("Memory that all ranks reach. comm_connect sets it up."));

std::optional<Bytes> comm_connect(Handle<Endpoint> end, std::optional<std::vector<Bytes>> cards) {
  const std::lock_guard lock(end->mutex);
  return end->rounds.advance(cards);
}
PK_EXPORT(comm_connect, "communicator", "cards=None", blocking,
          doc("One step of setting up. Until it returns None, all-gather its result, which has "
              "one size on all ranks, and call it again with the list."));

uint64_t comm_address(Handle<SymmetricMemory> memory) {
  return reinterpret_cast<uintptr_t>(memory->region->data);
}
PK_EXPORT(comm_address, "memory", doc("Where this rank's part of symmetric memory starts."));

void comm_configure(Handle<Endpoint> end, std::optional<int> blocks, std::optional<int> warps) {
  check(blocks.value_or(1) >= 1 && blocks <= 65536, "expected 1 to 65536 blocks, got ",
        blocks.value_or(1));
  check(warps.value_or(1) >= 1, "expected at least 1 warp per block, got ", warps.value_or(1));
  const std::lock_guard lock(end->mutex);
  end->blocks = blocks.value_or(0);
  end->warps_per_block = warps.value_or(0);
}
PK_EXPORT(comm_configure, "communicator", "blocks=None", "warps_per_block=None", blocking,
          doc("Limits the size of this rank's later launches."));

void comm_check(Handle<Endpoint> end) {
  const std::lock_guard lock(end->mutex);
  end->order.wait();
  end->check_health();
}
PK_EXPORT(comm_check, "communicator", blocking,
          doc("Waits for this rank's calls, and raises if one of them gave up."));

void comm_close(Handle<Endpoint> end) {
  const std::lock_guard lock(end->mutex);
  end->is_ready = false;
  end->rounds = Rounds(end->group.rank, end->group.size);  // Drops any steps left to take.
  wait_for_device();
  end->buffers.clear();
  if (!end->has_raised) end->raise_fault();
}
PK_EXPORT(comm_close, "communicator", blocking,
          doc("Waits for this rank's calls, and unmaps all memory that no handle holds. It raises "
              "a failure that nothing has raised yet."));

Nvls comm_nvls(Handle<Endpoint> end) { return end->nvls; }
PK_EXPORT(comm_nvls, "communicator", doc("What the ranks' switch has been seen to sum rightly."));

std::tuple<bool, Nvls> probe_nvls() { return {Multicast::make() != nullptr, probe_code()}; }
PK_EXPORT(probe_nvls, blocking,
          doc("Whether the device has multicast, and what the loaded code could sum with it."));

PK_EXPORT_AS(comm_node, node_name, doc("A name that is equal in ranks that can share memory."));

}  // namespace pk::kernels
