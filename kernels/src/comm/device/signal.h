// Setting a flag on another rank, and waiting for one. Only this differs between the platforms.
#pragma once

#include <polykern/device.h>

#if PK_CPU
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace pk::kernels {

__device__ inline uint64_t now_ns() {
#if PK_CUDA
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#elif PK_HIP
  return 10 * wall_clock64();  // It ticks at 100 MHz.
#else
  return clock64();
#endif
}

/// The low 32 bits must change, as a futex watches only those.
__device__ inline void post(uint64_t* flag, uint64_t value) {
  store_release<Scope::system>(flag, value);
#if PK_CPU
  syscall(SYS_futex, flag, FUTEX_WAKE, 1);
#endif
}

/// Passes some time while `flag` holds `seen`. Ranks on the cpu may outnumber its cores.
__device__ inline void rest([[maybe_unused]] const uint64_t* flag, [[maybe_unused]] uint64_t seen,
                            [[maybe_unused]] uint64_t at_most_ns) {
#if PK_CPU
  const timespec limit{time_t(at_most_ns / 1'000'000'000), long(at_most_ns % 1'000'000'000)};
  syscall(SYS_futex, flag, FUTEX_WAIT, static_cast<uint32_t>(seen), &limit);
#endif
}

}  // namespace pk::kernels
