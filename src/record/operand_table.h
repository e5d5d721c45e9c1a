#pragma once

#include "record/function_table.h"

// The operands of cuBLAS and cuDNN whose shapes the API tables give; src/codegen fills them in.
namespace gputrace::record {

// Each int8_t is a parameter, or kNoParameter.
struct OperandInfo {
  uint16_t function;
  int8_t pointer;
  bool is_written;
  bool is_read;
  int8_t factor;  // It is not read if this points to a zero.
  int8_t descriptor;
  // The rest are for one with no descriptor.
  int8_t type_parameter;
  uint8_t type;  // A cudaDataType, where no parameter gives it.
  int8_t height;
  int8_t columns;  // For a vector, its length when it is swapped.
  bool is_vector;
  int8_t pitch;
  int8_t swap;
  int8_t batches;
  int8_t batch_stride;
};

#pragma GCC visibility push(hidden)
extern const OperandInfo kOperands[];  // Sorted by function.
extern const size_t kOperandCount;
#pragma GCC visibility pop

}  // namespace gputrace::record
