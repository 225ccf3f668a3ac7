// The ops that the stand-ins' tests call. No kernel's result is ever seen on a stand-in.
#include <polykern/kernel.h>

#include <cstdlib>

namespace {

__global__ void fill_kernel(float* out, float value) { out[threadIdx.x] = value; }

struct Start {
  Start() {
    ++count;
    if (std::getenv("PROBE_THROW")) throw std::runtime_error("a constructor threw");
  }

  static inline int count = 0;
} start;

struct State {
  ~State() { pk::launch<fill_kernel>({.block = 1}, &unused, 0.0f); }

  float unused;
};

}  // namespace

/// One warp writes `value`.
void fill(pk::Out<float, 1> out, float value, std::vector<pk::In<>>) {
  pk::launch<fill_kernel>({.block = warpSize}, out.data(), value);
}
PK_EXPORT(fill, "out", "value=1", "others=[]");

void launch(std::array<int, 3> grid, std::array<int, 3> block, std::array<int, 3> cluster,
            int shared_bytes, bool cooperative, bool dependent) {
  pk::launch<fill_kernel>({.grid = {grid[0], grid[1], grid[2]},
                           .block = {block[0], block[1], block[2]},
                           .shared_bytes = shared_bytes,
                           .cluster = {cluster[0], cluster[1], cluster[2]},
                           .cooperative = cooperative,
                           .dependent = dependent},
                          nullptr, 0.0f);
}
PK_EXPORT(launch, "grid=(1, 1, 1)", "block=(1, 1, 1)", "cluster=(1, 1, 1)", "shared_bytes=0",
          "cooperative=False", "dependent=False");

int64_t resident(int block, int shared_bytes) {
  return pk::resident_blocks<fill_kernel>(block, shared_bytes);
}
PK_EXPORT(resident, "block", "shared_bytes=0");

pk::New<float, 1> doubled(pk::In<float, 1> x) {
  pk::launch<fill_kernel>({}, pk::scratch<float>(x.size()), 0.0f);
  return pk::empty<float>(2 * x.size());
}
PK_EXPORT(doubled, "x");

void fill_and_throw(pk::Out<float, 1> out, std::vector<pk::In<>> others) {
  fill(out, 0, others);
  throw std::runtime_error("it threw");
}
PK_EXPORT(fill_and_throw, "out", "others=[]");

void upload(pk::In<float, 1, pk::pinned>, pk::Out<float, 1> out) { fill(out, 0, {}); }
PK_EXPORT(upload, "x", "out");

void take_fp8(pk::In<pk::fp8_e4m3, 1>) {}
PK_EXPORT(take_fp8, "x");

std::tuple<std::string, int, int> facts() { return {pk::target, warpSize, Start::count}; }
PK_EXPORT(facts);

pk::Handle<State> state() { return pk::make_handle<State>(); }
PK_EXPORT(state);
void use(pk::Handle<State>, pk::Out<float, 1> out) { fill(out, 0, {}); }
PK_EXPORT(use, "state", "out");

#if !PK_CPU
void chevrons(pk::Out<float, 1> out) { fill_kernel<<<2, 3, 0, pk::stream()>>>(out.data(), 0); }
PK_EXPORT(chevrons, "out");
#endif

#if PK_CUDA
extern "C" size_t cublasGetCudartVersion();
size_t cublas() { return cublasGetCudartVersion(); }
PK_EXPORT(cublas);
#endif
