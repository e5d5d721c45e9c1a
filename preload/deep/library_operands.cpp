// The types and shapes of the operands of cuBLAS and cuDNN.
#include "format/blas.h"
#include "preload/deep/cuda.h"
#include "record/operand_table.h"
#include "record/process/library_query.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;
using Parameter = Parameters::Parameter;

struct Element {
  Format format = Format::kNone;
  uint64_t parts = 1;  // Two, for a complex number.

  [[nodiscard]] uint64_t size_bytes() const { return size_of(format) * parts; }
};

// Of a cudaDataType.
Element element_of(int64_t type) {
  using enum Format;
  constexpr std::array<Element, 7> kFirst = {
      {{kFloat}, {kDouble}, {kHalf}, {}, {kFloat, 2}, {kDouble, 2}, {kHalf, 2}}};
  constexpr int64_t kBrain = 14;
  if (type == kBrain) return {kBrainFloat};
  return type >= 0 && std::cmp_less(type, kFirst.size()) ? kFirst[static_cast<size_t>(type)]
                                                         : Element{};
}

// With a factor of zero, the old contents of an output are never read. It may be on the device, and
// is then not known.
bool is_zero(const Parameter& factor, Element element) {
  KnownPages pages;
  MemoryGuard guard({}, pages);
  const size_t size_bytes =
      std::max<size_t>(size_of(element.format), 4) * static_cast<size_t>(element.parts);
  const auto address = static_cast<uintptr_t>(factor.value);
  return address != 0 && guard.readable(address, size_bytes) &&
         std::ranges::none_of(std::span(as_pointer<uint8_t>(address), size_bytes), std::identity());
}

// In columns, as BLAS has them.
struct Shape {
  int64_t height = 0;
  int64_t columns = 1;
  int64_t leading = 0;
  int64_t batches = 1;
  int64_t batch_stride = 0;
};

void set_shape(Operand& operand, Element element, Shape shape) {
  constexpr int64_t kLargest = int64_t{1} << 31U;
  const auto is_sane = [](int64_t number) { return number > 0 && number <= kLargest; };
  if (shape.columns == 1) shape.leading = shape.height;
  if (shape.batch_stride == 0) shape.batches = 1;
  if (!is_sane(shape.height) || !is_sane(shape.columns) || !is_sane(shape.batches) ||
      !is_sane(shape.leading) || shape.leading < shape.height || shape.batch_stride < 0 ||
      shape.batch_stride > kLargest * 64)
    return;
  if (shape.leading == shape.height) shape.height *= std::exchange(shape.columns, 1);
  const auto bytes = [&](int64_t count) {
    return static_cast<uint64_t>(count) * element.size_bytes();
  };
  operand.format = element.format;
  operand.extent = {0,
                    bytes(shape.height),
                    static_cast<uint64_t>(shape.columns),
                    bytes(shape.leading),
                    static_cast<uint64_t>(shape.batches),
                    bytes(shape.batch_stride)};
}

Element describe_for_blas(const OperandInfo& info, const Parameters& parameters, Operand& operand) {
  const auto number = [&](int8_t position, int64_t otherwise = 0) {
    return position == kNoParameter
               ? otherwise
               : parameters.number(parameters.all()[static_cast<size_t>(position)].name)
                     .value_or(0);
  };
  const Element element = element_of(number(info.type_parameter, info.type));
  int64_t height = number(info.height);
  int64_t columns = number(info.columns);
  if (format::swaps_sides(static_cast<uint64_t>(number(info.swap)))) std::swap(height, columns);
  const int64_t pitch = number(info.pitch);
  Shape shape = info.is_vector ? Shape{1, height, std::max(pitch, -std::max(pitch, -INT64_MAX))}
                               : Shape{height, columns, pitch};
  shape.batches = number(info.batches, 1);
  shape.batch_stride = number(info.batch_stride);
  set_shape(operand, element, shape);
  return element;
}

Element describe_for_blas_lt(uint32_t module, const Parameter& layout, Operand& operand) {
  enum Attribute { kType, kOrder, kRows, kColumns, kLeading, kBatches, kBatchStride };
  constexpr int64_t kByRows = 1;
  auto* get = library_function<int32_t(uintptr_t, int32_t, void*, size_t, size_t*)>(
      module, "cublasLtMatrixLayoutGetAttribute");
  if (get == nullptr || layout.value == 0) return {};
  const auto ask = [&](Attribute attribute) -> int64_t {
    const bool is_narrow = attribute == kType || attribute == kOrder || attribute == kBatches;
    int64_t value = 0;
    size_t size_bytes = 0;
    return get(static_cast<uintptr_t>(layout.value), attribute, &value, is_narrow ? 4 : 8,
               &size_bytes) == 0
               ? value
               : -1;
  };
  const Element element = element_of(ask(kType));
  const int64_t order = ask(kOrder);
  if (order != 0 && order != kByRows) return element;
  Shape shape{ask(kRows), ask(kColumns), ask(kLeading), ask(kBatches), ask(kBatchStride)};
  if (order == kByRows) std::swap(shape.height, shape.columns);
  set_shape(operand, element, shape);
  return element;
}

// Only a packed tensor is read.
Element describe_for_dnn(uint32_t module, const Parameter& descriptor, Operand& operand) {
  using Sizes = std::array<int32_t, 8>;
  using Get = int32_t(uintptr_t, int32_t, int32_t*, void*, void*, void*);
  constexpr int32_t kBrain = 9;
  if (descriptor.value == 0) return {};
  const bool is_filter = descriptor.type == "cudnnFilterDescriptor_t";
  auto* get = library_function<Get>(
      module, is_filter ? "cudnnGetFilterNdDescriptor" : "cudnnGetTensorNdDescriptor");
  const auto handle = static_cast<uintptr_t>(descriptor.value);
  int32_t type = 0;
  int32_t layout = 0;
  int32_t rank = 0;
  Sizes sides{};
  Sizes strides{};
  if (get == nullptr ||
      (is_filter ? get(handle, sides.size(), &type, &layout, &rank, sides.data())
                 : get(handle, sides.size(), &type, &rank, sides.data(), strides.data())) != 0)
    return {};
  int64_t count = 1;
  int64_t reach = 1;
  for (size_t axis = 0; axis < sides.size() && std::cmp_less(axis, rank); ++axis) {
    if (__builtin_mul_overflow(count, sides[axis], &count)) return {};
    reach += int64_t{sides[axis] - 1} * strides[axis];
  }
  const Element element = type == kBrain ? Element{Format::kBrainFloat}
                          : type <= 2    ? element_of(type)
                                         : Element{};
  if (rank > 0 && (is_filter || reach == count)) set_shape(operand, element, {count});
  return element;
}

}  // namespace

void describe_operand(const Invocation& invocation, const Parameters& parameters,
                      const Parameter& pointer, Operand& operand) {
  const std::span<const Parameter> all = parameters.all();
  const auto rows =
      std::ranges::equal_range(std::span(kOperands, kOperandCount),
                               invocation.call.function - kFunctions, {}, &OperandInfo::function);
  const auto info = std::ranges::find(rows, &pointer - all.data(), &OperandInfo::pointer);
  if (info == rows.end()) return;
  const uint32_t module = invocation.binding->module;
  const Parameter* descriptor =
      info->descriptor == kNoParameter ? nullptr : &all[static_cast<size_t>(info->descriptor)];
  const Element element = descriptor == nullptr ? describe_for_blas(*info, parameters, operand)
                          : descriptor->type.starts_with("cublasLt")
                              ? describe_for_blas_lt(module, *descriptor, operand)
                              : describe_for_dnn(module, *descriptor, operand);
  operand.is_written = info->is_written;
  operand.is_read = info->is_read && (info->factor == kNoParameter ||
                                      !is_zero(all[static_cast<size_t>(info->factor)], element));
}

}  // namespace gputrace::preload::deep
