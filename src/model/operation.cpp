#include "model/operation.h"

#include <numeric>

#include "model/objects.h"

namespace gputrace::model {
namespace {

using read::Call;
using read::sum;
using read::times;
using Side = Range::Side;

const api::Enumerator* constant_named(const api::Type* type, std::string_view name) {
  if (type == nullptr) return nullptr;
  const auto found = std::ranges::find(type->enumerators, name, &api::Enumerator::name);
  return found == type->enumerators.end() ? nullptr : &*found;
}

bool applies(const Call& call, const api::Clause& clause) {
  const api::Operand& condition = clause[Word::kWhen];
  if (!condition) return true;
  const read::Value value = call.value_of(condition);
  const api::Enumerator* wanted = constant_named(condition.type, clause[Word::kEquals].text);
  if (wanted == nullptr) return value && value.bits == call.number_of(clause[Word::kEquals]);
  return condition.type->kind == api::Type::Kind::kFlags
             ? (value.signed_number() & wanted->value) != 0
             : value.signed_number() == wanted->value;
}

Side side_of(const Call& call, const api::Clause& clause) {
  const api::Operand& side = clause[Word::kSide];
  std::string_view name = clause.first().type != nullptr ? "device" : std::string_view(side.text);
  if (side.type != nullptr) {
    const api::Enumerator* kind = side.type->enumerator(call.value_of(side).signed_number());
    if (kind != nullptr)
      name = kind->annotations.argument(clause.word == Word::kReads ? "from" : "to");
  }
  return name == "host" ? Side::kHost : name == "device" ? Side::kDevice : Side::kEither;
}

// The memory that a `reads` or `writes` clause names; absent if it does not apply to this call.
std::optional<Range> range_of(const Call& call, const api::Clause& clause, const Objects& objects) {
  if ((clause.word != Word::kReads && clause.word != Word::kWrites) || !applies(call, clause))
    return std::nullopt;

  uint64_t unit = 1;
  if (const uint64_t image = call.number_of(clause[Word::kUnit])) {
    const Object* known = objects.find(clause[Word::kUnit].type, image);
    unit = known == nullptr ? 0 : known->element_bytes;
  }
  // A box is given by one argument with three parts, or by three arguments.
  const auto box = [&](Word whole, std::array<Word, 3> parts, uint64_t otherwise) {
    const read::Value given = call.value_of(clause[whole]);
    std::array<uint64_t, 3> sizes{};
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      sizes[axis] = given ? given.item(axis).number()
                          : call.number_of(clause[parts[axis]], axis == 0 ? 0 : otherwise);
    }
    if (given) sizes[0] = times(sizes[0], unit);
    return sizes;
  };
  const auto [width, rows, slices] =
      box(Word::kRegion, {Word::kBytes, Word::kRows, Word::kSlices}, 1);
  const auto [x, y, z] = box(Word::kOrigin, {Word::kOffset, Word::kRow, Word::kSlice}, 0);
  const uint64_t pitch = call.number_of(clause[Word::kPitch]);
  const uint64_t slice_pitch = call.number_of(clause[Word::kSlicePitch]);
  const uint64_t row_bytes = std::max(pitch, width);
  const uint64_t slice_bytes = std::max(slice_pitch, times(row_bytes, rows));
  const api::Operand& extent = clause[clause[Word::kRegion] ? Word::kRegion : Word::kBytes];
  return Range{&clause.first(),
               &extent,
               clause.word == Word::kWrites,
               side_of(call, clause),
               call.value_of(clause.first()).bits,
               sum(x, sum(times(y, row_bytes), times(z, slice_bytes))),
               width,
               rows,
               slices,
               pitch,
               slice_pitch,
               extent && unit != 0,
               {x, y, z}};
}

Operation::Reveals revealed_by(const Operation& operation) {
  using enum Operation::Reveals;
  if (operation.has(Word::kMayDrain)) return kEverything;
  if (operation.completes == Operation::Completes::kContext) return kContext;
  return operation.completes != Operation::Completes::kNothing || operation.has(Word::kNotifies) ||
                 operation.has(Word::kMayWait)
             ? kItself
             : kNothing;
}

// A library works in the queue that its handle was last bound to.
Queue bound_queue(const Operation& operation, const Objects& objects) {
  const read::Signature& signature = *operation.signature;
  const Object* handle = signature.result_index() == 0 || signature.types[0] == nullptr
                             ? nullptr
                             : objects.named_by(operation, 0);
  Queue queue{signature.family, 0, handle == nullptr ? 0 : handle->bound_queue};
  if (signature.role == Role::kLaunches && signature.kernel_parameter < 0)
    queue.is_known = handle != nullptr;
  return queue;
}

void lower_order(Operation& operation, const Objects& objects) {
  const read::Signature& signature = *operation.signature;
  const api::Meaning& meaning = signature.meaning;
  if (const read::Value events = operation.value_of(meaning[Word::kAfter].first());
      events.bits != 0)
    operation.awaited_events = events.handles();
  operation.signalled_event = operation.number_of(meaning[Word::kSignals].first());
  if (signature.role == Role::kWaits || meaning.has(Word::kPolls) ||
      operation.number_of(meaning[Word::kBlocks].first(), meaning.has(Word::kBlocks)) != 0)
    operation.completes = Operation::Completes::kWhatItFollows;
  if (meaning.has(Word::kDrains)) operation.completes = Operation::Completes::kContext;
  operation.reveals = revealed_by(operation);
  operation.is_held = meaning.has(Word::kHeld);

  // Under --sync, the recorder waited for it.
  if (const read::Value waited =
          signature.role == Role::kLaunches ? operation.notes()["sync_status"] : read::Value{}) {
    operation.late_status = waited.signed_number();
    if (operation.late_status == 0) operation.completes = Operation::Completes::kWhatItFollows;
  }

  if (meaning.queue()) {
    operation.queue = {signature.family, 0, operation.value_of(meaning.queue()).number()};
  } else if (signature.is_work()) {
    operation.queue = bound_queue(operation, objects);
  }
}

bool probes(const Call& failure) {
  const std::vector<api::Operand>& statuses = failure.clause(Word::kProbes).arguments;
  return statuses.empty()
             ? failure.has(Word::kProbes)
             : std::ranges::count(statuses, failure.status_name(), &api::Operand::text) != 0;
}

}  // namespace

uint64_t product(const std::vector<uint64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), uint64_t{1}, times);
}

uint64_t Range::size_bytes() const { return times(width_bytes, times(rows, slices)); }

uint64_t Range::reach_bytes() const {
  if (size_bytes() == 0) return 0;
  const uint64_t row_bytes = std::max(pitch_bytes, width_bytes);
  const uint64_t slice_bytes = std::max(slice_pitch_bytes, times(row_bytes, rows));
  return sum(sum(offset_bytes, width_bytes),
             sum(times(rows - 1, row_bytes), times(slices - 1, slice_bytes)));
}

Geometry Geometry::of(const Call& call) {
  const auto sizes = [&](Word word) {
    std::vector<uint64_t> all;
    for (const api::Operand& operand : call.clause(word).arguments)
      std::ranges::copy(call.value_of(operand).handles(), std::back_inserter(all));
    return all;
  };
  return {sizes(Word::kGrid), sizes(Word::kGroup),
          call.number_of(call.clause(Word::kShared).first())};
}

void lower_by_tables(const Call& call, const Objects& objects, Operation& operation) {
  // The vectors keep their room from one call to the next.
  operation.awaited_events.clear();
  operation.ranges.clear();
  static_cast<Call&>(operation) = call;

  const read::Signature& signature = *call.signature;
  if (call.has(Word::kReports) && call.succeeded())
    operation.status = static_cast<int32_t>(call.number_of(call.clause(Word::kReports).first()));
  if (operation.failed() && operation.status_has({Word::kPending})) {
    operation.found_unfinished = call.has(Word::kPolls) || call.has(Word::kReports);
    // A library that works in the background has accepted the call.
    if (api::is(signature.library, Word::kLayered) && signature.role != Role::kAsks)
      operation.status = 0;
  }
  if (operation.failed()) {
    operation.is_probe = probes(call);
    if (call.status_has({Word::kSticky})) operation.fault = call.known_status();
  }
  const bool creates = signature.effect == Effect::kCreates;
  if (signature.kernel_parameter >= 0 &&
      (signature.role == Role::kLaunches || creates || !call.succeeded())) {
    const read::Value kernel = call.at(signature.kernel_parameter);
    read::ValueReader named(kernel.kind == read::Value::Kind::kList ? kernel.data : "",
                            kernel.texts);
    operation.kernel_handle = named.at_end() ? kernel.number() : named.next().number();
    operation.kernel = named.at_end() ? objects.kernel_symbol(call) : named.next().text();
  }
  if (creates) {
    operation.size_bytes = call.number_of(call.clause(Word::kCreates)[Word::kBytes]);
    operation.part_of = call.number_of(call.clause(Word::kCreates)[Word::kWithin]);
  }
  // Few readers need a library's operands, so those are found when they are asked for.
  if (signature.role != Role::kLaunches && (call.has(Word::kReads) || call.has(Word::kWrites))) {
    for (const api::Clause& clause : signature.meaning.clauses()) {
      if (const std::optional<Range> range = range_of(call, clause, objects))
        operation.ranges.push_back(*range);
    }
  }
  if (signature.is_ordered) lower_order(operation, objects);
}

}  // namespace gputrace::model
