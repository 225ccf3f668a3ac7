// Two processes without Python. A pair of sockets stands in for MPI.
#include <polykern_kernels/communicator.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

int main(int, char** arguments) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return 1;
  const int rank = fork() == 0;
  close(ends[1 - rank]);
  const auto all_gather = [&](const void* own, void* all, size_t bytes) {
    std::memcpy(static_cast<char*>(all) + rank * bytes, own, bytes);
    send(ends[rank], own, bytes, 0);
    recv(ends[rank], static_cast<char*>(all) + (1 - rank) * bytes, bytes, 0);
  };

  const pk::Library library(arguments[1]);
  pk::kernels::Communicator communicator(library, rank, 2, all_gather, pk::cpu_device(), 60.0);
  const pk::Array x = communicator.empty(pk::dtype_of<float>, {2});
  float* values = static_cast<float*>(x.data());
  values[0] = rank ? 10 : 1;
  values[1] = rank ? 20 : 2;
  library["all_reduce_into"](communicator.handle(), x, x);
  library["comm_close"](communicator.handle());
  std::printf("%g %g\n", values[0], values[1]);
  wait(nullptr);
}
