// HIP's cooperative groups, which must see the wave as it is.
#pragma once

#pragma push_macro("PK_WARP_FUNCTION")
#undef PK_WARP_FUNCTION
#define PK_WARP_FUNCTION(name) __##name
#define warpSize pk::warp_size
#include <hip/hip_cooperative_groups.h>
#undef warpSize
#pragma pop_macro("PK_WARP_FUNCTION")
