// The stand-in driver's graphs, following cuda.h. Nodes run in the order in which they were added,
// up to the first that faults. A conditional node runs its first body once, whatever the condition.
#include <algorithm>

#include "streams.h"

using namespace fake_cuda;

struct CUgraphExec_st {
  std::vector<CUgraphNode_st> nodes;
};

namespace {

bool is_live(CUgraph graph) { return live<CUgraph_st>().contains(graph); }
bool is_live(CUgraphExec runnable) { return live<CUgraphExec_st>().contains(runnable); }

// A copy that later changes to the graph do not reach.
std::vector<CUgraphNode_st> flatten(CUgraph graph) {
  std::vector<CUgraphNode_st> nodes;
  for (CUgraphNode node : graph->nodes) {
    nodes.emplace_back(*node).original = node;
    if (node->inner) std::ranges::copy(flatten(node->inner), std::back_inserter(nodes));
  }
  return nodes;
}

CUresult clone(CUgraph* copy, CUgraph original) {
  if (!is_live(original)) return CUDA_ERROR_INVALID_VALUE;
  if (CUresult status = create(copy, {})) return status;
  for (CUgraphNode node : original->nodes) add_node(*copy, *node);
  return CUDA_SUCCESS;
}

CUresult add(CUgraphNode* node, CUgraph graph, const CUgraphNode_st& value) {
  if (!node || !is_live(graph)) return CUDA_ERROR_INVALID_VALUE;
  return answer(node, add_node(graph, value));
}

template <typename Parameters>
CUresult prepare(const Parameters* with, Action& action) {
  if (!with) return CUDA_ERROR_INVALID_VALUE;
  return prepare_launch(with->func, {with->gridDimX, with->gridDimY, with->gridDimZ},
                        {with->blockDimX, with->blockDimY, with->blockDimZ}, with->sharedMemBytes,
                        action);
}

template <typename Parameters>
CUresult add_kernel(CUgraphNode* node, CUgraph graph, const Parameters* with) {
  Action action;
  if (CUresult status = prepare(with, action)) return status;
  return add(node, graph, {CU_GRAPH_NODE_TYPE_KERNEL, action});
}

CUresult add_child(CUgraphNode* node, CUgraph graph, CUgraph child) {
  CUgraph copy = nullptr;
  if (CUresult status = clone(&copy, child)) return status;
  return add(node, graph, {CU_GRAPH_NODE_TYPE_GRAPH, nullptr, copy});
}

CUresult add_conditional(CUgraphNode* node, CUgraph graph, CUDA_CONDITIONAL_NODE_PARAMS& with) {
  if (with.handle == 0 || with.size == 0) return CUDA_ERROR_INVALID_VALUE;
  with.phGraph_out = new CUgraph[with.size];
  for (unsigned body = 0; body < with.size; body++) create(&with.phGraph_out[body], {});
  return add(node, graph, {CU_GRAPH_NODE_TYPE_CONDITIONAL, nullptr, with.phGraph_out[0]});
}

CUresult add_any(CUgraphNode* node, CUgraph graph, CUgraphNodeParams* with) {
  if (!with) return CUDA_ERROR_INVALID_VALUE;
  switch (with->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return add_kernel(node, graph, &with->kernel);
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return add_child(node, graph, with->graph.graph);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return add_conditional(node, graph, with->conditional);
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return add(node, graph, {with->type, nullptr});
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult create_condition(CUgraphConditionalHandle* handle, CUgraph graph) {
  static CUgraphConditionalHandle last = 0;
  return is_live(graph) ? answer(handle, ++last) : CUDA_ERROR_INVALID_VALUE;
}

CUresult get_nodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  if (!is_live(graph) || !count) return CUDA_ERROR_INVALID_VALUE;
  *count = nodes ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
  if (nodes) std::copy_n(graph->nodes.begin(), *count, nodes);
  return CUDA_SUCCESS;
}

CUresult instantiate(CUgraphExec* runnable, CUgraph graph) {
  return is_live(graph) ? create(runnable, {flatten(graph)}) : CUDA_ERROR_INVALID_VALUE;
}

CUresult update(CUgraphExec runnable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  if (!is_live(runnable) || !is_live(graph) || !info) return CUDA_ERROR_INVALID_VALUE;
  auto nodes = flatten(graph);
  constexpr auto kType = &CUgraphNode_st::type;
  *info = {};
  if (!std::ranges::equal(nodes, runnable->nodes, {}, kType, kType)) {
    info->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  }
  runnable->nodes = std::move(nodes);
  return CUDA_SUCCESS;
}

CUresult update_kernel(CUgraphExec runnable, CUgraphNode node,
                       const CUDA_KERNEL_NODE_PARAMS* with) {
  if (!is_live(runnable)) return CUDA_ERROR_INVALID_VALUE;
  const auto copy = std::ranges::find(runnable->nodes, node, &CUgraphNode_st::original);
  return copy == runnable->nodes.end() ? CUDA_ERROR_INVALID_VALUE : prepare(with, copy->action);
}

CUresult launch(CUgraphExec runnable, CUstream stream) {
  if (!is_live(runnable)) return CUDA_ERROR_INVALID_VALUE;
  return submit(stream, CU_GRAPH_NODE_TYPE_GRAPH, [nodes = runnable->nodes](CUstream on) {
    for (const CUgraphNode_st& node : nodes) {
      if (node.action && !current_context()->sticky_error) node.action(on);
    }
  });
}

}  // namespace

CUgraphNode fake_cuda::add_node(CUgraph graph, CUgraphNode_st node) {
  create(&graph->nodes.emplace_back(), std::move(node));
  return graph->nodes.back();
}

DRIVER_FUNCTION(cuGraphCreate, (CUgraph * graph, unsigned), kInit, create(graph, {}))
DRIVER_FUNCTION(cuGraphClone, (CUgraph * copy, CUgraph original), kInit, clone(copy, original))
DRIVER_FUNCTION(cuGraphDestroy, (CUgraph graph), kInit,
                is_live(graph) ? destroy(graph) : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION(cuGraphAddNode_v2,
                (CUgraphNode * node, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                 size_t, CUgraphNodeParams* with),
                kContext, add_any(node, graph, with))
DRIVER_FUNCTION(cuGraphAddKernelNode_v2,
                (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t,
                 const CUDA_KERNEL_NODE_PARAMS* with),
                kContext, add_kernel(node, graph, with))
DRIVER_FUNCTION(cuGraphAddChildGraphNode,
                (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, CUgraph child),
                kInit, add_child(node, graph, child))
DRIVER_FUNCTION(cuGraphConditionalHandleCreate,
                (CUgraphConditionalHandle * handle, CUgraph graph, CUcontext, unsigned, unsigned),
                kInit, create_condition(handle, graph))
DRIVER_FUNCTION(cuGraphGetNodes, (CUgraph graph, CUgraphNode* nodes, size_t* count), kInit,
                get_nodes(graph, nodes, count))
DRIVER_FUNCTION(cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType* type), kInit,
                live<CUgraphNode_st>().contains(node) ? answer(type, node->type)
                                                      : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION(cuGraphInstantiateWithFlags,
                (CUgraphExec * runnable, CUgraph graph, unsigned long long), kContext,
                instantiate(runnable, graph))
DRIVER_FUNCTION(cuGraphExecUpdate_v2,
                (CUgraphExec runnable, CUgraph graph, CUgraphExecUpdateResultInfo* info), kContext,
                update(runnable, graph, info))
DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams_v2,
                (CUgraphExec runnable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* with),
                kContext, update_kernel(runnable, node, with))
DRIVER_FUNCTION_PAIR(cuGraphLaunch, _ptsz, (CUgraphExec runnable, CUstream stream), kContext,
                     launch(runnable, stream))
DRIVER_FUNCTION(cuGraphExecDestroy, (CUgraphExec runnable), kInit,
                is_live(runnable) ? destroy(runnable) : CUDA_ERROR_INVALID_VALUE)
