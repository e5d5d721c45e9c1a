#include "model/model.h"

namespace gputrace::model {
namespace {

using read::Call;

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

std::vector<Decoded> CallInContext::arguments() const {
  std::vector<Decoded> decoded;
  decoded.reserve(call.signature->result_index());
  for (size_t position = 0; position < call.signature->result_index(); ++position) {
    Decoded& argument = decoded.emplace_back(decode_argument(call, position));
    if (static_cast<int>(position) == call.signature->kernel_parameter && !kernel.empty()) {
      argument.kind = Decoded::Kind::kText;
      argument.text = kernel;
    }
  }
  for (const auto& [position, described] : descriptors)
    decoded[position] = descriptor_contents(decoded[position], described);
  return decoded;
}

FamilyState::Registration::Registration(api::Family family, Make make) {
  makers.at(static_cast<size_t>(family)) = make;
}

Model::Model(const read::Process& process) : process_(&process), objects_(!process.lost_objects()) {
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
  if (operation.is_sample) return;
  recurrence_.apply(operation);
  order_.apply(operation, objects_);
  if (const auto& family = families_[static_cast<size_t>(operation.family())])
    family->apply(operation, objects_);
  objects_.apply(operation);
}

bool Model::a_family_has_forgotten() const {
  return std::ranges::any_of(families_,
                             [](const auto& family) { return family && family->has_forgotten(); });
}

CallInContext Model::in_context(const Call& call) const {
  CallInContext seen{call, kernel_name(objects_.kernel_symbol(call)), {}};
  const read::Signature& signature = *call.signature;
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
