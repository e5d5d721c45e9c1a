#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

Step copy_image() {
  const Field origin = list({0, 0, 0});
  return enqueue("CopyImage", {{"src_image", kImage},
                               {"dst_image", kImage + 1},
                               {"src_origin", origin},
                               {"dst_origin", origin},
                               {"region", list({4, 4, 1})}});
}

std::vector<RuleCase> images() {
  return {
      {.rule = "cl-images-unsupported",
       .evidence = device({{"image_support", 0}}),
       .fault = image({}, kBadOperation),
       .says = {"Made-up GPU"},
       .near_miss = {.evidence = device({{"image_support", 1}})}},
      {.rule = "cl-image-description-invalid",
       .fault = image({{"image_desc", list({7, 4, 4, 0, 0, 0, 0, 0, 0, 0})}}, -65),
       .says = {"0x7"},
       .near_miss = {.fields = {{"image_desc", plane(4, 4)}}},
       .admits = "not readable memory"},
      {.rule = "cl-image-format-invalid",
       .fault = image({{"image_format", format(0x10b4)}}, -39),
       .says = {"{CL_RGB, CL_FLOAT}"},
       .near_miss = {.fields = {{"image_format", format(0x10b4, 0x10d4)}}}},
      {.rule = "cl-image-format-unsupported",
       .fault = image({}, -10),
       .says = {"{CL_RGBA, CL_FLOAT}"},
       .near_miss = {.status = kBadValue}},
      {.rule = "cl-image-size-zero",
       .fault = image({{"image_desc", plane(4, 0)}}, -40),
       .says = {"{4, 0, 1}"},
       .near_miss = {.fields = {{"image_desc", plane(4, 1)}}}},
      {.rule = "cl-image-too-large",
       .evidence = device({{"image2d_max_height", 3}}),
       .fault = image({}, -40),
       .says = {"height is 4", "allows 3"},
       .near_miss = {.fields = {{"image_desc", plane(4, 3)}}}},
      {.rule = "cl-image-pitch",
       .fault = image({{"flags", 0x20}, {"host_ptr", kHost}, {"image_desc", plane(4, 4, 48)}}, -65),
       .says = {"48 bytes", "64 bytes"},
       .near_miss = {.fields = {{"image_desc", plane(4, 4, 64)}}}},
      {.rule = "cl-image-larger-than-buffer",
       .evidence = {buffer()},
       .fault = image({{"image_desc", plane(8, 9, 0, kBuffer)}}, -65),
       .says = {"1,152 bytes"},
       .near_miss = {.fields = {{"image_desc", plane(8, 8, 0, kBuffer)}}}},
      {.rule = "cl-image-format-mismatch",
       .evidence = {image(), image({{"image_format", format(0x10b0)}, {"result", kImage + 1}})},
       .fault = copy_image(),
       .says = {"{CL_R, CL_FLOAT}"},
       .near_miss = {.evidence = Steps{image(), image({{"result", kImage + 1}})}}},
      {.rule = "cl-image-region-out-of-range",
       .evidence = {image()},
       .fault = with(copy_image(), {{"src_origin", list({0, 1, 0})}}),
       .says = {"ends at 5 in dimension 1"},
       .near_miss = {.fields = {{"region", list({4, 3, 1})}}}},
      {.rule = "cl-sampler-invalid",
       .fault = in_context(
           "clCreateSampler",
           {{"addressing_mode", 0x1133}, {"filter_mode", 0x1140}, {"normalized_coords", 0}},
           kBadValue),
       .says = {"CL_ADDRESS_REPEAT"},
       .near_miss = {.fields = {{"normalized_coords", 1}}}},
  };
}

RULE_TESTS(OpenClImages, images());

}  // namespace
}  // namespace gputrace::testing::opencl
