import math
import runpy

import pytest
import torch

import toolchain
from tensorpod import ValidationError

DEMO = runpy.run_path(toolchain.ROOT / "examples" / "ray_segments" / "demo.py")


@pytest.fixture(scope="module")
def module():
    return toolchain.extension("example-rays", DEMO["SCHEMA"], DEMO["SOURCES"], ["-O0"])


@pytest.fixture
def segments(module):
    return module.native.sample(torch.tensor([[0, 1], [2, 2], [math.nan, 1], [3, 3.25]]), 0.5)


def test_cpp_returns_the_dataclass(module, segments):
    assert type(segments.validate()) is module.RaySegments
    assert (segments.rays, segments.e) == (4, 5)
    assert segments.vals.tolist() == [0, 0.5, 1, 3, 3.25]
    assert segments.chunk_starts.tolist() == [0, 3, 3, 3]
    assert segments.chunk_cnts.tolist() == [3, 0, 0, 2]
    assert segments.ray_indices.tolist() == [0, 0, 0, 3, 3]
    assert segments.is_left.tolist() == [True, True, False, True, False]
    assert segments.is_right.tolist() == [False, True, True, False, True]
    assert segments.is_valid is None


def test_without_rays_the_chosen_fields_are_empty_and_present(module):
    segments = module.native.sample(torch.empty(0, 2), 1).validate()
    assert segments.ray_indices.shape == (0,)
    assert segments.is_valid is None


@pytest.mark.parametrize(
    ("field", "values", "rule"),
    [
        ("chunk_cnts", [3, 0, 0, 3], r"sum\(chunk_cnts\) == e"),
        ("chunk_starts", [0, 3, 2, 3], r"chunk_starts\[1:\] =="),
        ("ray_indices", [0, 0, 0, 3, 4], "ray_indices < rays"),
    ],
)
def test_inconsistent_segments_are_refused(segments, field, values, rule):
    with pytest.raises(ValidationError, match=rule):
        segments.replace(**{field: torch.tensor(values)}).validate()


@pytest.mark.parametrize(
    ("near_far", "step", "message"),
    [([[0.0, 1.0]], 0, "positive"), ([[0, math.inf]], 1, "million"), ([[0, 1]], 1, "float32")],
)
def test_bad_rays_are_refused(module, near_far, step, message):
    with pytest.raises(ValueError, match=message):
        module.native.sample(torch.tensor(near_far), step)


def test_the_demo_prints_each_rays_edges(module, capsys):
    DEMO["show"](module)
    assert "edges: [[0.0, 0.5, 1.0], [], [3.0, 3.5, 3.75]]" in capsys.readouterr().out
