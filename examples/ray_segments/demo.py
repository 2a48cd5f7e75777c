"""Gets a RaySegments from C++. Run it with `python examples/ray_segments/demo.py`."""

from pathlib import Path
from types import ModuleType

import torch

import tensorpod.build

HERE = Path(__file__).parent
SCHEMA = HERE.parent.parent / "schema" / "ray_segments.yaml"
SOURCES = [HERE / "sample.cpp"]


def show(ray_segments: ModuleType) -> None:
    near_far = torch.tensor([[0.0, 1.0], [2.0, 2.0], [3.0, 3.75]])
    segments = ray_segments.native.sample(near_far, step=0.5).validate()
    print(segments)
    print("edges:", [chunk.tolist() for chunk in segments.vals.split(segments.chunk_cnts.tolist())])


if __name__ == "__main__":
    show(tensorpod.build.load(SCHEMA, SOURCES))
