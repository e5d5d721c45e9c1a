#include "repro/touches.h"

#include "families/opencl/evidence.h"

namespace gputrace::repro {
namespace {

using model::Operation;
using model::Range;
using model::Role;
using Mapping = Operation::Mapping;

void touch_ranges(Step& step, const Origins& origins) {
  const Operation& call = step.call;
  for (const Range& range : call.ranges) {
    const Reference* memory = step.reference(range.base);
    if (memory == nullptr && range.is_at_pointer() && range.base != 0)
      step.host.push_back({range.base, range.reach_bytes(), range.is_written});
    if (memory == nullptr || memory->storage == 0) continue;
    const Origins::Origin* origin = origins.find(*memory);
    const bool is_whole = origin != nullptr && origin->maker->id == memory->storage &&
                          origin->size_bytes != 0 && range.size_bytes() == origin->size_bytes;
    step.touches.push_back(
        {*memory, !range.is_written, range.is_written, range.is_written && is_whole});
  }
}

// What the program wrote through a mapping arrives when that ends.
void touch_unmapped(Step& step, const Origins& origins) {
  const StepPointer map =
      origins.opener_of(step.call.value_of(step.call.clause(Word::kUnmaps)[Word::kValue]).bits);
  if (map == nullptr || map->touches.empty() || map->call.mapping <= Mapping::kToRead) return;
  step.touches.push_back({map->touches.front().memory, true, true});
}

void touch_arguments(Step& launch, const Origins& origins, const model::Objects& objects) {
  const Reference* named = launch.reference(launch.call.kernel_handle);
  const Origins::Origin* kernel = named == nullptr ? nullptr : origins.find(*named);
  if (kernel == nullptr) return;
  const model::Object* known = objects.find(kernel->type, kernel->handle);
  launch.lacks_arguments =
      known != nullptr && kernel->settings.size() < known->facts()["argument_count"].number();
  for (const auto& [key, setting] : kernel->settings) {
    for (const Reference& memory : setting->references) {
      if (memory.storage == 0) continue;
      const Origins::Origin* origin = origins.find(memory);
      // A kernel does not keep its arguments alive.
      if (origin != nullptr && origin->release) launch.needs.push_back(origin->release);
      const bool only_reads = (setting->parameter && setting->parameter->only_reads()) ||
                              (origin != nullptr && origin->maker->call.is_read_only);
      launch.touches.push_back({memory, true, !only_reads});
    }
  }
}

void touch_operands(Step& launch) {
  for (const api::Clause& clause : launch.call.signature->meaning.clauses()) {
    if (clause.word != Word::kReads && clause.word != Word::kWrites) continue;
    const Reference* memory = launch.reference(launch.call.number_of(clause.first()));
    if (memory != nullptr && memory->storage != 0)
      launch.touches.push_back({*memory, true, clause.word == Word::kWrites});
  }
}

// An object that is made from the program's memory, or lives in it; or memory that is registered.
void use_given_memory(Step& step) {
  const Operation& call = step.call;
  const bool registers = call.has(Word::kHost) && call.effect() == model::Effect::kNone;
  const uint64_t address =
      registers ? call.input(0).bits : call["host_ptr"].bits | call["memory"].bits;
  if (address == 0 || step.reference(address) != nullptr || (!registers && !step.makes_memory()))
    return;
  uint64_t size_bytes = registers ? call.input(1).number() : call.size_bytes;
  if (const std::optional<opencl::Image> image = opencl::Image::of(call)) {
    const uint64_t rows = read::times(image->extent.at(1), image->extent.at(2));
    size_bytes =
        std::max({size_bytes, read::times(image->row_pitch, rows),
                  read::times(image->slice_pitch, std::max(image->extent[1], image->extent[2]))});
  }
  step.host = {{address, size_bytes, false, registers || call.host_address != 0 || call["memory"]}};
}

}  // namespace

void find_touches(Step& step, const Origins& origins, const model::Objects& objects) {
  const Operation& call = step.call;
  if (step.makes_memory()) {
    const Reference* whole = call.part_of == 0 ? nullptr : step.reference(call.part_of);
    step.storage = whole != nullptr ? whole->storage : step.id;
  }
  if (call.role() != Role::kLaunches) {
    touch_ranges(step, origins);
    use_given_memory(step);
    if (call.has(Word::kUnmaps)) touch_unmapped(step, origins);
  } else if (call.signature->kernel_parameter >= 0) {
    touch_arguments(step, origins, objects);
  } else {
    touch_operands(step);
  }
}

}  // namespace gputrace::repro
