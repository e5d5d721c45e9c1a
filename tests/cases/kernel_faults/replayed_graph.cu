// As llama.cpp does, it captures each token's kernels and updates one runnable graph with them. The
// kernels that can be to blame are those of the graph that ran, wherever they were captured.
//
// uses: stand-ins
// build: -lcudart
//
// [first-capture]
// args: 0
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-kernel-illegal-address
// report has: faulty_attention
// report has: in capture_token
//
// [updated]
// args: 2
// env: GPUTRACE_CUPTI=off
// exit: 1
// verdict: fault
// findings: 1
// rule: cuda-kernel-illegal-address
// report has: faulty_attention
// report has: rms_norm
// report lacks: short_attention
//
// [updated-under-sync]
// args: 2
// options: --sync
// exit: 1
// verdict: fault
// findings: 1
// report has: faulty_attention
// report lacks: short_attention
//
// [healthy]
// args: 9
// verdict: no_gpu_fault
// findings: 0
#include <stdlib.h>

__global__ void rms_norm() {}
__global__ void short_attention() {}
__global__ void faulty_attention() {}

static cudaGraph_t capture_token(cudaStream_t stream, bool is_long) {
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  rms_norm<<<1, 32, 0, stream>>>();
  if (is_long) {
    faulty_attention<<<1, 32, 0, stream>>>();
  } else {
    short_attention<<<1, 32, 0, stream>>>();
  }
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

int main(int, char** words) {
  cudaStream_t stream = nullptr;
  cudaGraphExec_t runnable = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (int token = 0; token < 4; token++) {
    cudaGraph_t graph = capture_token(stream, token >= atoi(words[1]));
    cudaGraphExecUpdateResultInfo result;
    if (token == 0) cudaGraphInstantiate(&runnable, graph, 0);
    if (token > 0 && cudaGraphExecUpdate(runnable, graph, &result) != cudaSuccess) return 2;
    cudaGraphDestroy(graph);
    cudaGraphLaunch(runnable, stream);
    if (cudaStreamSynchronize(stream) != cudaSuccess) return 1;
  }
}
