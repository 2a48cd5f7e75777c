"""An extension with torch's own build. First: tensorpod generate segments.yaml -o generated"""

from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

import tensorpod

setup(
    name="legacy",
    ext_modules=[
        CppExtension(
            "legacy",
            ["from_dict.cpp", "from_arguments.cpp"],
            include_dirs=[tensorpod.get_include(), str(Path("generated").resolve())],
            extra_compile_args=["-std=c++20"],  # torch 2.13 and newer add this themselves.
        )
    ],
    cmdclass={"build_ext": BuildExtension},
)
