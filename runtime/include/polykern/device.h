// Portable device code: one source for NVIDIA, AMD and the cpu targets, at either warp size.
#pragma once

#include <polykern/target.h>
// The vendor's header comes first.
#include <polykern/device/reduce.h>
#include <polykern/device/sync.h>
#include <polykern/device/vec.h>
#include <polykern/device/warp.h>
