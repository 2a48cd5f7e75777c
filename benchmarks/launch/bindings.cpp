#include <tensorpod/torch/device_scope.h>
#include <torch/csrc/utils/pybind.h>

#include <utility>

#include "kernels.h"
#include "launch_pybind.h"

namespace {

void pod(const pods::launch::Twenty& twenty) {
  const tensorpod::DeviceScope scope(twenty.device);
  launch_pod(twenty, scope.stream());
}

template <size_t>
using Argument = const at::Tensor&;

// An accessor checks its tensor's dtype and rank, and neither its size nor its device.
template <size_t... I>
auto accessors(std::index_sequence<0, I...>) {
  return [](const at::Tensor& first, Argument<I>... rest) {
    const tensorpod::DeviceScope scope({first.device().index()});
    launch_accessors(
        {first.packed_accessor64<int64_t, 1>(), rest.template packed_accessor64<int64_t, 1>()...},
        scope.stream());
  };
}

}  // namespace

PYBIND11_MODULE(launch_native, m) {
  m.def("pod", &pod);
  m.def("accessors", accessors(std::make_index_sequence<kTensors>()));
}
