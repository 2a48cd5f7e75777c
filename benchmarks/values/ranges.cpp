#include <pybind11/stl.h>

#include <vector>

#include "ranges_pybind.h"

namespace {

// The floor: every byte once, in vectors as wide as the rules use.
uint64_t read_all(const std::vector<at::Tensor>& tensors) {
  const auto* first = static_cast<const uint64_t*>(tensors.front().const_data_ptr());
  const auto* last = static_cast<const uint64_t*>(tensors.back().const_data_ptr());
  const size_t blocks = tensors.front().nbytes() / 4096;
  return tensorpod::detail::widest_vectorised([&] {
    uint64_t seen = 0;
    for (size_t block = 0; block < blocks; ++block) {
      for (size_t i = 0; i < 512; ++i) seen |= first[block * 512 + i] + last[block * 512 + i];
    }
    return seen;
  });
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("read_all", read_all);
  m.def("validate", [](const pods::ranges::RangesTensors& owner) { owner.validate(); });
  m.def("validate", [](const pods::ranges::IndicesTensors& owner) { owner.validate(); });
  m.def("validate", [](const pods::ranges::OffsetsTensors& owner) { owner.validate(); });
}
