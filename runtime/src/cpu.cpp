// The host as a device. A cpu slice runs its own kernels.
#include <sched.h>

#include <cstring>
#include <new>

#include "backend.h"
#include "select.h"

namespace pk::detail {
namespace {

class Cpu final : public Backend {
 public:
  Cpu() {
    const Row& row = *row_of("cpu");
    cpu_set_t cores;
    const int units = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    const pk_device facts{0, units, row.warp_size, 0, row.shared_kib * 1024, 0};
    devices.push_back({facts, Platform::cpu, "cpu", "the host", std::string(row.fp8), this});
  }

  // Each resident block is a thread. Two a core keep a one-core machine's grids meaningful.
  int64_t resident_blocks(const Work& work) override { return 2 * work.device.units; }

  void* allocate(size_t bytes, std::optional<void*>) override {
    return operator new(bytes, alignment);
  }
  void release(void* memory, std::optional<void*>) override { operator delete(memory, alignment); }
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

 private:
  // As on a GPU, so that a kernel takes the same paths.
  static constexpr std::align_val_t alignment{256};
};

}  // namespace

Backend* open_cpu() { return new Cpu; }

}  // namespace pk::detail
