#include "bilinear.h"

namespace imaging {
namespace {

constexpr int kThreads = 256;

template <class T>
__global__ void resize_kernel(const ResizeArgs<T> args) {
  const int64_t pixel = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (pixel < pixel_count(args)) resize_pixel(args, pixel);
}

}  // namespace

template <class T>
void resize_cuda(const ResizeArgs<T>& args, tensorpod::Stream stream) {
  const auto blocks = static_cast<unsigned>((pixel_count(args) + kThreads - 1) / kThreads);
  if (blocks > 0) resize_kernel<<<blocks, kThreads, 0, stream>>>(args);
}
TENSORPOD_INSTANTIATE(resize_cuda);

}  // namespace imaging
