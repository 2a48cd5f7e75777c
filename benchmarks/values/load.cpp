// load ROUTE PATH: loads a file of int64 tensors, reads every byte, and prints the seconds taken,
// the growth of the peak resident memory in bytes, and the sum of the elements.
#include <ATen/core/ivalue.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <numeric>

#include "ranges_torch.h"

namespace {

std::vector<at::Tensor> load_with_libtorch(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  std::vector<at::Tensor> tensors;
  for (const auto& entry : torch::jit::pickle_load(bytes).toGenericDict()) {
    if (entry.value().isTensor()) tensors.push_back(entry.value().toTensor());
  }
  return tensors;
}

std::vector<at::Tensor> load_with_tensorpod(const std::string& path, bool mmap) {
  const auto ranges = pods::ranges::RangesTensors::load(path, {.mmap = mmap});
  return {ranges.start, ranges.size};
}

long long status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  long long kibibytes = 0;
  while (status >> word && word != key) continue;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception should end the benchmark
int main(int /*argc*/, char** argv) {
  const std::string route = argv[1], path = argv[2];
  const long long before = status_bytes("VmRSS:");
  const auto start = std::chrono::steady_clock::now();

  const std::vector<at::Tensor> tensors =
      route == "baseline" ? load_with_libtorch(path) : load_with_tensorpod(path, route == "mmap");
  long long sum = 0;
  for (const at::Tensor& tensor : tensors) {
    const int64_t* const data = tensor.const_data_ptr<int64_t>();
    sum = std::accumulate(data, data + tensor.numel(), sum);
  }

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%f %lld %lld\n", seconds.count(), status_bytes("VmHWM:") - before, sum);
}
