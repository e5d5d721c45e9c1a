#pragma once

#include <cstdint>
#include <span>
#include <string_view>

// The API tables as the recorder needs them; src/codegen fills them in. They hold offsets, not
// pointers, so that loading the library relocates nothing.
namespace gputrace::record {

// An argument as a wrapper hands it over: its bits, or the address of a struct passed by value.
using Word = uint64_t;

inline constexpr int8_t kNoParameter = -1;

enum class Element : uint8_t {
  kVoid,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
  kF32,
  kF64,
  kISize,
  kWord,
  kString,
  kKernel,
  kChar,
  kByte,
  kStruct,
};

enum class Form : uint8_t { kValue, kOne, kArray, kPairs };

// How the commonest arguments are encoded without the general encoder.
enum class Shortcut : uint8_t {
  kUnsigned,
  kInt,
  kAddress,   // An output: only where it points.
  kFewBytes,  // Up to eight, if they are on the stack.
  kIfNull,
  kNone,
};

struct ParameterInfo {
  Shortcut shortcut;
  Element element;
  Form form;
  bool read_before;
  bool read_after;
  int8_t count_parameter;
  int8_t second_parameter;  // Receives the count of an output, or holds the lengths of texts.
  uint16_t fixed_count;
  uint16_t layout;  // Index into kLayouts, for a struct.
};

struct FieldInfo {
  Element element;
  uint16_t offset;
  uint16_t count;  // Zero for a single value.
  uint16_t layout;
};

struct LayoutInfo {
  uint16_t size;
  uint16_t first_field;
  uint16_t field_count;
};

// What a call does to its subject, as far as keeping evidence goes.
enum class Effect : uint8_t { kNone, kCreates, kRetains, kReleases, kDescribes };

enum class StatusFrom : uint8_t { kNothing, kResult, kParameter, kNullResult };

enum class Hook : uint8_t;  // Generated, from the names that the tables use.

struct FunctionInfo {
  uint32_t line_offset;
  uint16_t line_length;
  uint16_t symbol_length;
  uint32_t first_parameter;
  uint16_t first_release;
  uint16_t last_release;
  uint16_t shape;
  uint8_t library;
  uint8_t parameter_count;
  Element result;
  StatusFrom status_from;
  int8_t status_parameter;
  int8_t supplied_count;
  int8_t supplied_array;
  Effect effect;
  int8_t subject;  // A parameter, or parameter_count for the result.
  bool transient_subject;
  Hook hook;
  bool recorded;
  bool has_outputs;
  bool only_asks;
  bool launches;
  bool copies;
  bool builds;
  bool waits;
  int8_t kernel_arguments;  // The parameter that holds a CUDA launch's array of them.
  int8_t queue;             // The first that is a stream or a queue.
};

struct LibraryInfo {
  char name[12];
  bool has_releases;
};

// A symbol version that the preload exports. OpenCL's have no release.
struct VersionInfo {
  char name[28];
  uint8_t library;
  uint16_t release;
};

struct ExportInfo {
  uint16_t function;
  uint16_t version;
};

// One ABI of a driver function, as cuGetProcAddress names it.
struct ProcInfo {
  uint32_t name_offset;
  uint16_t name_length;
  uint16_t function;
  uint16_t since;
  bool per_thread;
};

#pragma GCC visibility push(hidden)
extern const char kTableText[];
extern const ParameterInfo kParameters[];
extern const FieldInfo kFields[];
extern const LayoutInfo kLayouts[];
extern const LibraryInfo kLibraries[];
extern const FunctionInfo kFunctions[];  // Sorted by symbol.
extern const VersionInfo kVersions[];
extern const ExportInfo kExports[];
extern const ProcInfo kProcs[];
#pragma GCC visibility pop

inline std::string_view line_of(const FunctionInfo& function) {
  return {kTableText + function.line_offset, function.line_length};
}

inline std::string_view symbol_of(const FunctionInfo& function) {
  return {kTableText + function.line_offset, function.symbol_length};
}

inline bool leaves_state(const FunctionInfo& function) {
  return function.effect != Effect::kNone && !function.transient_subject;
}

inline bool counts_a_reference(const FunctionInfo& function) {
  return (function.effect == Effect::kReleases || function.effect == Effect::kRetains) &&
         !function.transient_subject;
}

inline std::span<const ParameterInfo> parameters_of(const FunctionInfo& function) {
  return {kParameters + function.first_parameter, function.parameter_count};
}

// The handle of the CUDA kernel that a call concerns; zero if there is none.
inline uintptr_t kernel_among(const FunctionInfo& function, const Word* arguments) {
  for (size_t index = 0; index < function.parameter_count; ++index) {
    if (parameters_of(function)[index].element == Element::kKernel)
      return static_cast<uintptr_t>(arguments[index]);
  }
  return 0;
}

}  // namespace gputrace::record
