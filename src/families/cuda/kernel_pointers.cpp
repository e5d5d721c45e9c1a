#include <algorithm>

#include "families/cuda/evidence.h"
#include "symbols/names.h"

namespace gputrace::cuda {
namespace {

// What the recorder writes for a value that cannot be an address.
constexpr uint64_t kNoAddress = 1;

// For each parameter of "void scale<float>(float const*, Pair<int, int>)", whether it is a pointer.
std::vector<bool> pointer_parameters(std::string_view signature) {
  std::vector<bool> pointers;
  if (!signature.ends_with(')')) return pointers;
  int depth = 0;
  for (size_t end = signature.size(); end-- > 0;) {
    const char c = signature[end];
    const bool ends_parameter = depth == 0 || (depth == 1 && c == ',');
    if (ends_parameter) pointers.push_back(signature.substr(0, end).ends_with('*'));
    depth += c == ')' || c == '>' || c == '}' ? 1 : c == '(' || c == '<' || c == '{' ? -1 : 0;
    if (depth == 0) break;
  }
  std::reverse(pointers.begin(), pointers.end());
  return pointers;
}

}  // namespace

std::vector<KernelPointer> kernel_pointers(const model::Operation& launch) {
  const read::Value by_layout = launch.notes()["pointers"];
  const std::vector<uint64_t> values = (by_layout ? by_layout : launch.notes()["words"]).numbers();
  const std::vector<bool> is_pointer = pointer_parameters(symbols::demangle(launch.kernel));
  std::vector<KernelPointer> pointers;
  for (size_t index = 0; index < values.size(); ++index) {
    // A layout has only sizes, so there a zero may as well be a count.
    const bool is_known =
        by_layout ? values[index] != 0 : index < is_pointer.size() && is_pointer[index];
    if (is_known && values[index] != kNoAddress) pointers.push_back({index, values[index]});
  }
  return pointers;
}

}  // namespace gputrace::cuda
