// The stand-in driver's stream capture, following cuda.h. A captured graph is a chain, and a stream
// that joined a capture need not join back.
#include <memory>
#include <utility>

#include "backlog.h"
#include "streams.h"

using namespace fake_cuda;

namespace {

auto& captures() { return immortal<std::map<CUstream, std::shared_ptr<Capture>>>(); }

thread_local CUstreamCaptureMode mode_of_thread = CU_STREAM_CAPTURE_MODE_GLOBAL;

// Returns `status` if there was any capture to invalidate.
CUresult invalidate(CUresult status, const std::function<bool(CUstream, const Capture&)>& is_hit) {
  CUresult result = CUDA_SUCCESS;
  for (const auto& [stream, capture] : captures()) {
    if (!is_hit(stream, *capture)) continue;
    capture->is_invalidated = true;
    result = status;
  }
  return result;
}

CUresult refuse_legacy_stream(CUstream used) {
  return invalidate(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](CUstream stream, const Capture&) {
    return is_legacy(used) && is_blocking(stream);
  });
}

CUresult begin(CUstream stream, CUstreamCaptureMode mode, CUgraph graph = nullptr) {
  if (!valid_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (is_legacy(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (capture_of(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  if (!graph) create(&graph, {});
  if (!live<CUgraph_st>().contains(graph)) return CUDA_ERROR_INVALID_VALUE;
  static cuuint64_t last_id = 0;
  captures()[stream] = std::make_shared<Capture>(Capture{stream, graph, mode, ++last_id});
  return CUDA_SUCCESS;
}

CUresult end(CUstream stream, CUgraph* graph) {
  answer(graph, nullptr);
  if (!capture_of(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  const Capture capture = *capture_of(stream);
  if (capture.origin != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  std::erase_if(captures(), [&](const auto& entry) { return entry.second->id == capture.id; });
  if (capture.is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  answer(graph, capture.graph);
  return CUDA_SUCCESS;
}

CUresult get_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id = nullptr,
                  CUgraph* graph = nullptr, const CUgraphNode** last = nullptr,
                  size_t* count = nullptr) {
  if (!valid_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  const Capture* capture = capture_of(stream);
  if (!capture) return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
  const auto& nodes = capture->graph->nodes;
  answer(id, capture->id);
  answer(graph, capture->graph);
  answer(last, nodes.empty() ? nullptr : &nodes.back());
  answer(count, nodes.empty() ? 0 : 1);
  return answer(status, capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                : CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

}  // namespace

Capture* fake_cuda::capture_of(CUstream stream) {
  const auto found = captures().find(stream);
  return found == captures().end() ? nullptr : found->second.get();
}

void fake_cuda::join_capture(CUstream stream, cuuint64_t id) {
  for (const auto& [other, capture] : captures()) {
    if (capture->id == id) return void(captures().try_emplace(stream, capture));
  }
}

CUresult fake_cuda::submit(CUstream stream, CUgraphNodeType type, const Action& action,
                           const HasEnded& has_ended) {
  if (!valid_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (const Capture* capture = capture_of(stream)) {
    if (capture->is_invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    add_node(capture->graph, {type, action});
    return CUDA_SUCCESS;
  }
  if (CUresult status = refuse_legacy_stream(stream)) return status;
  run_in_order(stream, action, has_ended);
  return launches_block() ? wait_for_backlog(stream) : CUDA_SUCCESS;
}

CUresult fake_cuda::refuse_wait_in_capture(CUstream stream) {
  Capture* capture = capture_of(stream);
  if (!capture) return refuse_legacy_stream(stream);
  capture->is_invalidated = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult fake_cuda::refuse_in_any_capture() {
  return invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    [](CUstream, const Capture&) { return true; });
}

CUresult fake_cuda::refuse_unsafe_call() {
  return invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](CUstream, const Capture& capture) {
    if (capture.thread == std::this_thread::get_id()) {
      return mode_of_thread != CU_STREAM_CAPTURE_MODE_RELAXED &&
             capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    }
    return mode_of_thread == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

DRIVER_FUNCTION_PAIR(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, CUstreamCaptureMode mode),
                     kContext, begin(stream, mode))
DRIVER_FUNCTION_PAIR(cuStreamBeginCaptureToGraph, _ptsz,
                     (CUstream stream, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                      size_t, CUstreamCaptureMode mode),
                     kContext, graph ? begin(stream, mode, graph) : CUDA_ERROR_INVALID_VALUE)
DRIVER_FUNCTION_PAIR(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph* graph), kContext,
                     end(stream, graph))
DRIVER_FUNCTION_PAIR(cuStreamIsCapturing, _ptsz, (CUstream stream, CUstreamCaptureStatus* status),
                     kContext, get_info(stream, status))
DRIVER_FUNCTION_PAIR(cuStreamGetCaptureInfo_v3, _ptsz,
                     (CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                      CUgraph* graph, const CUgraphNode** last, const CUgraphEdgeData** edges,
                      size_t* count),
                     kContext,
                     (answer(edges, nullptr), get_info(stream, status, id, graph, last, count)))
DRIVER_FUNCTION_PAIR(cuStreamUpdateCaptureDependencies_v2, _ptsz,
                     (CUstream stream, CUgraphNode*, const CUgraphEdgeData*, size_t, unsigned),
                     kContext, capture_of(stream) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE)
DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), kInit,
                mode ? answer(mode, std::exchange(mode_of_thread, *mode))
                     : CUDA_ERROR_INVALID_VALUE)
