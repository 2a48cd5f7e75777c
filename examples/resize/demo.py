"""Resizes a list of images in one launch. Run it with `python examples/resize/demo.py`."""

from pathlib import Path
from types import ModuleType

import torch

import tensorpod.build

HERE = Path(__file__).parent
SCHEMA = HERE / "resize.yaml"
SOURCES = [HERE / "cpu.cpp", HERE / "cuda.cu"]


def show(module: ModuleType) -> None:
    sizes = [(480, 640), (333, 500), (64, 48)]
    images = [torch.randint(256, (h, w, 3), dtype=torch.uint8) for h, w in sizes]
    batch = module.resize(images, height=224, width=224)
    print(f"{sizes} -> {list(batch.shape)}")


if __name__ == "__main__":
    show(tensorpod.build.load(SCHEMA, SOURCES))
