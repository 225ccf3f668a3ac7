// Needs no runtime, so that a test can also link it without sealing.
#include "shared.h"

#define JOIN(a, b) a##b
#define PROBE(size) JOIN(probe_, size)

extern "C" __attribute__((visibility("default"))) void PROBE(PK_WARP_SIZE)(int* sizes) {
  sizes[0] = from_inline();
  sizes[1] = Holder<int>::value;
}
