// A linear layer with a fused ReLU, by cuBLASLt. The library does not link cuBLASLt: it binds on
// first use to the copy that the process holds, such as PyTorch's.
//   polykern build cublaslt.cu --targets sm_90 --vendor-library cublasLt -o libcublaslt.so
#include <cublasLt.h>
#include <polykern/kernel.h>

#include <memory>

namespace {

void require(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(std::string("cuBLASLt: ") + cublasLtGetStatusString(status));
  }
}

/// Makes a cuBLASLt object that destroys itself.
template <class T, class... Param, class... Argument>
auto create(cublasStatus_t (*make)(T**, Param...), cublasStatus_t (*destroy)(T*),
            Argument... arguments) {
  T* object = nullptr;
  require(make(&object, arguments...));
  return std::unique_ptr<T, decltype(destroy)>(object, destroy);
}

auto column_major(int64_t rows, int64_t columns) {
  return create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, CUDA_R_32F, rows, columns,
                rows);
}

}  // namespace

struct Context {
  std::shared_ptr<cublasLtContext> handle = create(cublasLtCreate, cublasLtDestroy);
};

pk::Handle<Context> context() { return pk::make_handle<Context>(); }
PK_EXPORT(context, pk::doc("cuBLASLt's state for one device."));

pk::New<float, 2> linear_relu(pk::Handle<Context> context, pk::In<float, 2> x,
                              pk::In<float, 2> weight, pk::In<float, 1> bias) {
  const int64_t m = x.shape(0), k = x.shape(1), n = weight.shape(0);
  pk::check(k > 0 && weight.shape(1) == k && bias.size() == n, "x ", x.shape(), ", weight ",
            weight.shape(), " and bias ", bias.shape(), " do not fit together");
  pk::check(pk::aligned(16, x.data(), weight.data(), bias.data()),
            "arrays must be 16-byte aligned");
  const auto out = pk::empty<float>(m, n);
  if (out.size() == 0) return out;

  const auto matmul =
      create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    require(cublasLtMatmulDescSetAttribute(matmul.get(), attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.data());

  // To cuBLASLt a row-major array is its transpose, so it computes the transpose of `out`.
  const auto a = column_major(k, n), b = column_major(k, m), d = column_major(n, m);
  constexpr size_t workspace = 4 << 20;
  const float one = 1, zero = 0;
  require(cublasLtMatmul(context->handle.get(), matmul.get(), &one, weight.data(), a.get(),
                         x.data(), b.get(), &zero, out.data(), d.get(), out.data(), d.get(),
                         nullptr, pk::scratch(workspace), workspace, pk::stream()));
  return out;
}
PK_EXPORT(linear_relu, "context", "x", "weight", "bias", pk::doc("relu(x @ weight.T + bias)"));
