// A function that took a long argument list, before and after. Here tensorpod's header comes first.
// clang-format off
#include "segments_pybind.h"
#include <torch/extension.h>
// clang-format on

namespace {

at::Tensor sums_before(const at::Tensor& start, const at::Tensor& size, const at::Tensor& values,
                       double scale) {
  for (const at::Tensor& tensor : {start, size, values}) {
    TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous() && tensor.dim() == 1);
  }
  TORCH_CHECK(size.size(0) == start.size(0));
  at::Tensor out = at::zeros({start.size(0)}, at::kDouble);
  for (int64_t i = 0; i < start.size(0); ++i) {
    const float* first = values.data_ptr<float>() + start.data_ptr<int64_t>()[i];
    const int64_t count = size.data_ptr<int64_t>()[i];
    out.data_ptr<double>()[i] = scale * std::accumulate(first, first + count, 0.0);
  }
  return out;
}

at::Tensor sums(const pods::segments::Segments& s) {
  at::Tensor out = at::zeros({s.n}, at::kDouble);
  for (int64_t i = 0; i < s.n; ++i) {
    const float* first = s.values + s.start[i];
    out.data_ptr<double>()[i] = s.scale * std::accumulate(first, first + s.size[i], 0.0);
  }
  return out;
}

}  // namespace

void bind_sums(py::module_& m) {
  m.def("sums_before", &sums_before);
  m.def("sums", &sums);
}
