import runpy

import pytest
import torch
from torch.nn.functional import interpolate

from tensorpod import ValidationError
from toolchain import ROOT

SIZES = [(37, 53), (1, 1), (16, 24), (5, 90), (64, 2)]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("size", [(16, 24), (1, 1), (75, 7)])
@pytest.mark.parametrize("channels", [1, 3])
def test_resize_equals_interpolate(resize_module, device, dtype, size, channels):
    torch.manual_seed(0)
    images = [torch.randint(256, (h, w, channels)).to(dtype) for h, w in SIZES]
    planes = [image.float().permute(2, 0, 1)[None] for image in images]
    expected = torch.cat([interpolate(one, size, mode="bilinear") for one in planes])
    out = resize_module.resize([image.to(device) for image in images], *size)
    # A position near 90 is rounded to 1e-5 in float32, and neighbours differ by up to 255.
    torch.testing.assert_close(out.cpu(), expected.permute(0, 2, 3, 1), atol=1e-2, rtol=0)


def test_an_empty_list_gives_an_empty_batch(resize_module):
    assert resize_module.resize([], 4, 5).shape == (0, 4, 5, 0)


def test_an_empty_image_gives_zeros(resize_module, device):
    images = [torch.ones(h, w, 3, device=device) for h, w in [(0, 4), (2, 2), (4, 0)]]
    out = resize_module.resize(images, 3, 3)
    assert [image.unique().tolist() for image in out] == [[0], [1], [0]]


@pytest.mark.parametrize(
    "wrong",
    [torch.ones(2, 2, 4), torch.ones(2, 2, 3).byte(), torch.ones(3, 2, 2).permute(1, 2, 0)],
    ids=["channels", "dtype", "strides"],
)
def test_a_wrong_image_is_named_by_position(resize_module, wrong):
    with pytest.raises(ValidationError, match=r"resize\.images\[2\]"):
        resize_module.resize([torch.ones(2, 2, 3), torch.ones(4, 1, 3), wrong], 3, 3)


def test_an_empty_target_is_refused(resize_module):
    with pytest.raises(ValidationError, match="height > 0"):
        resize_module.resize([torch.ones(2, 2, 3)], 0, 3)


def test_the_demo_resizes_its_images(resize_module, capsys):
    runpy.run_path(ROOT / "examples" / "resize" / "demo.py")["show"](resize_module)
    assert "-> [3, 224, 224, 3]" in capsys.readouterr().out
