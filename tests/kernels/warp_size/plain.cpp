int from_plain_source() { return warpSize; }
