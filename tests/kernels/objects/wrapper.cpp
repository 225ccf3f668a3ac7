// A typed op around a kernel from a code object.
#include <polykern/kernel.h>
#include <polykern/kernel/code.h>

void add_scaled(float a, pk::In<float, 1> x, pk::InOut<float, 1> y) {
  pk::launch("axpy", {.grid = pk::ceil_div(y.size(), 128), .block = 128}, a, x.data(), y.data(),
             y.size());
}
PK_EXPORT(add_scaled, "a", "x", "y");
