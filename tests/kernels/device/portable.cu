// One translation unit, as the headers take longer to compile than these kernels do.
#include "blocks.cuh"
#include "numbers.cuh"
#include "warps.cuh"
