"""Builds the program, hands it an Index in a file, and reads its result: python run.py BUILD_DIR"""

import subprocess
import sys
from pathlib import Path

import torch

import tensorpod

here, build = Path(__file__).resolve().parent, Path(sys.argv[1]).resolve()
settings = [f"-Dtensorpod_DIR={tensorpod.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
subprocess.run(["cmake", "-S", here, "-B", build, *settings], check=True)
subprocess.run(["cmake", "--build", build], check=True)

sys.path[:0] = [str(build / "generated"), str(here.parent / "index")]
from cloud_index import CloudIndex  # noqa: E402
from summary import Summary  # noqa: E402

cloud = torch.tensor([[0.0, 0.0, 0.0], [0.5, 0.5, 0.0], [4.0, 4.0, 4.0]])
CloudIndex.build([cloud], voxel=1.0).save(build / "index.pt")
subprocess.run([build / "centroids", build / "index.pt", build / "summary.pt"], check=True)
print(Summary.load(build / "summary.pt").centroids.tolist())
