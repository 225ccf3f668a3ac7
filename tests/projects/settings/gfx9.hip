static_assert(PK_HIP && warpSize == 64);

int only_gfx9() { return 9; }
