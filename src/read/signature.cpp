#include "read/signature.h"

#include <algorithm>

namespace gputrace::read {
namespace {

constexpr size_t kMostParameters = 64;

api::Declaration with_own_annotations(api::Declaration declaration) {
  if (declaration.parameters.size() > kMostParameters)
    throw api::SyntaxError("too many parameters");
  for (const std::string_view line : api::built_in_catalog().lines_for(declaration.symbol)) {
    const api::Declaration own = api::parse_declaration(line);
    if (std::ranges::equal(own.parameters, declaration.parameters, {}, &api::Parameter::name,
                           &api::Parameter::name)) {
      declaration.annotations = own.annotations;
      break;
    }
  }
  return declaration;
}

}  // namespace

Signature::Signature(std::string_view api_name, int release_number, uint64_t module_id,
                     std::string_view line)
    : api(api_name),
      library(api::built_in_catalog().library(api_name)),
      release(release_number),
      module(module_id),
      declaration(with_own_annotations(api::parse_declaration(line))),
      meaning(declaration, release),
      name(declaration.name()) {
  if (library != nullptr) {
    family = static_cast<api::Family>(
        std::ranges::find(api::kFamilies, library->annotations.argument("family")) -
        api::kFamilies.begin());
  }
  for (const auto& [word, meant] : {std::pair{Word::kAsks, Role::kAsks},
                                    {Word::kWaits, Role::kWaits},
                                    {Word::kBuilds, Role::kBuilds},
                                    {Word::kCopies, Role::kCopies},
                                    {Word::kLaunches, Role::kLaunches}}) {
    if (has(word)) role = meant;
  }
  for (const auto& [word, meant] : {std::pair{Word::kSets, Effect::kSets},
                                    {Word::kDescribes, Effect::kDescribes},
                                    {Word::kReleases, Effect::kReleases},
                                    {Word::kRetains, Effect::kRetains},
                                    {Word::kCreates, Effect::kCreates}}) {
    if (meaning[word].first().position() < 0) continue;
    effect = meant;
    subject = meaning[word].first().position();
    subject_type = meaning[word].first().type;
  }
  is_ordered = is_work() || role == Role::kWaits ||
               std::ranges::any_of(
                   std::array{Word::kEnqueues, Word::kPolls, Word::kSignals, Word::kBeginsCapture,
                              Word::kEndsCapture, Word::kNotifies, Word::kMayDrain},
                   [&](Word word) { return has(word); });
  size_parameter = declaration.index_of(meaning[Word::kCreates][Word::kBytes].text);

  for (size_t position = 0; position <= result_index(); ++position) {
    const api::Type* type = api::built_in_catalog().type(declaration.type_at(position), release);
    types.push_back(type);
    if (type != nullptr && type->kind == api::Type::Kind::kStatus) status_type = type;
    const bool is_kernel =
        declaration.type_at(position) == "kernel" || api::is(type, Word::kKernel);
    if (is_kernel && kernel_parameter < 0 &&
        (position == result_index() || !declaration.parameters[position].is_array)) {
      kernel_parameter = static_cast<int>(position);
    }
  }
}

const api::Enumerator* Signature::status(int64_t code) const {
  static const api::Enumerator kNullResult{"NULL", -1, {}, {}, false, {}};
  if (has(Word::kNullFails)) return code == 0 ? nullptr : &kNullResult;
  return status_type == nullptr ? nullptr : status_type->enumerator(code);
}

}  // namespace gputrace::read
