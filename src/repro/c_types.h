#pragma once

#include "repro/step.h"

// How the tables' types, and values of them, are spelt in C.
namespace gputrace::repro {

inline bool is_struct(const api::Type* type) {
  return type != nullptr && type->kind == api::Type::Kind::kStruct;
}

// Of a variable that holds a handle or an address.
std::string c_type_of(const Function& function, std::string_view type);
std::string type_name(const Function& function, std::string_view name);
// What a pointer to that type needs before it; empty if nothing.
std::string pointer_cast(const Function& function, std::string_view name);

std::string braced(const std::vector<std::string>& items);
// These give a pointer to the value. The second is absent unless the bytes are one of that type.
std::string bytes_literal(std::string_view bytes);
std::optional<std::string> typed_literal(const model::KernelParameter& parameter,
                                         const read::Value& bytes);

}  // namespace gputrace::repro
