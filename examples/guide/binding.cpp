#include <string>

#include "segments_pybind.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("hit_all", [](const demo::Segments<float>& s) {
    TORCH_CHECK(s.device.is_cpu(), "this loop runs on the CPU");
    for (int64_t i = 0; i < s.n; ++i) s.hits[i] += 1;
  });
  m.def("blocks", [](const tensorpod::ReadOnly<demo::Segments<float>>& s) { return s.blocks; });
  m.def("weight_bytes", [](const demo::SegmentsTensors& owner) {
    return owner.visit([](const auto& s) { return s.total * sizeof *s.weights; });
  });

  m.def("whole", [](int64_t total, const std::string& path) {
    const auto owner = demo::SegmentsTensors::empty({.n = 1, .total = total});
    const auto s = owner.pod<float>();
    owner.start.fill_(0);
    owner.size.fill_(s.total);
    s.hits[0] = 0;
    owner.save(path);
    return demo::SegmentsTensors::load(path, {.mmap = true});
  });
}
