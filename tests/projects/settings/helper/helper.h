#pragma once

int helper();

// The warning is an error unless this folder reaches the slices as a system one.
[[deprecated]] inline void old() {}
inline void calls_old() { old(); }
