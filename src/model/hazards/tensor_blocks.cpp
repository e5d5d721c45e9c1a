#include "model/hazards/tensor_blocks.h"

namespace gputrace::model {
namespace {

// This bounds the viewer's memory.
constexpr size_t kMostBlocks = 50'000;

}  // namespace

TensorBlocks::Blocks::iterator TensorBlocks::first_near(const Box& box) {
  const auto later = blocks_.upper_bound(box.start);
  return later != blocks_.begin() && std::prev(later)->second->box.is_near(box) ? std::prev(later)
                                                                                : later;
}

void TensorBlocks::allocate(const Operation& operation, const Order& order) {
  const Box box = Box::span(operation.subject().number(), operation.size_bytes);
  if (blocks_.size() >= kMostBlocks) blocks_.clear();
  auto next = first_near(box);
  std::shared_ptr<MemoryUse> tensor;
  if (next != blocks_.end() && next->second->box == box) {
    tensor = next->second;
    tensor->former_release = tensor->buffer->released_by;
  } else {
    tensor = std::make_shared<MemoryUse>(std::nullopt, box);
    while (next != blocks_.end() && next->first < box.end) {
      const std::shared_ptr<MemoryUse> former = next->second;
      next = blocks_.erase(next);
      std::vector<Access> unfinished = former->accesses.all();
      std::erase_if(unfinished, [&](const Access& each) { return order.is_revealed(each.place); });
      if (unfinished.empty()) continue;
      for (Access& access : unfinished) {
        access.is_disturbed = true;
        tensor->accesses.add({access.box.start, access.box.end}, std::move(access), order);
      }
      tensor->former_release = former->buffer->released_by;

      // A pool splits a block by handing out its start.
      if (former->box.end <= box.end) continue;
      former->box = Box::span(box.end, former->box.end - box.end);
      blocks_[box.end] = former;
    }
    blocks_[box.start] = tensor;
  }
  tensor->buffer = {operation, std::nullopt, "tensor", box.start, box.width, 0, box.start};
  tensor->first_part = {};
  tensor->is_in_parts = tensor->has_inner_pointers = false;
  tensor->writing_launches = 0;
  tensor->is_fresh = tensor->is_blank = true;
}

void TensorBlocks::release(const Operation& operation) {
  const auto block = blocks_.find(operation.subject().number());
  if (block != blocks_.end()) block->second->buffer->released_by = operation;
}

void TensorBlocks::forget(const Box& box) {
  if (box.width != 0) blocks_.erase(first_near(box), blocks_.lower_bound(box.end));
}

const std::shared_ptr<MemoryUse>* TensorBlocks::at(uint64_t address) const {
  const auto later = blocks_.upper_bound(address);
  return later != blocks_.begin() && address < std::prev(later)->second->box.end
             ? &std::prev(later)->second
             : nullptr;
}

}  // namespace gputrace::model
