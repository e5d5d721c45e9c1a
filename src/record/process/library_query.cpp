#include "record/process/library_query.h"

#include <algorithm>

#include "record/id_table.h"

namespace gputrace::record {
namespace {

// Shared without a lock: the check is mixed with the address, so a torn entry is a miss.
struct Found {
  std::atomic<uint64_t> check{0};
  std::atomic<uintptr_t> address{0};
};

// CLBlast makes a kernel for each launch, and every search would take the loader's lock.
constinit std::array<Found, 32> recently_found{};

uintptr_t search(uint32_t module, std::string_view name) {
  uintptr_t address = 0;
  with_modules([&](Modules modules) {
    const auto own = std::ranges::find(modules, module, &Module::id);
    if (own != modules.end()) address = own->image().find_function(name).address;
    for (auto other = modules.begin(); address == 0 && other != modules.end(); ++other) {
      address = other->image().find_function(name).address;
    }
  });
  return address;
}

}  // namespace

uintptr_t find_library_function(uint32_t module, std::string_view name) {
  const uint64_t key = mix(hash_text(name), module);
  const uint64_t current_key = mix(key, load_generation);
  Found& found = recently_found[key % recently_found.size()];
  uintptr_t address = found.address.load(std::memory_order_relaxed);
  if (address != 0 && found.check.load(std::memory_order_relaxed) == current_key + address)
    return address;
  address = search(module, name);
  found.address.store(address, std::memory_order_relaxed);
  found.check.store(current_key + address, std::memory_order_relaxed);
  return address;
}

}  // namespace gputrace::record
