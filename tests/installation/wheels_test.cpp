#include "installation/wheels.h"

#include <gmock/gmock.h>

namespace gputrace::model {
namespace {

using ::testing::HasSubstr;

std::string toolkit_in(std::string_view title) {
  const std::optional<Toolkit> toolkit = Wheel::named(title).toolkit();
  return toolkit ? toolkit->text() : "";
}

TEST(Wheels, ANameOrAVersionMayTellTheToolkit) {
  EXPECT_EQ(toolkit_in("cupy_cuda12x 13.0"), "12.x");
  EXPECT_EQ(toolkit_in("torch 2.6.0+cu124"), "12.4");
  EXPECT_EQ(toolkit_in("torch 1.4.0+cu92"), "9.2");
  EXPECT_EQ(toolkit_in("cutlass 3.5"), "");
}

TEST(Wheels, APackageIsFoundUnderTheNameOfItsBuild) {
  const std::vector<Wheel> installed = {{"torchvision", "0.26"},
                                        {"onnxruntime_gpu", "1.22"},
                                        {"tf_nightly", "2.23"},
                                        {"opencv_python_headless", "5.1"}};
  EXPECT_EQ(wheel_for("onnxruntime", installed).title(), "onnxruntime_gpu 1.22");
  EXPECT_EQ(wheel_for("tensorflow", installed).title(), "tf_nightly 2.23");
  EXPECT_EQ(wheel_for("cv2", installed).title(), "opencv_python_headless 5.1");
  EXPECT_EQ(wheel_for("torch", installed).title(), "torch");
}

TEST(Wheels, TheBuildToInstallSuitsBothTheGpuAndTheDriver) {
  const Wheel torch{"torch", "2.4.0"};
  EXPECT_THAT(which_build_to_install(torch, 120, 12080),
              HasSubstr("CUDA 12.8 or a later 12.x with code for sm_120, such as the cu128"));
  EXPECT_THAT(which_build_to_install(torch, 61, 13000), HasSubstr("CUDA 12.x with code for sm_61"));
  EXPECT_THAT(which_build_to_install(torch, 35, 11040), HasSubstr("CUDA 11.x"));
  EXPECT_THAT(which_build_to_install(torch, std::nullopt, 10020), HasSubstr("CUDA 10.2 or older"));
  EXPECT_EQ(which_build_to_install({"flash_attn", "2.7"}, 120, std::nullopt),
            "install a build of flash_attn for CUDA 12.8 or newer with code for sm_120");
}

}  // namespace
}  // namespace gputrace::model
