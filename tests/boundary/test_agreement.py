"""Python and C++ give the same verdict in the same words."""

import enum

import numpy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from boundary_cases import mixed, segments, unchecked, verdict


class Foreign(enum.IntEnum):
    zero = 0


def grown(x, axis):
    return x.new_zeros([n + (i == axis % x.ndim) for i, n in enumerate(x.shape)]) if x.ndim else x


def freed(x):
    copy = x.clone()
    copy.untyped_storage().resize_(0)
    return copy


TENSOR_CHANGES = [
    lambda x: x.double(),
    lambda x: x.bfloat16(),
    lambda x: x.long(),
    lambda x: x[None],
    lambda x: x[:0] if x.ndim else x,
    lambda x: x[0] if x.ndim and len(x) else x,
    lambda x: grown(x, 0),
    lambda x: grown(x, -1),
    lambda x: torch.stack([x, x], -1)[..., 0],
    lambda x: torch.cat([x, x], -1)[..., : x.shape[-1]] if x.ndim else x,
    lambda x: x - 3,
    lambda x: x + 5,
    lambda x: x.to_sparse(),
    freed,
]
OTHER_VALUES = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        4,
        3,
        127,
        128,
        -129,
        2**40,
        2**63,
        2**64,
        -(2**63) - 1,
        10**400,
    ),
    *(0.0, 0.25, 1.00000001, 1e-60, 7e4, 1e39, float("nan"), float("inf"), 2j),
    *(
        "max",
        "Max",
        "é",
        b"sum",
        (),
        [1, 2],
        ["sum", -1],
        (1, 2.0),
        [1, 2, 3],
        {},
        {1: 2},
        Foreign.zero,
    ),
    *(numpy.int32(2), numpy.float32(0.5), numpy.bool_(True), numpy.complex64(1j), numpy.ones(1)),
    *(
        torch.tensor(1),
        torch.tensor([0.5]),
        torch.tensor([1, 2]),
        torch.tensor(True),
        [torch.ones(1)],
    ),
    *(torch.zeros(n, dtype=torch.int32) for n in (0, 1, 2, 6, 7)),
    torch.tensor(2**63, dtype=torch.uint64),
    torch.ones(1).to_sparse(),
    freed(torch.ones(1)),
]
EXTRA_KEYS = ["c", "n", "t", "batch", "per_head", "is_wide", "legacy", "pictures", "__tensorpod__"]


def full():
    return mixed(
        spare=segments(weights=torch.ones(9)),
        per_batch=torch.ones(2, 1, 2),
        bags=torch.zeros(7, dtype=torch.int32),
        tables=torch.zeros(3, dtype=torch.int32),
        heads=2,
        seed=1,
        scale=1.0,
        tiny=2.0,
        phase=1,
        causal=True,
        window=[1, 2],
        modes=[0, 4],
    )


def damage(random, fields):
    holder = random.choice([fields, fields, fields.get("segments"), fields.get("spare")])
    if not isinstance(holder, dict) or len(holder) < 2:  # one of OTHER_VALUES
        holder = fields
    key = random.choice(list(holder) if random.random() < 0.9 else EXTRA_KEYS)
    if (
        key == "images"
        and random.random() < 0.7
        and isinstance(holder.get(key), list)
        and holder[key]
    ):
        holder[key] = list(holder[key])
        holder = holder[key]
        key = random.randrange(len(holder))
    value = holder[key] if isinstance(holder, list) else holder.get(key)
    if isinstance(holder, dict) and random.random() < 0.15:
        holder.pop(key, None)
    elif is_intact_tensor(value) and random.random() < 0.8:
        holder[key] = random.choice(TENSOR_CHANGES)(value)
    else:
        holder[key] = random.choice(OTHER_VALUES)


def is_intact_tensor(value):
    if not isinstance(value, torch.Tensor) or value.is_sparse:
        return False
    return value.dtype not in (torch.bool, torch.uint64) and value.untyped_storage().nbytes() > 0


@settings(max_examples=1500)
@given(random=st.randoms(use_true_random=True))
def test_randomly_broken_structs_get_the_same_verdict(pods, pure, native, random):
    fields = full()
    for _ in range(random.randint(1, 3)):
        damage(random, fields)
    said = verdict(lambda: pure.Mixed.from_dict(fields).validate())
    assert verdict(native.validate_mixed, fields) == said
    assert verdict(lambda: pods.Mixed.from_dict(fields).validate()) == said


@settings(max_examples=500)
@given(random=st.randoms(use_true_random=True))
def test_randomly_broken_instances_get_the_same_verdict(pods, pure, native, random):
    fields = segments(weights=torch.ones(9), mode=pods.Reduce.mean)
    for key in random.sample(list(fields), random.randint(1, 3)):
        is_tensor = isinstance(fields[key], torch.Tensor) and random.random() < 0.9
        fields[key] = (
            random.choice(TENSOR_CHANGES)(fields[key]) if is_tensor else random.choice(OTHER_VALUES)
        )
    assert verdict(native.keep, unchecked(pods.Segments, fields)) == verdict(
        pure.Segments, **fields
    )


def int32(size):
    return torch.zeros(size, dtype=torch.int32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"segments": segments(size=torch.ones(3).long())},
            "Mixed.segments.size: expected shape [n] = [4] (n is set by "
            "Mixed.segments.start), got [3]",
        ),
        (
            {"segments": segments(size=torch.tensor([2, 1, 4, 5]))},
            'Mixed.segments: rule "start + size <= total" fails at [3]: start=7, size=5, total=9',
        ),
        (
            {"segments": segments(weights=torch.ones(9), mode="max")},
            'Mixed.segments: rule "mode != Reduce.max or not has(weights)" fails: mode=max; '
            "max takes no weights",
        ),
        (
            {"segments": segments(weights=torch.ones(9).double())},
            "Mixed.values: expected dtype T = float64 (T is set by Mixed.segments.weights), "
            "got float32; tensorpod.coerce converts it",
        ),
        (
            {"per_batch": torch.ones(2, 2)},
            "Mixed.per_batch: expected shape [batch..., 2] = [2, 1, 2] (batch is set by "
            "Mixed.values), got [2, 2]",
        ),
        (
            {"images": [torch.zeros(1, 1, n, dtype=torch.uint8) for n in (6, 6, 5)]},
            "Mixed.images[2]: expected shape [_, _, c] = [_, _, 6] (c is set by "
            "Mixed.values), got [1, 1, 5]",
        ),
        (
            {"images": [torch.full((1, 1, 6), n, dtype=torch.uint8) for n in (0, 200)]},
            'Mixed: rule "images < 200" fails in images[1] at [0, 0, 0]: images=200',
        ),
        (
            {"bags": int32(8), "tables": int32(3)},
            "Mixed.bags: expected an extent b * t + 1 (t is set by Mixed.tables), got 8, "
            "which makes b a fraction",
        ),
        ({"bags": int32(1), "tables": int32(0)}, 'Mixed.bags: "b * t + 1" does not determine b'),
        ({"bags": int32(7)}, 'Mixed.bags: "b * t + 1" does not determine b'),
        ({"heads": 0}, 'Mixed: rule "heads > 0" fails: heads=0'),
        ({"heads": 128}, "Mixed.heads: expected a value that fits int8, got 128"),
        ({"scale": 1e-60}, 'Mixed: rule "0 < scale <= 1" fails: scale=0'),
        ({"tiny": 7e4}, "Mixed.tiny: expected a value that fits float16, got 70000"),
        ({"causal": 1}, "Mixed.causal: expected a bool, got int"),
        (
            {"modes": ["sum", 1]},
            "Mixed.modes[1]: expected a member of Reduce (sum, mean, max), got 1",
        ),
        ({"c": torch.tensor(5)}, "Mixed.c: expected 6 (c is set by Mixed.values), got 5"),
        ({"imags": []}, 'Mixed: unknown key "imags"'),
        (
            {"c": torch.tensor([6]), "batch": (2, 1), "heads": torch.tensor([[3]]), "images": []},
            "valid",
        ),
    ],
)
def test_message(pure, native, changes, message):
    assert verdict(lambda: pure.Mixed.from_dict(mixed(**changes)).validate()) == message
    assert verdict(native.validate_mixed, mixed(**changes)) == message
