// A CUDA program that runs saxpy on a side stream and in a graph, and an op that returns arrays.
// Its arguments: the libraries of examples/saxpy and of tests/kernels/ops.cu.
#include <cuda_runtime_api.h>
#include <polykern/polykern.h>

#include "expect.h"

using Floats = std::vector<float>;

int main(int, char** arguments) {
  const pk::Op saxpy = pk::Library(arguments[1])["saxpy"];
  const pk::Library ops(arguments[2]);
  const pk::Device& gpu = pk::find_device("cuda");
  cudaStream_t side = nullptr;
  void* memory = nullptr;
  EXPECT(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking) == cudaSuccess);
  EXPECT(cudaMalloc(&memory, 2 * sizeof(float)) == cudaSuccess);
  const auto x = pk::span(static_cast<float*>(memory), {2}, gpu);
  const auto out = pk::Array::empty<float>({2}, gpu);
  pk::CallOptions on_side;
  on_side.stream = side;

  for (float value : {1, 2}) {
    ops["slow_fill"].call(on_side, {x, value});
    saxpy.call(on_side, {2, x, x, out});
    EXPECT(out.to_vector<float>() == Floats(2, 3 * value));
  }

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  EXPECT(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal) == cudaSuccess);
  saxpy.call(on_side, {4, x, x, out});
  const pk::Value multiples = ops["multiples"].call(on_side, {out});
  EXPECT(cudaStreamEndCapture(side, &graph) == cudaSuccess);
  EXPECT(cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess);
  EXPECT(out.to_vector<float>() == Floats(2, 6));
  for (float value : {10, 20}) {
    ops["slow_fill"].call(on_side, {x, value});
    EXPECT(cudaGraphLaunch(ready, side) == cudaSuccess);
    EXPECT(multiples[0].as<pk::Array>().to_vector<float>() == Floats(2, 15 * value));
  }
  std::puts("the stream and the graph are right");
}
