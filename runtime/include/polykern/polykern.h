// All that a caller needs: libraries, ops, devices, arrays and traces. C++17, and no GPU toolkit.
#pragma once

#include <polykern/caller/array.h>
#include <polykern/caller/device.h>
#include <polykern/caller/library.h>
#include <polykern/caller/signature.h>
#include <polykern/caller/trace.h>
#include <polykern/caller/value.h>
