// A function that took a dict of tensors, before and after. Here torch's header comes first.
#include <torch/extension.h>

#include "segments_pybind.h"

namespace {

int64_t longest_before(const std::unordered_map<std::string, at::Tensor>& segments) {
  const int64_t n = segments.at("n").item<int64_t>();
  const int64_t* size = segments.at("size").data_ptr<int64_t>();
  return n == 0 ? 0 : *std::max_element(size, size + n);
}

int64_t longest(const pods::segments::Segments& s) {
  return s.n == 0 ? 0 : *std::max_element(s.size, s.size + s.n);
}

}  // namespace

void bind_sums(py::module_& m);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("longest_before", &longest_before);
  m.def("longest", &longest);
  bind_sums(m);
}
