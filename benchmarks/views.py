"""What indexing through views costs, in instructions, against raw pointers and ATen's accessors.

Nothing is timed and no GPU is needed: nvcc prints the PTX, and callgrind counts on the CPU.
"""

import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from torch.utils import cpp_extension

from harness import BUILD, ROOT, print_table

FOLDER = BUILD / "views"
SOURCE = Path(__file__).with_name("views_kernels.cu")
FLAGS = [
    "-std=c++20",
    f"-I{ROOT / 'csrc' / 'include'}",
    *(flag for path in cpp_extension.include_paths() for flag in ("-isystem", path)),
]

# The kernels on raw pointers, views and accessors. An accessor has one type for all layouts.
KERNELS = {
    "1-D": ("line_raw", "line_view", "line_accessor"),
    "[h, w, 3]": ("image_raw", "image_view", "image_accessor"),
    "[h, w, 3] as v[y][x][c]": ("image_raw", "image_chained", "image_accessor"),
    "[h, w, 3], 32-bit": ("image32_raw", "image32_view", "image_accessor"),
    "[h, w, 3], 32-bit, as v[y][x][c]": ("image32_raw", "image32_chained", "image_accessor"),
    "run-time strides": ("strided_raw", "strided_view", "image_accessor"),
    "run-time strides, 32-bit": ("strided32_raw", "strided32_view", "image_accessor"),
    "batch of [_, _, 3]": ("batch_raw", "batch_view", None),
}
HEADER = ["Layout", "Raw pointers", "Views", "packed_accessor64"]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, cwd=FOLDER)


def cells(counts: Mapping[str, int], kernels: tuple[str | None, ...]) -> list[str]:
    return [f"{counts[name]:,}" if name else "-" for name in kernels]


def on_gpu() -> None:
    run("nvcc", *FLAGS, "-arch=sm_80", "--expt-relaxed-constexpr", "-ptx", SOURCE, "-o", "out.ptx")
    ptx = (FOLDER / "out.ptx").read_text()
    instructions, sizes = {}, {}
    for name, size, body in re.findall(r"\.entry (\w+)\(.*?\[(\d+)\]\s*\)(.*?)\n}", ptx, re.DOTALL):
        instructions[name] = len(re.findall(r"^\s+[@a-z].*;$", body, re.MULTILINE))
        sizes[name] = int(size)
    for title, counts in [("PTX instructions", instructions), ("Bytes of parameters", sizes)]:
        rows = [[layout, *cells(counts, kernels)] for layout, kernels in KERNELS.items()]
        print_table(f"{title} in a CUDA kernel", HEADER, rows)


def executed(program: Path, function: str) -> int:
    options = ["-q", "--tool=callgrind", "--callgrind-out-file=counts"]
    run("valgrind", *options, f"--toggle-collect={function}", program)
    return int(re.findall(r"^totals: (\d+)", (FOLDER / "counts").read_text(), re.MULTILINE)[0])


def on_cpu(level: str) -> None:
    program = FOLDER / "kernels"
    run("c++", *FLAGS, level, "-x", "c++", SOURCE, "-o", program)
    names = {name for kernels in KERNELS.values() for name in kernels if name}
    counts = {name: executed(program, name) for name in names}
    rows = [
        [layout, *cells(counts, (raw, view, accessor)), f"{counts[view] / counts[raw] - 1:+.1%}"]
        for layout, (raw, view, accessor) in KERNELS.items()
    ]
    print_table(f"CPU instructions executed, {level}", [*HEADER, "Views against raw"], rows)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    if shutil.which("nvcc"):
        on_gpu()
    else:
        print("Skipping the PTX counts: nvcc is not installed.")
    if shutil.which("valgrind"):
        on_cpu("-O2")
        on_cpu("-O3")
    else:
        print("Skipping the CPU counts: valgrind is not installed.")


if __name__ == "__main__":
    main()
