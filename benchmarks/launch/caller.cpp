// A C++ caller, as a function that the benchmark can time beside the others.
#include <polykern/polykern.h>

extern "C" void add_from_cpp(const char* path, const float* x, const float* y, float* out,
                             int64_t n, int calls) {
  static const pk::Op add = pk::Library(path)["add"];
  const pk::Device& gpu = pk::find_device("gpu");
  const pk::Array a = pk::span(x, {n}, gpu), b = pk::span(y, {n}, gpu), c = pk::span(out, {n}, gpu);
  for (int i = 0; i < calls; ++i) add(a, b, c);
}
