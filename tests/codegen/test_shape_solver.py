import itertools

import pytest
import torch

from tensorpod import ValidationError


def schema(fields):
    return "structs:\n  S:\n    device: any\n    fields:\n" + "".join(
        f"      {f}\n" for f in fields
    )


def build(cls, **sizes):
    return cls(**{name: torch.zeros(size) for name, size in sizes.items()})


@pytest.mark.parametrize(
    "fields",
    list(
        itertools.permutations(
            ["x: float[b * t + 1]", "y: float[t + 1]", "z: float[b // 2] optional"]
        )
    ),
)
def test_the_order_of_fields_does_not_matter(module_of, fields):
    struct = build(module_of(schema(fields)).S, x=13, y=4, z=2)
    assert (struct.b, struct.t) == (4, 3)


@pytest.mark.parametrize("given", [{"x": 13, "b_": 4}, {"x": 13, "t_": 3}, {"b_": 4, "t_": 3}])
def test_dims_that_give_each_other(module_of, given):
    fields = ["x: float[b * t + 1] optional", "b_: float[b] optional", "t_: float[t] optional"]
    struct = build(module_of(schema(fields)).S, **given)
    assert (struct.b, struct.t) == (4, 3)


@pytest.mark.parametrize("known", "abcd")
def test_a_chain_is_solved_from_any_link(module_of, known):
    links = ["x: float[a + b]", "y: float[b + c]", "z: float[c + d]"]
    cls = module_of(schema(links + [f"{dim}_: float[{dim}] optional" for dim in "abcd"])).S
    struct = build(cls, x=3, y=5, z=7, **{f"{known}_": " abcd".index(known)})
    assert (struct.a, struct.b, struct.c, struct.d) == (1, 2, 3, 4)


def test_a_dim_of_absent_fields_is_zero_and_skips_its_rules(module_of):
    assert module_of(schema(["x: float[n] optional"]) + "    require: [n > 0]").S().n == 0


@pytest.mark.parametrize(
    ("x", "y", "words"), [(0, 2, "negative"), (4, 3, "a fraction"), (1, 1, "does not determine b")]
)
def test_a_dim_that_does_not_come_out_names_the_field(module_of, x, y, words):
    cls = module_of(schema(["x: float[b * t + 1]", "y: float[t + 1]"])).S
    with pytest.raises(ValidationError, match=rf"S\.x: .*{words}"):
        build(cls, x=x, y=y)
