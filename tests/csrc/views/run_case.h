// Runs a test's body on the host or, where nvcc compiled it, in a kernel.
#pragma once

#include <tensorpod/device.h>

#include <cstring>

#include "check.h"

inline constexpr int elements = 128;

#ifdef __CUDACC__
static __device__ int device_data[elements];

template <class Body>
__global__ void kernel(Body body) {
  body(device_data);
}
#endif

// Gives `body` zeroed memory, and returns the exit status.
template <class Body>
int run_case(Body body, [[maybe_unused]] bool on_device) {
#ifdef __CUDACC__
  if (on_device) {
    cudaStream_t created = nullptr;
    EXPECT(cudaStreamCreate(&created) == cudaSuccess);
    const tensorpod::Stream stream(created);
    kernel<<<1, 1, 0, stream>>>(body);
    EXPECT(cudaGetLastError() == cudaSuccess);
    return cudaStreamSynchronize(stream) == cudaSuccess ? 0 : 1;
  }
#endif
  int data[elements] = {};
  body(data);
  return 0;
}

// For a main() whose arguments are: CASE [device]
#define CASE(name)                                                                  \
  if (argc > 1 && std::strcmp(argv[1], #name) == 0) {                               \
    return run_case([] TENSORPOD_HOST_DEVICE(int* data) { name(data); }, argc > 2); \
  }
