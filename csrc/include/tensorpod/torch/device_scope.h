// DeviceScope: torch's device guard and current stream, without CUDA's headers or libraries.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <tensorpod/device.h>

namespace tensorpod {

namespace detail {

inline c10::Device to_torch(Device device) {
  if (device.is_cpu()) return {c10::DeviceType::CPU};
  return {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(device.index)};
}

inline c10::Stream current_stream(Device cuda) {
  return c10::impl::VirtualGuardImpl(c10::DeviceType::CUDA).getStream(to_torch(cuda));
}

}  // namespace detail

// Makes a CUDA device current until the scope ends. Does nothing for the CPU.
class DeviceScope {
 public:
  [[nodiscard]] explicit DeviceScope(Device device) : device_(device) {
    if (device.is_cuda()) guard_.reset_device(detail::to_torch(device));
  }

  // torch's current stream on the device, as of this call. Null on the CPU.
  Stream stream() const {
    if (device_.is_cpu()) return {};
    return Stream(detail::current_stream(device_).native_handle());
  }

 private:
  Device device_;
  c10::OptionalDeviceGuard guard_;
};

}  // namespace tensorpod
