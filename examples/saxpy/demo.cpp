// Runs libsaxpy.so on the best device present. It needs no GPU toolkit to build.
#include <polykern/polykern.h>

#include <iostream>

int main(int count, char** arguments) try {
  const pk::Library lib(count > 1 ? arguments[1] : "libsaxpy.so");
  pk::Device device = pk::cpu_device();
  for (const pk::Device& gpu : pk::devices()) {
    if (lib.target_for(gpu)) {
      device = gpu;
      break;
    }
  }

  const auto x = pk::Array::from<float>({1, 2, 3}, device);
  const auto y = pk::Array::from<float>({10, 20, 30}, device);
  const auto out = pk::Array::empty<float>({3}, device);
  lib["saxpy"](2.0f, x, y, out);

  const bool is_right = out.to_vector<float>() == std::vector<float>{12, 24, 36};
  std::cout << "C++: saxpy is " << (is_right ? "right" : "wrong") << " on " << to_string(device)
            << '\n';
  return is_right ? 0 : 1;
} catch (const pk::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
