// All of the libtorch layer that generated headers need.
#pragma once

#include <tensorpod/torch/device_scope.h>
#include <tensorpod/torch/empty.h>
#include <tensorpod/torch/files.h>
#include <tensorpod/torch/owner.h>
