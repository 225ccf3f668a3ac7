// Launches a code object's kernel by name from C++: caller LIBRARY
#include <polykern/polykern.h>

#include <cstdio>

int main(int, char** argv) {
  const pk::Op axpy = pk::Library(argv[1])["axpy"];
  const pk::Device gpu = pk::find_device("gpu");
  const auto x = pk::Array::from(std::vector<float>{1, 2, 3}, gpu);
  const auto y = pk::Array::from(std::vector<float>{10, 20, 30}, gpu);
  axpy(2.0f, x, y, 3, std::tuple(1, 1), 64);
  for (float value : y.to_vector<float>()) std::printf("%g ", value);
  try {
    axpy(x, x, y, 3, 1, 64);
  } catch (const pk::Error& error) {
    std::puts(error.what());
  }
}
