"""Files that an earlier release generated work with today's runtimes.

generated1/test_frozen.py runs as well, as any user's committed test file would.
"""

import shutil
import sysconfig
from pathlib import Path

import pytest
import torch

import tensorpod
from tensorpod._v1_testing import import_beside
from tensorpod_codegen.fingerprint import struct_fingerprint
from tensorpod_codegen.parser import load_schema
from toolchain import TORCH_HEADERS, TORCH_LIBRARIES, WARNINGS, program

FROZEN = Path(__file__).parent / "generated1"


@pytest.fixture(scope="module")
def frozen():
    flags = ["-std=c++20", "-shared", "-fPIC", *WARNINGS, *TORCH_HEADERS]
    flags += ["-isystem", sysconfig.get_path("include")]
    libraries = [*TORCH_LIBRARIES, "-ltorch_python"]
    library = program("frozen_native.so", FROZEN / "binding.cpp", flags, libraries)
    return import_beside(shutil.copy(FROZEN / "frozen.py", library.parent), "frozen")


@pytest.fixture
def outer(frozen):
    inner = frozen.Inner(offsets=torch.tensor([0, 1, 3], dtype=torch.int32), sign="minus")
    rows = [torch.zeros(2, 5, dtype=torch.uint8)]
    return frozen.Outer(inner=inner, rows=rows, hits=torch.zeros(2, dtype=torch.int64))


def test_structs_cross_and_are_checked(frozen, outer):
    assert frozen.native.half(outer) == outer.half == 3
    assert repr(frozen.native.validated(outer)) == repr(outer)
    outer.rows[0][1, 4] = 200
    for validate in (frozen.native.validated, frozen.Outer.validate):
        with pytest.raises(tensorpod.ValidationError, match=r"in rows\[0\] at \[1, 4\]"):
            validate(outer)


def test_functions_have_gradients(frozen, outer):
    x = torch.ones(2, requires_grad=True)
    frozen.signed_copy(outer.inner, x).sum().backward()
    assert x.grad.tolist() == [-1, -1]


def test_the_schema_keeps_its_fingerprints(frozen):
    for struct in load_schema(FROZEN / "frozen.yaml").structs:
        assert struct_fingerprint(struct) == getattr(frozen, struct.name).__tensorpod__[1]
