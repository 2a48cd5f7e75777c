"""What a function does without its extension."""

import runpy
import sys

import pytest
import torch
from torch._subclasses import FakeTensorMode

import toolchain
from tensorpod import ValidationError


def test_call_says_how_to_build(module, scene):
    for light in (torch.ones(2, 1), torch.ones(2, 1, requires_grad=True)):
        with pytest.raises(ImportError, match=r"not built; run `tensorpod build scene\.yaml"):
            module.shade(scene.grid, light)


def test_meta_tensors_give_shapes_and_gradients(module, scene):
    light = torch.ones(2, 5, device="meta", requires_grad=True)
    color, depth = module.shade(scene.grid.to("meta"), light)
    assert (color.shape, color.stride(), depth.shape) == ((2, 5), (8, 1), (6,))
    color.sum().backward()
    assert color.is_meta and light.grad.shape == (2, 5)


def test_meta_tensors_are_checked(module, scene):
    with pytest.raises(ValidationError, match=r"shade\.light: expected shape \[grid\.n, c\]"):
        module.shade(scene.grid.to("meta"), torch.ones(3, 5, device="meta"))


def test_fake_results_are_on_the_device_of_the_arguments(module):
    with FakeTensorMode():
        grid = module.Grid.empty(n=4, device="cuda", T=torch.bfloat16)
        color, _ = module.shade(grid, torch.empty(4, 2, device="cuda", dtype=torch.bfloat16))
    assert (color.device.type, color.dtype, color.shape) == ("cuda", torch.bfloat16, (4, 2))


EDITED = """
functions:
  widen:
    device: any
    args:
      x: float32[n]
    returns:
      out: float32[n, {width}]
    grad: [x]
"""


def test_each_version_of_an_edited_schema_has_its_operator(tmp_path):
    functions = []
    for width in (2, 3, 2):
        schema = tmp_path / "edited.yaml"
        schema.write_text(EDITED.format(width=width))
        toolchain.run(sys.executable, "-m", "tensorpod", "generate", schema, "-o", tmp_path)
        functions.append(runpy.run_path(str(tmp_path / "edited.py"))["widen"])
    x = torch.ones(4, device="meta", requires_grad=True)
    results = [widen(x) for widen in functions]
    assert [result.shape[1] for result in results] == [2, 3, 2]
    assert torch.autograd.grad(torch.cat(results, 1).sum(), x)[0].shape == (4,)
