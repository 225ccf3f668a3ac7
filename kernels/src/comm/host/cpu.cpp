// The cpu targets: regions are anonymous files, and a call is over when it returns.
#include <sys/mman.h>

#include <cstring>

#include "platform.h"

namespace pk::kernels {

void Region::allocate(size_t at_least) {
  bytes = at_least;
  file = Descriptor(checked(memfd_create("polykern", MFD_CLOEXEC), "memfd_create"));
  checked(ftruncate(file.number(), static_cast<off_t>(bytes)), "sizing shared memory");
  open();
}

void Region::open() {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  checked(mapped == MAP_FAILED ? -1 : 0, "mapping shared memory");
  data = static_cast<char*>(mapped);
}

void Region::admit() const {}

Region::~Region() {
  if (data) munmap(data, bytes);
}

Order::Order() = default;
Order::~Order() = default;
void Order::begin() {}
void Order::end() {}
void Order::wait() {}

std::array<char, 32> gpu_name() { return {}; }
std::shared_ptr<Report> make_report() { return std::make_shared<Report>(); }
void transfer(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
void wait_for_device() noexcept {}

}  // namespace pk::kernels
