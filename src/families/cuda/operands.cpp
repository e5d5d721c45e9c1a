// The memory that a function of cuBLAS, cuDNN or cuFFT works on. docs/api-tables.md describes the
// clauses that say so. An extent is known only if every byte of it is touched.

#include "families/cuda/operand_layout.h"
#include "families/cuda/state.h"
#include "format/blas.h"
#include "generated/constants.h"

namespace gputrace::cuda {
namespace {

using api::Clause;
using model::Object;
using model::Range;
using read::Call;
using namespace vendor;

// What a descriptor or a plan holds: the call that gave it its shape, and what was set since.
class Descriptor {
 public:
  Descriptor(const Call& launch, const api::Operand& parameter, const model::Objects& objects)
      : launch_(launch), object_(objects.find(parameter.type, launch.number_of(parameter))) {
    if (object_ == nullptr || object_->released) return;
    call_ = object_->described ? object_->described.get() : &object_->created;
    // The recorder keeps the latest description of a live object when it overwrites calls.
    is_latest_ = objects.is_complete() && !launch.is_sample && !launch.process->may_lack_any_call();
  }

  [[nodiscard]] bool has_shape() const { return call_ != nullptr && (is_latest_ || is_unbroken()); }
  // It does not keep attributes.
  [[nodiscard]] bool has_attributes() const {
    return call_ != nullptr && (!launch_.process->has_gaps() || is_unbroken());
  }
  [[nodiscard]] bool has_any_setting() const { return !object_->settings.empty(); }

  [[nodiscard]] Numbers operator[](Word key) const {
    return {*call_, call_->clause(object_->described ? Word::kDescribes : Word::kCreates)[key]};
  }

  // Of cuBLASLt. One that was set to something unrecorded is -1.
  [[nodiscard]] int64_t attribute(uint64_t index, int64_t otherwise = 0) const {
    constexpr size_t kBuffer = 2;
    const auto found = object_->settings.find(index);
    if (found == object_->settings.end() || found->second.start_ns < call_->start_ns)
      return otherwise;
    return static_cast<int64_t>(
        found->second.input(kBuffer).bytes_as_number().value_or(UINT64_MAX));
  }

 private:
  // Whether no call of the launch's thread has been lost since.
  [[nodiscard]] bool is_unbroken() const {
    const auto thread = launch_.process->threads().find(launch_.thread);
    if (call_->thread != launch_.thread || thread == launch_.process->threads().end()) return false;
    const std::vector<read::Segment>& segments = thread->second.segments;
    const auto later =
        std::ranges::upper_bound(segments, launch_.number, {}, &read::Segment::first_call);
    return later != segments.begin() && std::prev(later)->first_call <= call_->number &&
           !thread->second.kept.contains(launch_.number);
  }

  const Call& launch_;
  const Object* object_;
  const Call* call_ = nullptr;
  bool is_latest_ = false;
};

class Finder {
 public:
  Finder(const Call& launch, const model::Objects& objects, std::vector<Range>& operands)
      : launch_(launch), objects_(objects), operands_(operands) {}

  void find() {
    const size_t first = operands_.size();
    for (const Clause& clause : launch_.signature->meaning.clauses()) {
      if (clause.word == Word::kReads || clause.word == Word::kWrites) add(clause);
    }
    if (has_no_result_) return operands_.resize(first);
    // A sum of no terms may leave its result as it was.
    if (has_empty_input_) {
      for (Range& range : std::span(operands_).subspan(first)) range = bare(range);
    }
    if (writes_elsewhere_) operands_.push_back({&api::kNoOperand, &api::kNoOperand, true});
  }

 private:
  static Range bare(const Range& range) {
    return {range.memory, range.extent, range.is_written, range.side, range.base};
  }

  void add(const Clause& clause) {
    const api::Operand& pointer = clause.first();
    const api::Operand& shape = clause[Word::kShape];
    Range range{&pointer, &shape, clause.word == Word::kWrites, Range::Side::kDevice,
                launch_.number_of(pointer)};
    writes_elsewhere_ |= !pointer;
    if (pointer && (range.base == 0 || is_on_host(range))) return;
    if (launch_.number_of(clause[Word::kBytes], 1) == 0) return;

    const OperandLayout layout = !shape                  ? OperandLayout()
                                 : shape.type == nullptr ? of_arguments(clause)
                                                         : of_descriptor(clause, range);
    if (layout.is_empty()) {
      (clause.word == Word::kWrites ? has_no_result_ : has_empty_input_) = true;
      return;
    }
    if (touches_all(clause[Word::kWhen])) layout.give_to(range);
    if (pointer) operands_.push_back(range);
  }

  // A scalar result may be on either side.
  [[nodiscard]] bool is_on_host(const Range& range) const {
    const auto position = static_cast<size_t>(range.memory->position());
    if (launch_.signature->declaration.type_at(position) == std::string_view("devptr"))
      return false;
    const Object* holder = objects_.memory_at(range.base);
    return holder == nullptr || holder->released || holder->is_host_memory();
  }

  // A convolution with a stride or a dilation can step over elements.
  [[nodiscard]] bool touches_all(const api::Operand& condition) const {
    if (condition.type == nullptr) return !condition;
    const Descriptor descriptor(launch_, condition, objects_);
    if (!descriptor.has_shape()) return false;
    const Numbers steps = descriptor[Word::kPitch];
    return steps.size() != 0 &&
           std::ranges::all_of(steps.all(), [](int64_t step) { return step == 1; });
  }

  [[nodiscard]] int64_t number(const api::Operand& operand) const {
    return launch_.value_of(operand).signed_number();
  }

  [[nodiscard]] OperandLayout of_arguments(const Clause& clause) const {
    const Numbers sides(launch_, clause[Word::kShape]);
    const api::Operand& element = clause[Word::kElement];
    OperandLayout layout(element ? element_of(number(element)).size_bytes : 0);
    const bool is_swapped = format::swaps_sides(launch_.number_of(clause[Word::kSwap]));
    const int64_t pitch = number(clause[Word::kPitch]);
    if (!element) {
      for (const int64_t side : sides.all()) layout.add_axis(side, 0);
    } else if (sides.size() == 2) {
      layout.add_axis(sides[is_swapped ? 1 : 0], 1).add_axis(sides[is_swapped ? 0 : 1], pitch);
    } else {
      // With a negative increment, the same elements are taken from last to first.
      const bool is_reversed = pitch < 0 && pitch != INT64_MIN && has_two_vectors();
      layout.add_axis(is_swapped ? number(clause[Word::kWith]) : sides[0],
                      is_reversed ? -pitch : pitch);
      if (pitch == 0 || (pitch < 0 && !is_reversed)) layout.doubt();
    }
    if (const api::Operand& batches = clause[Word::kSlices])
      layout.add_axis(number(batches), number(clause[Word::kSlicePitch]));
    return layout;
  }

  // The routines of one vector do nothing unless its increment is positive.
  [[nodiscard]] bool has_two_vectors() const {
    return std::ranges::count_if(launch_.signature->meaning.clauses(), [](const Clause& each) {
             return static_cast<bool>(each[Word::kElement]);
           }) > 1;
  }

  OperandLayout of_descriptor(const Clause& clause, Range& range) {
    static const api::Type* const kPlan = api::built_in_catalog().type("cufftHandle");
    static const api::Type* const kMatrix = api::built_in_catalog().type("cublasLtMatrixLayout_t");
    const api::Operand& shape = clause[Word::kShape];
    const Descriptor descriptor(launch_, shape, objects_);
    if (shape.type == kPlan) return of_plan(descriptor, range);
    if (shape.type != kMatrix) return of_tensor(descriptor);
    OperandLayout layout = of_matrix(descriptor, range);
    if (const api::Operand& product = clause[Word::kWith])
      apply_product(Descriptor(launch_, product, objects_), layout);
    return layout;
  }

  static OperandLayout of_tensor(const Descriptor& tensor) {
    if (!tensor.has_shape()) return {};
    const Numbers sides = tensor[Word::kShape];
    const Numbers strides = tensor[Word::kPitch];
    if (sides.size() == 0) return {};
    OperandLayout layout(dnn_element_bytes(tensor[Word::kElement][0]));
    // Without strides it is packed, and the order of its axes makes no difference.
    int64_t packed = 1;
    for (size_t axis = 0; axis < sides.size(); ++axis) {
      layout.add_axis(sides[axis], strides.size() == 0 ? packed : strides[axis]);
      packed = times(packed, sides[axis]);
    }
    return layout;
  }

  OperandLayout of_matrix(const Descriptor& matrix, Range& range) {
    constexpr int64_t kByRows = 1;
    if (!matrix.has_attributes()) {
      writes_elsewhere_ |= range.is_written;
      return {};
    }
    const Numbers sides = matrix[Word::kShape];
    if (sides.size() != 2 || matrix.attribute(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) != 0) {
      // It is an array of pointers.
      writes_elsewhere_ |= std::exchange(range.is_written, false);
      return {};
    }
    const int64_t order = matrix.attribute(CUBLASLT_MATRIX_LAYOUT_ORDER);
    const int64_t leading = matrix.attribute(CUBLASLT_MATRIX_LAYOUT_LD, matrix[Word::kPitch][0]);
    OperandLayout layout(
        element_of(matrix.attribute(CUBLASLT_MATRIX_LAYOUT_TYPE, matrix[Word::kElement][0]))
            .size_bytes);
    layout
        .add_axis(matrix.attribute(CUBLASLT_MATRIX_LAYOUT_ROWS, sides[0]),
                  order == kByRows ? leading : 1)
        .add_axis(matrix.attribute(CUBLASLT_MATRIX_LAYOUT_COLS, sides[1]),
                  order == kByRows ? 1 : leading)
        .add_axis(matrix.attribute(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1),
                  matrix.attribute(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
    if ((order != 0 && order != kByRows) ||
        matrix.attribute(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) != 0)
      layout.doubt();
    return layout;
  }

  // A product's own descriptor can confine it to a triangle, and holds its epilogue's outputs.
  void apply_product(const Descriptor& product, OperandLayout& result) {
    constexpr int64_t kFull = CUBLAS_FILL_MODE_FULL;
    constexpr int64_t kBiasGradients = 16 | 256 | 512;
    if (!product.has_attributes()) {
      writes_elsewhere_ = true;
      return result.doubt();
    }
    if (product.attribute(CUBLASLT_MATMUL_DESC_FILL_MODE, kFull) != kFull) result.doubt();
    writes_elsewhere_ |= (product.attribute(CUBLASLT_MATMUL_DESC_EPILOGUE) & kBiasGradients) != 0;
    for (const uint64_t output :
         {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, CUBLASLT_MATMUL_DESC_AMAX_D_POINTER,
          CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER,
          CUBLASLT_MATMUL_DESC_ATOMIC_SYNC_OUT_COUNTERS_POINTER})
      writes_elsewhere_ |= product.attribute(output) != 0;
  }

  // The elements of a transform's input and output.
  static std::pair<Element, Element> elements_of(const Numbers& types) {
    if (types.size() == 2) return {element_of(types[0]), element_of(types[1])};
    const auto type = static_cast<uint64_t>(types[0]);
    const bool is_double = type == CUFFT_Z2Z || type == CUFFT_D2Z || type == CUFFT_Z2D;
    const Element real{is_double ? sizeof(double) : sizeof(float), false};
    const Element complex{2 * real.size_bytes, true};
    return {type == CUFFT_R2C || type == CUFFT_D2Z ? real : complex,
            type == CUFFT_C2R || type == CUFFT_Z2D ? real : complex};
  }

  OperandLayout of_plan(const Descriptor& plan, Range& range) {
    const bool is_output = range.is_written;
    // A callback does the loads or the stores, wherever it likes.
    const bool is_plain = plan.has_attributes() && !plan.has_any_setting();
    writes_elsewhere_ |= !is_plain;
    if (!plan.has_shape()) return {};
    const Numbers sides = plan[Word::kShape];
    if (sides.size() == 0) return {};
    const auto [input, output] = elements_of(plan[Word::kElement]);
    // A transform to real numbers may use its input as scratch.
    range.is_written |= !output.is_complex;
    if (!is_plain || range.is_written != is_output) return {};

    const Element own = is_output ? output : input;
    const size_t rank = sides.size();
    // The sides that it is embedded in, if those were given; then a stride and a distance.
    const Numbers given = plan[is_output ? Word::kWrites : Word::kReads];
    const bool is_embedded = given.size() == rank + 2;
    if (given.size() != plan[is_output ? Word::kReads : Word::kWrites].size()) return {};
    // Of real data's spectrum only half is kept. In place, the real rows are padded to that.
    const int64_t half = sides[rank - 1] / 2 + 1;
    const bool is_halved = own.is_complex && input.is_complex != output.is_complex;
    const bool is_padded = !own.is_complex && launch_.input(1).bits == launch_.input(2).bits;
    OperandLayout layout(own.size_bytes);
    int64_t stride = is_embedded ? given[rank] : 1;
    for (size_t axis = rank; axis-- > 0;) {
      const bool is_last = axis + 1 == rank;
      const int64_t count = is_last && is_halved ? half : sides[axis];
      layout.add_axis(count, stride);
      stride = times(stride, is_embedded            ? given[axis]
                             : is_last && is_padded ? times(half, 2)
                                                    : count);
    }
    if (const Numbers batches = plan[Word::kSlices]; batches.size() != 0)
      layout.add_axis(batches[0], is_embedded ? given[rank + 1] : stride);
    return layout;
  }

  // Negative if it overflows, which no layout accepts.
  static int64_t times(int64_t one, int64_t other) {
    return one < 0 || __builtin_mul_overflow(one, other, &one) ? -1 : one;
  }

  const Call& launch_;
  const model::Objects& objects_;
  std::vector<Range>& operands_;
  bool has_no_result_ = false;
  bool has_empty_input_ = false;
  bool writes_elsewhere_ = false;
};

}  // namespace

void State::find_operands(const model::Operation& launch, const model::Objects& objects,
                          std::vector<Range>& operands) const {
  Finder(launch, objects, operands).find();
}

}  // namespace gputrace::cuda
