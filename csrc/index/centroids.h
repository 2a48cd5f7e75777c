// The mean point of each cell. It is not in the schema: bindings.cpp binds it by hand.
#pragma once

#include "index.h"

namespace voxels {

using Centroids = tensorpod::View<float, tensorpod::Shape<tensorpod::dynamic, 3>>;

void centroids_cpu(const Index& index, Centroids out);
void centroids_cuda(const Index& index, Centroids out, tensorpod::Stream stream);

TENSORPOD_HOST_DEVICE inline void average_cell(const Index& index, Centroids out, int64_t cell) {
  const int64_t begin = index.first_point[cell];
  const int64_t end = index.first_point[cell + 1];
  for (int axis = 0; axis < 3; ++axis) {
    double sum = 0;
    for (int64_t point = begin; point < end; ++point) sum += index.points_view()(point, axis);
    out(cell, axis) = static_cast<float>(sum / static_cast<double>(end - begin));
  }
}

}  // namespace voxels
