"""C++ value rules on one thread, against torch expressions and against just reading the tensors."""

from pathlib import Path
from typing import Any

import torch

import tensorpod
from harness import interleave, print_table

SOURCES = Path(__file__).parent / "values"


def cases(module: Any, n: int) -> dict[str, tuple[Any, str]]:
    """A valid struct, and its rules as torch expressions on `s`."""
    return {
        "`0 <= start`, `0 <= size`, `start + size <= total`": (
            module.Ranges(start=torch.arange(n), size=torch.ones(n, dtype=torch.int64), total=n),
            "bool((s.start >= 0).all() and (s.size >= 0).all() and (s.start + s.size <= "
            "s.total).all())",
        ),
        "`0 <= index < rows`, `finite(weight)`, 32-bit": (
            module.Indices(index=torch.arange(n, dtype=torch.int32), weight=torch.rand(n), rows=n),
            "bool(((s.index >= 0) & (s.index < s.rows)).all() and s.weight.isfinite().all())",
        ),
        "`sorted(offsets)` and both ends": (
            module.Offsets(offsets=torch.arange(n + 1), total=n),
            "bool(s.offsets[0] == 0 and (s.offsets[:-1] <= s.offsets[1:]).all() and "
            "s.offsets[-1] <= s.total)",
        ),
    }


def main() -> None:
    module = tensorpod.build.load(SOURCES / "ranges.yaml", [SOURCES / "ranges.cpp"])
    threads, rows = torch.get_num_threads(), []
    torch.set_num_threads(1)
    for n in (10**6, 10**7):
        for rules, (struct, expression) in cases(module, n).items():
            tensors = torch.utils._pytree.tree_leaves(struct)
            names = {"s": struct, "tensors": tensors, **vars(module.native)}
            # The reading runs twice, so that neither it nor the rules follow torch's temporaries.
            timed = {
                "torch": expression,
                "warm": "read_all(tensors)",
                "read": "read_all(tensors)",
                "ours": "validate(s)",
            }
            theirs, _, read, ours = interleave(timed, names, rounds=20).values()
            rows.append(
                (
                    rules,
                    f"{n:.0e}",
                    f"{ours * 1e3:.2f}",
                    f"{theirs / ours:.1f}",
                    f"{ours / read:.2f}",
                )
            )
    torch.set_num_threads(threads)
    header = ["Rules", "Elements", "ms", "Times as fast as torch", "Times the reading"]
    print_table("Value rules, one thread", header, rows)


if __name__ == "__main__":
    main()
