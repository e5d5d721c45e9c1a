// The values given to cuDNN's descriptors.

#include "families/cuda/rules/cudnn_descriptors.h"

namespace gputrace::cuda {
namespace {

bool refused_setter(const Case& c) {
  return cudnn_refused(c) && c.call.name().starts_with("cudnnSet");
}

bool is_9_or_later(const Case& c) { return c.call.signature->release >= 900; }

Verdict dimension_not_positive(const Case& c) {
  const Numbers dimensions = refused_setter(c) ? dimensions_set_by(c.call) : Numbers();
  for (const Number& dimension : dimensions) {
    if (dimension.value > 0) continue;
    return wrong(dimension.parameter, "must be at least 1",
                 fmt::format("in the shape {}, {} is {}, and every dimension must be at least 1",
                             shape_text(values_of(dimensions)), dimension.name, dimension.value),
                 dimension.value == 0
                     ? "skip empty input, or find the layer that shrank this dimension to nothing"
                     : "find where this size is computed: it overflowed, or a layer shrank its "
                       "input below zero");
  }
  return std::nullopt;
}

Verdict rank_out_of_range(const Case& c) {
  constexpr int64_t kMostDimensions = 8;
  const bool is_convolution = c.is("cudnnSetConvolutionNdDescriptor");
  const bool is_pooling = c.is("cudnnSetPoolingNdDescriptor");
  const bool is_tensor = c.call.name().starts_with("cudnnSetTensorNd");
  const std::string_view parameter = is_convolution ? "arrayLength" : "nbDims";
  if (!refused_setter(c) || !c[parameter].is_integer() ||
      !(is_convolution || is_pooling || is_tensor || c.is("cudnnSetFilterNdDescriptor")))
    return std::nullopt;
  const int64_t rank = c[parameter].signed_number();
  // The manual asks for 3, but cuDNN 9 accepts a tensor of 2.
  int64_t fewest = is_tensor && is_9_or_later(c) ? 2 : 3;
  if (is_convolution || is_pooling) fewest = is_pooling ? 1 : 0;
  const int64_t most = is_convolution || is_pooling ? kMostDimensions - 2 : kMostDimensions;
  if (rank >= fewest && rank <= most) return std::nullopt;
  return Reason{.why = fmt::format("its {} is {}, and cuDNN takes from {} to {} dimensions here",
                                   parameter, rank, fewest, most),
                .help = rank < fewest ? "pad the shape with ones, to four dimensions"
                                      : "merge neighbouring dimensions",
                .marked = parameter,
                .label = fmt::format("must be {} to {}", fewest, most),
                .is_always_a_fault = c.call.status_has({Word::kBadValue}),
                .is_a_mistake = true};
}

Verdict strides_reach_too_far(const Case& c, const std::vector<int64_t>& shape) {
  const Numbers strides = shape.empty() ? Numbers() : strides_set_by(c.call);
  const std::vector<int64_t> steps = values_of(strides);
  uint64_t span = 1;
  for (size_t axis = 0; axis < std::min(shape.size(), steps.size()); ++axis)
    span += static_cast<uint64_t>(std::abs((shape[axis] - 1) * steps[axis]));
  if (span <= INT32_MAX || c.call.status_has({Word::kBadValue})) return std::nullopt;
  return Reason{
      .why = fmt::format("with the strides {}, the shape {} spans {} elements, and this descriptor "
                         "allows at most {}",
                         shape_text(steps), shape_text(shape), grouped(span), grouped(INT32_MAX)),
      .help = "copy this view into a contiguous tensor first, or split it",
      .marked = strides.front().parameter,
      .label = grouped(span) + " elements",
      .is_always_a_fault = c.call.status_has({Word::kBadValue}),
      .is_a_mistake = true};
}

Verdict tensor_too_large(const Case& c) {
  if (c["filterDesc"] && is_9_or_later(c)) return std::nullopt;
  const Numbers dimensions = refused_setter(c) ? dimensions_set_by(c.call) : Numbers();
  const std::vector<int64_t> shape = values_of(dimensions);
  const uint64_t elements = model::product({shape.begin(), shape.end()});
  if (elements <= INT32_MAX) return strides_reach_too_far(c, shape);
  return Reason{
      .why = fmt::format("the shape {} has {} elements, and this descriptor allows at most {}",
                         shape_text(shape), grouped(elements), grouped(INT32_MAX)),
      .help = "split the batch, or work on the input in tiles",
      .marked = dimensions.front().parameter,
      .label = grouped(elements) + " elements",
      .is_always_a_fault = c.call.status_has({Word::kBadValue}),
      .is_a_mistake = true};
}

Verdict below(const Numbers& numbers, int64_t least, std::string_view help) {
  for (const Number& number : numbers) {
    if (number.value >= least) continue;
    return Reason{.why = fmt::format("its {} is {}, and must be at least {}", number.name,
                                     number.value, least),
                  .help = std::string(help),
                  .marked = number.parameter,
                  .label = fmt::format("must be at least {}", least),
                  .is_always_a_fault = true};
  }
  return std::nullopt;
}

Verdict stride_not_positive(const Case& c) {
  if (!refused_setter(c)) return std::nullopt;
  Numbers strides = strides_set_by(c.call);
  const Numbers dimensions = dimensions_set_by(c.call);
  // cuDNN 9 lets a tensor's stride be negative, and be zero where there is no second element.
  for (size_t axis = 0; axis < std::min(strides.size(), dimensions.size()); ++axis) {
    if (is_9_or_later(c) && (strides[axis].value < 0 || dimensions[axis].value == 1))
      strides[axis].value = 1;
  }
  return below(strides, 1,
               dimensions.empty()
                   ? "a stride of 1 visits every position; check the order of the arguments"
                   : "to broadcast, give the dimension a size of 1; otherwise check the stride for "
                     "overflow");
}

Verdict window_invalid(const Case& c) {
  if (!refused_setter(c)) return std::nullopt;
  Verdict reason =
      below(padding_set_by(c.call), 0, "clamp a computed padding at 0, and crop the input instead");
  if (!reason)
    reason = below(dilation_set_by(c.call), 1, "an ordinary convolution has a dilation of 1");
  return reason ? reason
                : below(window_set_by(c.call), 1, "check how the window's size is computed");
}

Verdict group_count_invalid(const Case& c) {
  if (!refused_setter(c) || !c["groupCount"].is_integer()) return std::nullopt;
  return below({{"groupCount", "groupCount", c["groupCount"].signed_number()}}, 1,
               "an ordinary convolution has 1 group");
}

Verdict vector_layout(const Case& c) {
  if (!refused_setter(c) || !c["format"] ||
      model::name_in(c.call, "format") != "CUDNN_TENSOR_NCHW_VECT_C")
    return std::nullopt;
  const std::string type = model::name_in(c.call, "dataType");
  const int64_t lanes = type.ends_with("x32") ? 32 : type.ends_with("x4") ? 4 : 0;
  const Numbers dimensions = dimensions_set_by(c.call);
  if (dimensions.size() < 2 || (lanes != 0 && dimensions[1].value % lanes == 0))
    return std::nullopt;
  return wrong(
      lanes == 0 ? "dataType" : dimensions[1].parameter, "does not fit the format",
      lanes == 0
          ? "CUDNN_TENSOR_NCHW_VECT_C needs a vector type such as CUDNN_DATA_INT8x4, not " + type
          : fmt::format("{} packs {} channels together, and {} is {}", type, lanes,
                        dimensions[1].name, dimensions[1].value),
      "use NCHW or NHWC, or use a vector type and pad the channels to a multiple of its length");
}

Verdict compute_type(const Case& c) {
  if (!refused_setter(c) || !c["convDesc"] || !c["computeType"].is_integer()) return std::nullopt;
  const std::string type = model::name_in(c.call, "computeType");
  if (!contains(type, "INT8") && !type.ends_with("BFLOAT16") && !type.ends_with("BOOLEAN"))
    return std::nullopt;
  return wrong("computeType", "not a type to compute in",
               fmt::format("its computeType is {}, which is a type for storage: a convolution "
                           "cannot do its arithmetic in it",
                           type),
               "use CUDNN_DATA_INT32 for 8-bit data, and CUDNN_DATA_FLOAT for most else");
}

Verdict unknown_enumerator(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  if (!cudnn_refused(c) &&
      !(c.call.status_has({Word::kBadValue}) || c.status_is({"cudaErrorInvalidMemcpyDirection"})))
    return std::nullopt;
  for (size_t position = 0; position < signature.result_index(); ++position) {
    const api::Type* type = signature.types[position];
    const api::Parameter& parameter = signature.declaration.parameters[position];
    const read::Value value = c.call.input(position);
    if (type == nullptr || type->kind != api::Type::Kind::kEnum ||
        parameter.direction != api::Direction::kValue || !value.is_integer() ||
        type->enumerator(value.signed_number()) != nullptr || signature.role == model::Role::kAsks)
      continue;
    // The library may be newer than the tables.
    return Reason{
        .confidence = confirmed_if(c.status_is({"cudaErrorInvalidMemcpyDirection"})),
        .why = fmt::format("its {} is {}, which is no known {}", parameter.name,
                           value.signed_number(), type->name),
        .help = "use one of the header's names for it, and check the order of the arguments",
        .marked = parameter.name,
        .label = "not a " + type->name};
  }
  return std::nullopt;
}

const RuleSet kRules(
    kCuda, Priority::kArguments,
    {
        {.id = "cudnn-dimension-not-positive",
         .explanation = "cuDNN has no empty tensors or filters. A zero is usually an empty last "
                        "batch, or an image too small for the network's strides.",
         .failed = dimension_not_positive},
        {.id = "cudnn-rank-out-of-range",
         .explanation = "A tensor or a filter has at most eight dimensions, and most functions "
                        "want at least four.",
         .failed = rank_out_of_range},
        {.id = "cudnn-tensor-too-large",
         .explanation = "Tensor descriptors count elements and strides in ints, so a tensor must "
                        "have fewer than 2,147,483,648 elements, however much memory there is.",
         .failed = tensor_too_large},
        {.id = "cudnn-stride-not-positive",
         .explanation = "The strides of a tensor, a convolution or a pooling must be at least 1. A "
                        "broadcast view with a stride of 0 has to be described by its real shape.",
         .failed = stride_not_positive},
        {.id = "cudnn-window-invalid",
         .explanation =
             "Padding cannot be negative, and a dilation or a pooling window must be at least 1.",
         .failed = window_invalid},
        {.id = "cudnn-group-count-invalid",
         .explanation = "A convolution has at least one group.",
         .failed = group_count_invalid},
        {.id = "cudnn-vector-layout-invalid",
         .explanation = "The NCHW_VECT_C format holds channels in vectors of 4 or 32 bytes. It "
                        "needs such a data type, and a whole number of vectors.",
         .failed = vector_layout},
        {.id = "cudnn-compute-type-invalid",
         .explanation = "A convolution descriptor's type is that of the arithmetic, not of the "
                        "tensors. Convolutions of 8-bit and bfloat16 data add up in 32 bits.",
         .failed = compute_type},
        {.id = "cuda-enum-value-invalid",
         .explanation = "An argument of a CUDA, cuDNN or cuBLAS call is none of its enum's values. "
                        "It is uninitialised or out of place, or a character such as 'N' was "
                        "passed as in the older BLAS interface.",
         .failed = unknown_enumerator},
    });

}  // namespace
}  // namespace gputrace::cuda
