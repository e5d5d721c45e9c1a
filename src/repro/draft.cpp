#include "repro/draft.h"

#include "repro/c_text.h"
#include "repro/c_types.h"

namespace gputrace::repro {
namespace {

using model::ValueType;

std::string noun_for(const Step& maker, size_t position) {
  const api::Type* type = maker.function->types[position];
  if (maker.call.has(Word::kMaps) && type == nullptr) return "mapping";
  if (!is_handle(type)) return maker.call.has(Word::kHost) ? "pinned" : "memory";
  if (type->name == "cl_mem") return maker.call.has(Word::kImage) ? "image" : "buffer";
  if (type->name == "cl_command_queue") return "queue";
  if (type->name == "cufftHandle") return "plan";
  std::string_view name = type->name;
  if (name.ends_with("_t")) name.remove_suffix(2);
  for (const std::string_view prefix :
       {"cl_", "CU", "cudnn", "cublasLt", "cublas", "cuda", "nvrtc"}) {
    if (name.starts_with(prefix)) return c_identifier(name.substr(prefix.size()));
  }
  return "object";
}

// The noun keeps a trace's word from being a keyword, a macro or a function.
std::string name_for(const std::string& purpose, const std::string& noun) {
  if (purpose.empty() || contains(noun, purpose) || purpose == "cl") return noun;
  if (purpose.ends_with("_desc")) return purpose;
  return purpose.ends_with('_' + noun) && !purpose.starts_with("cl_")
             ? purpose
             : fmt::format("{}_{}", purpose, noun);
}

ValueType element_in(const read::Call& launch, std::string_view parameter) {
  for (const api::Clause& clause : launch.signature->meaning.clauses()) {
    const std::string& element = clause[Word::kElement].text;
    if (clause.first().text == parameter && element.ends_with('F'))
      return ValueType::named(element.ends_with("64F")   ? "double"
                              : element.ends_with("32F") ? "float"
                                                         : "");
  }
  return {};
}

}  // namespace

Draft::Draft(const Aim& its_aim, const Slice& its_slice, symbols::Symbolizer& symbols)
    : aim(its_aim), slice(its_slice), symbols_(symbols) {
  for (const Part& part : slice.parts) parts_[part.step->id] = &part;
  for (const Part& part : slice.parts) note_uses(part);
}

void Draft::note_use(const Reference& reference, uint64_t id, std::string_view purpose,
                     int certainty) {
  Use& use = uses_[reference.object];
  use.last_id = std::max(use.last_id, id);
  if (certainty <= use.certainty || purpose.empty()) return;
  use.purpose = c_identifier(purpose);
  use.certainty = certainty;
}

void Draft::note_uses(const Part& part) {
  const Step& step = *part.step;
  const bool is_exact = part.role == Part::Role::kExact;
  const uint64_t id = is_exact ? UINT64_MAX : step.id;
  const bool is_library_launch =
      step.call.role() == model::Role::kLaunches && step.call.signature->kernel_parameter < 0;
  for (const Reference& reference : step.references) {
    if (reference.is_event && !is_exact) continue;
    const bool is_argument = step.parameter && reference.storage != 0;
    const bool has_role = is_library_launch || reference.parameter.ends_with("Desc") ||
                          reference.parameter.starts_with("src") ||
                          reference.parameter.starts_with("dst");
    note_use(reference, id, reference.name, 3);
    if (is_argument) note_use(reference, id, step.parameter->name, 2);
    if (has_role && (reference.storage != 0 || reference.parameter.ends_with("Desc")))
      note_use(reference, id, reference.parameter, 1);
    const ValueType element =
        is_argument ? step.parameter->type : element_in(step.call, reference.parameter);
    if (element && reference.storage != 0) elements_.try_emplace(reference.storage, element);
    // A program is named after its kernel.
    const StepPointer maker = reference.name.empty() ? nullptr : reference.maker.lock();
    if (maker != nullptr && !maker->references.empty())
      note_use(maker->references.front(), 0, reference.name, 3);
  }
  for (const Touch& touch : step.touches) note_use(touch.memory, id, {}, 0);
  if (step.selection.context) note_use(*step.selection.context, UINT64_MAX, {}, 0);
}

const Part* Draft::part(uint64_t id) const {
  const auto found = parts_.find(id);
  return found == parts_.end() ? nullptr : found->second;
}

std::string Draft::purpose_of(const ObjectId& object) const {
  const auto use = uses_.find(object);
  return use == uses_.end() ? "" : use->second.purpose;
}

std::string Draft::element_of(uint64_t storage) const {
  const auto found = elements_.find(storage);
  if (found == elements_.end()) return "U8";
  const ValueType& type = found->second;
  const char letter = type.kind == ValueType::Kind::kSigned                          ? 'I'
                      : type.kind == ValueType::Kind::kFloat && type.lane_bytes >= 4 ? 'F'
                                                                                     : 'U';
  return fmt::format("{}{}", letter, 8 * type.lane_bytes);
}

Variable& Draft::variable_for(const Step& maker, size_t position, uint64_t handle) {
  const ObjectId object(maker.id, handle);
  const api::Type* type = maker.function->types[position];
  const std::string name = name_for(purpose_of(object), noun_for(maker, position));
  const std::string c_type =
      c_type_of(*maker.function, maker.function->declaration.type_at(position));
  const auto use = uses_.find(object);
  // A queue is waited for after its last command, and a context makes one for helpers.
  const uint64_t last_id =
      api::is(type, Word::kQueue) || api::is(type, Word::kContext) || api::is(type, Word::kEvent)
          ? UINT64_MAX
      : use == uses_.end() ? maker.id
                           : use->second.last_id;
  auto& pool = pools_[{name, maker.call.stack_id}];
  auto spare = std::ranges::find_if(
      pool, [&](const auto& each) { return each.second < maker.id && each.first->type == c_type; });
  if (spare == pool.end()) spare = pool.insert(spare, {&body.declare(c_type, name), 0});
  spare->second = last_id;
  set_variable(object, *spare->first);
  return *spare->first;
}

void Draft::set_variable(const ObjectId& object, Variable& variable, std::string subscript) {
  variables_.insert_or_assign(object, Named{&variable, std::move(subscript)});
}

std::string Draft::name_of(const ObjectId& object) {
  const auto found = variables_.find(object);
  if (found == variables_.end()) return {};
  found->second.variable->is_read = true;
  return found->second.variable->name + found->second.subscript;
}

std::string Draft::expression_for(const Reference& reference, std::string_view wanted_type) {
  std::string expression = name_of(reference.object);
  if (expression.empty()) return expression;
  std::string_view type = variables_.at(reference.object).variable->type;
  if (const uint64_t offset = reference.word - reference.object.second; offset != 0) {
    expression = fmt::format("AT({}, {})", expression, c_integer(offset));
    type = "void*";
  }
  const auto same = [](std::string_view name) { return api::built_in_catalog().type(name); };
  const bool fits =
      type == wanted_type ||
      (same(type) != nullptr && (wanted_type == "void*" || same(type) == same(wanted_type)));
  return fits ? expression : fmt::format("({}){}", wanted_type, expression);
}

std::string Draft::add_file(const std::string& stem, std::string_view extension,
                            std::string_view contents) {
  if (const auto known = file_names_.find(contents); known != file_names_.end())
    return known->second;
  const size_t count = ++file_counts_[stem + std::string(extension)];
  files.push_back(
      {fmt::format("{}{}{}", stem, count == 1 ? "" : fmt::format("-{}", count), extension),
       std::string(contents)});
  return file_names_[std::string(contents)] = c_string(files.back().name);
}

std::string Draft::place_of(const read::Call& call) const { return symbols_.location(call); }

std::string Draft::short_place_of(const read::Call& call) const {
  const symbols::Frames frames = symbols_.frames(call);
  const symbols::Frame* frame = symbols::users_frame(frames);
  if (frame == nullptr) return {};
  return frame->line != 0 ? fmt::format("{}:{}", base_name(frame->file), frame->line)
                          : frame->function.substr(0, frame->function.find('('));
}

std::string Draft::title_of(const Step& step, std::string_view parameter) {
  return fmt::format("`{}` of {}", parameter, step.function->declaration.name());
}

std::string Draft::remedy_for_gaps() const {
  const read::Process& process = aim.process();
  if (process.has_gaps()) return "A run with a larger GPUTRACE_MAX_SIZE keeps every call.";
  return process.trimmed_calls() != 0 ? "`gputrace share --max-size` keeps more calls." : "";
}

}  // namespace gputrace::repro
