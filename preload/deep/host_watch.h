#pragma once

#include "preload/deep/host_range.h"
#include "preload/forward.h"

// Watches the host memory of copies that do not block, and records when it changes or is freed.
// Whether the copy still needed it then is for the viewer to say. A watch is only ended here to
// save time and room.
namespace gputrace::preload::deep {

struct HostCopy {
  HostRange range;
  bool is_source = false;
  bool is_cuda = false;
  // Stands for the commands that finish in order with it.
  uint64_t lane = 0;
};

// Reading has two allowances of time, so that frequent calls leave some for the waits.
enum class Look { kInPassing, kLastChance };

void watch(const record::Call& call, const HostCopy& copy);
bool is_watching();
// Just before the thread's call of this number, or just after it.
void look_at_watches(const record::ThreadLog& log, uint64_t call, Look look);
// For the copies that had been queued by then.
void end_watches(uint64_t until_ticks, record::FunctionRef<bool(const HostCopy&)> has_finished);

// Takes no lock.
bool is_watched(record::AddressRange memory);
// The program gave the memory to `function` at that time.
void note_freed(record::AddressRange memory, std::string_view function, uint64_t ticks,
                const record::Registers& caller);

// While these differ, a kernel may be running.
constinit inline std::atomic<uint64_t> launches_begun{0};
constinit inline std::atomic<uint64_t> launches_finished{0};
// OpenCL's kernels have been given pointers, and so may write to the host's memory as CUDA's can.
constinit inline std::atomic<bool> kernels_have_pointers{false};

void forget_watches();

// From host_copies.cpp: around each call. The first comes before its entry is recorded, so that
// what it sees is older than the call.
void before_call(const record::FunctionInfo& function, const record::Word* arguments);
void after_call(const Invocation& invocation, record::Word result);
void forget_host_copies();

// From host_frees.cpp: what an import of `real`, which `provider` defines, is to call instead.
bool is_deallocator(std::string_view symbol);
uintptr_t watch_deallocator(std::string_view symbol, const record::Module& provider,
                            uintptr_t real);

}  // namespace gputrace::preload::deep
