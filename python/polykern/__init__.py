"""Build GPU kernels once for NVIDIA and AMD, and call them from any Python or C++."""
