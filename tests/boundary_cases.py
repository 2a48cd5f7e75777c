"""Valid structs of tests/boundary/boundary.yaml, and the ways to get a verdict on broken ones."""

import importlib.util
import sys
from pathlib import Path

import torch

import tensorpod


def python_only(module):
    """A copy of a generated module that never meets C++, so its verdicts are Python's own."""
    name = f"{module.__name__}_python_only"
    folder = Path(module.__file__).parent.with_name(name)
    folder.mkdir(exist_ok=True)
    path = folder / f"{name}.py"
    path.write_text(Path(module.__file__).read_text())
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = copy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return copy


def unchecked(cls, fields):
    """An instance as it would be if its tensors had changed after it was built."""
    struct = object.__new__(cls)
    for name, parameter in cls.__signature__.parameters.items():
        object.__setattr__(struct, name, fields.get(name, parameter.default))
    return struct


def verdict(action, *arguments, **keywords):
    try:
        action(*arguments, **keywords)
    except tensorpod.ValidationError as error:
        return str(error)
    return "valid"


def segments(**changes):
    return {
        "start": torch.tensor([0, 2, 3, 7]),
        "size": torch.tensor([2, 1, 4, 2]),
        "total": 9,
        "hits": torch.zeros(5, 3, dtype=torch.int32),
        **changes,
    }


def mixed(**changes):
    images = [torch.arange(h * 12, dtype=torch.uint8).view(h, 2, 6) for h in (1, 3)]
    return {
        "segments": segments(),
        "values": torch.arange(2 * 1 * 9 * 6.0).view(2, 1, 9, 6),
        "images": images,
        **changes,
    }


def assert_same(a, b):
    """Of two structs."""
    assert repr(a) == repr(b)
    leaves = [torch.utils._pytree.tree_leaves(struct) for struct in (a, b)]
    torch.testing.assert_close(*leaves, rtol=0, atol=0)
