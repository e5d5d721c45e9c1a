#include "codegen/type_map.h"

#include <fmt/format.h>

namespace gputrace::codegen {
namespace {

const MappedType* built_in(const std::string& name) {
  static const std::map<std::string, MappedType> kTypes = {
      {"void", {"kVoid", "void"}},          {"i8", {"kI8", "uint8_t"}},
      {"u8", {"kU8", "uint8_t"}},           {"i16", {"kI16", "uint16_t"}},
      {"u16", {"kU16", "uint16_t"}},        {"i32", {"kI32", "uint32_t"}},
      {"u32", {"kU32", "uint32_t"}},        {"i64", {"kI64", "uint64_t"}},
      {"u64", {"kU64", "uint64_t"}},        {"f32", {"kF32", "float"}},
      {"f64", {"kF64", "double"}},          {"isize", {"kISize", "uintptr_t"}},
      {"usize", {"kWord", "uintptr_t"}},    {"ptr", {"kWord", "uintptr_t"}},
      {"devptr", {"kWord", "uintptr_t"}},   {"str", {"kString", "uintptr_t"}},
      {"kernel", {"kKernel", "uintptr_t"}}, {"char", {"kChar", "uint8_t"}},
      {"bytes", {"kByte", "uint8_t"}},      {"info", {"kByte", "uint8_t"}},
  };
  const auto found = kTypes.find(name);
  return found == kTypes.end() ? nullptr : &found->second;
}

}  // namespace

MappedType TypeMap::map(const std::string& name) {
  if (const MappedType* type = built_in(name)) return *type;
  const api::Type* type = catalog_.type(name);
  if (type == nullptr) throw api::SyntaxError("unknown type `" + name + "`");

  if (type->kind == api::Type::Kind::kStruct) return {"kStruct", name, layout_of(*type)};
  return map(type->base.empty() ? "ptr" : type->base);
}

std::string TypeMap::passed_as(const std::string& name) {
  const MappedType type = map(name);
  if (type.element == "kStruct" && catalog_.type(name)->annotations.has("prefix")) {
    throw api::SyntaxError("`" + name + "` is only a prefix, so it cannot be passed by value");
  }
  // A narrow value travels in a whole register, which must arrive as the caller extended it.
  return type.cpp == "uint8_t" || type.cpp == "uint16_t" ? "uint32_t" : type.cpp;
}

size_t TypeMap::layout_of(const api::Type& type) {
  if (const auto known = layouts_.find(type.name); known != layouts_.end()) return known->second;
  std::string members;
  std::vector<std::string> rows;
  for (const api::Parameter& field : type.fields) {
    const MappedType mapped = map(field.type);
    const std::string count = field.is_array ? field.bounds.front() : "0";
    members +=
        fmt::format(" {} m_{}{};", mapped.cpp, field.name, field.is_array ? "[" + count + "]" : "");
    if (field.name.starts_with('_')) continue;
    rows.push_back(fmt::format("Element::{}, offsetof({}, m_{}), {}, {}", mapped.element, type.name,
                               field.name, count, mapped.layout));
  }
  definitions_ += fmt::format("struct {} {{{} }};\n", type.name, members);
  layout_rows_.push_back(
      fmt::format("sizeof({}), {}, {}", type.name, field_rows_.size(), rows.size()));
  field_rows_.insert(field_rows_.end(), rows.begin(), rows.end());
  return layouts_[type.name] = layout_rows_.size() - 1;
}

}  // namespace gputrace::codegen
