__device__ int offset = 1000;

__device__ int scaled(int value) { return value * warpSize; }
