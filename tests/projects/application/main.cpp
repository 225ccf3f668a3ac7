#include <polykern/polykern.h>
#include <scale/count.h>

#include <cstdio>

int main() {
  const pk::Library library(SCALE_KERNELS);
  int32_t values[] = {1, 2};
  library["scale"](pk::span(values, {scale_count}));
  std::printf("%d %d", values[0], values[1]);
  for (const std::string& target : library.targets()) std::printf(" %s", target.c_str());
}
