// All that a kernel author needs: array views, checks, launches, variants and PK_EXPORT.
#pragma once

#include <polykern/target.h>
// The vendor's header comes first.
#include <polykern/kernel/allocate.h>
#include <polykern/kernel/call.h>
#include <polykern/kernel/export.h>
#include <polykern/kernel/handle.h>
#include <polykern/kernel/launch.h>
#include <polykern/kernel/variant.h>
#include <polykern/kernel/view.h>
