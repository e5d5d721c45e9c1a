#include "model/model.h"

#include "model/launch.h"

namespace gputrace::model {
namespace {

using read::Call;

constexpr size_t kMostFlagged = 16;  // Of one kind.

constinit std::array<FamilyState::Make, api::kFamilies.size()> makers{};

Decoded descriptor_contents(const Decoded& handle, const Call& described) {
  Decoded contents{Decoded::Kind::kRecord, handle.name, 0, {}, {}, 0};
  for (size_t position = 0; position < described.signature->result_index(); ++position) {
    if (static_cast<int>(position) != described.signature->subject)
      contents.parts.push_back(decode_argument(described, position));
  }
  contents.parts.push_back(handle);
  contents.parts.back().name = "handle";
  return contents;
}

}  // namespace

Decoded CallInContext::argument(size_t position) const {
  Decoded argument = decode_argument(call, position);
  if (static_cast<int>(position) == call.signature->kernel_parameter && !kernel.empty()) {
    argument.kind = Decoded::Kind::kText;
    argument.text = kernel;
  }
  if (std::optional<Decoded> typed =
          parameter ? parameter->decode(call.at(static_cast<int>(position))) : std::nullopt) {
    typed->name = std::move(argument.name);
    return *typed;
  }
  return argument;
}

std::vector<Decoded> CallInContext::arguments() const {
  std::vector<Decoded> decoded;
  decoded.reserve(call.signature->result_index());
  for (size_t position = 0; position < call.signature->result_index(); ++position)
    decoded.push_back(argument(position));
  for (const auto& [position, described] : descriptors)
    decoded[position] = descriptor_contents(decoded[position], described);
  return decoded;
}

FamilyState::Registration::Registration(api::Family family, Make make) {
  makers.at(static_cast<size_t>(family)) = make;
}

Model::Model(const read::Process& process)
    : process_(&process),
      objects_(!process.lost_objects()),
      is_deep_(process.fact("settings")["deep"].number() != 0) {
  for (size_t family = 0; family < makers.size(); ++family) {
    if (makers[family] != nullptr) families_[family] = makers[family](process);
  }
}

const Operation& Model::lower(const Call& call) {
  static_cast<Resolved&>(operation_) = blank_;
  lower_by_tables(call, objects_, operation_);
  if (const auto& family = families_[static_cast<size_t>(call.signature->family)])
    family->lower(operation_, objects_);
  return operation_;
}

void Model::apply(const Operation& operation) {
  graphs_.apply(operation, order_, objects_);
  if (is_deep_ && operation.role() == Role::kLaunches && operation.depth == 0) flag(operation);
  if (operation.is_sample) return;
  recurrence_.apply(operation);
  order_.apply(operation, objects_);
  if (const auto& family = families_[static_cast<size_t>(operation.family())])
    family->apply(operation, objects_);
  objects_.apply(operation);
}

void Model::find_operands(const Operation& launch, std::vector<Range>& operands) const {
  operands.clear();
  if (const auto& family = families_[static_cast<size_t>(launch.family())])
    family->find_operands(launch, objects_, operands);
}

void Model::flag(const Operation& launch) {
  const auto kinds_of = [](const Call& call) {
    const read::Value notes = call.notes();
    return (notes["overrun"] ? 1U : 0U) | (notes["nan"] ? 2U : 0U) | (notes["infinity"] ? 4U : 0U) |
           (notes["given_nan"] ? 8U : 0U) | (call.state == Call::State::kNeverReturned ? 16U : 0U);
  };
  const unsigned kinds = kinds_of(launch);
  if (kinds == 0) return;
  size_t alike_count = 0;
  for (const auto& known : flagged_) {
    if (kinds_of(known->call) != kinds) continue;
    const bool is_repeat = known->call.kernel == launch.kernel &&
                           known->call.signature == launch.signature &&
                           known->call.notes()["overrun"]["argument"].bits ==
                               launch.notes()["overrun"]["argument"].bits;
    if (is_repeat || ++alike_count == kMostFlagged) return;
  }
  flagged_.push_back(
      std::make_shared<Launch>(Launch::of(launch, objects_, Launch::Search::kThorough)));
}

bool Model::a_family_has_forgotten() const {
  return std::ranges::any_of(families_,
                             [](const auto& family) { return family && family->has_forgotten(); });
}

CallInContext Model::in_context(const Call& call) const {
  CallInContext seen{call, kernel_name(objects_.kernel_symbol(call)), {}};
  const read::Signature& signature = *call.signature;
  if (signature.effect == Effect::kSets && signature.kernel_parameter >= 0) {
    const std::vector<KernelParameter>& parameters = parameters_of(call, objects_);
    const uint64_t index = call.number_of(call.clause(Word::kSets)[Word::kIndex]);
    if (index < parameters.size() && parameters[index].takes_number())
      seen.parameter = {objects_.program_of(call)->kernels, &parameters[index]};
  }
  for (size_t position = 0; position < signature.result_index(); ++position) {
    if (static_cast<int>(position) == signature.subject || signature.types[position] == nullptr)
      continue;
    const Object* object = objects_.find(signature.types[position], call.input(position).number());
    if (object != nullptr && object->described &&
        object->described->signature->role != Role::kBuilds)
      seen.descriptors.emplace_back(position, *object->described);
  }
  return seen;
}

}  // namespace gputrace::model
