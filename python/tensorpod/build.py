"""Builds a schema's extension from a script, a notebook or a setup.py."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from types import ModuleType

__all__ = ["load"]

_Path = str | PathLike[str]


def load(
    schema: _Path,
    sources: Iterable[_Path],
    *,
    flags: Iterable[str] = (),
    cuda_flags: Iterable[str] = (),
) -> ModuleType:
    """Generate and compile in a cache, and return the generated module.

    Call it again after an edit: only what changed is compiled, and the earlier module keeps working.
    `flags` go to the C++ compiler and the linker, `cuda_flags` to nvcc.
    """
    from tensorpod._load import load_cached

    _require_lists(sources=sources, flags=flags, cuda_flags=cuda_flags)
    return load_cached(Path(schema), [*map(Path, sources)], [*flags], [*cuda_flags])


def _require_lists(**arguments: object) -> None:
    for name, value in arguments.items():
        if isinstance(value, str | PathLike):
            raise TypeError(f"{name}: expected a list, got {value!r}; put it in brackets")
