"""An extension with its own setup.py and torch/extension.h adopts tensorpod."""

import os
import shutil
import sys

from tensorpod._cli import main
from toolchain import ROOT, run


def test_two_include_paths_are_enough(tmp_path):
    project = shutil.copytree(ROOT / "examples" / "migration", tmp_path / "legacy")
    assert main(["generate", str(project / "segments.yaml"), "-o", str(project / "generated")]) == 0
    quickly = os.environ | {"CFLAGS": "-O0 -g0", "CXXFLAGS": "-O0 -g0"}
    run(sys.executable, "setup.py", "build_ext", "--inplace", cwd=project, env=quickly)
    assert run(sys.executable, "run.py", cwd=project).splitlines() == [
        "3 3",
        "[2.0, 18.0] [2.0, 18.0]",
        "Segments.size: expected shape [n] = [2] (n is set by Segments.start), got [1]",
    ]
