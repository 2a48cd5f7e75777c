// The ways in which people pass 20 tensors by hand.
#include <torch/extension.h>

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "fields.h"

namespace {

struct Pod {
  int64_t n;
  std::array<const int64_t*, 20> fields;
};

const int64_t* checked(const at::Tensor& tensor, const at::Tensor& first) {
  TORCH_CHECK(tensor.scalar_type() == at::kLong && tensor.dim() == 1 &&
              tensor.size(0) == first.size(0) && tensor.is_contiguous() &&
              tensor.device() == first.device());
  return tensor.const_data_ptr<int64_t>();
}

#define PARAMETER(field) const at::Tensor& field
#define CHECKED(field) checked(field, f0)
#define LOOKED_UP(field) tensors.at(#field).data_ptr<int64_t>()
#define HELD(field) held.field

void positional(EACH_FIELD(PARAMETER)) { consume(Pod{f0.size(0), {EACH_FIELD(CHECKED)}}); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): as people write it
void from_dict(std::unordered_map<std::string, at::Tensor> tensors) {
  consume(Pod{tensors.at("n").item<int64_t>(), {EACH_FIELD(LOOKED_UP)}});
}

struct Held {
  at::Tensor EACH_FIELD(NAME);
};

}  // namespace

TORCH_LIBRARY(tensorpod_baselines, m) { m.def("positional", positional); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("positional", positional);
  m.def("from_dict", from_dict);
  pybind11::class_<Held>(m, "Held").def(
      pybind11::init([](EACH_FIELD(PARAMETER)) { return Held{EACH_FIELD(NAME)}; }));
  m.def("from_class", [](const Held& held) { positional(EACH_FIELD(HELD)); });
  m.def("rows", [](const std::vector<at::Tensor>& rows) { consume(rows); });
}
