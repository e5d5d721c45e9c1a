// The stand-in driver's streams, events and host functions, following cuda.h. A stream is busy only
// while it has a backlog or host functions left. Those run in order on other threads, and hold up
// waits for the stream or the context, but not events or later work.
#include "streams.h"

#include <chrono>
#include <future>
#include <memory>

#include "backlog.h"
#include "core_dump.h"

using namespace fake_cuda;

struct CUstream_st {
  unsigned flags;
  int priority = 0;
};

struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> recorded;
  cuuint64_t capture_id = 0;
  // Alive while the latest record is in the backlog.
  std::weak_ptr<void> pending = {};
};

namespace {

auto& last_host_functions() { return immortal<std::map<CUstream, std::shared_future<void>>>(); }

auto& their_contexts() { return immortal<std::map<CUstream, CUcontext>>(); }

CUresult check(CUstream stream) {
  return valid_stream(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult check(CUevent event, CUstream stream = nullptr) {
  return live<CUevent_st>().contains(event) ? check(stream) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult add_host_function(CUstream stream, const std::function<void()>& function) {
  return submit(stream, CU_GRAPH_NODE_TYPE_HOST, [function](CUstream on) {
    std::shared_future<void>& last = last_host_functions()[on];
    std::packaged_task<void()> task([function, earlier = last] {
      if (earlier.valid()) earlier.wait();
      function();
    });
    last = task.get_future();
    their_contexts()[on] = current_context();
    std::thread(std::move(task)).detach();
  });
}

CUresult query(CUstream stream) {
  if (CUresult status = check(stream)) return status;
  if (CUresult status = refuse_wait_in_capture(stream)) return status;
  if (CUresult status = stand_in_notice_fault()) return status;
  if (has_backlog(stream)) return CUDA_ERROR_NOT_READY;
  const auto last = last_host_functions().find(stream);
  const bool is_busy = last != last_host_functions().end() &&
                       last->second.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  return is_busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult synchronize(CUstream stream) {
  CUresult status = query(stream);
  if (status == CUDA_ERROR_NOT_READY && has_backlog(stream)) {
    if (CUresult fault = wait_for_backlog(stream)) return fault;
    status = query(stream);
  }
  if (status != CUDA_ERROR_NOT_READY) return status;
  while_unlocked([last = last_host_functions()[stream]] { last.wait(); });
  return CUDA_SUCCESS;
}

CUresult record(CUevent event, CUstream stream) {
  if (CUresult status = check(event, stream)) return status;
  const Capture* capture = capture_of(stream);
  event->capture_id = capture ? capture->id : 0;
  if (capture) return CUDA_SUCCESS;
  const auto pending = std::make_shared<char>();
  event->pending = pending;
  return submit(stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD,
                [event, pending](CUstream) { event->recorded = std::chrono::steady_clock::now(); });
}

HasEnded latest_record(CUevent event) {
  return [pending = event->pending] { return pending.expired(); };
}

CUresult query(CUevent event) {
  if (CUresult status = check(event)) return status;
  return event->pending.expired() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult synchronize(CUevent event) {
  if (CUresult status = check(event)) return status;
  return wait_until(latest_record(event));
}

CUresult wait_event(CUstream stream, CUevent event) {
  if (CUresult status = check(event, stream)) return status;
  join_capture(stream, event->capture_id);
  if (!event->pending.expired()) run_in_order(stream, [](CUstream) {}, latest_record(event));
  return CUDA_SUCCESS;
}

CUresult get_elapsed(float* elapsed_ms, CUevent start, CUevent end) {
  if (query(start) == CUDA_ERROR_NOT_READY || query(end) == CUDA_ERROR_NOT_READY) {
    return CUDA_ERROR_NOT_READY;
  }
  if (check(start) || check(end) || !start->recorded || !end->recorded) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  const std::chrono::duration<float, std::milli> elapsed = *end->recorded - *start->recorded;
  return answer(elapsed_ms, elapsed.count());
}

CUresult get_priority(CUstream stream, int* priority) {
  if (CUresult status = check(stream)) return status;
  return answer(priority, live<CUstream_st>().contains(stream) ? stream->priority : 0);
}

}  // namespace

bool fake_cuda::valid_stream(CUstream stream) {
  return is_legacy(stream) || stream == CU_STREAM_PER_THREAD ||
         live<CUstream_st>().contains(stream);
}

bool fake_cuda::is_blocking(CUstream stream) {
  return !live<CUstream_st>().contains(stream) || (stream->flags & CU_STREAM_NON_BLOCKING) == 0;
}

CUresult fake_cuda::synchronize_all() {
  if (CUresult status = refuse_in_any_capture()) return status;
  if (CUresult status = wait_for_whole_backlog()) return status;
  if (CUresult status = stand_in_notice_fault()) return status;
  auto functions = last_host_functions();
  std::erase_if(functions,
                [](const auto& each) { return their_contexts()[each.first] != current_context(); });
  while_unlocked([functions] {
    for (const auto& [stream, last] : functions) last.wait();
  });
  return CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuStreamCreate, (CUstream * stream, unsigned flags), kContext,
                create(stream, {flags}))
DRIVER_FUNCTION(cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority),
                kContext, create(stream, {flags, priority}))
DRIVER_FUNCTION(cuCtxGetStreamPriorityRange, (int* least, int* greatest), kContext,
                (answer(least, 0), answer(greatest, -5), CUDA_SUCCESS))
DRIVER_FUNCTION_PAIR(cuStreamGetPriority, _ptsz, (CUstream stream, int* priority), kContext,
                     get_priority(stream, priority))
DRIVER_FUNCTION(cuStreamDestroy_v2, (CUstream stream), kContext, destroy(stream))
DRIVER_FUNCTION_PAIR(cuStreamQuery, _ptsz, (CUstream stream), kContext, query(stream))
DRIVER_FUNCTION_PAIR(cuStreamSynchronize, _ptsz, (CUstream stream), kContext, synchronize(stream))
DRIVER_FUNCTION_PAIR(cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned), kContext,
                     wait_event(stream, event))
DRIVER_FUNCTION_PAIR(cuLaunchHostFunc, _ptsz, (CUstream stream, CUhostFn function, void* data),
                     kContext, add_host_function(stream, [=] { function(data); }))
DRIVER_FUNCTION_PAIR(cuStreamAddCallback, _ptsz,
                     (CUstream stream, CUstreamCallback function, void* data, unsigned), kContext,
                     add_host_function(stream, [=] { function(stream, CUDA_SUCCESS, data); }))

DRIVER_FUNCTION(cuEventCreate, (CUevent * event, unsigned), kContext,
                live<CUevent_st>().size() < settings().most_events ? create(event, {})
                                                                   : CUDA_ERROR_OUT_OF_MEMORY)
DRIVER_FUNCTION(cuEventDestroy_v2, (CUevent event), kContext, destroy(event))
DRIVER_FUNCTION_PAIR(cuEventRecord, _ptsz, (CUevent event, CUstream stream), kContext,
                     record(event, stream))
DRIVER_FUNCTION(cuEventQuery, (CUevent event), kContext, query(event))
DRIVER_FUNCTION(cuEventSynchronize, (CUevent event), kContext, synchronize(event))
DRIVER_FUNCTION(cuEventElapsedTime, (float* elapsed_ms, CUevent start, CUevent end), kContext,
                get_elapsed(elapsed_ms, start, end))
DRIVER_FUNCTION(cuEventElapsedTime_v2, (float* elapsed_ms, CUevent start, CUevent end), kContext,
                get_elapsed(elapsed_ms, start, end))
