// Only NVIDIA's GPUs have multicast.
#include "platform.h"

std::unique_ptr<pk::kernels::Multicast> pk::kernels::Multicast::make() { return nullptr; }
