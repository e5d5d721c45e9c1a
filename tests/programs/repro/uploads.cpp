// Gives a device its data in each way that OpenCL has, and prints a digest of what comes back.
//
//   uploads           nothing fails
//   uploads index     a kernel then crashes, only because of an index in its data
//   uploads MIB N     N uploads of that many MiB, which compress well
#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "cl_setup.h"

namespace {

constexpr size_t kCount = 64;
using Words = std::array<cl_uint, kCount>;

const char kSource[] = R"(
typedef struct { uint terms[64]; } Table;
kernel void add_table(global uint* words, Table table) {
  words[get_global_id(0)] += table.terms[get_global_id(0)];
}
kernel void scramble(global uint* words, uint by) {
  words[get_global_id(0)] = rotate(words[get_global_id(0)], by);
}
kernel void scatter(global const ulong* places, global uint* words) { words[places[0]] = 1; })";

Words words_from(cl_uint first) {
  Words words;
  std::iota(words.begin(), words.end(), first);
  return words;
}

void print_digest(const void* data, size_t size_bytes) {
  uint64_t digest = 0xcbf29ce484222325;
  for (size_t at = 0; at < size_bytes; ++at)
    digest = (digest ^ static_cast<const uint8_t*>(data)[at]) * 0x100000001b3;
  printf("digest %016llx\n", static_cast<unsigned long long>(digest));
}

void show(const Gpu& gpu, cl_mem buffer) {
  Words words;
  download(gpu, buffer, words.data(), sizeof words);
  print_digest(words.data(), sizeof words);
}

template <class Second>
void launch(const Gpu& gpu, const char* name, cl_mem first, const Second& second) {
  cl_kernel kernel = build_kernel(gpu, kSource, name);
  check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &first), "an argument");
  check(clSetKernelArg(kernel, 1, sizeof(Second), &second), "an argument");
  check(
      clEnqueueNDRangeKernel(gpu.queue, kernel, 1, nullptr, &kCount, nullptr, 0, nullptr, nullptr),
      name);
  check(clFinish(gpu.queue), name);
}

void write(const Gpu& gpu, cl_mem buffer, const void* data, size_t size_bytes) {
  check(clEnqueueWriteBuffer(gpu.queue, buffer, CL_TRUE, 0, size_bytes, data, 0, nullptr, nullptr),
        "a write");
}

void through_mappings(const Gpu& gpu, cl_mem buffer) {
  for (const cl_map_flags flags : {CL_MAP_WRITE, CL_MAP_READ}) {
    void* mapped =
        clEnqueueMapBuffer(gpu.queue, buffer, CL_TRUE, flags, 8, 80, 0, nullptr, nullptr, nullptr);
    print_digest(mapped, 80);
    if (flags == CL_MAP_WRITE) strcpy(static_cast<char*>(mapped), "planted in a mapping");
    check(clEnqueueUnmapMemObject(gpu.queue, buffer, mapped, 0, nullptr, nullptr), "an unmap");
  }
}

void through_a_rectangle(const Gpu& gpu, cl_mem buffer) {
  const std::array<size_t, 3> start = {4, 1, 0};
  const std::array<size_t, 3> region = {8, 3, 1};
  check(clEnqueueWriteBufferRect(gpu.queue, buffer, CL_TRUE, start.data(), start.data(),
                                 region.data(), 16, 0, 32, 0, words_from(500).data(), 0, nullptr,
                                 nullptr),
        "a rectangle");
}

void through_an_image(const Gpu& gpu, cl_mem buffer) {
  const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
  cl_image_desc shape = {};
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = shape.image_height = 8;
  cl_mem image = clCreateImage(gpu.context, CL_MEM_COPY_HOST_PTR, &format, &shape,
                               words_from(9000).data(), nullptr);
  const std::array<size_t, 3> start = {};
  const std::array<size_t, 3> region = {8, 8, 1};
  check(clEnqueueCopyImageToBuffer(gpu.queue, image, buffer, start.data(), region.data(), 0, 0,
                                   nullptr, nullptr),
        "a copy");
}

}  // namespace

int main(int argc, char** argv) {
  const Gpu gpu = open_gpu();
  if (argc == 3) {
    std::vector<char> data(strtoul(argv[1], nullptr, 10) << 20U);
    cl_mem large = upload(gpu, data.data(), data.size());
    for (long round = 1; round <= strtol(argv[2], nullptr, 10); ++round)
      write(gpu, large, memset(data.data(), static_cast<int>(round), data.size()), data.size());
    show(gpu, large);
    return 0;
  }
  cl_mem buffer = upload(gpu, words_from(1).data(), sizeof(Words));
  show(gpu, buffer);
  write(gpu, buffer, "planted in a write, and long enough for a file", 47);
  show(gpu, buffer);
  check(clEnqueueFillBuffer(gpu.queue, buffer, "fill", 4, 64, 32, 0, nullptr, nullptr), "a fill");
  through_mappings(gpu, buffer);
  through_a_rectangle(gpu, buffer);
  launch(gpu, "add_table", buffer, words_from(70));
  show(gpu, buffer);
  launch(gpu, "scramble", buffer, cl_uint{7});
  show(gpu, buffer);
  through_an_image(gpu, buffer);
  show(gpu, buffer);
  if (argc == 1) return 0;
  cl_ulong far = cl_ulong{1} << 58U;
  launch(gpu, "scatter", upload(gpu, &far, sizeof far), buffer);
}
