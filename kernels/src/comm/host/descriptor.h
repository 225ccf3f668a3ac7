// File descriptors, and a way to hand them to another process.
#pragma once

#include <sys/un.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <utility>

namespace pk::kernels {

/// Returns `result`, or raises errno if it is negative.
int checked(int result, const char* what);
uint64_t random_token();

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (*this) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

/// A Unix socket without a name in any file system, so a crash leaves nothing behind. It never
/// waits: the all-gather between sending and collecting does that.
class Mailbox {
 public:
  struct Address {
    char name[16];
    uint32_t length;
    uint64_t secret;  ///< Any local process can write to the socket. Only the ranks know this.
  };

  Mailbox();

  const Address& address() const { return address_; }
  void send(const Address& to, int label, const Descriptor& descriptor) const;
  /// All that has arrived, by its label.
  std::map<int, Descriptor> collect() const;

 private:
  Descriptor socket_;
  Address address_{};
};

}  // namespace pk::kernels
