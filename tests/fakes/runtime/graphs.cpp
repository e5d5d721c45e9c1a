// The stand-in runtime's capture and graphs. Where a signature has changed, it is that of
// release 13.
#include "runtime.h"

using namespace fake_cudart;

namespace {

using Graph = void*;

int instantiate(Graph* runnable, Graph graph) {
  return driver("cuGraphInstantiateWithFlags", runnable, graph, 0ULL);
}

int create_condition(void* handle, Graph graph, unsigned value, unsigned flags) {
  void* context = nullptr;
  driver("cuCtxGetCurrent", &context);
  return driver("cuGraphConditionalHandleCreate", handle, graph, context, value, flags);
}

}  // namespace

RUNTIME_FUNCTION_PAIR(cudaStreamBeginCapture, _ptsz, (Stream stream, int mode), kContext,
                      driver("cuStreamBeginCapture_v2", stream, mode))
RUNTIME_FUNCTION_PAIR(
    cudaStreamBeginCaptureToGraph, _ptsz,
    (Stream stream, Graph graph, void* after, void* edges, size_t count, int mode), kContext,
    driver("cuStreamBeginCaptureToGraph", stream, graph, after, edges, count, mode))
RUNTIME_FUNCTION_PAIR(cudaStreamEndCapture, _ptsz, (Stream stream, Graph* graph), kContext,
                      driver("cuStreamEndCapture", stream, graph))
RUNTIME_FUNCTION_PAIR(cudaStreamIsCapturing, _ptsz, (Stream stream, int* status), kContext,
                      driver("cuStreamIsCapturing", stream, status))
RUNTIME_FUNCTION_PAIR(
    cudaStreamGetCaptureInfo, _ptsz,
    (Stream stream, int* status, void* id, Graph* graph, void* last, void* edges, size_t* count),
    kContext, driver("cuStreamGetCaptureInfo_v3", stream, status, id, graph, last, edges, count))
RUNTIME_FUNCTION_PAIR(cudaStreamUpdateCaptureDependencies, _ptsz,
                      (Stream stream, void* after, void* edges, size_t count, unsigned flags),
                      kContext,
                      driver("cuStreamUpdateCaptureDependencies_v2", stream, after, edges, count,
                             flags))
RUNTIME_FUNCTION(cudaThreadExchangeStreamCaptureMode, (int* mode), kDriver,
                 driver("cuThreadExchangeStreamCaptureMode", mode))

RUNTIME_FUNCTION(cudaGraphCreate, (Graph * graph, unsigned flags), kContext,
                 driver("cuGraphCreate", graph, flags))
RUNTIME_FUNCTION(cudaGraphClone, (Graph * copy, Graph original), kContext,
                 driver("cuGraphClone", copy, original))
// The driver's parameters are the same, but for a kernel's: that takes cudaGraphAddKernelNode.
RUNTIME_FUNCTION(cudaGraphAddNode,
                 (void* node, Graph graph, void* after, void* edges, size_t count, void* with),
                 kContext, driver("cuGraphAddNode_v2", node, graph, after, edges, count, with))
RUNTIME_FUNCTION(cudaGraphAddChildGraphNode,
                 (void* node, Graph graph, void* after, size_t count, Graph child), kContext,
                 driver("cuGraphAddChildGraphNode", node, graph, after, count, child))
RUNTIME_FUNCTION(cudaGraphConditionalHandleCreate,
                 (void* handle, Graph graph, unsigned value, unsigned flags), kContext,
                 create_condition(handle, graph, value, flags))
RUNTIME_FUNCTION(cudaGraphGetNodes, (Graph graph, void* nodes, size_t* count), kContext,
                 driver("cuGraphGetNodes", graph, nodes, count))
RUNTIME_FUNCTION(cudaGraphNodeGetType, (void* node, int* type), kContext,
                 driver("cuGraphNodeGetType", node, type))
RUNTIME_FUNCTION(cudaGraphInstantiate, (Graph * runnable, Graph graph), kContext,
                 instantiate(runnable, graph))
RUNTIME_FUNCTION(cudaGraphInstantiateWithFlags, (Graph * runnable, Graph graph), kContext,
                 instantiate(runnable, graph))
ANNOUNCED_FUNCTION(cudaGraphExecUpdate, (Graph runnable, Graph graph, void* info),
                   (runnable, graph, info), nullptr,
                   driver("cuGraphExecUpdate_v2", runnable, graph, info))
RUNTIME_FUNCTION_PAIR(cudaGraphLaunch, _ptsz, (Graph runnable, Stream stream), kContext,
                      driver("cuGraphLaunch", runnable, stream))
RUNTIME_FUNCTION(cudaGraphDestroy, (Graph graph), kContext, driver("cuGraphDestroy", graph))
RUNTIME_FUNCTION(cudaGraphExecDestroy, (Graph runnable), kContext,
                 driver("cuGraphExecDestroy", runnable))
