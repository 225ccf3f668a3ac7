// What a communicator needs from CUDA, HIP or the host. All of it acts on the call's device.
#pragma once

#include <polykern/kernel/call.h>

#include <array>
#include <memory>

#include "../group.h"
#include "descriptor.h"

namespace pk::kernels {

/// Memory that other processes can map. It lasts until the last of them has unmapped it.
struct Region {
  Region() = default;
  Region(const Region&) = delete;
  ~Region();

  void allocate(size_t at_least);
  /// Maps another process's region, whose `bytes` and `file` or `ipc` are filled in.
  void open();
  /// Lets the device reach the region of another rank of this process.
  void admit() const;

  char* data = nullptr;
  size_t bytes = 0;
  Descriptor file;             ///< Names it to others on CUDA and the cpu.
  std::array<char, 64> ipc{};  ///< The same on HIP.
  uint64_t owner = 0;          ///< CUDA's allocation, or HIP's device.
  bool is_imported = false;
};

/// One address for a region of each rank. No rank may take a step before all took the last.
struct Multicast {
  /// Null where the device has none.
  static std::unique_ptr<Multicast> make();
  virtual ~Multicast() = default;

  virtual Descriptor create(int ranks, size_t bytes) = 0;
  virtual void join(const Descriptor& created) = 0;
  virtual char* bind(const Region& region) = 0;
};

/// Keeps a communicator's calls in order when they come on different streams.
class Order {
 public:
  Order();
  Order(const Order&) = delete;
  ~Order();

  void begin();
  void end();
  /// Waits for the last call, and for the current stream.
  void wait();

 private:
  [[maybe_unused]] void* event_ = nullptr;
  [[maybe_unused]] Stream last_ = nullptr;
};

/// Equal in the ranks of a node that share a device.
std::array<char, 32> gpu_name();
/// Zeroed host memory that kernels can write.
std::shared_ptr<Report> make_report();
/// Copies in either direction on the current stream, and waits for it.
void transfer(void* to, const void* from, size_t bytes);
void wait_for_device() noexcept;

}  // namespace pk::kernels
