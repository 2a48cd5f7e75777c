// Empty kernels, and the same functions as hand-written operators with the same checks.
#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <initializer_list>
#include <string>
#include <utility>

#include "functions_schema.h"

void bench::nothing_cpu(const NothingArgs& /*args*/) {}
void bench::column_cpu(const ColumnArgs& /*args*/) {}
void bench::column_backward_cpu(const ColumnBackwardArgs& /*args*/) {}

namespace {

void kernel(const float* const* pointers) { asm volatile("" : : "r"(pointers) : "memory"); }

const float* checked(const at::Tensor& tensor, int64_t n) {
  TORCH_CHECK(tensor.scalar_type() == at::kFloat && tensor.dim() == 1 && tensor.size(0) == n);
  TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous());
  TORCH_CHECK((tensor.storage_offset() + n) * sizeof(float) <= tensor.storage().nbytes());
  const auto* data = static_cast<const float*>(tensor.const_data_ptr());
  TORCH_CHECK(reinterpret_cast<uintptr_t>(data) % alignof(float) == 0);
  return data;
}

template <size_t>
using Argument = const at::Tensor&;

template <size_t... I>
void nothing(const at::Tensor& first, Argument<I>... rest) {
  const int64_t n = first.size(0);
  const float* pointers[] = {checked(first, n), checked(rest, n)...};
  kernel(pointers);
}

template <bool Zeroed, size_t... I>
at::Tensor column(const at::Tensor& first, Argument<I>... rest) {
  nothing<I...>(first, rest...);
  at::Tensor out = at::detail::empty_cpu(first.sizes(), at::kFloat);
  if (Zeroed) std::fill_n(out.mutable_data_ptr<float>(), out.numel(), 0.0F);
  return out;
}

void define(torch::Library& library, const std::string& name, size_t count, const char* result,
            auto* function) {
  std::string schema = name + "(Tensor x0";
  for (size_t i = 1; i < count; ++i) schema += ", Tensor x" + std::to_string(i);
  library.def((schema + ") -> " + result).c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name.c_str(), torch::dispatch(c10::DispatchKey::CPU, function));
}

}  // namespace

TORCH_LIBRARY(by_hand, library) {
  [&]<size_t... I>(std::index_sequence<I...>) {
    define(library, "nothing", 20, "()", &nothing<I...>);
    define(library, "column", 20, "Tensor", &column<false, I...>);
    define(library, "column_with_autograd", 20, "Tensor", &column<false, I...>);
    define(library, "column_backward", 21, "Tensor", &column<true, I..., 19>);
  }(std::make_index_sequence<19>{});
}
