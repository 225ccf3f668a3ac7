// The built-in variables, and the calls that a running GPU thread makes.
#include <cstdio>
#include <stdexcept>

#include "block.h"

constinit thread_local uint3 threadIdx{}, blockIdx{};
constinit thread_local dim3 blockDim, gridDim;

extern "C" {
/// Sealing makes every `extern __shared__` array another name for this.
alignas(1024) constinit thread_local char pk_cpu_dynamic_shared[pk::cpu::max_shared_bytes]{};

[[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

void pk_cpu_assert_fail(const char* condition, const char* file, unsigned line,
                        const char* function) noexcept {
  pk::cpu::Block* block = pk::cpu::Block::running();
  if (!block) __assert_fail(condition, file, line, function);
  char message[1024];
  std::snprintf(message, sizeof message, "%s:%u: assertion `%s` failed", file, line, condition);
  block->fail(message);
}
}

namespace pk::cpu {
namespace {

Block& block() {
  Block* running = Block::running();
  if (!running) throw std::runtime_error("device code ran outside a launch; use pk::launch");
  return *running;
}

}  // namespace

unsigned sync_block(Site site, bool vote) { return block().sync(site, vote); }

void sync_grid() { block().sync_grid(); }

uint64_t exchange(uint64_t mask, Combine combine, uint64_t value, int source) {
  return block().exchange(mask, combine, value, source);
}

uint64_t exchange(Site site, Combine combine, uint64_t value, int source) {
  return block().exchange(site, combine, value, source);
}

void poll() {
  if (Block* running = Block::running()) running->poll();
}

void trap() { block().fail("the kernel trapped"); }

void misaligned(const void* address, unsigned bytes) {
  char message[80];
  std::snprintf(message, sizeof message, "misaligned access of %u bytes at %p", bytes, address);
  block().fail(message);
}

}  // namespace pk::cpu
