"""How long nvcc takes over one kernel, with the POD's header and with torch/extension.h."""

import shutil
import subprocess
import sysconfig
from functools import partial

from torch.utils import cpp_extension

from harness import BUILD, ROOT, print_table, seconds_of

FOLDER = BUILD / "cuda_compile_time"
COMMAND = [
    *("nvcc", "-std=c++20", "-O2", "-arch=sm_80", "--expt-relaxed-constexpr", "-c", "kernel.cu"),
    *(f"-I{path}" for path in (ROOT / "generated", ROOT / "csrc" / "include")),
    *(
        flag
        for path in (*cpp_extension.include_paths(), sysconfig.get_path("include"))
        for flag in ("-isystem", path)
    ),
]

WITH_POD = """\
#include "index.h"
__global__ void ends(voxels::Index index, int64_t* out) {
  const int64_t i = threadIdx.x;
  if (i < index.n) out[i] = index.start_view()(i) + index.size_view()(i);
}
"""
WITH_TORCH = """\
#include <torch/extension.h>
using Accessor = at::PackedTensorAccessor64<int64_t, 1>;
__global__ void ends(Accessor start, Accessor size, int64_t* out) {
  const int64_t i = threadIdx.x;
  if (i < start.size(0)) out[i] = start[i] + size[i];
}
"""


def compile_seconds(source: str) -> float:
    (FOLDER / "kernel.cu").write_text(source)
    return seconds_of(partial(subprocess.run, COMMAND, cwd=FOLDER, check=True))


def main() -> None:
    if not shutil.which("nvcc"):
        print("Skipping the CUDA compile times: nvcc is not installed.")
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    # The slow file is compiled once, between two compilations of the fast one.
    before, with_torch, after = map(compile_seconds, (WITH_POD, WITH_TORCH, WITH_POD))
    with_pod = (before + after) / 2
    rows = [
        [header, f"{seconds:.1f}", f"{seconds / with_pod:.1f}"]
        for header, seconds in [("index.h", with_pod), ("torch/extension.h", with_torch)]
    ]
    print_table("Compiling one kernel with nvcc", ["Header", "Seconds", "Times as long"], rows)


if __name__ == "__main__":
    main()
