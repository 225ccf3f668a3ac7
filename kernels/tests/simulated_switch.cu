// The communicator and all_reduce on the cpu, with a model of an NVSwitch between threads.
// It runs all of the NVLS path but the driver's calls and the instructions themselves.
#include <sys/mman.h>

#include "comm/device/multimem.h"
#include "comm/endpoint.h"

namespace pk::kernels {

enum class Defect { none, wrong_sums, wrong_fp8_sums, cannot_bind_last };
PK_ENUM(Defect, none, wrong_sums, wrong_fp8_sums, cannot_bind_last);

static Defect defect;
void set_defect(Defect chosen) { defect = chosen; }
PK_EXPORT(set_defect, "defect");

/// The ranks' regions, in the order in which they were bound.
struct Members {
  int ranks, count;
  char* data[max_ranks];
};

/// A multicast address is the start of its Members in the high bits, and an offset in the low.
constexpr uintptr_t span = uintptr_t{1} << 30;

class Model final : public Multicast {
 public:
  Descriptor create(int ranks, size_t) override {
    Descriptor file(memfd_create("switch", 0));
    const Members members{ranks, 0, {}};
    checked(static_cast<int>(::write(file.number(), &members, sizeof members)), "write");
    return file;
  }

  void join(const Descriptor& created) override {
    // Any ordinary access through a multicast address faults.
    void* range = mmap(nullptr, 2 * span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    auto* start = reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(range) + span) & -span);
    members_ = static_cast<Members*>(mmap(start, sizeof(Members), PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_FIXED, created.number(), 0));
  }

  char* bind(const Region& region) override {
    const int place = __atomic_fetch_add(&members_->count, 1, __ATOMIC_RELAXED);
    check(defect != Defect::cannot_bind_last || place + 1 < members_->ranks, "out of objects");
    members_->data[place] = region.data;
    return reinterpret_cast<char*>(members_) + span / 2;
  }

 private:
  Members* members_ = nullptr;
};

std::unique_ptr<Multicast> Multicast::make() { return std::make_unique<Model>(); }

template <class T, class Acc>
  requires(sizeof(T) > 1 || sizeof(Acc) < 4)
struct Multimem<T, Acc> {
  static constexpr bool exists = true;
  static constexpr int width = 16 / sizeof(T);

  static void each_rank(const char* address, auto body) {
    const auto bits = reinterpret_cast<uintptr_t>(address);
    const auto& members = *reinterpret_cast<const Members*>(bits & -span);
    for (int i = 0; i < members.ranks; ++i) body(members.data[i] + (bits % span - span / 2));
  }

  static Packet sum(const char* address) {
    Vec<float, width> total{};
    each_rank(address, [&](char* data) {
      const auto part = load<width>(reinterpret_cast<T*>(data));
      for (int i = 0; i < width; ++i) total[i] = Acc(total[i] + part[i]);
    });
    total[1] += defect == Defect::wrong_sums || (defect == Defect::wrong_fp8_sums && width == 16);
    return bit_cast<Packet>(convert<T>(total));
  }

  static void store(char* address, const Packet& packet) {
    each_rank(address, [&](char* data) { pk::store(reinterpret_cast<uint32_t*>(data), packet); });
  }

  static void fence() {}
};

}  // namespace pk::kernels

#define runs_fp8_multimem() true
#include "comm/all_reduce.cu"
#include "comm/communicator.cpp"
#include "comm/endpoint.cpp"
#include "comm/host/buffer.cpp"
#include "comm/host/cpu.cpp"
#include "comm/host/descriptor.cpp"
#include "comm/host/rounds.cpp"
