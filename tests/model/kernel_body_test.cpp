#include <gtest/gtest.h>

#include "model/kernel_source.h"

namespace gputrace::model {
namespace {

using Use = KernelParameter::Use;

Use use_in(const std::string& body, const std::string& before = "") {
  return kernels_in(before + "\nkernel void k(global float4* x, global float* y) {" + body + "}")
      .back()
      .parameters.front()
      .use;
}

TEST(KernelBody, APointerThatIsOnlyIndexedIsRead) {
  for (const char* body :
       {"y[0] = x[i].x;", "if (x[x[0].y] == 1) y[0] += 2;", "y[0] = fmax(x[1].x, 0) * -x[2].y;",
        "if (n && x[0].x <= 1 && x[1].x != 2) return;", "y[0] = vload2(0, x).x;"})
    EXPECT_EQ(use_in(body), Use::kRead) << body;
  EXPECT_EQ(use_in("y[0] = v.x; // x[0] = 1;"), Use::kNone);
}

TEST(KernelBody, AnyOtherUseMayWrite) {
  for (const char* body : {"x[i] = 1;", "x[i].y *= 2;", "x[y[0]].x <<= 1;", "(x[0].x)--;"})
    EXPECT_EQ(use_in(body), Use::kWritten) << body;
  for (const char* body :
       {"++x[0].x;", "--(x[0]).x;", "*x = 0;", "atomic_add(&x[0], 1);", "helper(x);",
        "global float4* row = x + 1;", "vstore2(v, 0, x);", "x->y = 1;"})
    EXPECT_EQ(use_in(body), Use::kUnknown) << body;
}

TEST(KernelBody, WhatAMacroOrAnotherDefinitionMayDoCounts) {
  EXPECT_EQ(use_in("SET(x[0]);", "#define SET(a) a = 0"), Use::kUnknown);
  EXPECT_EQ(use_in("CLEAR;", "#define CLEAR \\\n x[0] = 0"), Use::kUnknown);
  EXPECT_EQ(use_in("CLEAR;", "#include \"macros.h\""), Use::kUnknown);
  EXPECT_EQ(
      use_in("y[0] = x[0].x;", "kernel void k(global float4* x, global float* y) { x[0] = 0; }"),
      Use::kWritten);
  EXPECT_EQ(use_in("y[0] = x[0].x;", "kernel void k(global float4* x, global float* y);"),
            Use::kRead);
  EXPECT_EQ(kernels_in("kernel void k(global float* x);").front().parameters.front().use,
            Use::kUnknown);
}

}  // namespace
}  // namespace gputrace::model
