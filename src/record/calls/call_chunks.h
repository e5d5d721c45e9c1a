#pragma once

#include "record/store/chunk_store.h"

namespace gputrace::record {

// Where one thread writes its calls. It starts small, so that idle threads take little of the file,
// and moves to larger chunks as it fills. Zeroed memory is a valid one.
class CallChunks {
 public:
  RecordSpace space;
  uint32_t call_count = 0;  // In the present chunk.
  // The values of the latest outermost call's entry, which may have to be kept when it returns.
  Bytes outermost_entry;

  // Moves to a larger chunk, or shelves this one and empties it. Returns whether there is room.
  bool make_room(bool keeps_entry);
  // For a record that did not fit even then.
  bool make_most_room();
  // Shelves what is left and gives the chunks back. False if they must stay as they are.
  bool give_up();

 private:
  // A chunk with the records that it holds.
  struct Filled {
    Chunk chunk;
    size_t used_bytes = 0;
    uint32_t call_count = 0;

    bool put_on_shelf();
  };

  [[nodiscard]] Filled present() const;
  bool move_to(Chunk larger);
  bool start_in_own_memory();
  void start_again(const Filled& emptied, Bytes entry);

  Chunk chunk_;
  Filled earlier_;  // While nothing can be shelved, the two take turns.
  bool is_own_memory_ = false;
};

void forget_call_chunks();

}  // namespace gputrace::record
