// Loads an Index that Python saved, runs a kernel, and saves the result. No Python is linked.
#include <exception>
#include <iostream>

#include "centroids.h"
#include "index_torch.h"
#include "summary_torch.h"

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: centroids INDEX.pt SUMMARY.pt\n";
    return 2;
  }
  const auto tensors = voxels::IndexTensors::load(argv[1]);  // Checks structure and values.
  const voxels::Index index = tensors.pod();
  const auto summary = pods::summary::SummaryTensors::empty({.cells = index.cells});
  voxels::centroids_cpu(index, summary.pod().centroids_view());
  summary.save(argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
