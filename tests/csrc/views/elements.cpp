// torch's small floats and complex numbers as elements, with nothing but torch/headeronly.
#include <tensorpod/view.h>
#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Float8_e4m3fn.h>
#include <torch/headeronly/util/Float8_e4m3fnuz.h>
#include <torch/headeronly/util/Float8_e5m2.h>
#include <torch/headeronly/util/Float8_e5m2fnuz.h>
#include <torch/headeronly/util/Float8_e8m0fnu.h>
#include <torch/headeronly/util/Half.h>
#include <torch/headeronly/util/complex.h>

#include "check.h"
#include "run_case.h"

namespace {

template <class T>
using Line = tensorpod::View<T, tensorpod::AnyShape<1>>;

// Powers of two, which every one of these types holds exactly.
template <class T>
TENSORPOD_HOST_DEVICE void check_real(float one) {
  T values[2] = {T(2 * one), T(one)};
  const Line<T> v(values, {2});
  v(1) = static_cast<float>(v(0)) * 4;
  EXPECT(static_cast<float>(Line<const T>(v)[1]) == 8);
}

template <class T>
TENSORPOD_HOST_DEVICE void check_complex(T one) {
  c10::complex<T> values[2] = {{one, 2 * one}, {one, one}};
  const Line<c10::complex<T>> v(values, {2});
  v(1) += v(0) * v(0);
  EXPECT(v[1].real() == -2 && v[1].imag() == 5);
}

TENSORPOD_HOST_DEVICE void arithmetic(int* data) {
  const auto one = static_cast<float>(data[0] + 1);
  check_real<c10::Half>(one);
  check_real<c10::BFloat16>(one);
  check_real<c10::Float8_e4m3fn>(one);
  check_real<c10::Float8_e4m3fnuz>(one);
  check_real<c10::Float8_e5m2>(one);
  check_real<c10::Float8_e5m2fnuz>(one);
  check_real<c10::Float8_e8m0fnu>(one);
  check_complex<float>(one);
  check_complex<double>(one);
}

}  // namespace

int main(int argc, char** argv) {
  CASE(arithmetic);
  return 2;
}
