#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/dtype.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/function.h>

#include <array>

#include "fields.h"

namespace {

const void* checked(const tvm::ffi::TensorView& tensor, const tvm::ffi::TensorView& first) {
  const DLDataType int64{kDLInt, 64, 1};
  TVM_FFI_ICHECK(tensor.dtype() == int64 && tensor.ndim() == 1 && tensor.size(0) == first.size(0) &&
                 tensor.IsContiguous() &&
                 tensor.device().device_type == first.device().device_type);
  return tensor.data_ptr();
}

#define PARAMETER(field) tvm::ffi::TensorView field
#define CHECKED(field) checked(field, f0)

void positional(EACH_FIELD(PARAMETER)) { consume(std::array{EACH_FIELD(CHECKED)}); }

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(positional, positional);
