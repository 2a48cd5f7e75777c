#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>

#include "fields.h"

namespace nb = nanobind;

#define PARAMETER(field) \
  const nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>& field
#define CHECKED(field) \
  ((field).shape(0) == f0.shape(0) ? (field).data() : throw nb::value_error(#field))

NB_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("positional", [](EACH_FIELD(PARAMETER)) { consume(std::array{EACH_FIELD(CHECKED)}); });
}
