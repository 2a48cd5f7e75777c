#include "fields.h"
#include "twenty_pybind.h"

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("empty", [] {});
  m.def("borrow", [](const pods::twenty::Twenty& twenty) { consume(twenty); });
  m.def("own", [](const pods::twenty::TwentyTensors& twenty) { consume(twenty); });
  m.def("rows", [](const pods::twenty::Rows& rows) { consume(rows); });
}
