#if defined(FROM_SOURCE) || defined(FROM_HIP_OPTION)
#error "a setting for other sources reached this one"
#endif

int plain() { return 100 * PK_WARP_SIZE; }
