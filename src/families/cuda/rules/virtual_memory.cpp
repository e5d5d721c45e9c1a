// Addresses that are reserved or mapped, and that the device still may not use.

#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using model::Object;

bool is_reserved(const Case& c, uint64_t address) {
  return !c.model.objects()
              .live([&](const Object& each) {
                return each.created.is_any({"cuMemAddressReserve"}) &&
                       address - each.handle < each.created["size"].number();
              })
              .empty();
}

bool may_use(const Object& mapping, int device) {
  const auto grant =
      mapping.settings.find(CU_MEM_LOCATION_TYPE_DEVICE << 32U | static_cast<uint64_t>(device));
  return grant != mapping.settings.end() &&
         std::ranges::any_of(grant->second["desc"].items(), [&](const read::Value& access) {
           return std::cmp_equal(access.item(0).item(1).number(), device) &&
                  access.item(1).number() != 0;
         });
}

// `what` is the argument that holds the address.
Verdict unusable(const Case& c, const std::string& what, uint64_t address, int device) {
  const Object* memory = c.model.objects().memory_at(address);
  if (memory == nullptr && is_reserved(c, address)) {
    return Reason{
        .why = fmt::format("{} is {:#x}, which was reserved, but has no memory mapped at it", what,
                           address),
        .help = "call cuMemMap and then cuMemSetAccess for the range before it is used"};
  }
  if (memory == nullptr || !memory->is_mapping() || memory->released || may_use(*memory, device))
    return std::nullopt;
  return Reason{
      .why = fmt::format("{} is {:#x}, in {}, to which device {} had not been given access", what,
                         address, describe_allocation(c, *memory), device),
      .help = "after cuMemMap, call cuMemSetAccess for the range and each device that uses it"};
}

Verdict not_accessible(const Case& c) {
  // A grant that was overwritten would look like one that was never made.
  if (!c.model.saw_everything()) return std::nullopt;
  if (c.call.fault == nullptr) {
    if (c.call.role() != model::Role::kCopies ||
        !c.call.status_has({Word::kBadValue, Word::kBadPointer}))
      return std::nullopt;
    for (const Operand& operand : operands_of(c.call)) {
      if (Verdict reason =
              unusable(c, "its " + operand.name, operand.base, std::max(c.call.owner.device, 0)))
        return reason;
    }
    return std::nullopt;
  }
  if (c.call.fault->annotations.argument("sticky") != "illegal_address") return std::nullopt;
  const model::Suspects suspects = c.model.order().suspects(kCuda, c.call.owner.context);
  for (const model::Work& suspect : suspects.launches) {
    const model::Operation& launch = suspect.latest;
    for (const auto [index, address] : kernel_pointers(launch)) {
      Verdict reason =
          unusable(c, fmt::format("argument {} of {}", index, describe_kernel(launch.kernel)),
                   address, std::max(launch.owner.device, 0));
      if (!reason) continue;
      reason->confidence = confirmed_if(suspects.launches.size() == 1 && suspects.is_complete);
      reason->why += fmt::format(". The fault, {}, was reported by {}", status_text(c.call),
                                 c.describe(c.call));
      reason->blames = launch;
      reason->is_always_a_fault = reason->call_is_innocent = true;
      return reason;
    }
  }
  return std::nullopt;
}

// Its id sorts before those of the other late errors, which know less.
const RuleSet kRules(
    kCuda, Priority::kLateErrors,
    {{.id = "cuda-address-not-accessible",
      .explanation =
          "With cuMemAddressReserve, an address can be used only once memory is mapped at it "
          "and cuMemSetAccess has let the device in. A copy is refused until then, and a kernel "
          "faults.",
      .failed = not_accessible}});

}  // namespace
}  // namespace gputrace::cuda
