// What the stand-in driver's streams, captures and graphs share.
#pragma once

#include <thread>

#include "driver.h"

struct CUgraphNode_st {
  CUgraphNodeType type;
  fake_cuda::Action action;
  // The body of a conditional node, or a child graph.
  CUgraph inner = nullptr;
  // In a runnable graph, the node that this is a copy of.
  CUgraphNode original = nullptr;
};

struct CUgraph_st {
  std::vector<CUgraphNode> nodes;
};

namespace fake_cuda {

struct Capture {
  CUstream origin;
  CUgraph graph;
  CUstreamCaptureMode mode;
  cuuint64_t id;
  std::thread::id thread = std::this_thread::get_id();
  bool is_invalidated = false;
};

// Whether the legacy stream waits for it.
bool is_blocking(CUstream stream);

// The capture that a stream began or joined, or null.
Capture* capture_of(CUstream stream);
// Does nothing if the capture has ended.
void join_capture(CUstream stream, cuuint64_t id);
// Success unless a capture forbids waiting for the stream, or asking whether it is done.
CUresult refuse_wait_in_capture(CUstream stream);

CUgraphNode add_node(CUgraph graph, CUgraphNode_st node);

inline bool is_legacy(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY; }

}  // namespace fake_cuda
