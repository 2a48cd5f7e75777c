// Creates a struct in C++ and returns it to Python.
#include <tensorpod/torch/views.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "ray_segments_pybind.h"

namespace {

using Spans = tensorpod::View<const float, tensorpod::Shape<tensorpod::dynamic, 2>>;

// A ray that misses has no edges. Any other has one more than it has intervals.
int64_t count_edges(double near, double far, double step) {
  if (!(near < far)) return 0;
  const double intervals = std::ceil((far - near) / step);
  if (!(intervals <= 1e6)) throw std::invalid_argument("a ray has over a million intervals");
  return static_cast<int64_t>(intervals) + 1;
}

rays::RaySegmentsTensors sample(const at::Tensor& near_far, double step) {
  const auto spans = tensorpod::as_view<Spans>(near_far);
  if (!near_far.is_cpu()) throw std::invalid_argument("near_far must be on the CPU");
  if (!(step > 0 && std::isfinite(step))) throw std::invalid_argument("step must be positive");

  std::vector<int64_t> counts(spans.size(0));
  int64_t edges = 0;
  for (int64_t ray = 0; ray < spans.size(0); ++ray) {
    counts[ray] = count_edges(spans(ray, 0), spans(ray, 1), step);
    edges += counts[ray];
  }

  // The owner allocates, and the POD writes.
  auto owner = rays::RaySegmentsTensors::empty(
      {.e = edges, .rays = spans.size(0), .present = {"ray_indices", "is_left", "is_right"}});
  const rays::RaySegments out = owner.pod();
  int64_t edge = 0;
  for (int64_t ray = 0; ray < out.rays; ++ray) {
    out.chunk_starts[ray] = edge;
    out.chunk_cnts[ray] = counts[ray];
    for (int64_t i = 0; i < counts[ray]; ++i, ++edge) {
      const double along = spans(ray, 0) + static_cast<double>(i) * step;
      out.vals[edge] = std::min(static_cast<float>(along), spans(ray, 1));
      out.ray_indices[edge] = ray;
      out.is_left[edge] = i + 1 < counts[ray];
      out.is_right[edge] = i > 0;
    }
  }
  return owner;
}

}  // namespace

PYBIND11_MODULE(ray_segments_native, m) {
  m.def("sample", &sample, pybind11::arg("near_far"), pybind11::arg("step"),
        "Cut each ray's [near, far] into intervals of length step.");
}
