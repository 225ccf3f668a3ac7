// One op for each thing that an op can take, return or do.
#include <polykern/kernel.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace {

__global__ void axpy_kernel(float a, const float* x, const float* y, float* out, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}

void axpy(float a, const float* x, const float* y, float* out, int64_t n) {
  pk::launch<axpy_kernel>({.grid = pk::ceil_div(n, 128), .block = 128}, a, x, y, out, n);
}

template <class From, class To>
__global__ void convert_kernel(From from, To to) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < to.size()) to[i] = static_cast<float>(from[i]);
}

template <class From, class To>
void convert(From from, To to) {
  pk::launch<convert_kernel<From, To>>({.grid = pk::ceil_div(to.size(), 64), .block = 64}, from,
                                       to);
}

__global__ void reverse_kernel(float* x, int n) {
  extern __shared__ float tile[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i];
}

__global__ void count_kernel(int* count) { atomicAdd(count, 1); }

/// Keeps a stream busy, so that work that is not ordered after it reads stale values.
__global__ void slow_fill_kernel(float* out, float value, int64_t n) {
#if !PK_CPU
  for (const long long start = clock64(); clock64() - start < 40'000'000;) {
  }
#endif
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) out[i] = value;
}

std::atomic<int> live_counters;
std::atomic<bool> signalled;

}  // namespace

using Vector = pk::In<float, 1>;

void saxpy(float a, Vector x, Vector y, pk::Out<float, 1> out) {
  pk::check(x.size() == out.size() && y.size() == out.size(), "x has shape ", x.shape(), ", y ",
            y.shape(), " and out ", out.shape());
  axpy(a, x.data(), y.data(), out.data(), out.size());
}
PK_EXPORT(saxpy, "a", "x", "y", "out", pk::doc("out = a * x + y"));

void slow_fill(pk::Out<float> out, float value) {
  pk::launch<slow_fill_kernel>({.block = 32}, out.data(), value, out.size());
}
PK_EXPORT(slow_fill, "out", "value");

pk::New<float> to_float(
    pk::In<pk::OneOf<float, pk::bfloat16, int32_t>, pk::any_rank, pk::strided> x) {
  auto out = pk::empty(pk::dtype_of<float>, x.shape()).as<float>();
  pk::dispatch(x, [&]<class T>() { convert(x.template as<T>(), out); });
  return out;
}
PK_EXPORT(to_float, "x");

void scatter(Vector x, pk::Out<float, pk::any_rank, pk::strided> out) {
  pk::check(x.size() == out.size(), "x and out differ in size");
  convert(x, out);
}
PK_EXPORT(scatter, "x", "out");

void widen_fp8(pk::In<pk::fp8_e4m3, 1> x, pk::Out<float, 1> out) { convert(x, out); }
PK_EXPORT(widen_fp8, "x", "out");

pk::New<> make(std::vector<int64_t> shape, pk::DType dtype) { return pk::empty(dtype, shape); }
PK_EXPORT(make, "shape", "dtype=float32");

pk::New<> like(pk::In<> x, pk::DType dtype) { return pk::empty(dtype, x.shape()); }
PK_EXPORT(like, "x", "dtype");

/// 3x and 4x, the first by way of scratch memory.
std::tuple<pk::New<float, 1>, std::optional<pk::New<float, 1>>> multiples(Vector x, bool both) {
  float* twice = pk::scratch<float>(x.size());
  auto three = pk::empty_like(x);
  axpy(1, x.data(), x.data(), twice, x.size());
  axpy(1, x.data(), twice, three.data(), x.size());
  if (!both) return {three, std::nullopt};
  auto four = pk::empty_like(x);
  axpy(1, twice, twice, four.data(), x.size());
  return {three, four};
}
PK_EXPORT(multiples, "x", "both=True");

void accumulate(std::vector<Vector> terms, pk::InOut<float, 1> total,
                std::optional<pk::In<float, 1, pk::host>> weights) {
  for (size_t i = 0; i < terms.size(); ++i) {
    axpy(weights ? (*weights)[i] : 1, terms[i].data(), total.data(), total.data(), total.size());
  }
}
PK_EXPORT(accumulate, "terms", "total", "weights=None");

void clear(std::vector<std::pair<Vector, pk::Out<float, 1>>> pairs,
           std::optional<pk::Out<float, 1>> more) {
  for (const auto& [x, out] : pairs) axpy(-1, x.data(), x.data(), out.data(), out.size());
  if (more) axpy(-1, more->data(), more->data(), more->data(), more->size());
}
PK_EXPORT(clear, "pairs", "more=None");

void upload(pk::In<float, 1, pk::pinned> x, pk::Out<float, 1> out) {
  axpy(0, x.data(), x.data(), out.data(), out.size());
}
PK_EXPORT(upload, "x", "out");

void reverse(pk::InOut<float, 1> x) {
  pk::launch<reverse_kernel>({.block = 256, .shared_bytes = x.bytes()}, x.data(), x.size());
}
PK_EXPORT(reverse, "x");

void count(pk::InOut<int32_t, 1> threads, std::array<int64_t, 3> grid, std::array<int64_t, 3> block,
           int64_t cluster, bool cooperative, bool dependent) {
  pk::launch<count_kernel>({.grid = {grid[0], grid[1], grid[2]},
                            .block = {block[0], block[1], block[2]},
                            .cluster = cluster,
                            .cooperative = cooperative,
                            .dependent = dependent},
                           threads.data());
}
PK_EXPORT(count, "threads", "grid", "block=(1, 1, 1)", "cluster=1", "cooperative=False",
          "dependent=false");

int64_t resident(int block) { return pk::resident_blocks<count_kernel>(block); }
PK_EXPORT(resident, "block");

size_t pick(pk::InOut<int32_t, 1> threads, int n) {
  const size_t chosen = pk::choose({
      {"by8", pk::need(n > 0, "a positive n") && pk::need(n % 8 == 0, "n % 8 == 0")},
      {"any", pk::need(n >= 0, "n >= 0")},
  });
  pk::launch<count_kernel>({}, threads.data());
  return chosen;
}
PK_EXPORT(pick, "threads", "n");

enum class Mode { fast = 3, exact = 7 };
PK_ENUM(Mode, fast, exact);

using Numbers = std::tuple<int8_t, uint16_t, int64_t, uint64_t, float, double, bool>;
Numbers numbers(int8_t a, uint16_t b, int64_t c, uint64_t d, float e, double f, bool g) {
  return {a, b, c, d, e, f, g};
}
PK_EXPORT(numbers, "a=0", "b=0", "c=-1", "d=0", "e = 1e-5f", "f=2", "g=true");

using Nested = std::vector<std::pair<std::string, std::vector<double>>>;
using Things = std::tuple<std::string, pk::Bytes, Mode, int, pk::DType, Nested, std::optional<int>>;
Things things(std::string text, pk::Bytes data, Mode mode, pk::DType dtype, Nested nested,
              std::optional<int> maybe) {
  return {text, data, mode, static_cast<int>(mode), dtype, nested, maybe};
}
PK_EXPORT(things, "text", "data", "mode=exact", "dtype=bfloat16", "nested=[('a, b', [1, 2.5])]",
          "maybe=None");

std::tuple<std::string, int, uintptr_t> where() {
  return {pk::target, pk::device().warp_size, reinterpret_cast<uintptr_t>(pk::stream())};
}
PK_EXPORT(where);

struct Counter {
  explicit Counter(int start) : value(start) { ++live_counters; }
  ~Counter() { --live_counters; }

  int value;
};

pk::Handle<Counter> counter(int start) { return pk::make_handle<Counter>(start); }
PK_EXPORT(counter, "start");
int increment(pk::Handle<Counter> counter) { return ++counter->value; }
PK_EXPORT(increment, "counter");
int counters() { return live_counters; }
PK_EXPORT(counters);
pk::Handle<std::string> label() { return pk::make_handle<std::string>("label"); }
PK_EXPORT(label);

void throw_up(bool standard) {
  if (standard) throw std::length_error("too long");
  throw 42;
}
PK_EXPORT(throw_up, "standard");

/// True if another thread signals within ten seconds.
bool await_signal() {
  for (int i = 0; i < 10'000; ++i) {
    if (signalled.exchange(false)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}
PK_EXPORT(await_signal, pk::blocking);
void send_signal() { signalled = true; }
PK_EXPORT(send_signal);

int path(int stream) { return stream; }
PK_EXPORT(path, "stream");
