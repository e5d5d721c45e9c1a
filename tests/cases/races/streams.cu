// Work on two streams, with each way in which CUDA does or does not order it. The stand-in runs
// nothing, so only the calls show a race.
//
// uses: stand-ins
// build: -lcudart -L$FAKES/blas -lcublas
// env: LD_PRELOAD=$FAKES/blas/libcublas.so.13
//
// [no-wait]
// args: apart
// verdict: fault
// findings: 1
// rule: cuda-race-between-streams
// confidence: likely
// line: read back
// message has: on the default stream, reads all of a buffer of 16,384 bytes
// message has: A non-blocking stream and the default stream do not wait for each other
// help has: cudaStreamWaitEvent
//
// [hidden-by-launch-blocking]
// args: apart
// env: CUDA_LAUNCH_BLOCKING=1
// verdict: no_gpu_fault
// leads.0 has: CUDA_LAUNCH_BLOCKING kept them apart
//
// [two-blocking-streams]
// args: siblings
// rule: cuda-race-between-streams
//
// [per-thread-stream]
// args: per-thread
// rule: cuda-race-between-streams
// message has: the per-thread default stream of thread 1
//
// [wait-before-record]
// args: late-record
// rule: cuda-race-event-misplaced
// message has: it came before the event was recorded
//
// [record-before-work]
// args: early-record
// rule: cuda-race-event-misplaced
// message has: the event was recorded before that work was queued
//
// [pageable-upload]
// args: pageable
// rule: cuda-race-after-synchronous-copy
// help has: cudaMemcpyAsync
//
// [library-with-no-stream]
// args: unbound
// findings: 1
// rule: cuda-race-library-stream
// confidence: confirmed
// culprit: cublasSgemm
// message has: as its operand B
// help has: cublasSetStream
//
// [freed-in-use]
// args: free-elsewhere
// rule: cuda-memory-freed-in-use
// help has: cudaFreeAsync
//
// [used-before-allocation]
// args: allocate-elsewhere
// rule: cuda-memory-used-before-allocation
//
// [branches-of-a-graph]
// args: forked-graph
// rule: cuda-race-in-graph
//
// [beside-a-graph]
// args: graph
// rule: cuda-race-between-streams
// message has: in the graph that is launched at
//
// [a-part-that-is-read-too-soon]
// args: crossed-parts
// rule: cuda-race-between-streams
//
// [never-waited-for]
// args: unwaited fail
// exit: 1
// rule: cuda-result-never-waited-for
// help has: cudaStreamSynchronize
//
// [managed-and-never-waited-for]
// args: managed fail
// exit: 1
// rule: cuda-result-never-waited-for
//
// [never-written]
// args: unwritten fail
// exit: 1
// rule: cuda-memory-never-written
//
// [integer-for-float]
// args: integer fail
// exit: 1
// rule: cuda-integer-passed-for-float
//
// [every-legal-way]
// args: blocking event query elapsed callback free readers pinned bound free-in-order joined-graph
// verdict: no_gpu_fault
// leads: 0
// suspicions: 0
//
// [pipelines]
// args: parts offsets
// verdict: no_gpu_fault
// leads: 0
//
// [pageable-result-with-a-bad-ending]
// args: staged fail
// exit: 1
// verdict: no_gpu_fault
// leads: 0
#include <cublas_v2.h>
#include <string.h>

constexpr int kSide = 64;
constexpr int kCount = kSide * kSide;
constexpr size_t kBytes = kCount * sizeof(float);

__global__ void produce(float* x, int first) {}
__global__ void consume(const float* x, float factor) {}

static const char* way;
static float pageable[kCount];
static float *x, *pinned;
static cudaStream_t first, second;
static cudaEvent_t event;

static bool is(const char* name) { return strcmp(way, name) == 0; }

static void read_back(cudaStream_t stream, float* to = pinned) {
  cudaMemcpyAsync(to, x, kBytes, cudaMemcpyDeviceToHost, stream);  // read back
}

static void order(cudaStream_t before, cudaStream_t after) {
  cudaEventRecord(event, before);
  cudaStreamWaitEvent(after, event);
}

static void produce_and_read() {
  cudaStream_t reader = is("apart") || is("blocking") ? 0
                        : is("per-thread")            ? cudaStreamPerThread
                                                      : second;
  void* spare;
  float milliseconds;
  cudaMalloc(&spare, 4);
  if (is("early-record")) cudaEventRecord(event, first);
  is("readers") ? consume<<<kSide, kSide, 0, first>>>(x, 1)
                : produce<<<kSide, kSide, 0, first>>>(x, 0);
  if (is("early-record") || is("late-record")) cudaStreamWaitEvent(reader, event);
  if (is("late-record") || is("elapsed")) cudaEventRecord(event, first);
  if (is("event")) order(first, reader);
  if (is("query"))
    while (cudaStreamQuery(first) != cudaSuccess) continue;
  if (is("elapsed"))
    while (cudaEventElapsedTime(&milliseconds, event, event) != cudaSuccess) continue;
  if (is("callback")) cudaLaunchHostFunc(first, [](void*) {}, nullptr);
  if (is("free")) cudaFree(spare);
  read_back(reader);
}

static void multiply() {
  cublasHandle_t handle;
  float *weights, *y, one = 1;
  cublasCreate(&handle);
  cudaMalloc(&weights, kBytes);
  cudaMalloc(&y, kBytes);
  if (is("bound")) cublasSetStream(handle, first);
  cudaMemsetAsync(weights, 0, kBytes, first);
  cudaStreamSynchronize(first);
  cudaMemcpyAsync(x, pinned, kBytes, cudaMemcpyHostToDevice, first);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &one, weights, kSide, x, kSide,
              &one, y, kSide);
}

static void allocate_in_order() {
  float* scratch;
  cudaMallocAsync(&scratch, kBytes, is("allocate-elsewhere") ? second : first);
  produce<<<kSide, kSide, 0, first>>>(scratch, 0);
  if (!is("free-elsewhere")) order(first, second);
  cudaFreeAsync(scratch, second);
}

static void launch_graph() {
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  if (is("forked-graph")) order(first, second);
  produce<<<kSide, kSide, 0, first>>>(x, 0);
  if (is("joined-graph")) order(first, second);
  if (!is("graph")) {
    read_back(second);
    order(second, first);
  }
  cudaStreamEndCapture(first, &graph);
  // What is captured has not run.
  cudaMemsetAsync(x, 0, kBytes, second);
  cudaStreamSynchronize(second);
  cudaGraphInstantiate(&instance, graph);
  for (int round = 0; round < 3; ++round) cudaGraphLaunch(instance, first);
  if (is("graph")) read_back(second);
}

// Each stream has a half, which its kernel finds by a pointer or by an offset.
static void work_in_parts() {
  constexpr int kHalf = kCount / 2;
  const cudaStream_t streams[] = {first, second};
  for (int part = 0; part < 2; ++part)
    cudaMemcpyAsync(x + part * kHalf, pinned + part * kHalf, kBytes / 2, cudaMemcpyDefault,
                    streams[part]);
  for (int part = 0; part < 2; ++part) {
    const int offset = is("offsets") ? part * kHalf : 0;
    produce<<<kSide / 2, kSide, 0, streams[part]>>>(x + part * kHalf - offset, offset);
  }
  for (int part = 0; part < 2; ++part)
    cudaMemcpyAsync(pageable, x + part * kHalf, kBytes / 2, cudaMemcpyDefault,
                    streams[is("crossed-parts") ? 0 : part]);
}

static void play() {
  cudaStreamCreateWithFlags(&first, is("blocking") || is("siblings") ? 0 : cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, is("siblings") ? 0 : cudaStreamNonBlocking);
  cudaEventCreate(&event);
  is("managed") ? cudaMallocManaged(&x, kBytes) : cudaMalloc(&x, kBytes);
  cudaMallocHost(&pinned, kBytes);
  if (!is("unwritten")) cudaMemset(x, 0, kBytes);
  cudaDeviceSynchronize();
  if (is("pageable") || is("pinned")) {
    cudaMemcpy(x, is("pinned") ? pinned : pageable, kBytes, cudaMemcpyHostToDevice);
    consume<<<kSide, kSide, 0, first>>>(x, 1);
  } else if (is("unbound") || is("bound")) {
    multiply();
  } else if (strstr(way, "elsewhere") || is("free-in-order")) {
    allocate_in_order();
  } else if (strstr(way, "graph")) {
    launch_graph();
  } else if (strstr(way, "parts") || is("offsets")) {
    work_in_parts();
  } else if (is("unwaited") || is("staged")) {
    return read_back(first, is("staged") ? pageable : pinned);
  } else if (is("managed")) {
    return produce<<<kSide, kSide>>>(x, 0);
  } else if (is("unwritten") || is("integer")) {
    int integer = is("integer") ? 2 : 0;
    float* input = x;
    void* arguments[] = {&input, &integer};
    cudaLaunchKernel((void*)consume, kSide, kSide, arguments);
  } else {
    produce_and_read();
  }
  cudaDeviceSynchronize();
}

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    way = argv[index];
    if (is("fail")) return 1;
    play();
  }
}
