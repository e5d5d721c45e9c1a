#include "repro/step.h"

namespace gputrace::repro {

std::optional<Function> Function::of(const read::Signature& signature) {
  const api::Catalog& catalog = api::built_in_catalog();
  if (signature.library == nullptr) return std::nullopt;
  for (const std::string_view line : catalog.lines_for(signature.declaration.symbol)) {
    Function function{api::parse_declaration(line), signature.library, signature.release, {}};
    const api::Declaration& own = function.declaration;
    if (!std::ranges::equal(own.parameters, signature.declaration.parameters, {},
                            &api::Parameter::name, &api::Parameter::name) ||
        (signature.release != 0 && !own.annotations.releases().contains(signature.release)))
      continue;
    for (size_t position = 0; position <= own.parameters.size(); ++position)
      function.types.push_back(catalog.type(own.type_at(position), signature.release));
    return function;
  }
  return std::nullopt;
}

}  // namespace gputrace::repro
