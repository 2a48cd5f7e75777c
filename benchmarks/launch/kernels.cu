#include <tuple>

#include "kernels.h"

namespace {

// A kernel whose result nothing could see would not read its tensors.
__device__ int64_t sums[32];

__global__ void with_pod(const pods::launch::Twenty t) {
  const unsigned i = threadIdx.x;
  if (i >= t.n) return;
  sums[i] = t.f0[i] + t.f1[i] + t.f2[i] + t.f3[i] + t.f4[i] + t.f5[i] + t.f6[i] + t.f7[i] +
            t.f8[i] + t.f9[i] + t.f10[i] + t.f11[i] + t.f12[i] + t.f13[i] + t.f14[i] + t.f15[i] +
            t.f16[i] + t.f17[i] + t.f18[i] + t.f19[i];
}

template <class... Rest>
__global__ void with_accessors(const Accessor first, const Rest... rest) {
  const unsigned i = threadIdx.x;
  if (i < first.size(0)) sums[i] = (first[i] + ... + rest[i]);
}

}  // namespace

void launch_pod(const pods::launch::Twenty& twenty, tensorpod::Stream stream) {
  with_pod<<<1, 32, 0, stream>>>(twenty);
}

void launch_accessors(const std::array<Accessor, kTensors>& accessors, tensorpod::Stream stream) {
  std::apply([&](const auto&... each) { with_accessors<<<1, 32, 0, stream>>>(each...); },
             accessors);
}
