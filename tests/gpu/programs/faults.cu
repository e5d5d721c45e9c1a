// One fault, or one healthy pattern, for each run on a real GPU: faults CASE. A call to be blamed
// ends in a comment that names its case.
#include <assert.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const int kCount = 1024;
const long kFarAway = 1L << 34;

__global__ void fill(int* data) { data[threadIdx.x] = threadIdx.x; }
__global__ void twice(int* data) { data[threadIdx.x] *= 2; }
__global__ void faulty_scatter(int* data, long step) { data[threadIdx.x * step] = 1; }
__global__ void shift(int* data, int by) { data[static_cast<int>(threadIdx.x) + by] = 1; }
__global__ void check_labels(const int* data) { assert(data[threadIdx.x] < 10); }
__global__ void add_wide(char* bytes) { ++reinterpret_cast<long*>(bytes)[threadIdx.x]; }
__global__ void count_down(cudaGraphConditionalHandle loop, int* data) {
  cudaGraphSetConditional(loop, --data[kCount - 1] > 0);
}

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  printf("status %d\n", status);
  exit(1);
}

static void replay(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t runnable;
  check(cudaGraphInstantiate(&runnable, graph, 0));
  for (int round = 0; round < 3; round++) check(cudaGraphLaunch(runnable, stream));
  check(cudaStreamSynchronize(stream));
}

static void capture_and_replay(int* data, bool faults) {
  cudaStream_t stream;
  cudaGraph_t graph;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  twice<<<1, kCount, 0, stream>>>(data);
  if (faults) faulty_scatter<<<1, kCount, 0, stream>>>(data, kFarAway);  // graph_address
  fill<<<1, kCount, 0, stream>>>(data);
  check(cudaStreamEndCapture(stream, &graph));
  replay(graph, stream);
}

static void loop_in_graph(int* data) {
  cudaGraph_t graph;
  check(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node;
  check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  count_down<<<1, 1, 0, stream>>>(loop.conditional.handle, data);
  check(cudaStreamEndCapture(stream, nullptr));
  replay(graph, stream);
}

static void call_host_from_two_streams() {
  cudaStream_t streams[2];
  for (cudaStream_t& stream : streams) {
    check(cudaStreamCreate(&stream));
    check(cudaLaunchHostFunc(stream, [](void*) {}, nullptr));
  }
  for (cudaStream_t stream : streams) check(cudaStreamSynchronize(stream));
}

static void upload_and_refill(int* data, bool waits) {
  int* pinned;
  check(cudaMallocHost(&pinned, kCount * sizeof(int)));
  for (int round = 0; round < 2; round++) {
    pinned[0] = round;
    check(cudaMemcpyAsync(data, pinned, kCount * sizeof(int), cudaMemcpyDefault));  // refill
    twice<<<1, kCount>>>(data);
    if (waits) check(cudaStreamSynchronize(nullptr));
  }
  check(cudaFreeHost(pinned));
}

static void fork_a_child(bool allocates) {
  if (fork() == 0) {
    void* memory;
    alarm(10);                                        // So that a hang in exit shows as a status.
    if (allocates) check(cudaMalloc(&memory, 4096));  // fork
    exit(0);
  }
  int status = 0;
  wait(&status);
  printf("the child's status is %d\n", status);
  if (status != 0) exit(1);
}

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && strcmp(argv[1], name) == 0; };
  static int host[kCount];
  int* data;
  check(cudaMalloc(&data, sizeof host));
  check(cudaMemset(data, 0, sizeof host));
  if (is("host_functions")) call_host_from_two_streams();
  fill<<<1, kCount>>>(data);  // architecture
  check(cudaGetLastError());
  const bool is_crowded = is("unawaited") || is("host_functions");
  if (!is_crowded) check(cudaDeviceSynchronize());

  if (is("address") || is_crowded) {
    faulty_scatter<<<1, kCount>>>(data, kFarAway);  // address
    if (is_crowded) twice<<<1, kCount>>>(data);
  } else if (is("past") || is("before")) {
    shift<<<1, kCount>>>(data, is("past") ? 3 : -1);  // overrun
  } else if (is("long_copy")) {
    check(cudaMemset(data, 0, sizeof host + 4));
  } else if (is("assert")) {
    check_labels<<<1, 32>>>(data);  // assert
  } else if (is("misaligned")) {
    add_wide<<<1, 32>>>(reinterpret_cast<char*>(data) + 1);  // misaligned
  } else if (is("launch")) {
    twice<<<1, 2 * kCount>>>(data);  // launch
    check(cudaGetLastError());
  } else if (is("memory")) {
    void* memory;
    check(cudaMalloc(&memory, size_t{1} << 42));  // memory
  } else if (is("graph") || is("graph_address")) {
    capture_and_replay(data, is("graph_address"));
  } else if (is("conditional")) {
    loop_in_graph(data);
  } else if (is("refill") || is("refill_in_time")) {
    upload_and_refill(data, is("refill_in_time"));
  } else if (is("fork") || is("fork_and_exit")) {
    fork_a_child(is("fork"));
  }
  check(cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost));
  printf("the last is %d\n", host[kCount - 1]);
  check(cudaFree(data));
  return 0;
}
