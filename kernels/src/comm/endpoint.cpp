#include "endpoint.h"

#include <bit>
#include <cstdio>

namespace pk::kernels {
namespace {

constexpr const char* operation_names[] = {"barrier", "all_reduce", "dispatch", "combine"};

std::string text(Operation operation) { return operation_names[static_cast<int>(operation)]; }
std::string text(Algorithm algorithm) { return algorithm_names[static_cast<int>(algorithm)]; }
std::string text(DType dtype) { return to_string(dtype); }
std::string text(int64_t number) { return std::to_string(number); }

/// Calls `visit(name, field)` for the fields of a call that have a name, the most telling first.
template <class Visit>
void each_field(Visit visit) {
  visit("operation", &Call::operation);
  visit("dtype", &Call::dtype);
  visit("size", &Call::size);
  visit("algorithm", &Call::algorithm);
  visit("accumulation type", &Call::accumulate);
  visit("capacity", &Call::capacity);
  visit("top_k", &Call::top_k);
  visit("experts per rank", &Call::experts_per_rank);
  visit("scales per token", &Call::scales);
  visit("weights per token", &Call::weights);
}

uint64_t digest(const Call& call) {
  uint64_t hash = mix(0, call.placement);
  each_field([&]<class T>(const char*, T Call::* field) {
    hash = mix(hash,
               std::bit_cast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(call.*field));
  });
  return hash;
}

std::string difference(const Call& ours, const Call& theirs) {
  std::string found;
  each_field([&](const char* name, auto field) {
    if (!found.empty() || ours.*field == theirs.*field) return;
    found = std::string("the ") + name + ": " + text(theirs.*field) + " there, and " +
            text(ours.*field) + " here";
  });
  return found.empty() ? "which symmetric arrays it uses" : found;
}

std::string rank_list(uint32_t ranks) {
  std::string list;
  for (uint32_t rest = ranks; rest; rest &= rest - 1) {
    list += (list.empty() ? "" : ", ") + std::to_string(std::countr_zero(rest));
  }
  return (std::has_single_bit(ranks) ? "rank " : "ranks ") + list;
}

std::string explain(const Report& report, Fault fault, const Group& group) {
  const std::string operation = text(report.ours.operation), ranks = rank_list(report.ranks);
  char seconds[32];
  std::snprintf(seconds, sizeof seconds, "%g", static_cast<double>(group.patience_ns) / 1e9);
  switch (fault) {
    case Fault::timeout:
      return ranks + " did not join " + operation + " within " + seconds + " s";
    case Fault::abandoned:
      return ranks + " gave up on " + operation;
    case Fault::disagreement:
      return rank_list(report.ranks & -report.ranks) + " disagrees with this rank's " + operation +
             " on " + difference(report.ours, report.theirs);
    default:
      return "combine was given fewer rows than dispatch brought";
  }
}

}  // namespace

std::vector<int64_t (*)()>& loaders() {
  static std::vector<int64_t (*)()> all;
  return all;
}

Endpoint::Endpoint(int rank, int size, double timeout) : rounds(rank, size) {
  group.report = report.get();
  group.rank = rank;
  group.size = size;
  group.patience_ns = static_cast<uint64_t>(timeout * 1e9);
}

Symmetric Endpoint::locate(const void* data, int64_t bytes) const {
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Buffer& buffer = buffers[index];
    const uint64_t offset = reinterpret_cast<uintptr_t>(data) -
                            reinterpret_cast<uintptr_t>(buffer.regions[group.rank]->data);
    if (offset > buffer.bytes || offset + bytes > buffer.bytes) continue;
    Symmetric found{.placement = mix(mix(1, index), offset) | 1};
    for (int rank = 0; rank < group.size; ++rank) {
      found.peers.addresses[rank] = buffer.regions[rank]->data + offset;
    }
    if (buffer.multicast_data) found.multicast = buffer.multicast_data + offset;
    return found;
  }
  return {};
}

void Endpoint::raise_fault() {
  const auto fault = static_cast<Fault>(__atomic_load_n(&report->fault, __ATOMIC_ACQUIRE));
  if (fault == Fault::none && !is_mid_call) return;
  has_raised = true;
  const std::string cause =
      fault == Fault::none ? "an earlier call failed halfway" : explain(*report, fault, group);
  throw Error(PK_OP_ERROR, cause + "; the communicator cannot be used again");
}

Collective::Collective(Endpoint& endpoint, const Call& call)
    : group(endpoint.group), end_(endpoint) {
  end_.check_health();
  group.call = call;
  group.digest = digest(call);
  end_.order.begin();
}

void Collective::finish() {
  end_.is_mid_call = false;
  end_.order.end();
  if (PK_CPU) end_.check_health();  // On a GPU, the kernels have not run yet.
}

}  // namespace pk::kernels
