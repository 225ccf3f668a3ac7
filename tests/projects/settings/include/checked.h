#pragma once

#include <assert.h>

__device__ inline int* checked(int* pointer) {
  assert(pointer);  // It puts this file's name in the library.
  return pointer;
}
