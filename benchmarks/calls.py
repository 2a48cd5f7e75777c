"""The cost of one call with 20 tensors, of a list's members, and of building the dataclass."""

import importlib.util
import runpy
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

import tensorpod
from harness import BUILD, interleave, print_table

SOURCES = Path(__file__).parent / "crossing"
NAMES = [f"f{i}" for i in range(20)]
SPREAD = ", ".join(f"struct.{name}" for name in NAMES)
KEYWORDS = ", ".join(f"{name}={name}" for name in NAMES)


def by_hand(name: str, *more_sources: Path, includes: tuple[Path, ...] = ()) -> Any:
    (BUILD / name).mkdir(parents=True, exist_ok=True)
    return cpp_extension.load(
        name,
        [str(source) for source in (SOURCES / f"{name}.cpp", *more_sources)],
        extra_cflags=["-O2", "-fvisibility=hidden", "-fno-strict-aliasing"],
        extra_include_paths=list(map(str, includes)),
        build_directory=str(BUILD / name),
    )


def other_libraries() -> dict[str, Any]:
    """Those of the optional dependencies that are installed."""
    functions = {}
    if importlib.util.find_spec("nanobind"):
        import nanobind

        root = Path(nanobind.include_dir()).parent
        includes = (root / "include", root / "ext" / "robin_map" / "include")
        module = by_hand("with_nanobind", root / "src" / "nb_combined.cpp", includes=includes)
        functions["nanobind"] = module.positional
    if importlib.util.find_spec("tvm_ffi"):
        import tvm_ffi.cpp

        folder = str(BUILD / "with_tvm_ffi")
        sources = [str(SOURCES / "with_tvm_ffi.cpp")]
        module = tvm_ffi.cpp.load("with_tvm_ffi", sources=sources, build_directory=folder)
        functions["tvm_ffi"] = module.positional
    return functions


def one_call(module: Any, baselines: Any, tensors: dict[str, torch.Tensor]) -> None:
    others = other_libraries()
    names = {
        "struct": module.Twenty(**tensors),
        "subclassed": type("Subclass", (module.Twenty,), {})(**tensors),
        "fields": tensors,
        "with_n": {**tensors, "n": torch.tensor(5)},
        "held": baselines.Held(*tensors.values()),
        "operator": torch.ops.tensorpod_baselines.positional.default,
        **vars(baselines),
        **vars(module.native),
        **others,
    }
    cases = {
        "an empty pybind11 function": "empty()",
        "**tensorpod: borrowed POD**": "borrow(struct)",
        "tensorpod: borrowed POD, from a subclass": "borrow(subclassed)",
        "tensorpod: owner": "own(struct)",
        "tensorpod: borrowed POD, from a dict": "borrow(fields)",
        "a bound C++ class, checked": "from_class(held)",
        "20 positional tensors, checked": f"positional({SPREAD})",
        "a dict as `unordered_map`, unchecked": "from_dict(with_n)",
        "`torch.ops`, checked": f"operator({SPREAD})",
        **{f"{name}, checked": f"{name}({SPREAD})" for name in others},
    }
    seconds = interleave(cases, names, rounds=300, seconds=0.001)
    empty, ours, *_ = seconds.values()
    rows = [
        (n, f"{s * 1e9:,.0f}", f"{s / empty:.1f}", f"{s / ours:.1f}") for n, s in seconds.items()
    ]
    print_table(
        "One call, 20 int64 tensors", ["Route", "ns", "Empty calls", "Borrowed calls"], rows
    )


def list_members(module: Any, baselines: Any) -> None:
    rows = []
    for count in (100, 10_000):
        struct = module.Rows(rows=[torch.zeros(1 + i % 7, dtype=torch.int64) for i in range(count)])
        names = {"ours": module.native.rows, "theirs": baselines.rows, "struct": struct}
        cases = {"ours": "ours(struct)", "theirs": "theirs(struct.rows)"}
        ours, theirs = interleave(cases, names, rounds=300, seconds=0.001).values()
        rows.append(
            (
                count,
                f"{ours / count * 1e9:.1f}",
                f"{theirs / count * 1e9:.1f}",
                f"{ours / theirs:.2f}",
            )
        )
    header = ["Members", "tensorpod, checked", "`std::vector<at::Tensor>`, unchecked", "Ratio"]
    print_table("A list, ns per member", header, rows)


def construction(module: Any, tensors: dict[str, torch.Tensor]) -> None:
    if not importlib.util.find_spec("tensordict"):
        print("\nBuilding the class: skipped, since tensordict is not installed")
        return
    from tensordict import tensorclass

    theirs = tensorclass(
        type("Theirs", (), {"__annotations__": dict.fromkeys(NAMES, torch.Tensor)})
    )
    # A second copy of the class, which no extension has met.
    alone = runpy.run_path(module.__file__)["Twenty"]
    names = {**tensors, "Ours": module.Twenty, "Alone": alone, "Theirs": theirs}
    cases = {
        "tensorpod, once an instance has crossed into C++": f"Ours({KEYWORDS})",
        "tensorpod, in Python alone": f"Alone({KEYWORDS})",
        "`tensorclass`, unchecked": f"Theirs({KEYWORDS})",
    }
    seconds = interleave(cases, names, rounds=300, seconds=0.001)
    rows = [(name, f"{s * 1e6:.1f}") for name, s in seconds.items()]
    print_table("Building the class, 20 tensors", ["Class", "µs"], rows)


def main() -> None:
    module = tensorpod.build.load(SOURCES / "twenty.yaml", [SOURCES / "converters.cpp"])
    baselines = by_hand("baselines")
    tensors = {name: torch.zeros(5, dtype=torch.int64) for name in NAMES}
    one_call(module, baselines, tensors)
    list_members(module, baselines)
    construction(module, tensors)


if __name__ == "__main__":
    main()
