#include "frozen_pybind.h"

namespace pods::frozen {

template <class T>
void copy_with_sign(const Inner& inner, const T* from, T* to) {
  for (int32_t i = 0; i < inner.b; ++i) to[i] = inner.sign == Sign::plus ? from[i] : -from[i];
}

template <class T>
void signed_copy_cpu(const SignedCopyArgs<T>& args) {
  copy_with_sign(args.inner, args.x, args.y);
}

template <class T>
void signed_copy_backward_cpu(const SignedCopyBackwardArgs<T>& args) {
  copy_with_sign(args.inner, args.grad_y, args.grad_x);
}

TENSORPOD_INSTANTIATE(signed_copy_cpu);
TENSORPOD_INSTANTIATE(signed_copy_backward_cpu);

}  // namespace pods::frozen

PYBIND11_MODULE(frozen_native, m) {
  pods::frozen::bind_functions(m);
  m.def("half", [](const pods::frozen::Outer<float>& outer) { return outer.half; });
  m.def("validated", [](const pods::frozen::OuterTensors& outer) {
    outer.validate();
    return outer;
  });
}
