// Times small kernels, one by one and in a graph, and prints the figures as JSON.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void step(int* data) { ++data[threadIdx.x]; }

template <class Work>
double median_microseconds(int repeats, Work work) {
  std::vector<double> times;
  for (int round = 0; round < 9; round++) {
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; repeat++) work();
    cudaDeviceSynchronize();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    times.push_back(took.count() / repeats);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

inline int print_launch_cost() {
  int* data;
  cudaStream_t stream;
  cudaMalloc(&data, 4096);
  cudaStreamCreate(&stream);
  const auto launch = [&] { step<<<1, 32, 0, stream>>>(data); };
  const double each = median_microseconds(5000, launch);

  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int node = 0; node < 500; node++) launch();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&runnable, graph, 0);
  const double replay = median_microseconds(30, [&] { cudaGraphLaunch(runnable, stream); });

  size_t free, total;
  cudaMemGetInfo(&free, &total);
  printf("{\"launch_us\": %.3f, \"graph_us\": %.1f, \"device_mib\": %zu}\n", each, replay,
         (total - free) >> 20);
  return cudaGetLastError();
}
