#include "descriptor.h"

#include <sys/random.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <system_error>

namespace pk::kernels {
namespace {

constexpr socklen_t name_offset = offsetof(sockaddr_un, sun_path);

/// A datagram with room for one descriptor.
struct Letter {
  Letter() {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));  // The kernel drops any more.
  }
  Letter(const Letter&) = delete;

  struct {
    uint64_t secret;
    int64_t label;
  } text{};
  iovec body{&text, sizeof text};
  std::max_align_t storage[2]{};
  cmsghdr* const control = reinterpret_cast<cmsghdr*>(storage);
  msghdr header{};
};

}  // namespace

int checked(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

uint64_t random_token() {
  uint64_t token = 0;
  checked(static_cast<int>(getrandom(&token, sizeof token, 0)), "getrandom");
  return token;
}

Mailbox::Mailbox() : socket_(checked(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket")) {
  // Binding to no name makes the kernel pick an abstract one.
  sockaddr_un own{AF_UNIX, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&own);
  socklen_t length = sizeof own;
  checked(bind(socket_.number(), generic, name_offset), "bind");
  checked(getsockname(socket_.number(), generic, &length), "getsockname");
  std::memcpy(address_.name, own.sun_path, sizeof address_.name);
  address_.length = length;
  address_.secret = random_token();
}

void Mailbox::send(const Address& to, int label, const Descriptor& descriptor) const {
  sockaddr_un name{AF_UNIX, {}};
  std::memcpy(name.sun_path, to.name, sizeof to.name);
  Letter letter;
  letter.text = {to.secret, label};
  letter.header.msg_name = &name;
  letter.header.msg_namelen = to.length;
  letter.control->cmsg_len = CMSG_LEN(sizeof(int));
  letter.control->cmsg_level = SOL_SOCKET;
  letter.control->cmsg_type = SCM_RIGHTS;
  const int number = descriptor.number();
  std::memcpy(CMSG_DATA(letter.control), &number, sizeof number);
  checked(static_cast<int>(sendmsg(socket_.number(), &letter.header, MSG_DONTWAIT)),
          "handing memory to another rank");
}

std::map<int, Descriptor> Mailbox::collect() const {
  std::map<int, Descriptor> arrived;
  for (;;) {
    Letter letter;
    if (recvmsg(socket_.number(), &letter.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) break;
    if (letter.control->cmsg_type != SCM_RIGHTS) continue;
    int number = -1;
    std::memcpy(&number, CMSG_DATA(letter.control), sizeof number);
    Descriptor descriptor(number);
    if (letter.text.secret == address_.secret) {
      arrived[static_cast<int>(letter.text.label)] = std::move(descriptor);
    }
  }
  return arrived;
}

}  // namespace pk::kernels
