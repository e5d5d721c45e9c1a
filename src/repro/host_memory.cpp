#include "repro/host_memory.h"

#include <bit>
#include <cmath>

#include "repro/c_text.h"
#include "repro/uploads.h"

namespace gputrace::repro {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kWidestVectorBytes = 128;
constexpr uint64_t kMostInlineBytes = 32;
// A larger size is a mistake, which the call will refuse.
constexpr uint64_t kLargestBytes = uint64_t{1} << 40U;

uint64_t room_for(uint64_t size_bytes) {
  return size_bytes > kLargestBytes ? kPageBytes : size_bytes;
}

std::string inline_data(std::string_view data, std::string_view element) {
  const size_t step = data.size() % 4 == 0 ? 4 : 1;
  std::vector<std::string> words;
  std::vector<std::string> reals;
  for (size_t at = 0; at < data.size(); at += step) {
    uint32_t word = 0;
    std::memcpy(&word, &data[at], step);
    words.push_back(word < 0x10000 ? std::to_string(word) : fmt::format("{:#x}", word));
    // No literal has the very bits of a NaN.
    if (const auto real = std::bit_cast<float>(word); !std::isnan(real))
      reals.push_back(c_real(real, true));
  }
  if (element == "F32" && step == 4 && reals.size() == words.size())
    return fmt::format("(float[]){{{}}}", joined(reals));
  return fmt::format("({}[]){{{}}}", step == 4 ? "uint32_t" : "uint8_t", joined(words));
}

}  // namespace

HostMemory::HostMemory(Draft& draft) : draft_(draft) {
  std::multimap<uint64_t, Block> wanted;
  for (const Part& part : draft.slice.parts) {
    const Step& step = *part.step;
    for (const HostUse& use : step.host) {
      const bool is_changed_later =
          draft.aim.kind == Aim::Kind::kMistake && draft.aim.names(step.call);
      if (!use.is_written && !use.lasts && !is_changed_later && upload_of(step.call)) continue;
      // Where alignment may matter, it is kept.
      const uint64_t alignment = faulting_page(step, use) != 0 ? kPageBytes
                                 : use.lasts                   ? kWidestVectorBytes
                                                               : 1;
      const bool is_named = alignment != 1 || is_changed_later || part.times > 1 ||
                            (use.is_written && draft.aim.kind == Aim::Kind::kResults);
      wanted.emplace(use.address / alignment * alignment,
                     Block{read::sum(use.address, room_for(use.size_bytes)), is_named ? 2U : 1U,
                           use.lasts || is_changed_later});
    }
  }
  for (const auto& [address, block] : wanted) {
    if (blocks_.empty() ||
        (address >= blocks_.rbegin()->second.end && address != blocks_.rbegin()->first)) {
      blocks_[address] = block;
      continue;
    }
    Block& last = blocks_.rbegin()->second;
    last = {std::max(last.end, block.end), last.use_count + block.use_count,
            last.lasts || block.lasts};
  }
}

uint64_t HostMemory::faulting_page(const Step& step, const HostUse& use) const {
  if (draft_.aim.kind != Aim::Kind::kCrash || !draft_.aim.names(step.call)) return 0;
  const uint64_t address = draft_.aim.finding->ending.details["address"].number();
  return address - use.address < room_for(use.size_bytes)
             ? std::max<uint64_t>(address / kPageBytes * kPageBytes, 1)
             : 0;
}

// A copy from memory that was unmapped would crash, and the program's may not have.
bool HostMemory::is_on_heap() const {
  return draft_.aim.has_rule("host-memory-freed-during-copy") &&
         !draft_.aim.finding->ending.crashed();
}

std::string HostMemory::release(const HostUse& use) {
  const auto& [start, block] = *std::prev(blocks_.upper_bound(use.address));
  return is_on_heap() ? fmt::format("free({})", existing(start))
                      : fmt::format("munmap({}, {})", existing(start), block.end - start);
}

std::string HostMemory::existing(uint64_t address) {
  const auto later = blocks_.upper_bound(address);
  if (later == blocks_.begin()) return {};
  const auto& [start, block] = *std::prev(later);
  if (block.variable == nullptr || (address >= block.end && address != start)) return {};
  block.variable->is_read = true;
  return address == start ? block.variable->name
                          : fmt::format("AT({}, {})", block.variable->name, address - start);
}

std::string HostMemory::expression_for(const Step& step, const HostUse& use) {
  const auto later = blocks_.upper_bound(use.address);
  const bool has_block = later != blocks_.begin() && use.address <= std::prev(later)->second.end;
  if (!use.is_written && upload_of(step.call) && (!has_block || !std::prev(later)->second.lasts))
    return contents_for(step, use.size_bytes);
  auto& [start, block] = *std::prev(later);
  const std::string made =
      fmt::format("{}({})", is_on_heap() ? "on_heap" : "zeros", block.end - start);
  if (block.use_count > 1 && block.variable == nullptr) {
    block.variable = &draft_.body.declare("void*", use.is_written ? "result" : "host");
    draft_.body.add_to_start({made, block.variable});
  }
  std::string expression = block.variable == nullptr ? made : existing(use.address);
  if (!use.is_written) fill(step, expression, use.size_bytes);
  if (const uint64_t page = faulting_page(step, use)) {
    draft_.body.add(
        Statement{.text = fmt::format("mprotect(AT({}, {}), 4096, PROT_NONE)", block.variable->name,
                                      (std::max(page, start) - start) / kPageBytes * kPageBytes),
                  .comment = "The program's memory could not be used from here on."});
  }
  return expression;
}

std::string HostMemory::contents_for(const Step& step, uint64_t size_bytes,
                                     const std::string& stem) {
  note_absence(step, size_bytes);
  const std::string_view data = upload_of(step.call).text();
  if (data.empty()) return fmt::format("zeros({})", room_for(size_bytes));
  // A literal lasts only until the end of its block.
  const bool is_read_at_once =
      !step.call.signature->is_ordered || step.call.has(Word::kFills) || step.blocks();
  if (is_read_at_once && data.size() == size_bytes && size_bytes <= kMostInlineBytes)
    return inline_data(
        data, draft_.element_of(step.touches.empty() ? step.storage
                                                     : step.touches.front().memory.storage));
  return fmt::format("load({}, {})", draft_.add_file(stem, ".bin", data), room_for(size_bytes));
}

void HostMemory::fill(const Step& step, const std::string& expression, uint64_t size_bytes) {
  note_absence(step, size_bytes);
  const std::string_view data = upload_of(step.call).text().substr(0, size_bytes);
  if (!data.empty())
    draft_.body.add(fmt::format("put({}, {}, {})", expression, data.size(),
                                draft_.add_file("data", ".bin", data)));
}

void HostMemory::note_absence(const Step& step, uint64_t size_bytes) {
  const read::Process& process = draft_.aim.process();
  if (!keeps_uploads(process) || !draft_.aim.needs_contents() || size_bytes == 0 ||
      !step.call.succeeded())
    return;
  const read::Value kept = upload_of(step.call);
  if (kept && kept.full_length == 0) return;
  const read::Value noted = step.call.notes()[format::kUploadNote];
  draft_.caveats.push_back(
      kept ? fmt::format("Only the first {} of an upload of {} were kept, and zeros follow them.",
                         exact_bytes(kept.data.size()), exact_bytes(kept.full_length))
      : noted.text() == read::kLostText
          ? "Some uploads were overwritten, and zeros stand for them. A run with a larger "
            "GPUTRACE_MAX_SIZE keeps more."
          : fmt::format("What {} was given was not kept, and zeros stand for it.",
                        step.function->declaration.name()));
}

}  // namespace gputrace::repro
