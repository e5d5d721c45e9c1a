#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "text/strings.h"

// Numbers and lists as every part of the viewer writes them.
namespace gputrace {

std::string grouped(uint64_t number);                         // 1,204
std::string counted(uint64_t count, std::string_view thing);  // 1 call, 2 calls
std::string rounded_bytes(uint64_t size_bytes);               // 1.5 GiB
std::string exact_bytes(uint64_t size_bytes);                 // 1,610,612,736 bytes (1.5 GiB)
std::string duration(uint64_t ns);                            // 2 ms
std::string braced(std::span<const uint64_t> numbers);        // {32, 32}
std::string listed(std::span<const std::string> items, size_t most = 8);  // a, b and c
// Of numbers in order: "ranks 0 and 2 to 511".
std::string numbered(std::string_view thing, std::span<const uint64_t> numbers);
std::string in_quotes(std::string_view text, size_t most = 200);  // "xgemm"
std::string joined(std::span<const std::string> items, std::string_view separator = ", ");
// Keeps the first of each.
void drop_repeats(std::vector<std::string>& items);
// Of ASCII letters, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace gputrace
