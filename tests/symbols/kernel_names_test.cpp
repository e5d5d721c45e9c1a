// The long names are those of kernels in PyTorch's wheels.
#include "symbols/kernel_names.h"

#include <gmock/gmock.h>

namespace gputrace::symbols {
namespace {

TEST(KernelNames, AShortNameOnlyLosesItsSignature) {
  EXPECT_EQ(short_kernel_name("_ZN2ns5scaleIfLi4EEEvPT_"), "ns::scale<float, 4>");
  EXPECT_EQ(short_kernel_name("xgemm"), "xgemm");
}

TEST(KernelNames, ALongNameWithNoStructureIsKept) {
  const std::string name = "triton_poi_fused_" + std::string(100, 'a');
  EXPECT_EQ(short_kernel_name(name), name);
}

TEST(KernelNames, AFunctorAndTheElementTypeAreKept) {
  EXPECT_EQ(
      short_kernel_name("void at::native::vectorized_elementwise_kernel<4, "
                        "at::native::CUDAFunctor_add<c10::Half>, std::array<char*, 3ul> >(int, "
                        "at::native::CUDAFunctor_add<c10::Half>, std::array<char*, 3ul>)"),
      "vectorized_elementwise_kernel<CUDAFunctor_add, Half>");
}

TEST(KernelNames, ALambdaGoesByItsFunction) {
  EXPECT_EQ(
      short_kernel_name(
          "void at::native::vectorized_elementwise_kernel<4, at::native::(anonymous "
          "namespace)::launch_clamp_scalar(at::TensorIteratorBase&, c10::Scalar)::{lambda()#1}"
          "::operator()() const::{lambda(float)#1}, std::array<char*, 2ul> >(int)"),
      "vectorized_elementwise_kernel<launch_clamp_scalar, float>");
}

TEST(KernelNames, ANameThatCannotBeDemangledStillGivesItsWords) {
  EXPECT_EQ(
      short_kernel_name("_ZN7cutlass13device_kernelINS_4gemm6kernel13GemmUniversalIN4cute5tuple"
                        "IJiiiiEEENS1_10collective13CollectiveMmaILi10ELi2ENS99_"),
      "device_kernel<GemmUniversal, CollectiveMma>");
}

TEST(KernelNames, DamagedNamesAreSafeAndShorteningTwiceChangesNothing) {
  const std::string name =
      "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, "
      "at::native::MeanOps<float, "
      "float>, unsigned int, float, 4> >(at::native::ReduceOp<float>)";
  EXPECT_EQ(short_kernel_name(short_kernel_name(name)), "reduce_kernel<ReduceOp, MeanOps, float>");
  for (size_t size = 1; size < name.size(); ++size) {
    EXPECT_FALSE(short_kernel_name(name.substr(0, size)).empty());
    EXPECT_FALSE(short_kernel_name("_Z99" + name.substr(size)).empty());
  }
}

}  // namespace
}  // namespace gputrace::symbols
