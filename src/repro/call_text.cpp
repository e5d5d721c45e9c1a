#include "repro/call_text.h"

#include <bit>
#include <csignal>

#include "model/decode.h"
#include "repro/c_text.h"
#include "repro/c_types.h"
#include "repro/sources.h"
#include "repro/uploads.h"

namespace gputrace::repro {
namespace {

using api::Direction;
using api::Parameter;
using api::Type;
using read::Value;
using Kind = Value::Kind;

// No struct of these APIs is larger.
constexpr uint64_t kRoomForStruct = 4096;
constexpr uint64_t kMostRoom = uint64_t{1} << 30U;

}  // namespace

class Arguments {
 public:
  Arguments(CallWriter& writer, const Part& part, const Changes& changes, Statement& statement)
      : draft_(writer.draft_),
        host_(writer.host_),
        dialect_(writer.dialect_),
        part_(part),
        step_(*part.step),
        call_(step_.call),
        function_(*step_.function),
        changes_(changes),
        statement_(statement),
        fixed_(changes.arguments) {}

  std::string write() {
    const std::vector<Parameter>& parameters = function_.declaration.parameters;
    // Some of these settle a count that comes before them.
    for (size_t position = 0; position < parameters.size(); ++position) {
      if (!fixed_.contains(parameters[position].name))
        fixed_[parameters[position].name] = argument(position);
    }
    std::vector<std::string> texts;
    texts.reserve(parameters.size());
    for (const Parameter& parameter : parameters) texts.push_back(fixed_[parameter.name]);
    return joined(texts);
  }

 private:
  std::string argument(size_t position) {
    const Parameter& parameter = function_.declaration.parameters[position];
    const Type* type = function_.types[position];
    if (parameter.name == function_.declaration.annotations.argument("status")) return "&status";
    if (parameter.direction == Direction::kOut) return output(position);
    const Value given = call_.input(position);
    if (parameter.is_array &&
        std::cmp_equal(position, call_.clause(Word::kAfter).first().position()))
      return wait_list(given, parameter, *type);
    if (parameter.direction == Direction::kValue && !parameter.is_array)
      return parameter.type == "str" ? text(given, parameter) : value(given, parameter, type);
    if (given.kind == Kind::kNull) return "NULL";
    if (given.kind == Kind::kUnreadable) return fmt::format("(void*){:#x}", given.bits);
    if (parameter.type == "bytes") return bytes(call_.at(static_cast<int>(position)), parameter);
    if (!parameter.is_array)
      return pointer_to(value(given, parameter, type), parameter.type, is_struct(type));
    if (given.kind != Kind::kList || given.full_length != 0)
      return lack(parameter, "was not recorded whole");
    return parameter.type == "str" ? texts(given, parameter)
                                   : array(given.items(), parameter, type);
  }

  std::string lack(const Parameter& parameter, std::string_view why) {
    draft_.missing.push_back(fmt::format("{} {}.", Draft::title_of(step_, parameter.name), why));
    return "0";
  }

  std::string pointer_to(const std::string& item, std::string_view type, bool is_literal) {
    if (is_literal || (c_identifier(item) == item && is_handle(api::built_in_catalog().type(type))))
      return '&' + item;
    return fmt::format("{}&({}){{{}}}", pointer_cast(function_, type), type_name(function_, type),
                       item);
  }

  std::string value(const Value& given, const Parameter& parameter, const Type* type) {
    if (parameter.type == "kernel")
      return lack(
          parameter,
          "is a CUDA kernel, whose code no trace holds. A report of it needs that kernel's source");
    if (is_struct(type))
      return fmt::format("({}){}", type_name(function_, parameter.type),
                         fields(given, parameter, *type));
    if (is_address(parameter.type)) return address(given.bits, parameter);
    if (is_handle(type)) return handle(given.bits, parameter, *type);
    if (given.kind == Kind::kReal)
      return c_real(std::bit_cast<double>(given.bits), parameter.type == "f32");
    if (const Reference* object = parameter.type == "u64" ? step_.reference(given.bits) : nullptr)
      return draft_.name_of(object->object);
    const std::string name = type == nullptr ? "" : model::constant_name(*type, given.number());
    return name.empty() ? c_integer(given.number(), given.kind == Kind::kNegative) : name;
  }

  std::string fields(const Value& given, const Parameter& parameter, const Type& type) {
    const auto is_unseen = [](const Parameter& field) {
      return field.name.starts_with('_') && !field.name.starts_with("_reserved");
    };
    if (type.recorded_fields().empty() || std::ranges::any_of(type.fields, is_unseen))
      lack(parameter, "has fields that are not recorded");
    if (type.name.ends_with("_v1")) lack(parameter, "has a layout that no header still declares");
    if (type.annotations.has("prefix"))
      draft_.caveats.push_back(
          fmt::format("Only the first fields of {} are recorded, and the rest are zeros.",
                      Draft::title_of(step_, parameter.name)));
    std::vector<std::string> items;
    size_t index = 0;
    for (const Parameter* field : type.recorded_fields()) {
      const Value item = given.item(index++);
      const Type* its_type = api::built_in_catalog().type(field->type, function_.release);
      if (item.is_null() && (its_type == nullptr || its_type->enumerator(0) == nullptr) &&
          !(index == 1))
        continue;
      const auto one = [&](const Value& each) {
        return is_struct(its_type) ? fields(each, *field, *its_type)
                                   : value(each, *field, its_type);
      };
      std::vector<std::string> elements;
      for (const Value& element : field->is_array ? item.items() : std::vector<Value>())
        elements.push_back(one(element));
      items.push_back(
          fmt::format(".{} = {}", field->name, field->is_array ? braced(elements) : one(item)));
    }
    return braced(items);
  }

  std::string handle(uint64_t word, const Parameter& parameter, const Type& type) {
    const std::string wanted = c_type_of(function_, parameter.type);
    const Reference* made = step_.reference(word);
    if (made == nullptr && word == 0) return type.base.empty() ? "NULL" : "0";
    std::string name =
        made != nullptr ? draft_.expression_for(*made, wanted) : dialect_.given(type, word);
    if (!name.empty()) return name;
    // Small numbers stand for default streams.
    if (word > 2)
      note_unknown(parameter, word,
                   was_readable(word) ? "Zeros stand for what it pointed to."
                                      : "The same number is passed here.");
    return was_readable(word) && type.base.empty()
               ? fmt::format("({})zeros({})", wanted, kRoomForStruct)
               : fmt::format("({}){:#x}", wanted, word);
  }

  // A driver follows what it takes for a handle. That address would have nothing at it here.
  [[nodiscard]] bool was_readable(uint64_t word) const {
    return word > UINT32_MAX &&
           (draft_.aim.finding == nullptr || draft_.aim.finding->ending.signal != SIGSEGV);
  }

  void note_unknown(const Parameter& parameter, uint64_t word, std::string_view instead) {
    if (const std::string remedy = draft_.remedy_for_gaps(); !remedy.empty() || call_.succeeded()) {
      draft_.missing.push_back(fmt::format(
          "The call that made {} is not in the trace. {}", Draft::title_of(step_, parameter.name),
          remedy.empty() ? "It may have been one that gputrace does not record." : remedy));
    } else {
      draft_.caveats.push_back(fmt::format("No traced call gave {} ({:#x}). {}",
                                           Draft::title_of(step_, parameter.name), word, instead));
    }
  }

  std::string address(uint64_t word, const Parameter& parameter) {
    // The driver's type for memory that may be on either side is the device's.
    const std::string& symbol = function_.declaration.symbol;
    const bool is_unified =
        (symbol.starts_with("cuMemcpy") && is_one_of(parameter.name, "dst src")) ||
        (symbol.starts_with("cuPointer") && parameter.name == "ptr");
    const std::string wanted = c_type_of(function_, is_unified ? "devptr" : parameter.type);
    const std::string cast = wanted == "void*" ? "" : "(" + wanted + ")";
    if (word == 0) return cast.empty() ? "NULL" : "0";
    if (const Reference* made = step_.reference(word)) {
      const std::string expression = draft_.expression_for(*made, wanted);
      if (const uint64_t size_bytes = uploaded_through(word); size_bytes != 0 && upload_of(call_))
        host_.fill(step_, draft_.expression_for(*made), size_bytes);
      return expression;
    }
    const auto use = std::ranges::find(step_.host, word, &HostUse::address);
    const auto range = std::ranges::find(call_.ranges, word, &model::Range::base);
    const bool is_for_device = range != call_.ranges.end()
                                   ? range->side == model::Range::Side::kDevice
                                   : parameter.type == "devptr";
    if (is_for_device) note_unknown(parameter, word, "Memory of the host's stands for it.");
    if (use != step_.host.end()) return cast + host_.expression_for(step_, *use);
    std::string expression = dialect_.stand_in(step_, parameter);
    if (expression.empty()) expression = host_.existing(word);
    const bool is_only_an_address =
        call_.effect() == model::Effect::kReleases || call_.has(Word::kUnmaps) ||
        call_.role() == model::Role::kAsks || contains_any(call_.name(), {"Get", "Unregister"});
    if (expression.empty() && (is_for_device || is_only_an_address))
      expression = fmt::format("zeros({})", call_.role() == model::Role::kLaunches || !is_for_device
                                                ? kMostRoom
                                                : kRoomForStruct);
    return expression.empty() ? lack(parameter, "points to something that is not recorded")
                              : cast + expression;
  }

  // How much the host had written there.
  [[nodiscard]] uint64_t uploaded_through(uint64_t word) const {
    if (call_.has(Word::kUnmaps)) return upload_of(call_).data.size();
    const auto range = std::ranges::find(call_.ranges, word, &model::Range::base);
    return range != call_.ranges.end() && !range->is_written ? range->reach_bytes() : 0;
  }

  std::string array(const std::vector<Value>& given, const Parameter& parameter, const Type* type) {
    const bool is_pairs = parameter.bounds.front() == "pairs";
    std::vector<std::string> items;
    items.reserve(given.size() + 1);
    for (size_t index = 0; index < given.size(); ++index) {
      items.push_back(is_struct(type)              ? fields(given[index], parameter, *type)
                      : is_pairs && index % 2 == 1 ? property(items.back(), given[index], parameter)
                                                   : value(given[index], parameter, type));
    }
    if (is_pairs) items.emplace_back("0");
    return list_of(items, parameter, type);
  }

  std::string list_of(const std::vector<std::string>& items, const Parameter& parameter,
                      const Type* type) {
    if (items.size() == 1 && is_handle(type))
      return pointer_to(items.front(), parameter.type, false);
    return fmt::format("{}({}[]){}", pointer_cast(function_, parameter.type),
                       type_name(function_, parameter.type), braced(items));
  }

  std::string property(const std::string& key, const Value& given, const Parameter& parameter) {
    static const std::map<std::string_view, std::string_view> kTypes = {
        {"CL_CONTEXT_PLATFORM", "cl_platform_id"},
        {"CL_QUEUE_PROPERTIES", "cl_command_queue_properties"},
        {"CL_SAMPLER_ADDRESSING_MODE", "cl_addressing_mode"},
        {"CL_SAMPLER_FILTER_MODE", "cl_filter_mode"}};
    const auto typed = kTypes.find(key);
    if (typed == kTypes.end() &&
        contains_any(key, {"_GL_", "GLX_", "EGL_", "CALLBACK", "_HANDLE_"}))
      return lack(parameter, fmt::format("has {}, which only the program could make", key));
    if (typed == kTypes.end()) return c_integer(given.number(), given.kind == Kind::kNegative);
    const Type* type = api::built_in_catalog().type(typed->second);
    const std::string item =
        value(given, {parameter.name, std::string(typed->second), {}, false, {}}, type);
    return is_handle(type) ? fmt::format("({}){}", parameter.type, item) : item;
  }

  // Only the commands that are made exactly have events.
  std::string wait_list(const Value& given, const Parameter& parameter, const Type& type) {
    const bool is_judged = draft_.aim.judges(call_);
    if (is_judged && given.kind == Kind::kUnreadable)
      return fmt::format("(void*){:#x}", given.bits);
    std::vector<std::string> events;
    for (const Value& event :
         part_.role == Part::Role::kExact ? given.items() : std::vector<Value>()) {
      const Reference* made = step_.reference(event.bits);
      if (made == nullptr ? call_.failed() : !draft_.name_of(made->object).empty())
        events.push_back(handle(event.bits, parameter, type));
    }
    if (!changes_.gate.empty()) events.push_back(changes_.gate);
    // A count that does not fit its list may be the very mistake.
    if (call_.failed() && given.items().empty())
      return given.is_null() ? "NULL" : list_of({"NULL"}, parameter, &type);
    fixed_[parameter.bounds.front()] = std::to_string(events.size());
    return events.empty() ? "NULL" : list_of(events, parameter, &type);
  }

  std::string bytes(const Value& given, const Parameter& parameter) {
    const std::string& size = parameter.bounds.front();
    const int counter = function_.declaration.index_of(size);
    const uint64_t size_bytes = counter < 0 ? given.data.size() : call_.at(counter).number();
    if (const Reference* made = step_.reference(given.bytes_as_number().value_or(0));
        made != nullptr && given.full_length == 0) {
      const std::string name = draft_.name_of(made->object);
      if (made->word != made->object.second)
        return fmt::format("&(void*){{{}}}", draft_.expression_for(*made));
      fixed_[size] = "sizeof " + name;
      return '&' + name;
    }
    if (given.kind == Kind::kBytes && given.full_length == 0) {
      const model::KernelParameter* known = step_.parameter.get();
      const uint64_t word = given.bytes_as_number().value_or(0);
      const bool takes_object = known != nullptr &&
                                known->kind != model::KernelParameter::Kind::kValue &&
                                known->kind != model::KernelParameter::Kind::kUnknown;
      if (takes_object && word != 0 && !draft_.remedy_for_gaps().empty())
        note_unknown(parameter, word, {});
      if (takes_object && was_readable(word))
        return fmt::format("&(void*){{zeros({})}}", kRoomForStruct);
      return (known != nullptr ? typed_literal(*known, given) : std::nullopt)
          .value_or(bytes_literal(given.data));
    }
    if (upload_of(call_)) return host_.contents_for(step_, size_bytes, "argument");
    if (draft_.aim.needs_contents()) {
      draft_.missing.push_back(
          fmt::format("{}, of {}, is not in the trace whole. {}",
                      Draft::title_of(step_, parameter.name), exact_bytes(size_bytes),
                      given.kind == Kind::kBytes && given.data.empty()
                          ? "It could be text, so `gputrace share --keep-text` keeps it."
                          : "`gputrace run --keep-data` keeps it."));
    }
    return fmt::format("zeros({})", std::min(size_bytes, kMostRoom));
  }

  std::string text(const Value& given, const Parameter& parameter) {
    if (given.kind == Kind::kUnreadable) return fmt::format("(const char*){:#x}", given.bits);
    if (given.kind != Kind::kText) return "NULL";
    return is_source(parameter) ? source_file(draft_, step_, {given}, parameter)
                                : text_literal(draft_, step_, given, parameter);
  }

  std::string texts(const Value& given, const Parameter& parameter) {
    const std::vector<Value> pieces = given.items();
    std::vector<std::string> items;
    const bool has_lengths = parameter.bounds.size() > 1;
    if (has_lengths) fixed_[parameter.bounds.back()] = "NULL";
    if (has_lengths && !pieces.empty() &&
        std::ranges::count(pieces, Kind::kText, &Value::kind) == std::ssize(pieces)) {
      fixed_[parameter.bounds.front()] = "1";
      items.push_back(source_file(draft_, step_, pieces, parameter));
    } else {
      for (const Value& piece : pieces) items.push_back(text(piece, parameter));
    }
    return "(const char*[])" + braced(items);
  }

  [[nodiscard]] bool is_source(const Parameter& parameter) const {
    return std::ranges::count(call_.clause(Word::kSource).arguments, parameter.name,
                              &api::Operand::text) != 0;
  }

  std::string output(size_t position) {
    const Parameter& parameter = function_.declaration.parameters[position];
    const Type* type = function_.types[position];
    const bool is_event = call_.signature->is_ordered &&
                          std::cmp_equal(position, call_.clause(Word::kSignals).first().position());
    if (call_.input(position).is_null() && !(is_event && changes_.wants_event)) return "NULL";
    if (parameter.is_array) return output_array(position);
    const uint64_t made = call_.succeeded() ? call_.output(position).number() : 0;
    const bool is_used = draft_.is_used({step_.id, made});
    if (is_event && call_.signature->is_work() && !changes_.wants_event &&
        part_.role != Part::Role::kHolding && !draft_.aim.judges(call_) &&
        (!is_used || part_.role != Part::Role::kExact))
      return "NULL";
    if (is_handle(type) || is_address(parameter.type) || is_used) {
      Variable& variable = draft_.variable_for(step_, position, made);
      statement_.fills.push_back(&variable);
      // The address is the first of four fields.
      if (parameter.name == "pitchedDevPtr") {
        variable.length = 4;
        draft_.set_variable({step_.id, made}, variable, "[0]");
        return "(void*)" + variable.name;
      }
      const bool may_be_typed = parameter.type == "ptr" && call_.role() == model::Role::kAsks;
      return (may_be_typed ? "(void*)&" : "&") + variable.name;
    }
    if (is_struct(type) || parameter.type == "kernel")
      return fmt::format("zeros({})", kRoomForStruct);
    return pointer_to("0", parameter.type, false);
  }

  std::string output_array(size_t position) {
    const Parameter& parameter = function_.declaration.parameters[position];
    const int counter = function_.declaration.index_of(parameter.bounds.front());
    const uint64_t count =
        std::min(counter < 0 ? kRoomForStruct : call_.input(static_cast<size_t>(counter)).number(),
                 kMostRoom);
    const std::vector<uint64_t> made = call_.output(position).numbers();
    if (is_one_of(parameter.type, "info bytes char")) return fmt::format("zeros({})", count);
    if (!is_handle(function_.types[position]) || count > kRoomForStruct)
      return fmt::format("zeros({})", std::max<uint64_t>(count, 1) * kRoomForStruct);
    Variable& variable =
        draft_.body.declare(c_type_of(function_, parameter.type), c_identifier(parameter.name),
                            std::max<uint64_t>(count, 1));
    statement_.fills.push_back(&variable);
    for (size_t index = 0; index < std::min<uint64_t>(made.size(), count); ++index)
      draft_.set_variable({step_.id, made[index]}, variable, fmt::format("[{}]", index));
    return variable.name;
  }

  Draft& draft_;
  HostMemory& host_;
  Dialect& dialect_;
  const Part& part_;
  const Step& step_;
  const model::Operation& call_;
  const Function& function_;
  const Changes& changes_;
  Statement& statement_;
  std::map<std::string, std::string, std::less<>> fixed_;  // The arguments so far, by parameter.
};

std::string CallWriter::callee(const Function& function) {
  const api::Declaration& declaration = function.declaration;
  const std::string found = dialect_.look_up(function);
  if (found.empty()) return std::string(declaration.name());
  const std::string name = declaration.symbol + "_found";
  if (!looked_up_.insert(name).second) return name;
  std::vector<std::string> types;
  for (const Parameter& parameter : declaration.parameters) {
    const bool is_pointer = parameter.is_array || parameter.direction != Direction::kValue;
    types.push_back(is_pointer ? "const void*" : type_name(function, parameter.type));
  }
  draft_.body.add_to_start(
      {fmt::format("{} (*{})({}) = {}", type_name(function, declaration.result), name,
                   types.empty() ? "void" : joined(types), found)});
  return name;
}

Statement CallWriter::write(const Part& part, const Changes& changes) {
  const Step& step = *part.step;
  Statement statement{.text = {}, .place = draft_.short_place_of(step.call), .times = part.times};
  const std::string arguments = Arguments(*this, part, changes, statement).write();
  statement.text = fmt::format(
      "{}({})", changes.callee.empty() ? callee(*step.function) : changes.callee, arguments);
  const size_t result = step.function->declaration.parameters.size();
  if (is_handle(step.function->types[result]) || is_address(step.function->declaration.result))
    statement.assigns = &draft_.variable_for(step, result, step.call.output(result).number());
  return statement;
}

}  // namespace gputrace::repro
