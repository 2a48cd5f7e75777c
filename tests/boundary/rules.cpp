#include "rules_pybind.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("Elements", [](const pods::rules::ElementsTensors& elements) { elements.validate(); });
  m.def("Scalars", [](const pods::rules::Scalars& /*scalars*/) {});
}
