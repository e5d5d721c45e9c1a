// Square matrix products with CLBlast, each read back: gemm SIDE COUNT
#include <clblast_c.h>

#include <string>
#include <vector>

#include "examples/cl_setup.h"

int main(int /*argc*/, char** argv) {
  const size_t side = std::stoul(argv[1]);
  std::vector<float> values(side * side);
  const size_t bytes = values.size() * sizeof(float);
  Gpu gpu = open_gpu();
  cl_mem input = upload(gpu, values.data(), bytes);
  cl_mem output = upload(gpu, values.data(), bytes);
  for (long left = std::stol(argv[2]); left > 0; --left) {
    check(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, side, side,
                       side, 1, input, 0, side, input, 0, side, 0, output, 0, side, &gpu.queue,
                       nullptr),
          "a product");
    download(gpu, output, values.data(), bytes);
  }
  return 0;
}
