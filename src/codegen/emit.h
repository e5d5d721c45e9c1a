#pragma once

#include <string>

#include "codegen/plan.h"
#include "codegen/type_map.h"

// Each function returns the text of one generated file.
namespace gputrace::codegen {

struct Tables {
  std::string header;  // Counts, hook names and structs.
  std::string source;  // The arrays that record/function_table.h declares.
};

Tables emit_tables(const api::Catalog& catalog, const Plan& plan, TypeMap& types);
std::string emit_vocabulary(const api::Catalog& catalog, const Plan& plan,
                            const std::string& vocabulary);
std::string emit_constants(const api::Catalog& catalog);
std::string emit_wrappers(const Plan& plan);
std::string emit_exports(const Plan& plan);
std::string emit_version_script(const Plan& plan);

// `cl_build` becomes `kClBuild`.
std::string constant_name(std::string_view snake_case);

}  // namespace gputrace::codegen
