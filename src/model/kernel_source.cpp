#include "model/kernel_source.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <span>

#include "model/decode.h"
#include "model/kernel_body.h"

namespace gputrace::model {
namespace {

using Kind = KernelParameter::Kind;
using Tokens = std::span<const std::string_view>;

}  // namespace

std::vector<std::string_view> tokens_of(std::string_view rest) {
  std::vector<std::string_view> tokens;
  const auto skip_past = [&](std::string_view end) {
    const size_t at = rest.find(end, 1);
    rest.remove_prefix(at == std::string_view::npos ? rest.size() : at + end.size());
  };
  while (!rest.empty()) {
    if (rest.starts_with("//") || rest.front() == '#') {
      skip_past("\n");
    } else if (rest.starts_with("/*")) {
      skip_past("*/");
    } else {
      const auto word =
          static_cast<size_t>(std::ranges::find_if_not(rest, is_word_character) - rest.begin());
      const size_t length = std::max<size_t>(word, 1);
      if (std::isgraph(static_cast<unsigned char>(rest.front())) != 0)
        tokens.push_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
  }
  return tokens;
}

namespace {

// Words that stand for a type, by a typedef, a #define or a -D option. One that has two readings,
// as under an #if, stays unknown.
class Aliases {
 public:
  Aliases() = default;
  Aliases(std::string_view source, Tokens tokens, std::string_view options) {
    for (auto token = tokens.begin(); token != tokens.end(); ++token) {
      if (*token != "typedef") continue;
      const auto end = std::find(token, tokens.end(), ";");
      if (end - token > 2) add(end[-1], {token + 1, end - 1});
      token = end - 1;
    }
    while (!source.empty()) {
      const std::string_view line = trimmed(take_until(source, '\n'));
      if (!line.starts_with('#')) continue;
      const std::vector<std::string_view> words = tokens_of(line.substr(1));
      if (words.size() > 2 && words[0] == "define") add(words[1], Tokens(words).subspan(2));
    }
    for (size_t at = 0; (at = options.find("-D", at)) != std::string_view::npos; at += 2) {
      const std::string_view rest = trimmed(options.substr(at + 2));
      const std::vector<std::string_view> words = tokens_of(rest.substr(0, rest.find(' ')));
      if (words.size() > 2) add(words[0], Tokens(words).subspan(2));
    }
  }

  // Of the words before a parameter's name, or of all that an alias stands for.
  [[nodiscard]] ValueType type_in(Tokens words, std::string* alias = nullptr, int depth = 0) const {
    constexpr int kLongestChain = 4;
    const bool is_unsigned = std::ranges::count(words, "unsigned") != 0;
    for (const std::string_view word : words) {
      if (word == "struct" || word == "<" || word == "(") return {};
      const auto known = meanings_.find(word);
      ValueType type = ValueType::named(word);
      if (known != meanings_.end()) {
        if (depth == kLongestChain || std::ranges::count(known->second, "*") != 0) return {};
        type = type_in(known->second, nullptr, depth + 1);
        if (type && alias != nullptr) *alias = word;
      }
      if (type && is_unsigned) type.kind = ValueType::Kind::kUnsigned;
      if (type) return type;
    }
    return is_unsigned ? ValueType::named("uint") : ValueType{};
  }

 private:
  void add(std::string_view name, Tokens meaning) {
    constexpr size_t kLongestType = 4;
    const auto [entry, is_new] = meanings_.try_emplace(name, meaning.begin(), meaning.end());
    if (meaning.size() > kLongestType || !std::ranges::equal(entry->second, meaning))
      entry->second = {"*"};
  }

  std::map<std::string_view, std::vector<std::string_view>> meanings_;  // "*" is no number.
};

Kind kind_named_by(std::string_view word) {
  if (word.starts_with("__")) word.remove_prefix(2);
  if (word == "global") return Kind::kBuffer;
  if (word == "constant") return Kind::kConstant;
  if (word == "local") return Kind::kLocal;
  if (word == "sampler_t") return Kind::kSampler;
  return word.starts_with("image") && word.ends_with("_t") ? Kind::kImage : Kind::kUnknown;
}

KernelParameter parameter_from(Tokens tokens, const Aliases& aliases) {
  KernelParameter parameter;
  for (const std::string_view& token : tokens) {
    if (!parameter.text.empty() && is_word_character(token.front())) parameter.text += ' ';
    parameter.text += token;
    parameter.is_pointer = parameter.is_pointer || token == "*" || token == "[";
    if (&token == &tokens.back()) break;  // Its name.
    if (parameter.kind == Kind::kUnknown) parameter.kind = kind_named_by(token);
    if (parameter.size_bytes == 0) parameter.size_bytes = ValueType::named(token).size_bytes();
    if (token == "const" && !parameter.is_pointer) parameter.is_const = true;
  }
  const auto name = std::ranges::find(tokens.subspan(1), "[") - 1;
  parameter.name = *name;
  parameter.is_const = parameter.is_const || parameter.kind == Kind::kConstant;
  parameter.is_offset = !parameter.is_pointer &&
                        contains_any(lower_case(parameter.name),
                                     {"offset", "_off", "off_", "first", "start", "begin", "base"});
  // An image is read unless it says otherwise, and a macro may be what says so.
  if (parameter.kind == Kind::kImage && !parameter.is_stand_in() &&
      (tokens.size() == 2 || contains(parameter.text, "read_only")))
    parameter.use = KernelParameter::Use::kRead;
  if (!parameter.is_stand_in() && std::ranges::count(tokens, "*") <= 1)
    parameter.type = aliases.type_in({tokens.begin(), name}, &parameter.alias);
  if (parameter.is_pointer || parameter.kind != Kind::kUnknown) parameter.size_bytes = 0;
  if (parameter.size_bytes != 0) parameter.kind = Kind::kValue;
  return parameter;
}

// From a type as a demangler writes it: "unsigned int const*".
KernelParameter parameter_of_type(std::string_view text) {
  KernelParameter parameter;
  const std::vector<std::string_view> tokens = tokens_of(text);
  parameter.text = text;
  parameter.is_pointer = text.ends_with('*');
  parameter.is_const = text.ends_with("const*");
  if (std::ranges::count(tokens, "*") <= 1) parameter.type = Aliases().type_in(tokens);
  // CUDA's vectors of three are packed.
  if (parameter.type.lanes == 3) parameter.type = {};
  if (parameter.is_pointer) {
    parameter.kind = Kind::kBuffer;
  } else if (parameter.type) {
    parameter.kind = Kind::kValue;
    parameter.size_bytes = parameter.type.size_bytes();
  }
  return parameter;
}

// The index of the bracket that closes the one at `open`, or the end.
size_t closing(Tokens tokens, size_t open) {
  int depth = 0;
  for (; open < tokens.size(); ++open) {
    if (tokens[open] == "(") ++depth;
    if (tokens[open] == ")" && --depth == 0) break;
  }
  return open;
}

std::vector<KernelParameter> parameters_from(Tokens list, const Aliases& aliases) {
  std::vector<KernelParameter> parameters;
  size_t start = 0;
  for (size_t index = 0; index <= list.size(); ++index) {
    if (index < list.size() && list[index] == "(")
      index = std::min(closing(list, index), list.size());
    if (index < list.size() && list[index] != ",") continue;
    if (index > start && (list.size() != 1 || list.front() != "void"))
      parameters.push_back(parameter_from(list.subspan(start, index - start), aliases));
    start = index + 1;
  }
  return parameters;
}

// Braces need not match under an #if, so a body is taken to run on to the next kernel. A kernel
// that is defined twice gets the more that either does.
void read_bodies(std::vector<KernelDeclaration>& kernels, std::span<const Tokens> bodies,
                 std::string_view source) {
  using Use = KernelParameter::Use;
  const BodyReader reader(source);
  std::map<std::pair<std::string_view, size_t>, Use> uses;
  const auto for_each_pointer = [&](const auto& visit) {
    for (size_t kernel = 0; kernel < kernels.size(); ++kernel) {
      for (size_t index = 0; index < kernels[kernel].parameters.size(); ++index) {
        KernelParameter& parameter = kernels[kernel].parameters[index];
        if (parameter.kind == Kind::kBuffer)
          visit(parameter, bodies[kernel],
                std::pair(std::string_view(kernels[kernel].name), index));
      }
    }
  };
  for_each_pointer([&](const KernelParameter& pointer, Tokens body, const auto& key) {
    if (!body.empty() && body.front() == ";") return;
    Use& use = uses.try_emplace(key, Use::kNone).first->second;
    use = std::min(use, reader.use_of(pointer, body));
  });
  for_each_pointer([&](KernelParameter& pointer, Tokens /*body*/, const auto& key) {
    pointer.use = uses.try_emplace(key, Use::kUnknown).first->second;
  });
}

}  // namespace

std::string source_of(const read::Call& creation, const Objects* objects) {
  const api::Operand& operand = creation.clause(Word::kSource).first();
  const read::Value given = creation.value_of(operand);
  std::string source(given.text());
  for (const read::Value& part : given.items()) {
    source += part.text();
    // After a gap, line numbers would be wrong.
    if (part.full_length > part.text().size() || part.text() == read::kLostText) break;
    if (const Object* input =
            objects == nullptr ? nullptr : objects->find(operand.type, part.number()))
      source += '\n' + source_of(input->created);
  }
  return source;
}

std::optional<Decoded> KernelParameter::decode(const read::Value& bytes) const {
  return takes_number() && bytes.kind == read::Value::Kind::kBytes ? type.decode(bytes.data)
                                                                   : std::nullopt;
}

std::vector<KernelParameter> parameters_in(std::string_view signature) {
  std::vector<KernelParameter> parameters;
  if (!signature.ends_with(')')) return parameters;
  int depth = 0;
  size_t end = signature.size() - 1;
  for (size_t at = signature.size(); at-- > 0;) {
    const char c = signature[at];
    depth += c == ')' || c == '>' || c == '}' ? 1 : c == '(' || c == '<' || c == '{' ? -1 : 0;
    if (depth != 0 && (depth != 1 || c != ',')) continue;
    if (at + 1 < end)
      parameters.push_back(parameter_of_type(trimmed(signature.substr(at + 1, end - at - 1))));
    if (depth == 0) break;
    end = at;
  }
  std::ranges::reverse(parameters);
  return parameters;
}

std::vector<KernelDeclaration> kernels_in(std::string_view source, std::string_view options) {
  const std::vector<std::string_view> tokens = tokens_of(source);
  const Aliases aliases(source, tokens, options);
  std::vector<KernelDeclaration> kernels;
  std::vector<Tokens> bodies;
  bool in_heading = false;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const std::string_view token = tokens[index];
    if (token == "kernel" || token == "__kernel" || token == "__global__") in_heading = true;
    if (token == ";" || token == "{" || token == "," || token == ")") in_heading = false;
    if (!in_heading || token != "(") continue;
    const size_t end = closing(tokens, index);
    if (tokens[index - 1] != "__attribute__" && is_word_character(tokens[index - 1].front())) {
      kernels.push_back(
          {std::string(tokens[index - 1]),
           parameters_from(Tokens(tokens).subspan(index + 1, end - index - 1), aliases)});
      in_heading = false;
      if (!bodies.empty()) bodies.back() = {bodies.back().data(), &tokens[index]};
      bodies.push_back(Tokens(tokens).subspan(std::min(end + 1, tokens.size())));
    }
    index = end;
  }
  read_bodies(kernels, bodies, source);
  return kernels;
}

std::vector<std::string> undefined_functions(std::string_view source) {
  const std::vector<std::string_view> tokens = tokens_of(source);
  std::set<std::string_view> declared;
  std::set<std::string_view> defined;
  std::set<std::string_view> called;
  int depth = 0;
  for (size_t index = 1; index < tokens.size(); ++index) {
    const std::string_view name = tokens[index - 1];
    depth += (tokens[index] == "{" ? 1 : 0) - (tokens[index] == "}" ? 1 : 0);
    if (tokens[index] != "(" || !is_word_character(name.front())) continue;
    if (depth != 0) {
      called.insert(name);
      continue;
    }
    index = closing(tokens, index);
    (index + 1 < tokens.size() && tokens[index + 1] == ";" ? declared : defined).insert(name);
  }
  std::vector<std::string> names;
  for (const std::string_view name : declared) {
    if (called.contains(name) && !defined.contains(name)) names.emplace_back(name);
  }
  return names;
}

bool is_file_of(std::string_view source, std::string_view path) {
  const std::string file(base_name(path));
  const bool is_included =
      file.ends_with(".h") || contains(source, file + '"') || contains(source, file + '>');
  return (!is_included || !contains(file, '.')) && file != "<command line>";
}

const std::vector<KernelParameter>& parameters_of(const read::Call& call, const Objects& objects) {
  static const std::vector<KernelParameter> kNone;
  const Object* kernel = objects.named_by(call, call.signature->kernel_parameter);
  const Object* program = objects.program_of(call);
  if (kernel == nullptr || program == nullptr) return kNone;
  if (!program->kernels) {
    std::vector<KernelDeclaration> all =
        kernels_in(source_of(program->created, &objects),
                   program->described ? (*program->described)["options"].text() : "");
    std::ranges::stable_sort(all, {}, &KernelDeclaration::name);
    program->kernels = std::make_shared<std::vector<KernelDeclaration>>(std::move(all));
  }
  const std::vector<KernelParameter>* found = &kNone;
  for (const KernelDeclaration& declared : std::ranges::equal_range(
           *program->kernels, kernel->name, std::less(), &KernelDeclaration::name)) {
    const read::Value count = kernel->facts()["argument_count"];
    if (count && declared.parameters.size() != count.number()) continue;
    if (!found->empty() && *found != declared.parameters) return kNone;
    found = &declared.parameters;
  }
  return *found;
}

std::string_view line_of(std::string_view text, uint64_t number) {
  for (; number > 1; --number) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return number == 0 ? std::string_view() : text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace gputrace::model
