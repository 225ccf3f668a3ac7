// pk::launch: the checked, traced and fastest way to start a kernel.
#pragma once

#include <polykern/kernel/call.h>

#include <concepts>
#include <limits>
#include <utility>
#if PK_CPU
#include <polykern/cpu/run.h>
#endif

namespace pk {

/// A 64-bit size that takes any integer, also inside braces. The runtime checks its range.
struct Size {
  constexpr Size(std::integral auto size) : value(static_cast<int64_t>(size)) {}

  int64_t value;
};

struct Dim {
  constexpr Dim(std::integral auto size) : x(size) {}
  constexpr Dim(Size width, Size height, Size depth = 1) : x(width), y(height), z(depth) {}
  Dim(dim3 size) : x(size.x), y(size.y), z(size.z) {}

  Size x, y = 1, z = 1;
};

struct Launch {
  Dim grid = 1;  ///< An empty grid launches nothing.
  Dim block = 1;
  Size shared_bytes = 0;     ///< Dynamic shared memory. Large sizes are opted in to for you.
  Dim cluster = 1;           ///< Blocks per cluster, from sm_90 on.
  bool cooperative = false;  ///< All blocks are resident at once, and may wait for each other.
  bool dependent = false;    ///< May start before the previous kernel ends, from sm_90 on.

  pk_launch abi() const {
    return {{grid.x.value, grid.y.value, grid.z.value},
            {block.x.value, block.y.value, block.z.value},
            {cluster.x.value, cluster.y.value, cluster.z.value},
            shared_bytes.value,
            cooperative,
            dependent};
  }
};

/// A kernel in a cubin, an hsaco or PTX. Keep it in a static variable: it caches the loaded code.
struct Code : pk_kernel {
  constexpr Code(const void* bytes, const char* kernel)
      : pk_kernel{kernel, nullptr, bytes, nullptr, nullptr} {}
};

/// Launches a code object's kernel. `params` points to each of its arguments.
inline void launch(pk_kernel& kernel, const Launch& config, void** params) {
  const pk_launch abi = config.abi();
  pk_call& call = detail::call();
  detail::require(call.host->launch(&call, &kernel, &abi, params));
}

namespace detail {

#if PK_CUDA
inline int resolve(const void* entry, void** function) {
  return cudaGetFuncBySymbol(reinterpret_cast<cudaFunction_t*>(function), entry);
}
#else
inline constexpr std::nullptr_t resolve = nullptr;
#endif

template <auto Kernel>
pk_kernel& record() {
  static pk_kernel kernel{__PRETTY_FUNCTION__, reinterpret_cast<const void*>(Kernel), nullptr,
                          resolve, nullptr};
  return kernel;
}

/// Converts as a call would, but never changes an integer's value.
template <class Param, class Argument>
Param pass(const Argument& argument) {
  if constexpr (std::is_integral_v<Param> && std::is_integral_v<Argument> &&
                !std::is_same_v<Param, bool>) {
    const auto narrowed = static_cast<Param>(argument);
    if (static_cast<__int128>(narrowed) != static_cast<__int128>(argument)) {
      fail(PK_ARGUMENT_ERROR, +argument, " does not fit a kernel's ", 8 * sizeof(Param),
           "-bit parameter");
    }
    return narrowed;
  } else {
    return argument;
  }
}

template <auto Kernel, class = decltype(+Kernel)>
struct Launcher;

template <auto Kernel, class... Param, bool NoExcept>
struct Launcher<Kernel, void (*)(Param...) noexcept(NoExcept)> {
  template <class... Argument>
  static void convert(const Launch& config, const Argument&... arguments) {
    static_assert(sizeof...(Argument) == sizeof...(Param), "give one argument per parameter");
    start(config, pass<Param, std::decay_t<const Argument>>(arguments)...);
  }

  static void start(const Launch& config, const Param&... values) {
    void* params[] = {const_cast<void*>(static_cast<const void*>(&values))..., nullptr};
    launch(record<Kernel>(), config, params);
#if PK_CPU
    const pk_launch abi = config.abi();
    cpu::Grid grid{{},       {}, {}, static_cast<size_t>(abi.shared_bytes), config.cooperative,
                   warp_size};
    for (int axis = 0; axis < 3; ++axis) {
      if (abi.grid[axis] == 0) return;
      grid.grid[axis] = static_cast<unsigned>(abi.grid[axis]);
      grid.block[axis] = static_cast<unsigned>(abi.block[axis]);
      grid.cluster[axis] = static_cast<unsigned>(abi.cluster[axis]);
    }
    cpu::run(grid, [](void** all) { thread(all, std::index_sequence_for<Param...>()); }, params);
#endif
  }

#if PK_CPU
  template <size_t... I>
  static void thread([[maybe_unused]] void** params, std::index_sequence<I...>) {
    Kernel(*static_cast<const Param*>(params[I])...);
  }
#endif
};

}  // namespace detail

template <auto Kernel, class... Argument>
void launch(const Launch& config, const Argument&... arguments) {
  detail::Launcher<Kernel>::convert(config, arguments...);
}

/// How many such blocks the whole device holds at once: the largest cooperative grid.
template <auto Kernel>
int64_t resident_blocks(Dim block, Size shared_bytes = 0) {
  const pk_launch abi = Launch{.block = block, .shared_bytes = shared_bytes}.abi();
  pk_call& call = detail::call();
  int64_t blocks = 0;
  detail::require(call.host->resident_blocks(&call, &detail::record<Kernel>(), &abi, &blocks));
  return blocks;
}

}  // namespace pk
