// Ops for the tests of PyTorch and JAX, beside those of ops.cu.
#include <polykern/kernel.h>

namespace {

template <class T>
__global__ void product_kernel(const T* x, const T* y, T scale, T* out, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = scale * x[i] * y[i];
}

/// out = a * x + b * y, where a null array counts as zeros.
template <class T>
__global__ void mix_kernel(T a, const T* x, T b, const T* y, T* out, int64_t n) {
  const int64_t i = blockIdx.x * int64_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = (x ? a * x[i] : 0) + (y ? b * y[i] : 0);
}

void mix(int a, const void* x, int b, const void* y, const pk::New<pk::OneOf<float, double>>& out) {
  pk::dispatch(out, [&]<class T>() {
    pk::launch<mix_kernel<T>>({.grid = pk::ceil_div(out.size(), 32), .block = 32}, a,
                              static_cast<const T*>(x), b, static_cast<const T*>(y),
                              static_cast<T*>(out.data()), out.size());
  });
}

__global__ void narrow_kernel(const float* x, pk::fp8_e4m3* out) {
  out[blockIdx.x] = pk::fp8_e4m3(x[blockIdx.x]);
}

struct Line {
  uint8_t bytes[128];
};

__global__ void write_kernel(Line line, uint8_t* out) {
  out[threadIdx.x] = line.bytes[threadIdx.x];
}

}  // namespace

using Reals = pk::In<pk::OneOf<float, double>>;
using NewReals = pk::New<pk::OneOf<float, double>>;

static void check_alike(const Reals& x, const Reals& y) {
  pk::check(x.shape() == y.shape() && x.dtype() == y.dtype(), "x has shape ", x.shape(), " and y ",
            y.shape());
}

NewReals product(Reals x, Reals y, double scale) {
  check_alike(x, y);
  const auto out = pk::empty_like(x);
  const size_t narrow = pk::choose({{"wide"}, {"narrow"}});
  const int block = narrow ? 32 : 64;
  pk::dispatch(x, [&]<class T>() {
    pk::launch<product_kernel<T>>({.grid = pk::ceil_div(x.size(), block), .block = block},
                                  static_cast<const T*>(x.data()), static_cast<const T*>(y.data()),
                                  scale, static_cast<T*>(out.data()), x.size());
  });
  return out;
}
PK_EXPORT(product, "x", "y", "scale=1", pk::doc("scale * x * y"));

/// x + y and x - y. It allocates an array that it drops, then its results in either order.
std::tuple<NewReals, NewReals> butterfly(Reals x, Reals y, bool swapped) {
  check_alike(x, y);
  const auto twice = pk::empty_like(y), first = pk::empty_like(x), second = pk::empty_like(x);
  const NewReals &sum = swapped ? second : first, &difference = swapped ? first : second;
  mix(2, y.data(), 0, nullptr, twice);
  mix(1, x.data(), 1, y.data(), sum);
  mix(1, sum.data(), -1, twice.data(), difference);
  return {sum, difference};
}
PK_EXPORT(butterfly, "x", "y", "swapped=False");

/// The running sums of the terms, from `start` or from zero.
std::vector<NewReals> running(std::vector<Reals> terms, std::optional<Reals> start) {
  std::vector<NewReals> sums;
  const void* before = start ? start->data() : nullptr;
  for (const Reals& term : terms) {
    check_alike(term, start.value_or(terms[0]));
    mix(1, term.data(), 1, before, sums.emplace_back(pk::empty_like(term)));
    before = sums.back().data();
  }
  return sums;
}
PK_EXPORT(running, "terms", "start=None");

pk::New<pk::fp8_e4m3, 1> narrow(pk::In<float, 1> x) {
  const auto out = pk::empty<pk::fp8_e4m3>(x.size());
  pk::launch<narrow_kernel>({.grid = x.size()}, x.data(), out.data());
  return out;
}
PK_EXPORT(narrow, "x");

/// Copies x into `out`, which it may not fill, and returns -x.
pk::New<float, 1> split(pk::In<float, 1> x, pk::Out<float, 1> out) {
  pk::check(x.size() <= out.size(), "out is too small");
  const auto negated = pk::empty_like(x);
  for (float sign : {1, -1}) {
    pk::launch<mix_kernel<float>>({.grid = pk::ceil_div(x.size(), 32), .block = 32}, sign, x.data(),
                                  0, nullptr, sign > 0 ? out.data() : negated.data(), x.size());
  }
  return negated;
}
PK_EXPORT(split, "x", "out");

enum class Rounding { down, up };
PK_ENUM(Rounding, down, up);

template <class... Parts>
static void write_line(pk::Out<uint8_t, 1> out, const Parts&... parts) {
  const std::string text = (pk::detail::concat(parts, ' ') + ...);
  Line line{};
  pk::check(out.size() == sizeof line && text.size() <= sizeof line, "the line does not fit");
  std::copy(text.begin(), text.end(), line.bytes);
  pk::launch<write_kernel>({.block = sizeof line}, line, out.data());
}

/// Spells its arguments out.
void spell(pk::Out<uint8_t, 1> out, int64_t count, double ratio, bool flag, std::string text,
           Rounding rounding, pk::DType dtype, std::vector<int> sizes, std::optional<int> limit) {
  std::string list;
  for (int size : sizes) list += std::to_string(size) + ',';
  write_line(out, count, ratio, int{flag}, text, static_cast<int>(rounding), dtype, list,
             limit.value_or(-1));
}
PK_EXPORT(spell, "out", "count=0", "ratio=0.5", "flag=False", "text=''", "rounding=down",
          "dtype=float16", "sizes=[]", "limit=None");

void spell_more(pk::Out<uint8_t, 1> out, uint64_t seed, pk::Bytes data,
                std::vector<std::pair<std::string, int>> pairs) {
  write_line(out, seed, std::string_view(data), pairs.at(1).first, pairs.at(1).second);
}
PK_EXPORT(spell_more, "out", "seed", "data", "pairs");

void with_handle(pk::Handle<int>, pk::Out<float>) {}
PK_EXPORT(with_handle, "state", "out");
