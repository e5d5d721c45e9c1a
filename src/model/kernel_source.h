#pragma once

#include "model/objects.h"
#include "model/value_type.h"

// OpenCL C and CUDA C source, read without a preprocessor: whatever a macro hides stays unknown.
namespace gputrace::model {

struct KernelParameter {
  enum class Kind { kUnknown, kValue, kBuffer, kConstant, kLocal, kImage, kSampler };

  // What the kernel's body does with what it points to.
  enum class Use : uint8_t { kWritten, kUnknown, kRead, kNone };

  Kind kind = Kind::kUnknown;
  std::string text;         // "__global float* out"
  uint64_t size_bytes = 0;  // Of a value whose type is built in.

  std::string name;
  ValueType type;     // Of the value, or of what it points to.
  std::string alias;  // The source's own word for that type, if it has one.
  bool is_pointer = false;
  bool is_const = false;   // The kernel cannot write through it.
  bool is_offset = false;  // By its name.
  Use use = Use::kUnknown;

  bool operator==(const KernelParameter&) const = default;
  // A shared copy has these in place of the parameters that it withholds.
  [[nodiscard]] bool is_stand_in() const { return name == "_"; }
  [[nodiscard]] bool only_reads() const { return is_const || use == Use::kRead; }
  [[nodiscard]] bool takes_number() const { return type && !is_pointer; }
  // Absent unless it takes a number, and these are its bytes.
  [[nodiscard]] std::optional<Decoded> decode(const read::Value& bytes) const;
};

struct KernelDeclaration {
  std::string name;
  std::vector<KernelParameter> parameters;
};

// Empty unless the program was made from source. Given `objects`, it has the sources of the
// programs that it was linked from.
std::string source_of(const read::Call& creation, const Objects* objects = nullptr);

// `options` are the build's, which may define a type.
std::vector<KernelDeclaration> kernels_in(std::string_view source, std::string_view options = {});
// From a demangled name: "void scale<float>(float const*, Pair<int, int>)".
std::vector<KernelParameter> parameters_in(std::string_view signature);

// Words and single marks, without comments or preprocessor lines.
std::vector<std::string_view> tokens_of(std::string_view rest);

// The functions that it declares and calls, and does not define.
std::vector<std::string> undefined_functions(std::string_view source);

// Whether a file that a compiler's message names is `source` itself, and not one that it includes.
bool is_file_of(std::string_view source, std::string_view path);

// Of the kernel that a call is given. Empty unless the source has one reading, with as many
// parameters as the driver counted.
const std::vector<KernelParameter>& parameters_of(const read::Call& call, const Objects& objects);

// From 1; empty past the end.
std::string_view line_of(std::string_view text, uint64_t number);

}  // namespace gputrace::model
