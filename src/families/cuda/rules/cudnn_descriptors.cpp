#include "families/cuda/rules/cudnn_descriptors.h"

namespace gputrace::cuda {
namespace {

using read::Call;

struct Parameter {
  Key name;
  std::string_view meaning = {};
};

Numbers gather(const Call& setter, std::initializer_list<Parameter> parameters) {
  Numbers numbers;
  for (const auto& [name, meaning] : parameters) {
    const read::Value value = setter[name];
    if (value.is_integer())
      numbers.push_back(
          {name, meaning.empty() ? std::string(name) : fmt::format("{} ({})", name, meaning),
           value.signed_number()});
    for (const read::Value& item : value.items())
      numbers.push_back({name, fmt::format("{}[{}]", name, numbers.size()), item.signed_number()});
  }
  return numbers;
}

}  // namespace

Numbers dimensions_set_by(const Call& setter) {
  const bool is_filter = setter.name().starts_with("cudnnSetFilter");
  if (!is_filter && !setter.name().starts_with("cudnnSetTensor")) return {};
  return gather(setter, {{"n", "the batch size"},
                         {"k", "the output channels"},
                         {"c", is_filter ? "the input channels" : "the channels"},
                         {"h", "the height"},
                         {"w", "the width"},
                         {"dimA"},
                         {"filterDimA"}});
}

Numbers window_set_by(const Call& setter) {
  return gather(setter, {{"windowHeight"}, {"windowWidth"}, {"windowDimA"}});
}

Numbers strides_set_by(const Call& setter) {
  return gather(setter, {{"nStride"},
                         {"cStride"},
                         {"hStride"},
                         {"wStride"},
                         {"strideA"},
                         {"u", "the vertical stride"},
                         {"v", "the horizontal stride"},
                         {"filterStrideA"},
                         {"verticalStride"},
                         {"horizontalStride"}});
}

Numbers padding_set_by(const Call& setter) {
  return gather(
      setter,
      {{"pad_h"}, {"pad_w"}, {"padA"}, {"verticalPadding"}, {"horizontalPadding"}, {"paddingA"}});
}

Numbers dilation_set_by(const Call& setter) {
  return gather(setter, {{"dilation_h"}, {"dilation_w"}, {"dilationA"}});
}

std::vector<int64_t> values_of(const Numbers& numbers) {
  std::vector<int64_t> values;
  values.reserve(numbers.size());
  // They were ints, so this loses nothing, and keeps sums of a damaged trace's from overflowing.
  for (const Number& number : numbers) values.push_back(static_cast<int32_t>(number.value));
  return values;
}

std::string shape_text(const std::vector<int64_t>& shape) {
  return fmt::format("{{{}}}", fmt::join(shape, ", "));
}

bool cudnn_refused(const Case& c) {
  return c.call.signature->api == "cudnn" &&
         (c.call.status_has({Word::kBadValue}) ||
          c.status_is({"CUDNN_STATUS_NOT_SUPPORTED", "CUDNN_STATUS_NOT_SUPPORTED_SHAPE",
                       "CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE",
                       "CUDNN_STATUS_NOT_SUPPORTED_LAYOUT"}));
}

std::optional<Tensor> Tensor::of(const Case& c, Keys parameters) {
  for (const Key parameter : parameters) {
    if (!c[parameter]) continue;
    const model::Object* descriptor = c.model.objects().named_by(c.call, parameter);
    if (descriptor == nullptr || !descriptor->described) break;
    const Call& setter = *descriptor->described;
    Tensor tensor{parameter, &setter, values_of(dimensions_set_by(setter)), {}};
    if (tensor.shape.size() < 2) break;
    tensor.type = model::name_in(setter, "dataType");
    return tensor;
  }
  return std::nullopt;
}

std::string Tensor::describe(const Case& c) const {
  const std::string location = c.symbols.location(*setter);
  return fmt::format("{} {}{}", parameter, shape_text(shape),
                     location.empty() ? "" : " (set at " + location + ")");
}

}  // namespace gputrace::cuda
