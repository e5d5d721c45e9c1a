#include "preload/hooks/nccl.h"

#include <utility>

#include "generated/tables.h"
#include "preload/hooks/vendor_text.h"
#include "record/calls/kept_calls.h"
#include "record/fixed_text.h"
#include "record/id_table.h"
#include "record/process/library_query.h"
#include "record/store/dictionary.h"

namespace gputrace::preload::nccl {
namespace {

using namespace record;

constexpr size_t kIdBytes = 128;

struct Communicator {
  uint32_t number = 0;    // Zero marks a free slot.
  uintptr_t handle = 0;   // Zero until NCCL has written it, which may be after the call,
  uintptr_t address = 0;  // at this address.
  bool has_rank = false;
  uint64_t group = 0;  // That in which it was made.
};

// Under the trace's lock.
struct Communicators {
  std::array<Communicator, 2048> slots{};
  size_t used_count = 0;
  uint32_t last_number = 0;

  std::span<Communicator> used() { return std::span(slots).first(used_count); }
};

constinit Communicators table;
constinit std::atomic<uint64_t> last_group{0};
constinit thread_local uint32_t group_depth = 0;
constinit thread_local uint64_t group = 0;
// The number of the communicator that this thread's open call is making.
constinit thread_local uint32_t being_made = 0;

template <class T>
std::optional<T> read_at(const Call& call, Word address) {
  KnownPages pages;
  return MemoryGuard(live_stack(*call.log), pages).read<T>(static_cast<uintptr_t>(address));
}

void add_to_communicator(uint32_t number, FillRecord fill) {
  const bool is_stored = add_fact("communicator", [&](format::Encoder& values) {
    values.pair("number", number);
    fill(values);
  });
  if (!is_stored) note_limit(format::Limit::kCollectives);
}

// Zero if there is no room.
uint32_t reserve(Word address, bool has_rank) {
  const TraceLock lock;
  if (!lock) return 0;
  auto slot = std::ranges::find(table.used(), 0U, &Communicator::number);
  if (slot == table.used().end() && table.used_count == table.slots.size()) {
    note_limit(format::Limit::kCollectives);
    return 0;
  }
  if (slot == table.used().end()) {
    ++table.used_count;
    slot = table.used().end() - 1;
  }
  *slot = {++table.last_number, 0, static_cast<uintptr_t>(address), has_rank,
           group_depth == 0 ? 0 : group};
  return slot->number;
}

template <class Fits>
Communicator change(const Fits& fits, FunctionRef<void(Communicator&)> edit) {
  const TraceLock lock;
  if (!lock) return {};
  const auto found = std::ranges::find_if(
      table.used(), [&](const Communicator& each) { return each.number != 0 && fits(each); });
  if (found == table.used().end()) return {};
  const Communicator before = *found;
  edit(*found);
  return before;
}

void release(uint32_t number) {
  change([&](const Communicator& each) { return each.number == number; },
         [](Communicator& each) { each = {}; });
}

// A handle that is new is looked for where the unfinished communicators were to be written.
Communicator identify(const Call& call, Word word) {
  const auto handle = static_cast<uintptr_t>(word);
  if (handle == 0) return {};
  const Communicator known =
      change([&](const Communicator& each) { return each.handle == handle; }, [](Communicator&) {});
  if (known.number != 0) return known;
  const Communicator found = change(
      [&](const Communicator& each) {
        return each.handle == 0 && read_at<uintptr_t>(call, each.address) == handle;
      },
      [&](Communicator& each) { each.handle = handle; });
  if (found.number == 0) return {};
  add_to_communicator(found.number, [&](format::Encoder& values) {
    values.pair("handle", handle);
    values.pair("ticks", call.start_ticks);
  });
  return found;
}

// Only for a handle that NCCL has just given or accepted. Asking one that is not ready would put a
// warning in the program's log.
uint32_t learn(const Invocation& invocation, Word word) {
  const Communicator known = identify(invocation.call, word);
  if (known.number == 0 || known.has_rank) return known.number;
  const auto ask = [&](std::string_view name) {
    auto* query = library_function<int32_t(uintptr_t, int32_t*)>(invocation.binding->module, name);
    int32_t answer = -1;
    return query != nullptr && query(static_cast<uintptr_t>(word), &answer) == 0 ? answer : -1;
  };
  if (ask("ncclCommGetAsyncError") != 0) return known.number;
  const int32_t rank = ask("ncclCommUserRank");
  const int32_t size = ask("ncclCommCount");
  change([&](const Communicator& each) { return each.number == known.number; },
         [](Communicator& each) { each.has_rank = true; });
  if (rank < 0 || size < 0) return known.number;
  add_to_communicator(known.number, [&](format::Encoder& values) {
    values.pair("rank", static_cast<uint32_t>(rank));
    values.pair("size", static_cast<uint32_t>(size));
  });
  return known.number;
}

void announce(const Call& call, Word address, bool has_rank, FillRecord fill) {
  being_made = reserve(address, has_rank);
  if (being_made == 0) return;
  add_to_communicator(being_made, [&](format::Encoder& values) {
    values.pair("made_on", call.log->number);
    values.pair("made_by", call.number);
    fill(values);
  });
}

void announce_by_id(const Call& call, Word id_address, Word rank) {
  const auto id = read_at<std::array<char, kIdBytes>>(call, id_address);
  if (!id) return;
  FixedText<24> digest;
  digest << hash_text({id->data(), id->size()});
  announce(call, call.arguments[0], true, [&](format::Encoder& values) {
    values.pair("digest", digest.view());
    values.pair("rank", static_cast<uint32_t>(rank));
    values.pair("size", static_cast<uint32_t>(call.arguments[1]));
  });
}

void announce_child(const Call& call) {
  const uint32_t parent = identify(call, call.arguments[0]).number;
  announce(call, call.arguments[3], false, [&](format::Encoder& values) {
    values.pair("parent", parent);
    if (call.function->hook != Hook::kNcclSplit) return;
    values.text("color");
    values.signed_number(static_cast<int32_t>(call.arguments[1]));
  });
}

void note_all_at_once(const Invocation& invocation) {
  const Call& call = invocation.call;
  const auto size = static_cast<uint32_t>(call.arguments[1]);
  for (uint32_t rank = 0; rank < size; ++rank) {
    const Word address = call.arguments[0] + rank * sizeof(uintptr_t);
    announce(call, address, true, [&](format::Encoder& values) {
      values.pair("rank", rank);
      values.pair("size", size);
    });
    learn(invocation, read_at<uintptr_t>(call, address).value_or(0));
  }
}

// The program's variables hold the handles now, and may be gone by their first use.
void identify_groups_own(const Call& call) {
  for (;;) {
    const Communicator next = change([](const Communicator& each) { return each.group == group; },
                                     [](Communicator& each) { each.group = 0; });
    if (next.number == 0) return;
    identify(call, read_at<uintptr_t>(call, next.address).value_or(0));
  }
}

void note_made(const Invocation& invocation, int32_t status) {
  const Call& call = invocation.call;
  const uint32_t number = std::exchange(being_made, 0);
  const bool is_left_out =
      call.function->hook == Hook::kNcclSplit && static_cast<int32_t>(call.arguments[1]) < 0;
  if (!was_accepted(status) || is_left_out) return release(number);
  if (group_depth != 0) return;
  const Word address = call.arguments[static_cast<uint8_t>(call.function->subject)];
  const uintptr_t handle = read_at<uintptr_t>(call, address).value_or(0);
  status == 0 ? void(learn(invocation, handle)) : void(identify(call, handle));
}

void note_operation(const Invocation& invocation, format::Encoder& notes) {
  const Call& call = invocation.call;
  // They all end in a peer or not, a communicator and a stream.
  const Word* end = call.arguments + call.function->parameter_count;
  const uint32_t number = learn(invocation, end[-2]);
  if (number == 0) return;
  const Hook hook = call.function->hook;
  const uint64_t peer = hook == Hook::kNcclCollective ? 0 : static_cast<uint32_t>(end[-3]);
  const uint64_t channel = mix(mix(mix(1, number), static_cast<uint64_t>(hook)), peer);
  if (const uint64_t sequence = number_in_channel(channel)) notes.pair("sequence", sequence);
  if (group_depth != 0) notes.pair("group", group);
}

void note_last_error(const Invocation& invocation, format::Encoder& notes) {
  auto* get_text =
      library_function<const char*(uintptr_t)>(invocation.binding->module, "ncclGetLastError");
  if (const char* text = get_text == nullptr ? nullptr : get_text(0)) note_vendor_text(text, notes);
}

}  // namespace

void prepare_call(const Invocation& invocation) {
  const Call& call = invocation.call;
  if (call.log == nullptr || call.depth != 0) return;
  switch (call.function->hook) {
    case Hook::kNcclInit:
      return announce_by_id(call, call.arguments[2], call.arguments[3]);
    case Hook::kNcclInitScalable:
      return announce_by_id(call, call.arguments[4], call.arguments[2]);
    case Hook::kNcclSplit:
    case Hook::kNcclShrink:
      return announce_child(call);
    case Hook::kNcclEnd:
      // Another thread may be given the same handle as soon as it is free.
      return release(identify(call, call.arguments[0]).number);
    default:
      return;
  }
}

void note_outcome(const Invocation& invocation, int32_t status, format::Encoder& notes) {
  const Call& call = invocation.call;
  if (call.depth != 0) return;
  const bool accepted = was_accepted(status);
  if (!accepted) note_last_error(invocation, notes);
  switch (call.function->hook) {
    case Hook::kNcclInit:
    case Hook::kNcclInitScalable:
    case Hook::kNcclSplit:
    case Hook::kNcclShrink:
      return note_made(invocation, status);
    case Hook::kNcclInitAll:
      return accepted ? note_all_at_once(invocation) : void();
    case Hook::kNcclCollective:
    case Hook::kNcclSend:
    case Hook::kNcclReceive:
      return accepted ? note_operation(invocation, notes) : void();
    case Hook::kNcclGroupStart:
      if (accepted && group_depth++ == 0) group = ++last_group;
      return;
    case Hook::kNcclGroupEnd:
      if (group_depth == 0) return;
      if (--group_depth != 0) return;
      notes.pair("group", group);
      return status == 0 ? identify_groups_own(call) : void();
    case Hook::kNcclPoll:
      if (status != 0) return;
      if (was_accepted(load<int32_t>(static_cast<uintptr_t>(call.arguments[1]))))
        return void(identify(call, call.arguments[0]));
      keeps_open_call = true;
      return note_last_error(invocation, notes);
    default:
      return;
  }
}

void forget_communicators() { discard_memory(&table, sizeof table); }

}  // namespace gputrace::preload::nccl
