// Descriptors that are each valid, but do not fit one another or the workspace.

#include "families/cuda/rules/cudnn_descriptors.h"

namespace gputrace::cuda {
namespace {

using read::Call;
using Shape = std::vector<int64_t>;

// A convolution or a pooling, seen in the forward direction.
struct Layer {
  Tensor input;
  std::optional<Tensor> filter;
  std::optional<Tensor> output;
  Shape window, padding, strides, dilation;
  int64_t groups = 1;

  [[nodiscard]] bool ranks_agree() const {
    const size_t rank = input.shape.size();
    return window.size() + 2 == rank && padding.size() + 2 == rank && strides.size() + 2 == rank &&
           (!output || output->shape.size() == rank);
  }
  [[nodiscard]] int64_t reach(size_t axis) const {
    return (window[axis] - 1) * (axis < dilation.size() ? dilation[axis] : 1) + 1;
  }
  [[nodiscard]] int64_t padded(size_t axis) const {
    return input.shape[axis + 2] + 2 * padding[axis];
  }
};

std::optional<Layer> refused_layer(const Case& c) {
  const model::Object* descriptor =
      cudnn_refused(c)
          ? c.model.objects().named_by(c.call, c["convDesc"] ? Key("convDesc") : Key("poolingDesc"))
          : nullptr;
  const auto input = Tensor::of(c, {"xDesc", "dxDesc", "inputTensorDesc", "srcDesc"});
  if (descriptor == nullptr || !descriptor->described || !input) return std::nullopt;
  const Call& setter = *descriptor->described;
  Layer layer{*input,
              Tensor::of(c, {"wDesc", "dwDesc", "filterDesc", "gradDesc"}),
              Tensor::of(c, {"yDesc", "dyDesc", "destDesc", "diffDesc"}),
              values_of(window_set_by(setter)),
              values_of(padding_set_by(setter)),
              values_of(strides_set_by(setter)),
              values_of(dilation_set_by(setter))};
  if (c["convDesc"] && !layer.filter) return std::nullopt;
  if (layer.filter) layer.window.assign(layer.filter->shape.begin() + 2, layer.filter->shape.end());
  if (!descriptor->settings.empty())
    layer.groups = std::max<int32_t>(
        static_cast<int32_t>(descriptor->settings.begin()->second["groupCount"].signed_number()),
        1);
  return layer;
}

// No program tries these on purpose, so they are faults even where the call only was a query.
Reason misfit(const Case& c, std::string why, std::string help, Key marked, std::string label) {
  return {.confidence = c.if_nothing_was_missed(),
          .why = std::move(why),
          .help = std::move(help),
          .marked = marked,
          .label = std::move(label),
          .is_always_a_fault = c.call.status_has({Word::kBadValue})};
}

Verdict descriptor_not_set(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  // These fill descriptors in without the trace showing with what.
  const auto fills = [](const read::Signature& each) {
    return each.name == "cudnnInitTransformDest" ||
           each.name == "cudnnDeriveNormTensorDescriptor" || each.name.starts_with("cudnnGetRNN") ||
           each.name.starts_with("cudnnGetFolded") || each.name.ends_with("AttnWeights");
  };
  if (!cudnn_refused(c) || fills(signature) || c.call.name().starts_with("cudnnSetConvolution"))
    return std::nullopt;
  for (size_t position = 0; position < signature.result_index(); ++position) {
    const std::string& type = signature.declaration.type_at(position);
    const model::Object* descriptor =
        c.model.objects().named_by(c.call, static_cast<int>(position));
    const bool has_shape = type == "cudnnTensorDescriptor_t" || type == "cudnnFilterDescriptor_t" ||
                           type == "cudnnConvolutionDescriptor_t" ||
                           type == "cudnnPoolingDescriptor_t";
    if (!has_shape || static_cast<int>(position) == signature.subject || descriptor == nullptr ||
        descriptor->described)
      continue;
    const std::string& name = signature.declaration.parameters[position].name;
    Reason reason = misfit(c,
                           fmt::format("its {} was made by {}, but was never given a shape", name,
                                       c.describe(descriptor->created)),
                           "call its cudnnSet...Descriptor function first, and check the status",
                           name, "never set");
    if (std::ranges::any_of(c.process().signatures(), fills))
      reason.confidence = Confidence::kLikely;
    return reason;
  }
  return std::nullopt;
}

Verdict rank_mismatch(const Case& c) {
  const auto layer = refused_layer(c);
  if (!layer) return std::nullopt;
  const uint64_t rank = layer->input.shape.size();
  // A convolution may be asked for only its first dimensions.
  const bool asks_for_another =
      c["nbDims"].number() > rank ||
      (c["nbDims"].is_integer() && c["nbDims"].number() < rank && !layer->filter);
  if (layer->ranks_agree() && !asks_for_another) return std::nullopt;
  std::vector<std::string> ranks;
  if (asks_for_another)
    ranks.push_back(fmt::format("its nbDims is {}", c["nbDims"].signed_number()));
  for (const auto& tensor : {std::optional(layer->input), layer->filter, layer->output}) {
    if (tensor)
      ranks.push_back(fmt::format("{} has {}", tensor->describe(c), tensor->shape.size()));
  }
  return misfit(
      c,
      fmt::format("the numbers of dimensions must agree, but {}; the {} is for tensors of {}",
                  listed(ranks), layer->filter ? "convolution" : "pooling",
                  layer->padding.size() + 2),
      "give every descriptor the same spatial dimensions, padding with ones if need be",
      layer->input.parameter, counted(layer->input.shape.size(), "dimension"));
}

Verdict channel_mismatch(const Case& c) {
  const auto layer = refused_layer(c);
  if (!layer || !layer->filter) return std::nullopt;
  const int64_t given = layer->input.shape[1];
  const int64_t each = layer->filter->shape[1];
  if (given == each * layer->groups) return std::nullopt;
  const bool would_group = each > 0 && given > each && given % each == 0;
  return misfit(
      c,
      fmt::format("{} has {} channels, but {} expects {}{}", layer->input.describe(c), given,
                  layer->filter->describe(c), each * layer->groups,
                  layer->groups == 1
                      ? ""
                      : fmt::format(", as {} in each of {} groups", each, layer->groups)),
      fmt::format(
          "a filter's second dimension is the input's channels divided by the groups{}",
          would_group
              ? fmt::format("; for a grouped convolution, set the group count to {}", given / each)
              : ""),
      layer->filter->parameter, fmt::format("expects {} channels", each * layer->groups));
}

Verdict group_mismatch(const Case& c) {
  const auto layer = refused_layer(c);
  if (!layer || !layer->filter || !layer->output || layer->filter->shape[0] % layer->groups == 0)
    return std::nullopt;
  return misfit(c,
                fmt::format("{} has {} output channels, which cannot be shared among {} groups",
                            layer->filter->describe(c), layer->filter->shape[0], layer->groups),
                "make the output channels a multiple of the group count", layer->filter->parameter,
                "not a multiple of the groups");
}

Verdict window_exceeds_input(const Case& c) {
  const auto layer = refused_layer(c);
  for (size_t axis = 0; layer && layer->ranks_agree() && axis < layer->window.size(); ++axis) {
    if (layer->reach(axis) <= layer->padded(axis)) continue;
    return misfit(c,
                  fmt::format("the {} of {} spans {} in dimension {}, but {} has only {} there "
                              "with its padding of {}, so the output would be empty",
                              layer->filter ? "filter" : "window", shape_text(layer->window),
                              layer->reach(axis), axis + 2, layer->input.describe(c),
                              layer->padded(axis), layer->padding[axis]),
                  "use a larger input or more padding: earlier layers may have shrunk it too far",
                  layer->input.parameter, "too small");
  }
  return std::nullopt;
}

Verdict output_mismatch(const Case& c) {
  const auto layer = refused_layer(c);
  if (!layer || !layer->output || !layer->ranks_agree()) return std::nullopt;
  Shape expected = {layer->input.shape[0],
                    layer->filter ? layer->filter->shape[0] : layer->input.shape[1]};
  for (size_t axis = 0; axis < layer->window.size(); ++axis) {
    // Pooling takes an output of any size.
    expected.push_back(layer->filter ? (layer->padded(axis) - layer->reach(axis)) /
                                               std::max<int64_t>(layer->strides[axis], 1) +
                                           1
                                     : layer->output->shape[axis + 2]);
  }
  if (expected == layer->output->shape) return std::nullopt;
  return misfit(c,
                fmt::format("{} should be {}, given {}, {} {}, padding {} and strides {}",
                            layer->output->describe(c), shape_text(expected),
                            layer->input.describe(c), layer->filter ? "the filter" : "the window",
                            shape_text(layer->filter ? layer->filter->shape : layer->window),
                            shape_text(layer->padding), shape_text(layer->strides)),
                fmt::format("take the shape from cudnnGet{}NdForwardOutputDim, and set it again "
                            "whenever the input changes",
                            layer->filter ? "Convolution" : "Pooling"),
                layer->output->parameter, "should be " + shape_text(expected));
}

enum class Fit { kSame, kBroadcast };

Verdict compare(const Case& c, const std::optional<Tensor>& whole,
                const std::optional<Tensor>& part, Fit fit) {
  const auto fits = [&](int64_t size, int64_t part_size) {
    return part_size == size || (fit == Fit::kBroadcast && part_size == 1);
  };
  if (!whole || !part || std::ranges::equal(whole->shape, part->shape, fits)) return std::nullopt;
  return misfit(
      c,
      fmt::format("{} does not fit {}: each of its dimensions must be the same{}",
                  part->describe(c), whole->describe(c), fit == Fit::kBroadcast ? ", or 1" : ""),
      "set the descriptors again whenever a size changes, as for a smaller last batch",
      part->parameter, "does not fit");
}

Verdict shape_mismatch(const Case& c) {
  if (!cudnn_refused(c)) return std::nullopt;
  const auto tensor = [&](Key parameter) { return Tensor::of(c, {parameter}); };
  const auto whole = Tensor::of(c, {"xDesc", "xdesc", "dxDesc", "dxdesc"});
  const std::string& name = c.call.name();
  if (c.is("cudnnAddTensor")) return compare(c, tensor("cDesc"), tensor("aDesc"), Fit::kBroadcast);
  if (c.is("cudnnReduceTensor"))
    return compare(c, tensor("aDesc"), tensor("cDesc"), Fit::kBroadcast);
  if (c.is("cudnnOpTensor")) return compare(c, tensor("cDesc"), tensor("bDesc"), Fit::kBroadcast);
  if (c["biasDesc"] || c["dbDesc"])
    return compare(c, Tensor::of(c, {"yDesc", "dyDesc"}), Tensor::of(c, {"biasDesc", "dbDesc"}),
                   Fit::kBroadcast);
  const bool keeps_shape = std::ranges::any_of(
      std::initializer_list<std::string_view>{"cudnnActivation", "cudnnSoftmax", "cudnnLRN",
                                              "cudnnDropout", "cudnnBatchNorm"},
      [&](std::string_view prefix) { return name.starts_with(prefix); });
  if (!keeps_shape && !c.is("cudnnTransformTensor")) return std::nullopt;
  for (const Key parameter : Keys{"yDesc", "ydesc", "dyDesc", "dydesc", "dxDesc"}) {
    if (Verdict reason = compare(c, whole, tensor(parameter), Fit::kSame)) return reason;
  }
  return compare(c, whole, Tensor::of(c, {"bnScaleBiasMeanVarDesc", "dBnScaleBiasDesc"}),
                 Fit::kBroadcast);
}

Verdict type_mismatch(const Case& c) {
  // These convert, or never look at the types.
  if (!cudnn_refused(c) || c.call.name().starts_with("cudnnTransform") ||
      c.call.name().ends_with("OutputDim") || c.is_any({"cudnnOpTensor", "cudnnReduceTensor"}))
    return std::nullopt;
  const auto first = Tensor::of(c, {"xDesc", "dxDesc", "aDesc"});
  // Integer input may well give floating-point output.
  if (!first || contains(first->type, "INT")) return std::nullopt;
  for (const Key parameter : Keys{"wDesc", "dwDesc", "gradDesc", "yDesc", "dyDesc", "cDesc"}) {
    const auto other = Tensor::of(c, {parameter});
    if (!other || other->type == first->type) continue;
    return misfit(c,
                  fmt::format("{} is {}, but {} is {}, and they must be of one type",
                              first->describe(c), first->type, other->describe(c), other->type),
                  "convert the data or the weights, so that all of them have one type",
                  other->parameter, other->type);
  }
  return std::nullopt;
}

std::string workspace_query(const Case& c) {
  if (c.is("cudnnReduceTensor")) return "cudnnGetReductionWorkspaceSize";
  if (c.is("cudnnConvolutionBiasActivationForward"))
    return "cudnnGetConvolutionForwardWorkspaceSize";
  return c["algo"] && c["convDesc"]
             ? "cudnnGet" + c.call.name().substr(std::string_view("cudnn").size()) + "WorkspaceSize"
             : "";
}

Verdict workspace_too_small(const Case& c) {
  const std::string_view size =
      c["workSpaceSizeInBytes"] ? "workSpaceSizeInBytes" : "workspaceSizeInBytes";
  const std::string query = cudnn_refused(c) && c[size] ? workspace_query(c) : "";
  if (query.empty()) return std::nullopt;
  const bool is_null = c["workSpace"].is_null() || c["workspace"].is_null();
  const uint64_t given = is_null ? 0 : c[size].number();
  const std::string has = is_null ? fmt::format("its workspace is null, with a size of {}",
                                                exact_bytes(c[size].number()))
                                  : "its workspace is " + exact_bytes(given);
  const std::string algorithm = c["algo"] ? model::name_in(c.call, "algo") : "it";
  Reason reason{.help = fmt::format("allocate what {} gives for this algorithm and these shapes, "
                                    "or choose an algorithm that needs less",
                                    query),
                .marked = size,
                .label = "too small"};
  if (const Call* answer = state_of(c.model).workspace_answer(query, &c.call, c.model.objects())) {
    const uint64_t needed = (*answer)["sizeInBytes"].number();
    if (given >= needed) return std::nullopt;
    reason.why = fmt::format("{}, but {} had said that {} needs {}", has, c.describe(*answer),
                             algorithm, exact_bytes(needed));
    return reason;
  }
  const bool says_so = c.status_is({"CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT"});
  const bool needs_none = algorithm.ends_with("_IMPLICIT_GEMM") || algorithm.ends_with("_0");
  const Call* other = state_of(c.model).workspace_answer(query, nullptr, c.model.objects());
  const bool is_left_over = other != nullptr && (*other)["sizeInBytes"].number() == given;
  if (!says_so &&
      ((given != 0 && !is_left_over) || needs_none || !c.call.status_has({Word::kBadValue})))
    return std::nullopt;
  reason.confidence = confirmed_if(says_so);
  reason.why = fmt::format(
      "{}, and {} needs more; {}", has, algorithm,
      is_left_over ? c.describe(*other) + " gave that size for other shapes or another algorithm"
                   : "the program never asked how much for these shapes");
  return reason;
}

const RuleSet kRules(
    kCuda, Priority::kArguments,
    {
        {.id = "cudnn-descriptor-not-set",
         .explanation =
             "Creating a descriptor leaves it empty. This one was used before any call had set it.",
         .failed = descriptor_not_set},
        {.id = "cudnn-rank-mismatch",
         .explanation = "A layer's input, filter and output have the same number of dimensions: "
                        "two more than its convolution or pooling descriptor.",
         .failed = rank_mismatch},
        {.id = "cudnn-channel-mismatch",
         .explanation =
             "The input's channels must equal the filter's second dimension times the group count. "
             "Descriptors list their dimensions as N, C, H, W whatever the layout in memory.",
         .failed = channel_mismatch},
        {.id = "cudnn-group-mismatch",
         .explanation =
             "In a grouped convolution, each group gets an equal share of the output channels.",
         .failed = group_mismatch},
        {.id = "cudnn-window-exceeds-input",
         .explanation = "The filter or pooling window, with its dilation, is larger than the "
                        "padded input. The image is too small for the depth of the network.",
         .failed = window_exceeds_input},
        {.id = "cudnn-output-shape-mismatch",
         .explanation = "A convolution's output has the input's batch, the filter's output "
                        "channels, and in each other dimension 1 + (input + 2 * padding - dilated "
                        "filter) / stride. Pooling keeps the batch and the channels.",
         .failed = output_mismatch},
        {.id = "cudnn-shape-mismatch",
         .explanation = "Functions that work element by element need tensors of one shape. A bias, "
                        "or a normalisation's scale, may have 1 in place of any dimension.",
         .failed = shape_mismatch},
        {.id = "cudnn-type-mismatch",
         .explanation =
             "A layer's floating-point input, filter and output must have one data type. The usual "
             "cause is half-precision input with single-precision weights.",
         .failed = type_mismatch},
        {.id = "cudnn-workspace-too-small",
         .explanation = "The workspace that an algorithm needs depends on the shapes. The finding "
                        "compares what was given with cuDNN's own answer, where the program asked.",
         .failed = workspace_too_small},
    });

}  // namespace
}  // namespace gputrace::cuda
