#include "repro/c_types.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "model/decode.h"
#include "repro/c_text.h"
#include "text/wording.h"

namespace gputrace::repro {
namespace {

using api::Type;
using read::Value;

std::string built_in_type(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kNames = {
      {"i8", "signed char"},     {"u8", "unsigned char"}, {"i16", "short"},
      {"u16", "unsigned short"}, {"i32", "int"},          {"u32", "unsigned"},
      {"i64", "int64_t"},        {"u64", "uint64_t"},     {"f32", "float"},
      {"f64", "double"},         {"usize", "size_t"},     {"isize", "intptr_t"},
      {"char", "char"},          {"str", "const char*"},  {"void", "void"}};
  const auto found = kNames.find(name);
  return std::string(found == kNames.end() ? "void*" : found->second);
}

}  // namespace

std::string c_type_of(const Function& function, std::string_view type) {
  if (type == "devptr" && function.library->name == "cuda") return "CUdeviceptr";
  if (type == "u64") return "unsigned long long";
  if (type == "cudaLibXtDesc") return "cudaLibXtDesc*";
  return is_address(type) ? "void*" : std::string(type);
}

std::string type_name(const Function& function, std::string_view name) {
  const Type* type = api::built_in_catalog().type(name, function.release);
  if (is_handle(type) || is_address(name)) return c_type_of(function, name);
  if (type == nullptr) return built_in_type(name);
  if (!is_struct(type))
    return name.ends_with("_properties") ? std::string(name) : built_in_type(type->base);
  if (type->annotations.has("c")) name = type->annotations.argument("c");
  // Nearly none of the runtime's structs has a typedef.
  const bool needs_tag =
      name.starts_with("cuda") && !name.ends_with("_t") && name != "cudaGraphInstantiateParams";
  return fmt::format("{}{}", needs_tag ? "struct " : "", name);
}

// Headers differ in which of C's types they use for 64 bits, and for an enum.
std::string pointer_cast(const Function& function, std::string_view name) {
  const Type* type = api::built_in_catalog().type(name, function.release);
  const bool is_exact =
      type == nullptr ? !name.ends_with("64") || name == "f64" || function.library->name == "opencl"
                      : is_handle(type) || is_struct(type) || name.ends_with("_properties") ||
                            name == "cl_status";
  return is_exact && !is_address(name) ? "" : "(void*)";
}

std::string braced(const std::vector<std::string>& items) {
  return "{" + (items.empty() ? "0" : joined(items)) + "}";
}

std::string bytes_literal(std::string_view bytes) {
  if (std::has_single_bit(bytes.size()) && bytes.size() <= sizeof(uint64_t)) {
    const uint64_t number =
        Value{Value::Kind::kBytes, 0, 0, bytes, nullptr}.bytes_as_number().value_or(0);
    return fmt::format("&(uint{}_t){{{}}}", 8 * bytes.size(),
                       number < 0x1000000 ? std::to_string(number) : fmt::format("{:#x}", number));
  }
  return c_string(bytes);
}

std::optional<std::string> typed_literal(const model::KernelParameter& parameter,
                                         const Value& bytes) {
  const std::optional<model::Decoded> decoded = parameter.decode(bytes);
  if (!decoded || parameter.type.lanes == 3) return std::nullopt;
  std::vector<std::string> lanes;
  size_t at = 0;
  for (const model::Decoded& lane :
       decoded->parts.empty() ? std::vector{*decoded} : decoded->parts) {
    const size_t size_bytes = parameter.type.lane_bytes;
    float single = 0;
    double real = 0;
    std::memcpy(size_bytes == 4 ? static_cast<void*>(&single) : &real,
                &bytes.data[std::exchange(at, at + size_bytes)], size_bytes);
    // A NaN or a denormal is more likely the bits of an integer.
    const int kind = size_bytes == 4 ? std::fpclassify(single) : std::fpclassify(real);
    const bool is_real = lane.kind == model::Decoded::Kind::kReal;
    if (is_real && (kind == FP_NAN || kind == FP_SUBNORMAL)) return std::nullopt;
    lanes.push_back(is_real ? c_real(size_bytes == 4 ? single : real, size_bytes == 4)
                            : c_integer(lane.bits, lane.kind == model::Decoded::Kind::kSigned));
  }
  const std::string values = braced(lanes);
  return fmt::format("&(cl_{}){}", parameter.type.name(),
                     lanes.size() == 1 ? values : "{" + values + "}");
}

}  // namespace gputrace::repro
