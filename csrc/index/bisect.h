// Binary search for host and device. std::lower_bound is for the host only.
#pragma once

#include <tensorpod/device.h>

#include <cstdint>

namespace voxels {

// The first position in [begin, end) whose value is at least `wanted`, or `end`. It stays in that
// range even if the values are not sorted.
template <class T>
TENSORPOD_HOST_DEVICE int64_t bisect(const T* values, int64_t begin, int64_t end, T wanted) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (values[middle] < wanted) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

}  // namespace voxels
