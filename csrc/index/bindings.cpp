// The Index's extension: the schema's functions, and one function bound by hand.
#include <ATen/ops/empty.h>
#include <tensorpod/torch/device_scope.h>
#include <tensorpod/torch/views.h>

#include <stdexcept>

#include "centroids.h"
#include "index_pybind.h"

namespace voxels {
namespace {

// The converter has checked the Index. Allocating and choosing a kernel are left to us.
at::Tensor centroids(const Index& index) {
  const tensorpod::DeviceScope scope(index.device);
  const auto device = index.device.is_cuda() ? at::kCUDA : at::kCPU;
  at::Tensor out = at::empty({index.cells, 3}, at::dtype(at::kFloat).device(device));
  const auto view = tensorpod::as_view<Centroids>(out);
  if (index.device.is_cpu()) {
    centroids_cpu(index, view);
  } else {
#ifdef TENSORPOD_CUDA
    centroids_cuda(index, view, scope.stream());
#else
    throw std::runtime_error("centroids: the extension was built without CUDA kernels");
#endif
  }
  return out;
}

}  // namespace
}  // namespace voxels

PYBIND11_MODULE(index_native, m) {
  voxels::bind_functions(m);
  m.def("centroids", &voxels::centroids, pybind11::arg("index"), "The mean point of each cell.");
}
