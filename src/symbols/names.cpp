#include "symbols/names.h"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares one that clashes with glibc's.
#include <libiberty/demangle.h>

#include <algorithm>
#include <csetjmp>

#include "text/strings.h"

namespace gputrace::symbols {
namespace {

// A name may come from a stranger's trace. libiberty's own limit would refuse real names over 1
// KiB, so these replace it. It takes up to 64 bytes of stack for each pair of a template and a
// reference.
bool fits_on_stack(std::string_view name) {
  const auto count = [&](char code) { return std::ranges::count(name, code); };
  return name.size() <= 4096 && count('I') * (count('R') + count('O')) <= 65536;
}

// Ten more mangled bytes can double the result. This entry point allocates nothing, so jumping out
// of it leaks nothing.
bool expand(const std::string& mangled, std::string& plain) {
  static constexpr size_t kLongestPlain = size_t{64} * 1024;
  struct State {
    std::string& plain;
    std::jmp_buf too_long;
  } state{plain, {}};
  const auto write = [](const char* piece, size_t size, void* address) {
    auto& [text, too_long] = *static_cast<State*>(address);
    if (text.append(piece, size).size() > kLongestPlain) std::longjmp(too_long, 1);
  };
  if (setjmp(state.too_long) != 0) return false;
  return cplus_demangle_v3_callback(mangled.c_str(), DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT, write,
                                    &state) != 0;
}

}  // namespace

std::string demangle(std::string_view name) {
  std::string mangled(name);
  std::string plain;
  return name.starts_with("_Z") && fits_on_stack(name) && expand(mangled, plain) ? plain : mangled;
}

std::string without_signature(std::string_view demangled) {
  size_t end = demangled.rfind(')');
  if (end == std::string_view::npos) return std::string(demangled);
  for (int depth = 0; end > 0; --end) {
    depth += demangled[end] == ')' ? 1 : demangled[end] == '(' ? -1 : 0;
    if (depth == 0) break;
  }
  const std::string_view name = demangled.substr(0, end);
  if (name.empty()) return std::string(demangled);

  // A return type ends at the last space outside all brackets, unless that follows `operator`.
  size_t begin = 0;
  int depth = 0;
  for (size_t index = 0; index < name.size() && !name.substr(index).starts_with("operator");
       ++index) {
    if (contains("(<{[", name[index])) ++depth;
    if (contains(")>}]", name[index])) --depth;
    if (name[index] == ' ' && depth == 0 && !name.substr(index).starts_with(" const"))
      begin = index + 1;
  }
  return std::string(name.substr(begin));
}

}  // namespace gputrace::symbols
