"""What a call of a schema function costs: 20 tensors and an empty kernel."""

import torch

from harness import ROOT, interleave, print_table
from tensorpod.build import load

NAMES = [f"x{i}" for i in range(20)]
FLAT = ", ".join(f"s.{name}" for name in NAMES)


def register_baselines():
    """Fake kernels, and the two usual ways to give a hand-written kernel a gradient."""
    ops = torch.ops.by_hand

    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    def backward(ctx, gradient):
        return ops.column_backward.default(*ctx.saved_tensors, gradient.contiguous()), *[None] * 19

    def fake(first, *rest):
        return torch.empty_like(first)

    schema = f"({', '.join(f'Tensor {name}' for name in NAMES)}) -> Tensor"
    column = ops.column.default
    custom = torch.library.custom_op(
        "by_hand::custom", lambda *tensors: column(*tensors), mutates_args=(), schema=schema
    )
    custom.register_autograd(backward, setup_context=save)
    torch.library.register_autograd(ops.column_with_autograd.default, backward, setup_context=save)
    for operator in (ops.column, ops.column_with_autograd, ops.column_backward):
        torch.library.register_fake(operator.default, fake)
    return custom


def compare(title, cases, names):
    """The first case is ours."""
    times = interleave(cases, names, rounds=300, seconds=0.002)
    ours = next(iter(times.values()))
    rows = [(name, f"{time * 1e6:.2f}", f"{time / ours:.2f}") for name, time in times.items()]
    print_table(title, ["Route", "µs", "Relative to tensorpod"], rows)


def main():
    folder = ROOT / "benchmarks"
    module = load(folder / "functions_schema.yaml", [folder / "functions_kernels.cpp"])
    plain = module.Twenty(**{name: torch.ones(8) for name in NAMES})
    tracked = plain.replace(x0=torch.ones(8, requires_grad=True))
    module.nothing(plain)  # loads the extension, and with it the operators written by hand
    names = {
        "nothing": module.nothing,
        "column": module.column,
        "custom": register_baselines(),
        "hand_nothing": torch.ops.by_hand.nothing.default,
        "hand_column": torch.ops.by_hand.column.default,
        "hand_autograd": torch.ops.by_hand.column_with_autograd.default,
        "gradient": torch.ones(8),
        "grad": torch.autograd.grad,
    }
    ours, by_hand = "tensorpod", "C++ operator"
    with_autograd = "C++ operator with register_autograd"

    cases = {ours: "nothing(s)", by_hand: f"hand_nothing({FLAT})"}
    compare("Eager, no result", cases, {**names, "s": plain})
    cases = {ours: "column(s)", by_hand: f"hand_column({FLAT})"}
    compare("Eager, one result", cases, {**names, "s": plain})

    cases = {
        ours: "column(s)",
        "custom_op with register_autograd": f"custom({FLAT})",
        with_autograd: f"hand_autograd({FLAT})",
    }
    compare("Eager with gradients, forward", cases, {**names, "s": tracked})
    cases = {name: f"grad({call}, s.x0, gradient)" for name, call in cases.items()}
    compare("Eager with gradients, forward and backward", cases, {**names, "s": tracked})

    calls = {ours: "column(s)", with_autograd: f"hand_autograd({FLAT})"}
    calls[f"{by_hand} without autograd"] = f"hand_column({FLAT})"
    compiled = [
        torch.compile(eval(f"lambda s: {c}", dict(names)), fullgraph=True) for c in calls.values()
    ]
    cases = {name: f"compiled[{i}](s)" for i, name in enumerate(calls)}
    compare("torch.compile, no gradients", cases, {"compiled": compiled, "s": plain})
    torch.compiler.reset()  # or each call would first fail the guards of the entry above
    cases = {name: f"grad({cases[name]}, s.x0, gradient)" for name in (ours, with_autograd)}
    compare(
        "torch.compile, forward and backward", cases, {**names, "compiled": compiled, "s": tracked}
    )


if __name__ == "__main__":
    main()
