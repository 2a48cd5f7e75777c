"""The device-safe layer: the same C++ bodies on the host and in a kernel."""

import functools
import signal
import subprocess
from pathlib import Path

import pytest

from toolchain import INCLUDE, NVCC, SANITIZERS, TORCH_HEADERS, WARNINGS, program, run

HERE = Path(__file__).parent
CHECKED = "-DTENSORPOD_BOUNDS_CHECK"
CASES = [
    "contiguous",
    "strided",
    "read_only",
    "constants",
    "integer_types",
    "ranks",
    "empty",
    "meaningless_strides",
    "batch",
    "strided_batch",
    "batch_ranks",
]
MISTAKES = {
    "past_the_end": "coordinate 4 is out of range for axis 1 of extent 4, in a view of rank 3",
    "negative": "coordinate -1 is out of range for axis 0 of extent 2",
    "chained": "coordinate 3 is out of range for axis 0 of extent 3, in a view of rank 1",
    "subscript": "coordinate 3 is out of range for axis 2 of extent 3",
    "bad_axis": "axis 3 is out of range for a view of rank 3",
    "fixed_extent": "extent 4 was given for axis 2, where the view holds 3",
    "negative_extent": "extent -2 of axis 0 is negative",
    "fixed_stride": "stride 4 was given for axis 1, where the view holds 3",
    "wide_coordinate": "coordinate 4294967296 is out of range for axis 0 of extent 4",
    "wide_extent": "extent 4294967296 was given for axis 0, where the view holds 0",
    "wide_count": "4294967296 is not a size for a batch with 32-bit indices",
    "bad_member": "member 1 is out of range for a batch of size 1",
    "inside_member": "coordinate 2 is out of range for axis 0 of extent 2",
}
MISUSES = {
    "View<int, AnyShape<2>>(data)": "needs its extents",
    "View<int, AnyShape<1>, AnyStrides<1>>(data, {2})": "needs its strides",
    "View<int, Shape<2, 2>>(data)(1)": "one coordinate per axis",
    "View<int, Shape<2>>(data).ptr(1, 1)": "more coordinates than axes",
    "View<int, Shape<2>>(data)(1.5)": "must be integers",
    "View<int, Shape<2, 2>, Strides<1>>()": "one entry per axis",
    "View<int, Shape<shared>>()": "an extent of a View",
    "View<int, Shape<2>, Contiguous, unsigned>()": "int32_t or int64_t",
    "Batch<int, Shape<shared>>(data, 1)": "needs its shared extents",
}
BUILDS = pytest.mark.parametrize("checked", [False, True], ids=["plain", "checked"])


@functools.cache
def host_program(checked):
    flags = ["-std=c++17", *WARNINGS, "-Wconversion", "-Wshadow", *SANITIZERS]
    name = "views_checked" if checked else "views"
    return program(name, HERE / "indexing.cpp", flags + [CHECKED] * checked)


def with_nvcc(name, source, flags):
    strict = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
    flags = ["-x", "cu", "-std=c++17", "--extended-lambda", *strict, *flags]
    return program(name, HERE / source, flags, compiler=NVCC)


@functools.cache
def cuda_program(checked):
    name = "views_checked_cuda" if checked else "views_cuda"
    return with_nvcc(name, "indexing.cpp", [CHECKED] * checked)


@functools.cache
def cuda_elements():
    # c10::complex's operators are constexpr, but not marked __device__.
    return with_nvcc("elements_cuda", "elements.cpp", [*TORCH_HEADERS, "--expt-relaxed-constexpr"])


def attempt(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@BUILDS
@pytest.mark.parametrize("case", CASES)
def test_indexing_on_the_host(case, checked):
    run(host_program(checked), case)


@pytest.mark.nvcc
@BUILDS
def test_nvcc_builds_the_kernels_without_warnings(checked):
    for case in CASES:
        run(cuda_program(checked), case)


@pytest.mark.gpu
@BUILDS
@pytest.mark.parametrize("case", CASES)
def test_indexing_in_a_kernel(case, checked):
    run(cuda_program(checked), case, "device")


@pytest.mark.parametrize("case", MISTAKES)
def test_checked_build_stops_the_host(case):
    done = attempt(host_program(True), case)
    assert done.returncode == -signal.SIGABRT
    assert f"tensorpod: {MISTAKES[case]}" in done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("case", MISTAKES)
def test_checked_build_stops_a_kernel(case):
    done = attempt(cuda_program(True), case, "device")
    assert done.returncode == 1
    assert f"tensorpod: {MISTAKES[case]}" in done.stdout


@pytest.mark.parametrize("expression", MISUSES)
def test_misuse_does_not_compile_and_says_why(expression):
    source = (
        "#include <tensorpod/batch.h>\nusing namespace tensorpod;\n"
        f"auto f(int* data) {{ return {expression}; }}"
    )
    done = attempt("c++", "-std=c++17", f"-I{INCLUDE}", "-fsyntax-only", "-xc++", "-", input=source)
    assert done.returncode != 0
    assert MISUSES[expression] in done.stderr


def test_torch_element_types_need_no_torch_library():
    flags = ["-std=c++17", *WARNINGS, *TORCH_HEADERS]
    run(program("elements", HERE / "elements.cpp", flags), "arithmetic")


@pytest.mark.nvcc
def test_nvcc_builds_kernels_on_torch_element_types():
    run(cuda_elements(), "arithmetic")


@pytest.mark.gpu
def test_torch_element_types_in_a_kernel():
    run(cuda_elements(), "arithmetic", "device")
