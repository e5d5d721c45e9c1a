#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "codegen/emit.h"

namespace gputrace::codegen {
namespace {

using api::Declaration;
using api::Direction;
using Rows = std::vector<std::string>;

int parameter_named(const Declaration& declaration, std::string_view name) {
  if (name.empty()) return -1;
  const int index = declaration.index_of(name);
  if (index < 0) {
    throw api::SyntaxError(fmt::format("{} has no parameter `{}`", declaration.symbol, name));
  }
  return index;
}

std::string_view shortcut_for(const Declaration& declaration, const api::Parameter& parameter,
                              std::string_view element, int count) {
  if (parameter.direction == Direction::kValue) {
    if (element == "kWord" || element == "kU32" || element == "kU64") return "kUnsigned";
    return element == "kI32" ? "kInt" : "kNone";
  }
  if (parameter.direction == Direction::kOut) return "kAddress";
  const bool has_plain_count =
      count >= 0 &&
      declaration.parameters[static_cast<size_t>(count)].direction == Direction::kValue;
  return element == "kByte" && parameter.direction != Direction::kInOut && has_plain_count
             ? "kFewBytes"
             : "kIfNull";
}

std::string parameter_row(const Declaration& declaration, const api::Parameter& parameter,
                          TypeMap& types) {
  const MappedType type = types.map(parameter.type);
  std::string form = parameter.direction == Direction::kValue ? "kValue" : "kOne";
  std::string fixed_count = "0";
  int count = -1;
  int second = -1;
  if (parameter.is_array) {
    const std::string& bound = parameter.bounds.front();
    form = bound == "pairs" ? "kPairs" : "kArray";
    if (std::isdigit(bound.front()) != 0) {
      fixed_count = bound;
    } else if (bound != "pairs") {
      count = parameter_named(declaration, bound);
    }
    if (parameter.bounds.size() > 1) second = parameter_named(declaration, parameter.bounds[1]);
  }
  const bool after =
      parameter.direction == Direction::kOut || parameter.direction == Direction::kInOut;
  return fmt::format("Shortcut::{}, Element::{}, Form::{}, {}, {}, {}, {}, {}, {}",
                     shortcut_for(declaration, parameter, type.element, count), type.element, form,
                     parameter.direction != Direction::kOut, after, count, second, fixed_count,
                     type.layout);
}

std::string status_fields(const api::Catalog& catalog, const Declaration& declaration) {
  const api::Type* result = catalog.type(declaration.result);
  std::string from = "kNothing";
  if (result != nullptr && result->kind == api::Type::Kind::kStatus) from = "kResult";
  if (declaration.annotations.has("status")) from = "kParameter";
  if (declaration.annotations.has("null_fails")) from = "kNullResult";

  const std::string_view supplied = declaration.annotations.argument("supply");
  const auto array = std::ranges::find_if(declaration.parameters, [&](const auto& parameter) {
    return parameter.is_array && parameter.bounds.back() == supplied;
  });
  const bool has_array = array != declaration.parameters.end();
  return fmt::format("StatusFrom::{}, {}, {}, {}", from,
                     parameter_named(declaration, declaration.annotations.argument("status")),
                     has_array ? parameter_named(declaration, supplied) : -1,
                     has_array ? declaration.index_of(array->name) : -1);
}

std::string effect_fields(const api::Catalog& catalog, const Declaration& declaration) {
  static constexpr std::array kEffects = {"creates", "retains", "releases", "describes"};
  for (const char* effect : kEffects) {
    if (!declaration.annotations.has(effect)) continue;
    const int subject = parameter_named(declaration, declaration.annotations.argument(effect));
    const api::Type* type = catalog.type(declaration.type_at(static_cast<size_t>(subject)));
    return fmt::format("Effect::{}, {}, {}", constant_name(effect), subject,
                       declaration.annotations.has("transient") ||
                           (type != nullptr && type->annotations.has("transient")));
  }
  return "Effect::kNone, -1, false";
}

int queue_parameter(const api::Catalog& catalog, const Declaration& declaration) {
  const auto queue = std::ranges::find_if(declaration.parameters, [&](const auto& parameter) {
    const api::Type* type = catalog.type(parameter.type);
    return parameter.direction == Direction::kValue && type != nullptr &&
           type->annotations.has("queue");
  });
  return queue == declaration.parameters.end() ? -1 : declaration.index_of(queue->name);
}

// What a trace keeps of a line. A viewer takes the rest of the meaning from its own tables.
std::string recorded_line(const Function& function) {
  const std::string_view whole = function.line;
  std::string line(whole.substr(0, whole.find(' ', whole.find(" -> ") + 4)));
  for (const char* name : {"as", "status", "null_fails", "launches", "copies", "builds", "waits",
                           "asks", "creates", "retains", "releases", "describes"}) {
    const api::Annotation* kept = function.declaration.annotations.find(name);
    if (kept != nullptr)
      line += " " + kept->name + (kept->arguments.empty() ? "" : "(" + kept->arguments[0] + ")");
  }
  return line;
}

// Empty for a clause that gives no shape. A plan's is left out, since cuFFT cannot be asked for it.
std::string operand_row(const api::Catalog& catalog, const Declaration& declaration,
                        const api::Annotation& clause) {
  const auto text_of = [&](std::string_view key) {
    const auto found =
        std::ranges::find_if(clause.keyed, [&](const auto& each) { return each.first == key; });
    return found == clause.keyed.end() ? std::string_view() : std::string_view(found->second);
  };
  const auto named = [&](std::string_view key) { return declaration.index_of(text_of(key)); };
  const auto type_at = [&](int position) {
    return position < 0 ? std::string_view()
                        : std::string_view(declaration.type_at(static_cast<size_t>(position)));
  };
  const bool is_written = clause.name == "writes";
  const std::string_view shape = text_of("shape");
  const api::Type* descriptor = catalog.type(type_at(named("shape")));
  if ((!is_written && clause.name != "reads") ||
      (descriptor == nullptr ? text_of("element").empty() : descriptor->name == "cufftHandle"))
    return {};

  const std::vector<api::Enumerator>& types = catalog.type("cudaDataType")->enumerators;
  const auto type = std::ranges::find(types, text_of("element"), &api::Enumerator::name);
  const int factor = named(is_written ? "keeps" : "when");
  const size_t star = shape.find('*');
  const bool is_vector = star == std::string_view::npos;
  return fmt::format(
      "{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}",
      parameter_named(declaration, clause.arguments.at(0)), is_written,
      !is_written || !text_of("keeps").empty() || !text_of("when").empty(),
      type_at(factor) == "ptr" ? factor : -1, descriptor == nullptr ? -1 : named("shape"),
      named("element"), type == types.end() ? 0 : type->value,
      parameter_named(declaration, shape.substr(0, star)),
      is_vector ? named("with") : parameter_named(declaration, shape.substr(star + 1)), is_vector,
      named("pitch"), named("swap"), named("slices"), named("slice_pitch"));
}

std::string array_of(std::string_view type, std::string_view name, const Rows& rows) {
  std::string text = fmt::format("const {} {}[] = {{\n", type, name);
  for (const std::string& row : rows) text += "    {" + row + "},\n";
  return text + "    {},\n};\n";
}

class TableBuilder {
 public:
  TableBuilder(const api::Catalog& catalog, TypeMap& types) : catalog_(catalog), types_(types) {}

  void add(const Function& function) {
    const Declaration& declaration = function.declaration;
    const api::Annotations& annotations = declaration.annotations;
    const std::string hook =
        annotations.has("hook") ? constant_name(annotations.argument("hook")) : "kNone";
    if (hook != "kNone") hooks.insert(hook);
    const bool has_outputs = std::ranges::any_of(declaration.parameters, [](const auto& parameter) {
      return parameter.direction == Direction::kOut || parameter.direction == Direction::kInOut;
    });
    add_procs(annotations);
    for (const api::Annotation& clause : annotations.all) {
      if (const std::string row = operand_row(catalog_, declaration, clause); !row.empty())
        operands.push_back(fmt::format("{}, {}", functions.size(), row));
    }
    const std::string line = recorded_line(function);
    functions.push_back(fmt::format(
        "{}, {}, {}, {}, {}, {}, {}, {}, {}, Element::{}, {}, {}, Hook::{}, {}, {}, {}, {}, {}, "
        "{}, {}, {}, {}",
        add_text(line), line.size(), declaration.symbol.size(), parameters.size(),
        annotations.releases().first, annotations.releases().last, function.shape, function.library,
        declaration.parameters.size(), types_.map(declaration.result).element,
        status_fields(catalog_, declaration), effect_fields(catalog_, declaration), hook,
        !annotations.has("unrecorded"), has_outputs, annotations.has("asks"),
        annotations.has("launches"), annotations.has("copies"), annotations.has("builds"),
        annotations.has("waits"),
        std::max(declaration.index_of("kernelParams"), declaration.index_of("args")),
        queue_parameter(catalog_, declaration)));
    for (const api::Parameter& parameter : declaration.parameters) {
      parameters.push_back(parameter_row(declaration, parameter, types_));
    }
  }

  std::string text;
  std::set<std::string> hooks;
  Rows functions;
  Rows parameters;
  Rows operands;
  Rows procs;

 private:
  size_t add_text(std::string_view piece) {
    text += fmt::format("    \"{}\"\n", piece);
    return std::exchange(text_bytes_, text_bytes_ + piece.size());
  }

  void add_procs(const api::Annotations& annotations) {
    for (const api::Annotation& annotation : annotations.all) {
      if (annotation.name != "proc") continue;
      const std::string& name = annotation.arguments.at(0);
      procs.push_back(fmt::format("{}, {}, {}, {}, {}", add_text(name), name.size(),
                                  functions.size(), annotation.arguments.at(1),
                                  annotation.arguments.size() > 2));
    }
  }

  const api::Catalog& catalog_;
  TypeMap& types_;
  size_t text_bytes_ = 0;
};

}  // namespace

Tables emit_tables(const api::Catalog& catalog, const Plan& plan, TypeMap& types) {
  TableBuilder builder(catalog, types);
  for (const Function& function : plan.functions) builder.add(function);
  Rows libraries;
  for (const api::Library& library : catalog.libraries()) {
    libraries.push_back(fmt::format("\"{}\", {}", library.name, !library.releases.empty()));
  }
  Rows versions;
  for (const Version& version : plan.versions) {
    versions.push_back(
        fmt::format("\"{}\", {}, {}", version.name, version.library, version.release));
  }
  Rows exports;
  for (const Export& entry : plan.exports) {
    exports.push_back(fmt::format("{}, {}", entry.function, entry.version));
  }

  std::vector<int64_t> sticky;
  for (const api::Enumerator& status : catalog.type("CUresult")->enumerators) {
    if (status.annotations.has("sticky")) sticky.push_back(status.value);
  }

  Tables tables;
  tables.header = fmt::format(R"(#pragma once

#include "record/function_table.h"

namespace gputrace::record {{

enum class Hook : uint8_t {{ kNone, {} }};

inline constexpr size_t kFunctionCount = {};
inline constexpr size_t kVersionCount = {};
inline constexpr size_t kExportCount = {};
inline constexpr size_t kProcCount = {};
constexpr bool is_sticky_status(int32_t status) {{ return status == {}; }}

namespace shapes {{
{}}}  // namespace shapes

}}  // namespace gputrace::record
)",
                              fmt::join(builder.hooks, ", "), plan.functions.size(),
                              versions.size(), exports.size(), builder.procs.size(),
                              fmt::join(sticky, " || status == "), types.struct_definitions());
  tables.source =
      "#include \"generated/tables.h\"\n#include \"record/operand_table.h\"\n\n"
      "namespace gputrace::record {\nusing namespace shapes;\n"
      "const char kTableText[] =\n" +
      builder.text + ";\n" + array_of("ParameterInfo", "kParameters", builder.parameters) +
      array_of("FieldInfo", "kFields", types.field_rows()) +
      array_of("LayoutInfo", "kLayouts", types.layout_rows()) +
      array_of("LibraryInfo", "kLibraries", libraries) +
      array_of("FunctionInfo", "kFunctions", builder.functions) +
      array_of("VersionInfo", "kVersions", versions) + array_of("ExportInfo", "kExports", exports) +
      array_of("OperandInfo", "kOperands", builder.operands) +
      fmt::format("const size_t kOperandCount = {};\n", builder.operands.size()) +
      array_of("ProcInfo", "kProcs", builder.procs) + "}  // namespace gputrace::record\n";
  return tables;
}

}  // namespace gputrace::codegen
