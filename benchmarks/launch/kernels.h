// One small kernel, given its 20 tensors in two ways.
#pragma once

#include <ATen/core/TensorAccessor.h>

#include <array>

#include "launch.h"

using Accessor = at::PackedTensorAccessor64<int64_t, 1>;
constexpr size_t kTensors = 20;

void launch_pod(const pods::launch::Twenty& twenty, tensorpod::Stream stream);
void launch_accessors(const std::array<Accessor, kTensors>& accessors, tensorpod::Stream stream);
