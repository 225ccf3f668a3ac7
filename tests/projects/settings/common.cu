#include <helper.h>
#include <polykern/kernel.h>

#include "checked.h"
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include "device_only.h"
#else
constexpr int step = 1;
#endif

#if !defined(FROM_ARGUMENT) || !defined(FROM_TARGET) || !defined(FROM_HELPER) || \
    !defined(FROM_SOURCE) || PK_HIP != defined(FROM_HIP_OPTION) ||               \
    PK_CUDA != defined(__CUDACC_EXTENDED_LAMBDA__)
#error "a setting did not arrive"
#endif

int plain();
int only_gfx9();
const char* generated();

namespace {  // nvcc names this namespace after the source's path.
__global__ void add_kernel(int* out) { *checked(out) += step; }
}  // namespace

std::tuple<int, std::string, std::string> report(pk::InOut<int32_t, 1> out) {
  pk::launch<add_kernel>({}, out.data());
  int sum = plain() + helper();
#if defined(__GFX9__)
  sum += only_gfx9();
#endif
  return {sum, __FILE__, generated()};
}
PK_EXPORT(report, "out", pk::doc(VENDOR));
