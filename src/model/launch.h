#pragma once

#include "model/decode.h"
#include "model/kernel_source.h"

// A launch with its arguments, as they stood when it was made.
namespace gputrace::model {

// The memory that an argument names or points into.
struct Buffer {
  read::Call made_by;
  std::optional<read::Call> released_by;
  std::string_view noun;  // "buffer", "image", "tensor"
  uint64_t handle = 0;
  uint64_t size_bytes = 0;
  uint64_t offset_bytes = 0;  // Of the argument, within it.
  uint64_t address = 0;       // Of its first byte; zero if that is not known.

  static Buffer of(const Object& object, const Objects& objects);
};

struct KernelArgument {
  enum class Kind {
    kUnknown,  // Not in the trace.
    kValue,
    kPointer,  // Or a buffer's handle. Its `bits` are zero if it is null.
    kLocal,    // Its `bits` are a size.
    kHolder,   // A struct whose first word, in `bits`, points to its `buffer`.
  };

  size_t index = 0;
  KernelParameter parameter = {};  // Blank where it is not known.
  Kind kind = Kind::kUnknown;
  uint64_t bits = 0;
  uint64_t size_bytes = 0;  // Of a value.
  Decoded value = {};
  std::optional<Buffer> buffer = {};

  // "argument 2 (global float* out)"
  [[nodiscard]] std::string title() const;
  // A value of an integer type; or, if its type is unknown, one that looks like it.
  [[nodiscard]] std::optional<int64_t> integer() const;
  // From where it points to the end of its buffer. Absent if their type is not known.
  [[nodiscard]] std::optional<uint64_t> element_count() const;
};

struct Launch {
  // Finding the tensor that a pointer lies inside takes a search through all of them.
  enum class Search { kQuick, kThorough };

  Operation call;
  Geometry geometry;
  std::vector<uint64_t> offset;  // Of OpenCL's range.
  // A library's function has its own parameters here.
  std::vector<KernelArgument> arguments;
  std::vector<read::Call> earlier;  // Launches that something said of this one rests on.

  static Launch of(const Operation& call, const Objects& objects, Search search);

  // On each axis.
  [[nodiscard]] std::vector<uint64_t> work_items() const;
};

// Under --deep, a dying process writes the notes of the launch that it was waiting for.
read::Value notes_of_launch(const read::Call& launch);

// An argument that the recorder read through a CUDA launch's array of pointers.
struct PassedValue {
  KernelArgument::Kind kind = KernelArgument::Kind::kUnknown;
  const KernelParameter* parameter = nullptr;  // It lasts until the next are asked for.
  uint64_t word = 0;                           // Only what belongs to the argument.
  size_t size_bytes = 0;
  // Of a struct: the words that its type shows to be pointers, followed by zeros.
  std::array<uint64_t, 8> held_pointers = {};

  [[nodiscard]] read::Value bytes() const {
    return {read::Value::Kind::kBytes,
            0,
            0,
            {reinterpret_cast<const char*>(&word), size_bytes},
            nullptr};
  }
};
std::vector<PassedValue> passed_values(const read::Call& launch, std::string_view symbol);
// The same, for a reader of every launch.
void read_passed_values(const read::Call& launch, std::string_view symbol,
                        std::vector<PassedValue>& values);
// As a list, for a listing. Absent if none was recorded.
std::optional<Decoded> decode_passed_values(const read::Call& launch);
// With those values in place of the words that the recorder read.
std::vector<Decoded> decode_notes(const read::Call& call);

struct KernelPointer {
  size_t index = 0;
  uint64_t address = 0;
};
// Those among them that are pointers, null ones included.
std::vector<KernelPointer> kernel_pointers(const Operation& launch);

// The live tensor that an address lies in, or else the allocation, live or freed.
const Object* holder_at(uint64_t address, const read::Process& process, const Objects& objects,
                        Launch::Search search);

}  // namespace gputrace::model
