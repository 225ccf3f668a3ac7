// A device-wide sort by CUB. Its result and its scratch memory come from the caller's allocator.
//   polykern build cub_sort.cu --targets sm_90 -o libcub_sort.so
#include <polykern/kernel.h>

#include <cub/device/device_radix_sort.cuh>

pk::New<float, 1> sort(pk::In<float, 1> keys) {
  const auto sorted = pk::empty_like(keys);
  size_t bytes = 0;
  const auto run = [&](void* scratch) {
    pk::check(cub::DeviceRadixSort::SortKeys(scratch, bytes, keys.data(), sorted.data(),
                                             keys.size(), 0, 8 * sizeof(float), pk::stream()),
              "CUB's sort");
  };
  run(nullptr);  // Without memory, CUB only says how much it needs.
  run(pk::scratch(bytes));
  return sorted;
}
PK_EXPORT(sort, "keys", pk::doc("The keys in ascending order."));
